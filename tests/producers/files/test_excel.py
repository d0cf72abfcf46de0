import re
import zipfile
from datetime import datetime

import pytest
from openpyxl import Workbook

from awoe.core.errors import UserError
from tests.producers.files.reading import read

ROWS = [
    ["id", "day", "amount", "member", "label"],
    [1, datetime(2024, 1, 31), 1234.5, True, "ok"],
    [2, datetime(2024, 2, 1, 8, 30), 1e-7, False, 1],
    [3, None, "#N/A", True, None],
]
EXPORT = "id,day,amount,member,label\n1,2024-01-31,1234.5,TRUE,ok\n2,2024-02-01 08:30:00,1E-07,FALSE,1\n"
EXPORT += "3,,#N/A,TRUE,\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.xlsx"


def saved(path, *sheets, active=0):
    book = Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Part {number}") if number else book.active
        for row in rows:
            sheet.append(row)
    book.active = active
    book.save(path)
    return path


def edited(path, pattern, replacement):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    name = "xl/worksheets/sheet1.xml"
    parts[name], count = re.subn(pattern, replacement, parts[name])
    assert count
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize(
    "sheets",
    [[ROWS], [[], ROWS], [[["Payments"], [], *([None, *row] for row in ROWS), [], [" "]]]],
    ids=["clean", "after an empty sheet", "under a title"],
)
def test_a_sheet_gives_the_result_of_its_export(path, sheets):
    records = read(saved(path, *sheets))
    assert records == read(path.with_suffix(".csv"), EXPORT)
    assert records[0] == ({"amount": 1234.5, "day": "2024-01-31", "member": True}, "ok", 1)


def test_of_several_sheets_the_open_one_is_read_and_named(path, caplog):
    assert len(read(saved(path, [["Notes", "none"]], ROWS, active=1))) == 3
    assert "of 2 sheets only 'Part 1' is read" in caplog.text


def test_an_open_sheet_of_notes_gives_way_to_the_table(path, caplog):
    assert len(read(saved(path, [["Read me"], ["Exported on Monday"]], ROWS))) == 3
    assert "only 'Part 1' is read" in caplog.text


@pytest.mark.parametrize("mark", [None, ","])
def test_decimal_commas_in_text_stand_beside_real_numbers(path, mark):
    saved(path, [["x", "label"], ["836,27", "a"], [1.234, "b"], ["1.234,5", "a"]])
    assert [features["x"] for features, *_ in read(path, decimal_mark=mark)] == [836.27, 1.234, 1234.5]


def test_a_comma_among_words_is_no_decimal_mark(path):
    saved(path, [["tags", "x", "label"], ["1,2", "1.234", "a"], ["red", 2.5, "b"], ["blue", 3, "a"]])
    assert [features["x"] for features, *_ in read(path)] == [1.234, 2.5, 3]


def test_text_that_may_be_a_decimal_or_thousands_needs_the_option(path):
    saved(path, [["x", "label"], [2.5, "a"], ["1,234", "b"]])
    with pytest.raises(UserError, match=r"row 3: '1,234' may be .* --decimal-mark"):
        read(path)
    assert [features["x"] for features, *_ in read(path, decimal_mark=",")] == [2.5, 1.234]


def test_rows_past_the_declared_size_are_read(path):
    assert len(read(edited(saved(path, ROWS), rb'ref="A1:E4"', b'ref="A1:B2"'))) == 3


def test_a_formula_is_its_saved_result(path):
    saved(path, [["x", "label"], ["=1+1", "a"], [3, "b"]])
    with pytest.raises(UserError, match="the formula in A2 has no saved result"):
        read(path)
    assert read(edited(path, rb"<v ?/>|<v></v>", b"<v>2</v>"))[0] == ({"x": 2}, "a", None)


def test_what_is_no_workbook_or_is_empty_is_refused(path):
    with pytest.raises(UserError, match="holds no records"):
        read(saved(path, []))
    with pytest.raises(UserError, match=r"data\.xlsx: cannot read it as \.xlsx"):
        read(edited(saved(path, ROWS), rb"</sheetData>.*", b""))
    with pytest.raises(UserError, match=r"data\.xlsx: cannot read it as \.xlsx"):
        read(path, EXPORT)

import gzip
import tracemalloc

import pytest

from awoe.core.errors import UserError
from awoe.producers.feed import Reading
from awoe.producers.open import open_feed
from tests.producers.files.reading import read

CLEAN = "amount,city,member,label\n1234.5,Köln,true,ok\n-2,Bonn,false,fraud\n,,true,ok\n"
RECORDS = [
    ({"amount": 1234.5, "city": "Köln", "member": True}, "ok", None),
    ({"amount": -2, "city": "Bonn", "member": False}, "fraud", None),
    ({"member": True}, "ok", None),
]
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace("1234.5", "1234,5"),
    "thousands points": SEMICOLONS.replace("1234.5", "1.234,5"),
    "thousands spaces": SEMICOLONS.replace("1234.5", "1\N{NO-BREAK SPACE}234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "full-width digits": CLEAN.replace("1234.5", "\uff11\uff12\uff13\uff14\uff0e\uff15"),
    "full-width minus": CLEAN.replace("-", "\N{FULLWIDTH HYPHEN-MINUS}"),
    "dash for a minus": CLEAN.replace("-", "\N{EN DASH}"),
    "dashes for units": CLEAN.replace("label\n", "label\n-,-,-,-\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "title": "Payments, by card\n\n" + CLEAN,
    "title from a spreadsheet": "Payments;;;\nExported;2024-01-02;;\n;;;\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "padded cells": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "padded quotes": CLEAN.replace("Köln", ' "Köln" ').replace("fraud", '"fraud" '),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "every empty column of a sheet": CLEAN.replace("\n", "," * 16_380 + "\n"),
    "spelt-out gaps": CLEAN.replace("\n,,", "\nNA,?,"),
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "spaces": CLEAN.replace("\n,,", "\n?,?,").replace(",", " "),
    "aligned": CLEAN.replace("\n,,", "\n  ?,?,").replace(",", "   ").replace("\n", " \n"),
    "spaces and a tab": CLEAN.replace("\n,,", "\n?,?,").replace(",", "\t", 1).replace(",", " "),
    "codes above the names": "V1,V2,V3,T\n" + CLEAN,
    "groups above the names": "Payment,Payment,Card,Outcome\n" + CLEAN,
    "units below the names": CLEAN.replace("label\n", "label\nEUR,,,\n"),
    "bracketed units below the names": CLEAN.replace("label\n", "label\n(EUR),(name),(flag),(class)\n"),
    "separate accents": CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}"),
}
LONG = "x,label\n" + "1,a\n" * 10_500  # more than the rows that types are taken from


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.csv"


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(path, form):
    assert read(path, SAVED[form]) == RECORDS


def test_gzip_and_capital_extensions(tmp_path):
    assert read(tmp_path / "DATA.TSV.GZ", gzip.compress(SAVED["tabs"].encode())) == RECORDS


def test_skipped_titles_are_reported(path, caplog):
    read(path, SAVED["title"])
    assert "above the table at line 3" in caplog.text and "Payments" not in caplog.text


@pytest.mark.parametrize(
    "rows", ["1.5,2,a\n3,4,b\n5,6,a\n", "p,x,a\nq,x,b\np,y,a\n", "1,5;2,5;0\n3,5;4;1\n5;6;1\n"]
)
def test_a_file_without_a_header_loses_no_row(path, rows):
    assert [sorted(features) for features, _, _ in read(path, rows)] == [["column_1", "column_2"]] * 3


def test_a_first_row_with_as_much_new_text_as_numbers_is_data(path):
    assert len(read(path, "u1,Ann,1.5,ok\nu2,Bo,2.5,ok\nu3,Cy,3.5,fraud\n")) == 3


@pytest.mark.parametrize(("values", "is_doubtful"), [("12", False), ("ab", True)])
def test_a_label_column_may_be_named_after_a_class(path, caplog, values, is_doubtful):
    records = read(path, "x,fraud\n{},ok\n{},fraud\n".format(*values))
    assert [(list(features), label) for features, label, _ in records] == [(["x"], "ok"), (["x"], "fraud")]
    assert ("it may be data" in caplog.text) == is_doubtful


@pytest.mark.parametrize(
    ("rows", "features"),
    [
        ('1.5  8\t"big car"\t{}\n', [1.5, 8, "big car"]),
        ("1,5 8 {}\n", [1.5, 8]),
        ("big car,1 234,{}\n", [1234, "big car"]),
        ("1, 8, {}\n", [1, 8]),
        ("2024-01-31 08:30\t8\t{}\n", [8, "2024-01-31 08:30"]),
    ],
)
def test_spaces_part_columns_only_where_nothing_else_does_as_well(path, rows, features):
    records = read(path, "".join(map(rows.format, "0101")))
    assert [(list(one.values()), label) for one, label, _ in records] == [(features, 0), (features, 1)] * 2


def test_a_few_values_that_are_no_numbers_are_missing_with_one_warning(path, caplog):
    records = read(path, "children,label\n" + "3+,a\n0,b\n1,a\n2,b\n1,a\n" * 2_500)
    assert (len(records), records[:2]) == (12_500, [({}, "a", None), ({"children": 0}, "b", None)])
    (warning,) = caplog.messages
    assert warning.startswith("line 2: column 'children' holds numbers, but this cell is none")


def test_commas_in_titles_and_decimals_do_not_outvote_semicolons(path):
    records = read(path, "Sales, March\nBy Ann, Bonn\nx;label\n" + "1,5;a\n" * 20)
    assert records == [({"x": 1.5}, "a", None)] * 20


@pytest.mark.parametrize("header", ["0,1,2", "0,1,target", "2019,2020,kind"])
def test_numbers_may_name_columns(path, header):
    first, second, _ = header.split(",")
    assert read(path, f"{header}\n7,8,1\n") == [({first: 7, second: 8}, 1, None)]


@pytest.mark.parametrize(("late", "value"), [("2.5", 2.5), ('"2,5"', 2.5), ("1e3", 1000)])
def test_whole_numbers_may_turn_decimal_late(path, late, value):
    assert read(path, f"{LONG}{late},b\n")[-1] == ({"x": value}, "b", None)


def test_a_column_that_starts_empty_takes_its_type_from_its_first_values(path):
    assert read(path, "x,y,label\n" + "1,,a\n" * 10_500 + "1,red,a\n")[-1][0] == {"x": 1, "y": "red"}


def test_text_that_only_looks_special_stays_text(path):
    records = read(path, "region,month,label\nNA,2024_01,None\nnone,2024_02,01\n")
    assert records == [
        ({"region": "NA", "month": "2024_01"}, "None", None),
        ({"region": "none", "month": "2024_02"}, "01", None),
    ]


def test_labels_and_ids(path):
    records = read(path, "ID,x,label\n7,1,1.0\nb7,2,\n,3,true\n007,4,NULL\n")
    assert [record[1:] for record in records] == [(1, 7), (None, "b7"), (True, None), (None, "007")]


def test_field_options(path):
    options = {"label_field": "y", "id_field": "n", "category_field": ["zip"], "numeric_field": ["size"]}
    records = read(path, "n,y,zip,size,note\n1,a,01234,big,x\n2,b,99,3,y\n", ignore_field=["note"], **options)
    assert records == [({"zip": "01234"}, "a", 1), ({"zip": "99", "size": 3}, "b", 2)]


def test_codes_that_turn_decimal_stay_the_categories_that_messages_would_give(path):
    records = read(path, "shop,label\n3,a\n3.0,a\n03,a\n3.5,a\n", category_field=["shop"])
    assert [features["shop"] for features, _, _ in records] == ["3", "3", "03", "3.5"]


def test_keys_keep_their_spelling_and_may_come_from_an_ignored_column(path):
    read(path, "user,x,label\n007,1,a\n12345678901234567891,2,b\n")
    feed = open_feed(str(path), Reading(key_field="user"))
    assert next(feed.batches).keys == [b"007", b"12345678901234567891"]


@pytest.mark.parametrize(("mark", "value"), [(".", 1.234), (",", 1234)])
def test_an_option_or_another_column_settles_the_decimal_mark(path, mark, value):
    assert read(path, "x;label\n1.234;a\n", decimal_mark=mark)[0][0]["x"] == value
    assert read(path, f"x;y;label\n1.234;0{mark}5;a\n")[0][0]["x"] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no records"),
        ("x,label\n", "holds no records"),
        ("x\n1\n2\n", "only one column"),
        ("x,x,label\n1,2,a\n", "line 1: the header names 2 columns 'x'"),
        ("x,y,label\n1,2,a\n3,b\n4,5,a\n", "line 3 has 2 cells"),
        ("x,y,label\n1,2,a\n3,4,5,b\n4,5,a\n", "line 3 has a value outside"),
        ('x,label\n1,a\n2,"b\n3,a\n4,b\n', "line 3: a quote is not closed"),
        ("x;label\n1.234;a\n", "line 2: '1.234' in column 'x' may be .* --decimal-mark"),
        ('x,label\n5,a\n"1,234",a\n', "line 3: '1,234' in column 'x' may be .* --decimal-mark"),
        ("x;label\n1,5;a\n2,5;a\n3.5;a\n", "line 4: column 'x' holds numbers, but '3.5'"),
        ("x y label\n1 2 a\n3   b\n4 5 a\n", "line 3 has 2 cells"),
        ("x,label\np,a\nx,label\nq,b\n", "line 3 repeats the header"),
        ("x,id\n1,2\n", "the last column is the id"),
        (LONG.encode() + "2,é\n".encode("latin-1"), "line 10502 is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_is_broken_or_ambiguous_gets_its_line_and_cause(path, content, message):
    with pytest.raises(UserError, match=f"data.csv: .*{message}"):
        read(path, content)


def test_a_gzip_file_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(UserError, match="gzip data is damaged"):
        read(tmp_path / "data.csv.gz", gzip.compress(LONG.encode())[:-12])


def test_a_mistyped_column_name_gets_the_nearest(path):
    with pytest.raises(UserError, match="--ignore-field 'CITI' names no column; the nearest are 'city'"):
        read(path, CLEAN, ignore_field=["CITI"])


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("x,label\n5 kg,a\n6 kg,b\n", "column 'x' is read as categories, because its numbers have units"),
        ("x,label\n$5.10,a\n€6,b\n", "'x' has amounts in several currencies"),
        ("V1,T\nx,label\n1,a\n", "lines 1 and 2 are both headers; the names are those of 2"),
        ("who,x,label\np,1,a\nTotal,1,\n", "line 3 looks like a row of totals"),
    ],
)
def test_a_doubtful_reading_is_warned_of(path, caplog, content, warning):
    read(path, content)
    assert warning in caplog.text


@pytest.mark.parametrize("name", ["id", "ID"])
def test_behind_the_label_the_last_column_may_be_the_id(path, name):
    assert read(path, f"Class,x,{name}\na,1,7\nb,2,8\n") == [({"x": 1}, "a", 7), ({"x": 2}, "b", 8)]


def test_ten_times_the_rows_take_no_more_memory(path, monkeypatch):
    monkeypatch.setattr("awoe.producers.files.chunks.chunk_rows", lambda columns: 1_000)

    def peak(rows):
        path.write_text("x,word,label\n" + "".join(f"{row}.5,w{row},a\n" for row in range(rows)))
        tracemalloc.start()
        assert sum(len(batch) for batch in open_feed(str(path), Reading()).batches) == rows
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(40_000) < 1.2 * peak(4_000)


@pytest.mark.parametrize("text", ["#DIV/0!", "İnf"])
def test_text_among_numbers_goes_to_the_model_unless_it_would_give_the_feature_its_type(path, text):
    rows = read(path, f"x,label\n{text},b\n1,a\n2,a\n{text},b\n")
    assert [features for features, _, _ in rows] == [{}, {"x": 1}, {"x": 2}, {"x": text}]


@pytest.mark.parametrize("footer", ["(3 rows)", "\n(3 rows affected)"])
def test_a_databases_count_of_rows_is_no_record(path, footer):
    table = "x|label\n1|a\n2|b\n3|a\n"
    assert read(path, f"{table}{footer}\n") == read(path, table)


def test_a_row_of_totals_is_no_record(path):
    assert read(path, "who,x,label\np,1,a\nq,2,b\nTotal,3,\n") == read(path, "who,x,label\np,1,a\nq,2,b\n")


def test_a_column_called_label_is_the_label_though_another_follows_it(path):
    assert read(path, "x,Label,remarks\n1,a,checked\n") == [({"x": 1, "remarks": "checked"}, "a", None)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,234", "($5)", "$ -"], [1234, -5, 0]),
        (["1.234 €", "-5,25 €"], [1234, -5.25]),
        (["13.5%", "7%"], [0.135, 0.07]),
        (["00716", "10001"], ["00716", "10001"]),
        (["1790000000000000015", "1790000000000000016"], ["1790000000000000015", "1790000000000000016"]),
        (["007.5", "010"], [7.5, 10]),
        (["05"] + ["41"] * 200, [5] + [41] * 200),
    ],
)
def test_money_and_percents_are_numbers_and_codes_are_not(path, caplog, cells, values):
    records = read(path, "x\tlabel\n" + "".join(f"{cell}\ta\n" for cell in cells))
    assert ([features["x"] for features, *_ in records], caplog.messages) == (values, [])


def test_a_label_is_its_number_however_it_is_spelt(path):
    records = read(path, "x,label\n1,+1\n2,1.000000000000000000e+00\n3,0E-10\n4,1e3\n5,N/A\n")
    assert [label for _, label, _ in records] == [1, 1, 0, "1e3", None]
    assert read(path, declared_classes=["N/A"])[-1][1] == "N/A"


def test_a_name_may_repeat_among_columns_that_are_not_used(path):
    text = "note,x,note,label\n" + "a,1,b,ok\n" * 10_500
    assert read(path, text, ignore_field=["note"]) == [({"x": 1}, "ok", None)] * 10_500
    assert read(path, "n,x,n,label\na,1,b,ok\n", feature_field=["x"]) == [({"x": 1}, "ok", None)]
    with pytest.raises(UserError, match="names 2 columns 'n'"):
        read(path, "n,x,n\na,1,b\n", ignore_field=["n"])


@pytest.mark.parametrize(
    "text",
    [
        '"x" "label"\n"1" 1.5 "a"\n"2" 2.5 "b"\n',
        '"x","label"\n"Mazda RX4",1.5,"a"\n"Fiat 128",2.5,"b"\n',
        '"","x","label"\n"1",1.5,"a"\n"2",2.5,"b"\n',
        ",x,label\n7,1.5,a\n0,2.5,b\n",
    ],
)
def test_the_row_names_of_r_and_pandas_are_no_feature_unless_an_option_names_them(path, text):
    assert read(path, text) == [({"x": 1.5}, "a", None), ({"x": 2.5}, "b", None)]
    assert "column_1" in read(path, category_field=["column_1"])[0][0]

"""A small file that unpacks to a huge table is refused by a limit's name, or read a little at a time."""

import gzip
import random

import pyarrow as pa
import pytest
from pyarrow import parquet

from awoe.core.errors import UserError
from awoe.producers.feed import Reading
from awoe.producers.open import open_feed
from tests.producers.files.reading import read
from tests.producers.files.test_excel import ROWS, edited, saved

MIB = 1 << 20


def table(columns):
    return ",".join(f"c{at}" for at in range(columns)) + "\n" + ("1," * (columns - 1) + "a\n") * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(100_000), "line 1 has more than 10,000 columns .--limit features=2000"),
        (table(100_000).replace(",", " "), "line 1 has more than 10,000 columns"),
        (table(2_002), "its 2,001 columns are too many features .--limit features=2000"),
        ("x,label\n1,a\n" + "x" * 8 * MIB + ",a\n", "line 3 is too long .* .--limit record_bytes="),
        ("x,label\n1,a\n" + ('"' + "x" * 100_000 + '\n",') * 20, "line 3 is too long .* record_bytes="),
    ],
    ids=["wide", "wide with spaces", "many features", "long line", "long row of many lines"],
)
def test_an_oversized_text_file(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / "data.csv.gz", gzip.compress(text.encode(), 1))


def test_options_let_a_wide_table_in(tmp_path):
    path = tmp_path / "data.csv"
    assert read(path, table(2_002), feature_field=["c1"])[0][0] == {"c1": 1}
    assert read(path, table(10_001), feature_field=["c1"], features=2_001)[0][0] == {"c1": 1}


def test_long_rows_come_in_short_batches_and_none_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr("awoe.producers.files.sizes.HELD_CHARACTERS", 30_000)
    monkeypatch.setattr("awoe.producers.files.chunks.chunk_rows", lambda columns: 300)
    (path := tmp_path / "data.csv").write_text("x,label\n" + ("w" * 1_000 + ",a\n") * 700)
    counts = list(map(len, open_feed(str(path), Reading()).batches))
    assert (sum(counts), max(counts)) == (700, 32)


@pytest.mark.parametrize("cell", [lambda text: text, lambda text: [{"note": text}]])
@pytest.mark.parametrize("use_dictionary", [True, False])
def test_parquets_long_texts_come_in_short_batches_or_are_refused(
    tmp_path, monkeypatch, cell, use_dictionary
):
    def counts(text, rows):
        table = pa.table({"x": [cell(text)] * rows, "label": ["a"] * rows})
        parquet.write_table(table, path := tmp_path / "data.parquet", use_dictionary=use_dictionary)
        return list(map(len, open_feed(str(path), Reading()).batches))

    monkeypatch.setattr("awoe.producers.files.parquet_sizes._BATCH_BYTES", 30_000)
    found = counts("w" * 1_000, 700)
    assert sum(found) == 700 and 20 < max(found) <= 30
    with pytest.raises(UserError, match=r"rows 1 to 3 is too long .* record_bytes="):
        counts("w" * 2 * MIB, 3)


def row(number, column="A", text="w"):
    cell = f'<c r="{column}{number}" t="inlineStr"><is><t>{text}</t></is></c>'
    return f'<row r="{number}">{cell}</row></sheetData>'.encode()


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        (lambda: row(2_000_000_000), "a row past 1,048,576"),
        (lambda: row(9, "XFD"), "row 9 has more than 10,000 columns"),
        (lambda: row(9, text="w" * (MIB + 1)), "row 9 is too long .* record_bytes="),
        (lambda: row(9, text=random.Random(1).randbytes(2 * MIB).hex()), "a row or a cell is too long"),
        (lambda: b"</sheetData>" + b" " * 17 * MIB, "the limit is 100 times its size"),
    ],
)
def test_an_oversized_sheet(tmp_path, last_row, message):
    with pytest.raises(UserError, match=message):
        read(edited(saved(tmp_path / "data.xlsx", ROWS), rb"</sheetData>", last_row()))

"""Past its first rows, Arrow splits a file and reads its columns. That must change no result."""

from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from awoe.core.config.fields import Fields
from awoe.core.config.limits import Limits
from awoe.core.errors import UserError
from awoe.core.records.times import read_times
from awoe.producers.feed import Reading
from awoe.producers.files import cells, delimited, open_file
from awoe.producers.files.chunks import Chunk
from awoe.producers.files.numbers import NumberReader
from awoe.producers.files.time_columns import TimeReader
from tests.producers.files.reading import read, rows_of

HEAD = "x,word,id,label,\n" + "".join(f'{row}.5,"w, {row}",{row},a,\n' for row in range(250))
TAIL = '1.5,"a, b",7,ok,\n,"say ""c""",8,1,\n-4,d,9,,\n'
PIECES = [*'"",,;\t\n\n\r ?.-_\x00é\ufeff', "", ",,,,\n", "\nx,word,id,label,\n", "\nTotal,,,,\n", '"\n"']


def outcome(path, caplog):
    caplog.clear()
    try:
        batches = list(open_file(path, Reading()).batches)
    except UserError as error:
        return str(error)
    return rows_of(batches), np.concatenate([one.offsets for one in batches]).tolist(), caplog.messages


def test_any_edit_is_read_as_the_strict_reader_would(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("awoe.producers.files.chunks.chunk_rows", lambda columns: 250)
    path = tmp_path / "data.csv"

    @settings(max_examples=100, deadline=None)
    @given(st.lists(st.tuples(st.integers(0, 45), st.integers(0, 4), st.sampled_from(PIECES)), max_size=2))
    def check(edits):
        tail = TAIL
        for start, length, piece in edits:
            tail = tail[:start] + piece + tail[start + length :]
        path.write_text(HEAD + tail)
        with mock.patch.object(delimited, "_plain_columns", return_value=[]):
            expected = outcome(path, caplog)
        assert outcome(path, caplog) == expected

    check()
    assert len(delimited._plain_columns(TAIL.splitlines(keepends=True), ",", Limits())) == 5


def test_lines_are_counted_through_plain_blocks_and_cells_that_span_two(tmp_path, monkeypatch):
    monkeypatch.setattr("awoe.producers.files.chunks.chunk_rows", lambda columns: 250)
    plain = "1,w,1,a,\n"
    text = HEAD + plain * 499 + '2,"b\nc",2,a,\n' + plain * 300
    assert read(tmp_path / "data.csv", text)[749][0] == {"x": 2, "word": "b\nc"}
    with pytest.raises(UserError, match="line 1053 has 2 cells"):
        read(tmp_path / "data.csv", text + "1,2\n")


def chunk_of(values):
    return Chunk({"x": pa.array(values)}, np.arange(len(values)), {})


@pytest.mark.parametrize("mark", ".,")
def test_a_number_is_what_its_cell_says(mark):
    texts = [
        "1",
        " 2 ",
        "+3",
        "1.5",
        "1,5",
        "1,234.5",
        "1.234,5",
        "1e3",
        "1_0",
        "0x10",
        "NA",
        "",
        "5.",
        "-inf",
    ]
    for text in [*texts, "1 000", "1,2,3", "e", "1e", "--1", "1d", "\N{MINUS SIGN}2"]:
        values, misfits = NumberReader(mark, True, "line").read(chunk_of([text, "7"]), "x")
        number = cells.as_number(text, mark)
        np.testing.assert_equal(
            (values, misfits), ([np.nan, 7], [0]) if number is None else ([number, 7], [])
        )


@pytest.mark.parametrize(
    "texts",
    [
        ["2021-03-04T10:30:00.1239", "2021-03-04 10:30", "2021-03-05", "", " NaT"],
        ["2021-03-04T10:30:00Z", "2021-03-04T10:30:00+02:00"],
        ["2021-03-04T10:30:00Z", "2021-03-04T10:30:00", "4 March 2021"],
        ["1600000000", "1600000000123", "0", ""],
        ["1600000000", "1600000000123456", "1.5"],
        ["20210304", "20210304103000"],
        ["1600000000", "202103041030", "1600000000123"],
    ],
)
@pytest.mark.parametrize("are_of_labels", [False, True])
def test_a_time_is_what_its_cell_says(texts, are_of_labels):
    chunk = chunk_of(texts)
    expected = read_times([text.replace(" NaT", "") for text in texts], are_of_labels=are_of_labels)[0]
    assert (
        TimeReader(chunk, ["x"], Fields(), "line").read(chunk, "x", are_of_labels).tolist()
        == expected.tolist()
    )


@pytest.mark.parametrize(
    ("texts", "ids"),
    [(["1", "-2"], [1, -2]), (["1", "02", "0x10"], [1, "02", "0x10"]), (["1.0", " a", ""], [1, "a", None])],
)
def test_an_id_is_what_its_cell_says(tmp_path, texts, ids):
    content = "id,x,label\n" + "".join(f"{text},1,a\n" for text in texts)
    assert [id_ for *_, id_ in read(tmp_path / "data.csv", content)] == ids


@pytest.mark.parametrize("rows", [20, 300])
@pytest.mark.parametrize("header", ["\ufeffn,x,label", '\ufeff"n","x","label"', ",x,label", "n , x , label "])
def test_joined_files_are_refused_however_their_header_is_spelt(tmp_path, monkeypatch, header, rows):
    monkeypatch.setattr("awoe.producers.files.chunks.chunk_rows", lambda columns: 250)
    with pytest.raises(UserError, match=f"line {rows + 2} repeats the header"):
        read(tmp_path / "data.csv", (f"{header}\n" + "1,2,a\n" * rows) * 2)


@pytest.mark.parametrize("rows", [20, 300])
def test_a_cell_means_the_same_early_and_late(tmp_path, monkeypatch, rows):
    monkeypatch.setattr("awoe.producers.files.chunks.chunk_rows", lambda columns: 250)
    path, start = tmp_path / "data.csv", "word,label\n" + "w,a\n" * rows
    assert read(path, start + '"say ""c"" , d",a\n')[-1][0] == {"word": 'say "c" , d'}
    assert read(path, start + '"c\nd" , "a" \n')[-1] == ({"word": "c\nd"}, "a", None)
    with pytest.raises(UserError, match=f"line {rows + 2}: .* a cell is too long"):
        read(path, start + "w" * 140_000 + ",a\n")


@pytest.mark.parametrize("text", ["1969-12-31 23:00:00Z", "9999-12-31 23:00:00-0500"])
def test_a_time_out_of_range_is_refused_in_a_column_too(text):
    with pytest.raises(UserError, match=r"is before 1970|is after the year 9999"):
        TimeReader(chunk := chunk_of([text]), ["x"], Fields(), "line").read(chunk, "x")

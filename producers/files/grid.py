"""This module finds the table among rows as people save them, with titles, empty columns or odd headers."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from awoe.core.errors import UserError
from awoe.producers.feed import NoRecords
from awoe.producers.files.cells import NO_NUMBER, as_whole_number, clean, is_number
from awoe.producers.files.chunks import Chunk, Row, by_name, characters_in, in_chunks, repeats_among
from awoe.producers.files.sizes import some_of

SAMPLE_ROWS = 200
_TOTALS = ("total", "totals", "grand total")
_ROW_COUNT = re.compile(r"\(\d+ rows?( affected)?\)")  # psql and sqlcmd end their output so.
_UNIT = re.compile(r"[(\[].*[)\]]|[^\w]*")  # It matches (kg), [m/s], $, % and an empty cell.

log = logging.getLogger(__name__)


class Grid(NamedTuple):
    names: list[str]
    used: list[int]  # This has each column's place among a row's cells.
    header: list[str]  # This is the header as it is spelt, gaps and all.
    unit: str
    repeated: dict[str, str]
    row_names: str | None

    def chunks(self, rows: Iterable[Row]) -> Iterator[Chunk]:
        chunks = in_chunks(self.names, _used_cells(rows, self.used, self.header, self.unit), {})
        return (chunk._replace(repeated=self.repeated, row_names=self.row_names) for chunk in chunks)

    def plain_chunk(self, columns: Sequence[pa.Array], first_line: int) -> Chunk | None:
        """Takes rows of one line each. Returns None if one may be empty, a header, a total or too wide."""
        unused = (columns[at] for at in set(range(len(columns))).difference(self.used))
        if len(columns) <= self.used[-1] or (
            len(columns) > len(self.used) and not all(map(_is_empty, unused))
        ):
            return None
        columns = [columns[at] for at in self.used]
        first = compute.utf8_trim_whitespace(columns[0])
        is_odd = compute.match_substring_regex(first, f"(?i)^[ :]*({'|'.join(_TOTALS)})[ :]*$")
        rows = (self.header, [""] * len(columns))
        if compute.any(is_odd).as_py() or any(_holds_row(columns, row) for row in rows):
            return None
        lines = np.arange(first_line, first_line + len(first))
        return Chunk(by_name(self.names, columns), lines, {}, self.repeated, self.row_names)


def _holds_row(columns: Sequence[pa.Array], row: Sequence[str]) -> bool:
    is_same = True
    for column, cell in zip(reversed(columns), reversed(row), strict=True):
        is_same = compute.and_(is_same, compute.equal(compute.utf8_trim_whitespace(column), cell))
        if not compute.any(is_same).as_py():
            return False
    return True


def _is_empty(column: pa.Array) -> bool:
    return bool(compute.all(compute.equal(column, "")).as_py())


def find_grid(rows: Iterator[Row], unit: str = "line") -> tuple[Grid, Iterator[Row]]:
    """Takes the rows that are not empty. Returns the grid, and the rows that are records."""
    if not (sample := some_of(rows, SAMPLE_ROWS, characters_in)):
        raise NoRecords("it holds no records")
    if has_row_names := _lacks_a_first_name(sample):
        sample[0] = sample[0][0], ["", *sample[0][1]]
        log.warning("the header has a name too few, so the first column is taken as the rows' names")
    used = _used_columns(sample)
    sample = _without_titles(sample, used, unit)
    if has_row_names or _is_header(sample, used, unit):
        line, cells = _take_header(sample, used, unit)
        names = [clean(cells[column]) or f"column_{column + 1}" for column in used]
        header = [cells[column].strip() for column in used]
        has_row_names |= not header[0] and _numbers_the_rows(sample, used[0])
    else:
        log.info("%s %d is data, not a header, so the columns are named by position", unit, sample[0][0])
        line, names = 0, [f"column_{column + 1}" for column in used]
        header = names
    repeated = repeats_among(names, f"{unit} {line}: the header")
    return Grid(names, used, header, unit, repeated, names[0] if has_row_names else None), chain(sample, rows)


def _lacks_a_first_name(sample: Sequence[Row]) -> bool:
    """R's `write.table` puts no name over the rows' names. A title has a header below it, with no numbers."""
    first, *below = (cells for _, cells in sample)
    if len(first) < 2 or len(below) < 2 or any(len(cells) != len(first) + 1 for cells in below):
        return False
    is_full = all(map(str.strip, first)) and any(cells[-1].strip() for cells in below)
    are_names = len({cells[0] for cells in below}) == len(below)
    return is_full and are_names and any(map(is_number, below[0])) and not any(map(is_number, first))


def _numbers_the_rows(sample: Sequence[Row], column: int) -> bool:
    """pandas and R's `write.csv` save the rows' numbers under an empty name."""
    numbers = {as_whole_number(cells[column]) for _, cells in sample if len(cells) > column}
    return None not in numbers and len(numbers) == len(sample) > 1


def _used_columns(sample: Sequence[Row]) -> list[int]:
    """Spreadsheets save empty columns too."""
    widths = Counter(len(cells) for _, cells in sample)
    width = max((width for width in widths if width > 1), key=widths.__getitem__, default=1)
    regular = [cells for _, cells in sample if len(cells) == width]
    used = [column for column in range(width) if any(cells[column].strip() for cells in regular)]
    if len(used) < 2:
        raise UserError(
            "found only one column, but a table needs features and a label, "
            "separated by commas, semicolons, tabs, '|' or spaces"
        )
    return used


def _without_titles(sample: list[Row], used: Sequence[int], unit: str) -> list[Row]:
    """The table starts with the first row that fills more than half of the columns."""
    for start, (line, cells) in enumerate(sample):
        filled = [column for column in used if column < len(cells) and cells[column].strip()]
        is_key_and_value = len(filled) == 2 and used[-1] not in filled
        if 2 * len(filled) > len(used) and not is_key_and_value:
            if start:
                log.warning("skipped what stands above the table at %s %d", unit, line)
            return sample[start:]
    return sample


def _is_header(sample: Sequence[Row], used: Sequence[int], unit: str) -> bool:
    """A header's cells are unlike those below them: no numbers, and no values that come again."""
    line, first = sample[0]
    if len(first) <= used[-1]:
        raise UserError(f"{unit} {line} has {len(first)} cells, but the rows below it have {used[-1] + 1}")
    below = [cells for _, cells in sample if cells != first and len(cells) > used[-1]]
    is_like_data = [
        is_number(first[column]) or any(cells[column].strip() == first[column].strip() for cells in below)
        for column in used
    ]
    # pandas does this.
    is_numbered = [as_whole_number(first[column]) for column in used] == list(range(len(used)))
    names_numbers = any(
        first[column].strip() not in NO_NUMBER and any(is_number(cells[column]) for cells in below)
        for column, is_like in zip(used, is_like_data, strict=True)
        if not is_like
    )
    is_mostly_unlike = 2 * sum(is_like_data) <= len(used)
    # The label's column may be named after one of its classes, as `fraud` is.
    if is_numbered or (is_mostly_unlike and (names_numbers or not is_like_data[-1])):
        return True
    if is_like_data[-1] and (not is_mostly_unlike or any(is_number(first[column]) for column in used)):
        return False
    log.warning("took %s %d as the header, though it may be data; if so, add a header above it", unit, line)
    return True


def _take_header(sample: list[Row], used: Sequence[int], unit: str) -> Row:
    """Of two header rows the second has the names, unless it has gaps, repeats or units."""
    first = sample.pop(0)
    if not _is_second_header(sample, used):
        return first
    second = sample.pop(0)
    texts = [second[1][column].strip() for column in used]
    has_names = len(set(texts)) == len(texts) and not any(map(_UNIT.fullmatch, texts))
    header = second if has_names else first
    log.warning(
        "%ss %d and %d are both headers; the names are those of %d", unit, first[0], second[0], header[0]
    )
    return header


def _is_second_header(sample: Sequence[Row], used: Sequence[int]) -> bool:
    """A second header has text over the columns of numbers, no number, and no value that comes again."""
    rows = [[cells[column].strip() for column in used] for _, cells in sample if len(cells) > used[-1]]
    if len(rows) < 2 or len(sample[0][1]) <= used[-1] or any(map(is_number, rows[0])):
        return False
    if set(rows[0]) <= {"-", ""}:  # These are the units of columns that have none.
        return True
    texts = [(top, below) for top, *below in zip(*rows, strict=True) if top not in NO_NUMBER]
    is_new = not any(top in below for top, below in texts)
    return is_new and any(2 * sum(map(is_number, below)) > len(below) for _, below in texts)


def _used_cells(rows: Iterable[Row], used: Sequence[int], header: list[str], unit: str) -> Iterator[Row]:
    width = used[-1] + 1
    for line, cells in rows:
        if not len(cells) == len(used) == width:
            if len(cells) == 1 and _ROW_COUNT.fullmatch(cells[0].strip()):
                continue
            if len(cells) < width:
                raise UserError(f"{unit} {line} has {len(cells)} cells, but the table has {width} columns")
            kept = [cells[column] for column in used]
            if len("".join(map(str.strip, kept))) < len("".join(map(str.strip, cells))):
                raise UserError(
                    f"{unit} {line} has a value outside the table's {len(used)} columns; "
                    "a cell that holds the separator needs quotes"
                )
            cells = kept
        if cells[-1].strip() == header[-1] and list(map(str.strip, cells)) == header:
            raise UserError(f"{unit} {line} repeats the header, as when files are joined; delete it")
        if cells[0].strip(" :").lower() in _TOTALS and "" in cells:
            log.warning("%s %d looks like a row of totals, and is skipped", unit, line)
            continue
        yield line, cells

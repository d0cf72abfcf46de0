"""This module reads CSV and TSV as people save them, with any of four separators or with spaces."""

import csv
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice

import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from awoe.core.config.limits import MIB, Limits, Refusal
from awoe.core.errors import UserError
from awoe.producers.files import chunks, sizes
from awoe.producers.files.cells import is_number
from awoe.producers.files.chunks import Chunk, Row
from awoe.producers.files.grid import SAMPLE_ROWS, find_grid

SEPARATORS = "\t;|,"  # Of equally good ones the first wins, since a comma may be a decimal mark.
SPACES = " "  # This stands for any run of spaces and tabs.
TITLE_ROWS = 5
_TELLING_CHARACTERS = MIB // 4  # So many show the separator.
_BOM = "\ufeff"  # Each of several joined files brings its own.


def read_delimited(lines: Iterator[str], limits: Limits) -> tuple[str, Iterator[Chunk]]:
    """Returns the separator and the table."""
    first_lines = sizes.some_of(lines, SAMPLE_ROWS, _characters_in)
    telling = bisect(list(accumulate(map(len, first_lines))), _TELLING_CHARACTERS)
    separator = _separator(first_lines[: max(telling, 2 * TITLE_ROWS)], limits)
    return separator, _chunks(chain(first_lines, lines), separator, limits)


def _characters_in(lines: Sequence[str]) -> int:
    return sum(map(len, lines))


def _chunks(lines: Iterator[str], separator: str, limits: Limits) -> Iterator[Chunk]:
    """Arrow splits the lines while all is plain. It can neither number them nor say what is wrong."""
    splitter = _Splitter(lines, separator, limits)
    grid, rows = find_grid(splitter.rows())
    size = chunks.chunk_rows(len(grid.names))
    yield from grid.chunks(islice(rows, max(size, SAMPLE_ROWS)))
    while block := sizes.some_of(lines, size, _characters_in):
        if plain := grid.plain_chunk(_plain_columns(block, separator, limits), splitter.line):
            splitter.line += len(block)
            yield plain
        else:
            yield from grid.chunks(splitter.rows(block))


def _plain_columns(lines: list[str], separator: str, limits: Limits) -> list[pa.Array]:
    """Returns no columns unless each line is a row as wide as the others, with quotes only around cells."""
    data = (text := "".join(lines)).encode()
    cell = f'(?:"(?:[^"\n]|"")*"|[^"\n{separator}]*)'
    rows = f"^(?:{cell}(?:[{separator}\n]{cell})*)$"
    if separator == SPACES or _BOM in text or max(map(len, lines)) > csv.field_size_limit():
        return []
    if lines[0].count(separator) >= sizes.most_columns(limits):
        return []
    if b'"' in data and not compute.match_substring_regex(pa.scalar(data, pa.large_binary()), rows).as_py():
        return []
    try:
        names = [str(at) for at, _ in enumerate(next(csv.reader(lines[:1], delimiter=separator)))]
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except (pa.ArrowInvalid, csv.Error):
        return []
    return [column.combine_chunks() for column in table.columns] if len(table) == len(lines) else []


def _separator(lines: Sequence[str], limits: Limits) -> str:
    """Cells hold spaces too, so spaces part the columns only where nothing else does it as well."""
    regularity = {candidate: _regularity(lines, candidate, limits) for candidate in SEPARATORS + SPACES}
    best = max(SEPARATORS, key=regularity.__getitem__)
    if regularity[SPACES] < regularity[best]:
        return best
    is_better = 2 * regularity[best] < regularity[SPACES] or _numbers(lines, SPACES, limits) > _numbers(
        lines, best, limits
    )
    return SPACES if is_better else best


def _numbers(lines: Sequence[str], separator: str, limits: Limits) -> int:
    count = 0
    with suppress(UserError):
        for _, cells in _Splitter(lines, separator, limits).rows():
            count += sum(is_number(cell) and not cell.endswith(",") for cell in cells)
    return count


class _Splitter:
    def __init__(self, lines: Iterable[str], separator: str, limits: Limits) -> None:
        self._lines, self._separator, self._limits = lines, separator, limits
        self._characters = 0  # The row that is being split has had so many.
        self.line = 1  # This line is split next.

    def rows(self, ahead: Sequence[str] = ()) -> Iterator[Row]:
        """Yields the rows that are not empty. Given lines read `ahead`, it yields those that start there.

        Strict quoting keeps a stray quote from swallowing the rows after it.
        """
        lines = self._measured(chain(ahead, self._lines))
        separator, first, most_columns = self._separator, self.line, sizes.most_columns(self._limits)
        if separator == SPACES:
            unpadded = (line.replace("\t", " ").strip() for line in lines)
        else:
            # A whole quoted cell is matched first, so that the spaces inside it stay.
            padded = re.compile(rf'((?<![^{separator}]) *"(?:[^"]|"")*+"|") *(?=[{separator}]|$)')
            unpadded = (padded.sub(r"\1", line) if '" ' in line else line for line in lines)
        reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                line, self.line, self._characters = self.line, first + reader.line_num, 0
                if len(cells) > most_columns:
                    if any(cells[most_columns:]):
                        raise sizes.too_wide(f"line {line}", self._limits)
                    del cells[most_columns:]  # A spreadsheet may save all of its empty columns.
                if any(map(str.strip, cells)):
                    yield line, cells
                if ahead and reader.line_num >= len(ahead):
                    return
        except csv.Error as error:
            cause = f"a quote is not closed where its cell ends, or a cell is too long ({error})"
            raise UserError(f"line {self.line}: {cause}") from None

    def _measured(self, lines: Iterable[str]) -> Iterator[str]:
        """A row may have many lines, if its cells are in quotes."""
        most = sizes.most_characters(self._limits)
        for line in lines:
            self._characters += len(line)
            if self._characters > most:
                raise sizes.too_long(f"line {self.line}", self._limits)
            yield line.removeprefix(_BOM)


def _regularity(lines: Sequence[str], separator: str, limits: Limits) -> int:
    """Counts the rows that the separator splits into the commonest number of cells, if that is above one.

    A row near the top that it does not split ends the titles, whose punctuation says nothing.
    """
    widths: Counter[int] = Counter()
    try:
        for row, (_, cells) in enumerate(_Splitter(lines, separator, limits).rows()):
            if len(cells) > 1:
                widths[len(cells)] += 1
            elif row < min(TITLE_ROWS, len(lines) // 2):
                widths.clear()
    except Refusal:  # If no separator does better, the limit is named as the rows are read.
        widths[0] = 1
    except UserError:
        pass
    return max(widths.values(), default=0)

"""What every reader of a table gives: the text of its cells, some thousands of rows at a time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

Row = tuple[int, list[str]]  # the line on which it starts, and its cells


class Chunk(NamedTuple):
    columns: dict[str, Sequence[str]]  # in the file's order
    lines: Sequence[int]
    is_numeric: Mapping[str, bool]  # for the columns whose type the file declares


def chunk_rows(columns: int) -> int:
    """Few enough cells to hold in memory, and enough rows to tell a column's type."""
    return max(100, min(10_000, 200_000 // columns))


def in_chunks(names: Sequence[str], rows: Iterator[Row], is_numeric: Mapping[str, bool]) -> Iterator[Chunk]:
    while some := list(islice(rows, chunk_rows(len(names)))):
        lines, cells = zip(*some, strict=True)
        yield Chunk(dict(zip(names, zip(*cells, strict=True), strict=True)), lines, is_numeric)

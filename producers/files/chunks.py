"""Every reader of a table gives chunks, which hold its columns for some thousands of rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from awoe.core.records.batch import Rows, objects

Row = tuple[int, list[str]]  # A row has the line on which it starts, and its cells.


class Chunk(NamedTuple):
    columns: dict[str, pa.Array]  # They are in the file's order, and hold text unless the file has types.
    lines: Rows
    is_numeric: Mapping[str, bool]  # This has the columns whose type the file declares.

    def texts(self, name: str) -> list[str]:
        """Returns a column's cells as a CSV export would have them."""
        return list(self.column(name).cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False))

    def column(self, name: str) -> pa.Array:
        """A list's last places may be missing from a chunk."""
        return self.columns[name] if name in self.columns else pa.nulls(len(self.lines), pa.string())


def without(texts: pa.Array, blanks: Iterable[str]) -> pa.Array:
    """Returns the texts stripped of spaces, with nulls for the blanks."""
    texts = compute.utf8_trim_whitespace(texts)
    return compute.if_else(compute.is_in(texts, pa.array(blanks, pa.string())), None, texts)


def meanings_of(column: pa.Array, meaning: Callable[[str], object], odd: str = "") -> NDArray[np.object_]:
    """Asks once for each distinct cell, in the rows' order. One that does not match `odd` is its own text."""
    coded = column.dictionary_encode("encode")
    texts = coded.dictionary.cast(pa.string()).fill_null("")
    meanings: NDArray[np.object_] = texts.to_numpy(zero_copy_only=False)
    is_odd = compute.match_substring_regex(texts, odd).to_numpy(zero_copy_only=False)
    meanings[is_odd] = objects(list(map(meaning, meanings[is_odd])))
    return meanings.take(np.asarray(coded.indices))


def chunk_rows(columns: int) -> int:
    """A chunk has few enough cells to hold in memory, and enough rows to tell a column's type."""
    return max(100, min(10_000, 200_000 // columns))


def in_chunks(names: Sequence[str], rows: Iterator[Row], is_numeric: Mapping[str, bool]) -> Iterator[Chunk]:
    while some := list(islice(rows, chunk_rows(len(names)))):
        lines, cells = zip(*some, strict=True)
        columns = (pa.array(column, pa.string()) for column in zip(*cells, strict=True))
        yield Chunk(dict(zip(names, columns, strict=True)), np.array(lines), is_numeric)

"""Every reader of a table gives chunks, which hold its columns for some thousands of rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from awoe.core.records.batch import Rows, objects
from awoe.core.records.values import Value
from awoe.producers.files.sizes import some_of

Row = tuple[int, list[str]]  # A row has the line on which it starts, and its cells.


class Chunk(NamedTuple):
    columns: dict[str, pa.Array]  # They are in the file's order, and hold text unless the file has types.
    lines: Rows
    is_numeric: Mapping[str, bool]  # This has the columns whose type the file declares.
    repeated: Mapping[str, str] = {}  # Several columns have each of these names, as its sentence says.
    row_names: str | None = None  # This column has no name of its own, and only numbers or names the rows.
    sparse: frozenset[str] = frozenset()  # These come from lists and maps, so another chunk may lack them.

    def names(self) -> tuple[str, ...]:
        """Returns the columns that every chunk of the table has."""
        return tuple(name for name in self.columns if name not in self.sparse)

    def after(self, constants: Mapping[str, Value]) -> "Chunk":
        """Puts a column of each value in front, where it is not taken for the label by its place."""
        new = {name: value for name, value in constants.items() if name not in self.columns}
        columns = {name: pa.repeat("" if one is None else one, len(self.lines)) for name, one in new.items()}
        is_numeric = {name: type(one) in (int, float) for name, one in new.items() if one is not None}
        return self._replace(columns=columns | self.columns, is_numeric={**is_numeric, **self.is_numeric})

    def texts(self, name: str) -> list[str]:
        """Returns a column's cells as a CSV export would have them."""
        return list(self.column(name).cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False))

    def column(self, name: str) -> pa.Array:
        """A list's last places may be missing from a chunk."""
        return self.columns[name] if name in self.columns else pa.nulls(len(self.lines), pa.string())


def by_name(names: Sequence[str], columns: Iterable[pa.Array]) -> dict[str, pa.Array]:
    """A repeated name stands in its last place, since the table's last column may be the label."""
    pairs = list(zip(names, columns, strict=True))
    return dict(reversed(dict(reversed(pairs)).items())) if len(set(names)) < len(names) else dict(pairs)


def repeats_among(names: Sequence[str], subject: str) -> dict[str, str]:
    counts = Counter(names).items()
    return {name: f"{subject} names {times} columns {name!r}" for name, times in counts if times > 1}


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


def characters_in(rows: Sequence[Row]) -> int:
    return sum(map(len, chain.from_iterable(cells for _, cells in rows)))


def in_chunks(names: Sequence[str], rows: Iterator[Row], is_numeric: Mapping[str, bool]) -> Iterator[Chunk]:
    while some := some_of(rows, chunk_rows(len(names)), characters_in):
        lines, cells = zip(*some, strict=True)
        columns = (pa.array(column, pa.string()) for column in zip(*cells, strict=True))
        yield Chunk(by_name(names, columns), np.array(lines), is_numeric)

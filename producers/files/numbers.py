"""This module reads columns of numbers, which a file may write as 1,234.5 or as 1.234,5."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from awoe.core.errors import UserError
from awoe.core.formats.columns import is_given
from awoe.core.records.numerals import MARKS
from awoe.producers.files.cells import MARK_IN_DOUBT, NO_NUMBER, as_number, is_number, shown_mark
from awoe.producers.files.chunks import Chunk, meanings_of, without


class NumberReader:
    """A file has one decimal mark. Its first cells that can be read in only one way settle which."""

    def __init__(self, mark: str | None, expects_points: bool, unit: str) -> None:
        self._mark = mark
        self._expects_points = expects_points  # If so, 1.234 is a decimal where nothing shows otherwise.
        self._unit = unit

    def settle_mark(self, chunk: Chunk, names: Sequence[str]) -> None:
        if self._mark:
            return
        marked = {
            cell: (name, line)
            for name in names
            if pa.types.is_string(chunk.columns[name].type) and _may_hold(chunk.columns[name], MARKS)
            for cell, line in zip(chunk.texts(name)[::-1], chunk.lines[::-1].tolist(), strict=True)
            if "." in cell or "," in cell
        }
        self._mark = shown_mark(marked)
        if not self._mark and (ambiguous := list(filter(is_number, marked))):
            if doubts := [
                cell for cell in ambiguous if "," in cell or "€" in cell or not self._expects_points
            ]:
                cell = min(doubts, key=lambda cell: marked[cell][1])
                name, line = marked[cell]
                raise UserError(f"{self._unit} {line}: {cell.strip()!r} in column {name!r} {MARK_IN_DOUBT}")
            self._mark = "."

    def read(self, chunk: Chunk, name: str) -> tuple[NDArray[np.float64], list[int]]:
        """Returns the column's values, and the rows that hold something else. Those values are missing."""
        column = chunk.column(name)
        if is_numeric_type(column.type):
            return _as_written(column), []
        for spelling in self._spellings(column.cast(pa.string())):
            with suppress(pa.ArrowInvalid):
                return spelling.cast(pa.float64()).to_numpy(zero_copy_only=False), []
        values = meanings_of(column, lambda cell: as_number(cell, self._mark or "."))
        return values.astype(np.float64), np.flatnonzero(~is_given(values)).tolist()

    def _spellings(self, column: pa.Array) -> Iterator[pa.Array]:
        """Yields spellings of the same numbers, the cheapest first, in the hope that Arrow reads one."""
        if self._mark != ",":
            yield column
            yield without(column, NO_NUMBER)
        elif not _may_hold(column, "."):
            yield without(compute.replace_substring(column, ",", "."), NO_NUMBER)


def _may_hold(texts: pa.Array, letters: str) -> bool:
    every_cell = bytes(texts.buffers()[-1] or b"")
    return any(letter in every_cell for letter in letters.encode())


def is_numeric_type(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _as_written(column: pa.Array) -> NDArray[np.float64]:
    """A narrow float's or a decimal's 0.1 is a message's 0.1, which Arrow's widening would just miss."""
    values: NDArray[np.float64] = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    is_narrow = pa.types.is_float32(column.type)
    if not (is_narrow or pa.types.is_decimal(column.type)):
        return values
    with np.errstate(all="ignore"):
        power, written = np.floor(np.log10(abs(values))), values
        for digits in (9, 8, 7, 6) if is_narrow else (15,):
            up, down = (10 ** np.maximum(sign * (digits - 1 - power), 0) for sign in (1, -1))
            rounded = np.rint(values * up / down) * down / up
            is_same = rounded.astype(np.float32) == values if is_narrow else np.isfinite(rounded)
            written = np.where(is_same, rounded, written)
    return written

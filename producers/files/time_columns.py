"""This module reads a table's columns of times. Their first cells settle what one cell leaves open."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa

from awoe.core.config.limits import quoted
from awoe.core.errors import UserError
from awoe.core.records.batch import Rows
from awoe.core.records.times import (
    LARGEST_SECONDS,
    NO_TIME,
    DateOrder,
    date_orders,
    is_packed_date,
    read_times,
)
from awoe.producers.files import cells
from awoe.producers.files.chunks import Chunk, without

_NO_TIME = cells.NO_NUMBER | {"NaT"}


class TimeReader:
    def __init__(self, first: Chunk, names: Collection[str], order: DateOrder | None, unit: str) -> None:
        columns = {name: first.texts(name) for name in names}
        proven = date_orders(cell for column in columns.values() for cell in column)
        self._order, self._unit = order or (proven.pop() if len(proven) == 1 else None), unit
        # Seconds from some start pass through numbers that look like 20210304.
        self._of_seconds = {
            name
            for name, column in columns.items()
            if any(cell.isdecimal() and not is_packed_date(cell) for cell in column)
        }

    def read(self, chunk: Chunk, name: str | None) -> Rows | None:
        if name is None:
            return None
        if (times := _usual_times(chunk.column(name), name in self._of_seconds)) is not None:
            return times
        texts = [None if cell in _NO_TIME else cell for cell in map(str.strip, chunk.texts(name))]
        if name in self._of_seconds:
            texts = [f"{text}." if text and is_packed_date(text) else text for text in texts]
        times, faults = read_times(texts, self._order)
        for row, cause in faults.items():
            raise UserError(
                f"{self._unit} {chunk.lines[row]}: in column {name!r}, {quoted(texts[row] or '')} {cause}"
            )
        return times


def _usual_times(column: pa.Array, is_of_seconds: bool) -> Rows | None:
    """Lets Arrow read a whole column of seconds, milliseconds, or ISO times that all have a zone or none."""
    if pa.types.is_string(column.type):
        column = without(column, _NO_TIME)
    elif not (pa.types.is_timestamp(column.type) or (is_of_seconds and pa.types.is_integer(column.type))):
        return None
    for kind in [pa.int64()] if is_of_seconds else [pa.timestamp("us"), pa.timestamp("us", "UTC")]:
        with suppress(pa.ArrowInvalid):
            column.drop_null()[:1].cast(kind)  # A failure costs more than a success, for each cell.
            counts = column.cast(kind).cast(pa.int64())
            times = counts.fill_null(0).to_numpy()
            if times.min() < 0 or (is_of_seconds and times.max() >= LARGEST_SECONDS * 1000):
                return None
            times = np.where(times < LARGEST_SECONDS, times * 1000, times) if is_of_seconds else times // 1000
            return np.where(counts.is_null().to_numpy(zero_copy_only=False), NO_TIME, times)
    return None

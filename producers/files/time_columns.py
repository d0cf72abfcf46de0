"""This module reads a table's columns of times. Their first cells settle what one cell leaves open."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyarrow import compute

from awoe.core.config.fields import Fields
from awoe.core.config.limits import quoted
from awoe.core.errors import UserError
from awoe.core.records.batch import Rows
from awoe.core.records.time_numbers import DAY, LARGEST_SECONDS
from awoe.core.records.times import NO_TIME, YEAR_10000, read_times, settled
from awoe.producers.files import cells
from awoe.producers.files.chunks import Chunk, without

_NO_TIME = cells.NO_NUMBER | {"NaT"}
_DATE_LETTERS = len("2021-03-04")


class TimeReader:
    def __init__(self, first: Chunk, names: Collection[str], fields: Fields, unit: str) -> None:
        self._fields, self._unit = settled(fields, {name: first.texts(name) for name in names}), unit

    def read(self, chunk: Chunk, name: str | None, are_of_labels: bool = False) -> Rows | None:
        if name is None:
            return None
        column, time_format = chunk.column(name), self._fields.time_format
        column = without(column, _NO_TIME) if pa.types.is_string(column.type) else column
        times = _counts(column, time_format)
        if times is not None or (times := _iso_times(column, are_of_labels)) is not None:
            return np.where(column.is_null().to_numpy(zero_copy_only=False), NO_TIME, times)
        texts = [None if cell in _NO_TIME else cell for cell in map(str.strip, chunk.texts(name))]
        times, faults = read_times(texts, self._fields.date_order, time_format, are_of_labels)
        for row, cause in faults.items():
            raise UserError(
                f"{self._unit} {chunk.lines[row]}: in column {name!r}, {quoted(texts[row] or '')} {cause}"
            )
        return times


def _counts(column: pa.Array, time_format: str | None) -> Rows | None:
    """Lets Arrow read a whole column of seconds or milliseconds, where none could be a date's digits."""
    if not (pa.types.is_string(column.type) or pa.types.is_integer(column.type)):
        return None
    if time_format not in (None, "s") or (counts := _cast(column, pa.int64())) is None:
        return None
    is_seconds = (counts >= (0 if time_format else 10**9)) & (counts < LARGEST_SECONDS)
    is_read = is_seconds if time_format else is_seconds | (counts // 10**12 == 1)
    is_null = column.is_null().to_numpy(zero_copy_only=False)
    return np.where(is_seconds, counts * 1000, counts) if (is_read | is_null).all() else None


def _iso_times(column: pa.Array, are_of_labels: bool) -> Rows | None:
    """Lets Arrow read a whole column of ISO times that all have a zone, or all have none."""
    is_text = pa.types.is_string(column.type)
    for zone in (None, "UTC") if is_text or pa.types.is_timestamp(column.type) else ():
        if (counts := _cast(column, pa.timestamp("us", zone))) is not None:
            if counts.min() < 0 or counts.max() // 1000 >= YEAR_10000:
                return None
            if not (is_text and are_of_labels):
                return counts // 1000
            is_date = compute.binary_length(column).fill_null(0).to_numpy() == _DATE_LETTERS
            return np.where(is_date, counts // 1000 + DAY - 1, counts // 1000)
    return None


def _cast(column: pa.Array, kind: pa.DataType) -> Rows | None:
    """Returns the numbers by which Arrow holds the values in that type, with 0 for a null."""
    with suppress(pa.ArrowInvalid):
        column.drop_null()[:1].cast(kind)  # A failure costs more than a success, for each cell.
        return np.asarray(column.cast(kind).cast(pa.int64()).fill_null(0))
    return None

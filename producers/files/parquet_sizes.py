"""Parquet keeps a text once however many rows have it, so a tiny file can fill the memory in one batch."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import compute, parquet, types

from awoe.core.config.limits import Limits
from awoe.producers.files import sizes

_BATCH_BYTES = 4 * sizes.HELD_CHARACTERS  # A batch takes so many only if every text is its column's longest.


def rows_that_fit(path: Path, metadata: parquet.FileMetaData, limits: Limits) -> int:
    """Returns how many rows may be read at once, or refuses a file whose rows are too long."""
    most, first, widest = sizes.most_characters(limits), 1, 1
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        if not group.num_rows:
            continue
        mean = group.total_byte_size // group.num_rows
        longest = list(_longest_texts(path, metadata, number))
        if max([mean, *longest]) > most:
            raise sizes.too_long(f"one of the rows {first:,} to {first + group.num_rows - 1:,}", limits)
        first, widest = first + group.num_rows, max(widest, mean + sum(longest))
    return max(_BATCH_BYTES // widest, 1)


def _longest_texts(path: Path, metadata: parquet.FileMetaData, number: int) -> Iterator[int]:
    """The first row of a group comes with each column's whole dictionary."""
    group = metadata.row_group(number)
    names = [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page
    ]
    if names:
        with parquet.ParquetFile(
            path, metadata=metadata, read_dictionary=names, buffer_size=1 << 16, pre_buffer=False
        ) as file:
            for column in next(file.iter_batches(1, [number], names, use_threads=False)).columns:
                yield from _longest_in(column)


def _longest_in(column: pa.Array) -> Iterator[int]:
    if types.is_dictionary(column.type):
        yield compute.max(compute.binary_length(column.dictionary)).as_py() or 0
    elif types.is_struct(column.type):
        for child in column.flatten():
            yield from _longest_in(child)
    elif types.is_nested(column.type):
        yield from _longest_in(column.values)

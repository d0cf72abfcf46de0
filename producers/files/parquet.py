"""This module reads Parquet. Numbers and times keep their types, and a file gives its CSV export's result."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet, types

from awoe.core.config.fields import Fields
from awoe.core.errors import UserError
from awoe.producers.files.chunks import Chunk, chunk_rows
from awoe.producers.files.numbers import is_numeric_type

READ_AHEAD_BYTES = 1 << 16  # Without this buffer for each column, a whole row group is read at once.


def read_parquet(path: Path, fields: Fields) -> Iterator[Chunk]:
    row = 1
    try:
        with parquet.ParquetFile(path, buffer_size=READ_AHEAD_BYTES, pre_buffer=False) as file:
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            for batch in file.iter_batches(chunk_rows(len(file.schema) or 1), use_threads=False):
                # pandas saves its index last, where the label would be.
                pairs = zip(batch.schema.names, batch.columns, strict=True)
                named = sorted(pairs, key=lambda pair: pair[0] not in index)
                leaves = [leaf for name, column in named for leaf in _flatten(name, column)]
                columns = {name: _as_cells(name, column, fields) for name, column in leaves}
                if len(columns) < len(leaves):
                    raise UserError("two columns have the same name; give each its own")
                is_numeric = {name: is_numeric_type(column.type) for name, column in leaves}
                yield Chunk(columns, np.arange(row, row + len(batch)), is_numeric)
                row += len(batch)
    except pa.ArrowException as error:
        raise UserError(f"cannot read it as Parquet at row {row} ({error})") from None


def _flatten(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Nested names join with dots, as those of a JSON record do."""
    kind = column.type
    if types.is_dictionary(kind):
        yield name, column.dictionary_decode()
    elif types.is_struct(kind):
        for field, child in zip(kind, column.flatten(), strict=True):
            yield from _flatten(f"{name}.{field.name}", child)
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths = compute.list_value_length(column)
        for index in range(compute.max(lengths).as_py() or 0):
            long_enough = compute.if_else(compute.greater(lengths, index), column, None)
            yield from _flatten(f"{name}.{index}", compute.list_element(long_enough, index))
    elif not name.startswith("__index_level_"):  # An index without a name only numbers the rows.
        yield name, column


def _as_cells(name: str, column: pa.Array, fields: Fields) -> pa.Array:
    """Any column may be asked for its text later, so what has none is refused here."""
    kind = column.type
    if types.is_decimal(kind) and kind.bit_width < 128:  # Arrow cannot find their distinct values.
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    if (is_numeric_type(kind) and not types.is_float16(kind)) or types.is_boolean(kind):
        return column
    try:
        texts = (column[:1] if types.is_timestamp(kind) else column).cast(pa.string())
        texts.validate(full=True)
    except pa.ArrowException as error:
        if not (fields.features_among([name]) or name in fields.spelt_as([name]).time_fields):
            return pa.nulls(len(column), pa.string())
        cause = f"column {name!r} has type {kind}, and cannot be read ({error})"
        raise UserError(f"{cause}: leave it out with --ignore-field") from None
    return column if types.is_timestamp(kind) else texts

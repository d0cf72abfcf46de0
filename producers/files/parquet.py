"""This module reads Parquet. Numbers and times keep their types, and a file gives its CSV export's result."""

from collections.abc import Iterator, Mapping
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet, types

from awoe.core.config.fields import Fields
from awoe.core.config.limits import Limits, Refusal
from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.formats.lists import summary_of
from awoe.core.formats.objects import plain
from awoe.core.records.batch import Rows
from awoe.producers.files.chunks import Chunk, by_name, chunk_rows, repeats_among
from awoe.producers.files.numbers import is_numeric_type
from awoe.producers.files.parquet_sizes import rows_that_fit

READ_AHEAD_BYTES = 1 << 16  # Without this buffer for each column, a whole row group is read at once.


class _Leaf(NamedTuple):
    name: str
    column: pa.Array
    is_sparse: bool = False


def read_parquet(path: Path, options: Options) -> Iterator[Chunk]:
    row = 1
    try:
        with parquet.ParquetFile(path, buffer_size=READ_AHEAD_BYTES, pre_buffer=False) as file:
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            rows = min(chunk_rows(len(file.schema) or 1), rows_that_fit(path, file.metadata, options.limits))
            for batch in file.iter_batches(rows, use_threads=False):
                # pandas saves its index last, where the label would be.
                pairs = zip(batch.schema.names, batch.columns, strict=True)
                named = sorted(pairs, key=lambda pair: pair[0] not in index)
                leaves = [leaf for name, column in named for leaf in _flatten(name, column, options)]
                yield _chunk(leaves, np.arange(row, row + len(batch)), options.fields)
                row += len(batch)
    except pa.ArrowException as error:
        raise UserError(f"cannot read it as Parquet at row {row} ({error})") from None


def _chunk(leaves: list[_Leaf], lines: Rows, fields: Fields) -> Chunk:
    names = [leaf.name for leaf in leaves]
    columns = by_name(names, (_as_cells(leaf.name, leaf.column, fields) for leaf in leaves))
    is_numeric = {leaf.name: is_numeric_type(leaf.column.type) for leaf in leaves}
    sparse = frozenset(leaf.name for leaf in leaves if leaf.is_sparse)
    return Chunk(columns, lines, is_numeric, repeats_among(names, "it"), sparse=sparse)


def _flatten(name: str, column: pa.Array, options: Options) -> Iterator[_Leaf]:
    """Nested names join with dots, as those of a JSON record do."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from _flatten(name, column.storage, options)
    elif types.is_dictionary(kind):
        yield _Leaf(name, column.dictionary_decode())
    elif kind == pa.binary(16):  # Parquet keeps a UUID so.
        yield _Leaf(name, pa.array([one and str(UUID(bytes=one)) for one in column.to_pylist()], pa.string()))
    elif types.is_struct(kind):
        for field, child in zip(kind, column.flatten(), strict=True):
            yield from _flatten(f"{name}.{field.name}", child, options)
    elif types.is_map(kind) or _is_list(kind):
        leaves = (
            _flatten_map(name, column, options)
            if types.is_map(kind)
            else _flatten_list(name, column, options)
        )
        yield from (leaf._replace(is_sparse=True) for leaf in leaves)
    elif not name.startswith("__index_level_"):  # An index without a name only numbers the rows.
        yield _Leaf(name, column)


def _flatten_map(name: str, column: pa.Array, options: Options) -> Iterator[_Leaf]:
    """Each key is a column. Without any, the map is an empty column, so that options still find it."""
    fields, keys = options.fields, column.keys.unique()
    texts = keys.cast(pa.string()).to_pylist()
    spelt = {f"{name}.{text}": key for text, key in zip(texts, keys, strict=True)}
    used = sorted(one for one in spelt if fields.selects_under(one) or fields.spells(one))
    if len(used) > options.limits.features:
        raise options.limits.refusal(
            f"the map {name!r} has too many keys: leave it out with --ignore-field", "features"
        )
    for one in used:
        yield from _flatten(one, compute.map_lookup(column, spelt[one], "last"), options)
    if not used:
        yield _Leaf(name, pa.nulls(len(column), pa.string()))


def _flatten_list(name: str, column: pa.Array, options: Options) -> Iterator[_Leaf]:
    fields, kind, lengths = options.fields, column.type.value_type, compute.list_value_length(column)
    is_vector = is_numeric_type(kind) or types.is_boolean(kind) or _is_list(kind)
    is_vector |= not (types.is_struct(kind) or fields.is_categorical(name, ""))
    if not (is_vector or fields.names_position_in(name)) and fields.selects_under(name):
        yield from starmap(_Leaf, _summaries(name, column, fields))
        return
    for index in range(compute.max(lengths).as_py() or 0):
        long_enough = compute.if_else(compute.greater(lengths, index), column, None)
        yield from _flatten(f"{name}.{index}", compute.list_element(long_enough, index), options)
    if compute.min(lengths).as_py() == 0 and not fields.names_position_in(name):
        yield _Leaf(f"{name}.length", compute.if_else(compute.equal(lengths, 0), lengths, None))


def _summaries(name: str, column: pa.Array, fields: Fields) -> Iterator[tuple[str, pa.Array]]:
    """Sums up each list of texts or of objects, as that of a message would be."""
    limits = Limits()
    try:
        lists = [plain(one, limits.nesting) for one in column.to_pylist()]
    except Refusal as refusal:
        raise UserError(
            f"column {name!r} cannot be read ({refusal}): leave it out with --ignore-field"
        ) from None
    rows: list[Mapping[str, Any]] = [
        {} if one is None else summary_of(name, one, fields, limits) or _by_position(name, one)
        for one in lists
    ]
    usual = f"{name}.length" if types.is_struct(column.type.value_type) else name
    for own in sorted({usual}.union(*rows)):
        values = pa.array([row.get(own) for row in rows])
        yield (
            own,
            values.cast(pa.string() if own == name else pa.int64()) if types.is_null(values.type) else values,
        )


def _by_position(name: str, items: list[Any]) -> dict[str, Any]:
    return {f"{name}.{at}": item for at, item in enumerate(items) if item is not None}


def _is_list(kind: pa.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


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

"""This module reads tables in memory: those of pandas, Polars and Arrow by name, and arrays by position.

A table gives what its rows would give as dicts. No table library is imported for it.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from awoe.core.config.fields import naming
from awoe.core.config.limits import Refusal, quoted
from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.formats.columns import Column, Mask
from awoe.core.formats.documents import Documents, values_at
from awoe.core.formats.flatten import Flattener
from awoe.core.formats.objects import listed, plain, plain_label, plain_times
from awoe.core.records.batch import FAULTY, Batch
from awoe.core.records.values import EXACT_INTEGERS, Label, is_missing, text_of

_PLAIN = frozenset({float, int, str, bool, type(None)})
_LABELS = _PLAIN - {float}


def library_of(table: Any) -> str:
    """Returns "pandas", "polars" or "pyarrow" for their types and any subclass, and else an empty text."""
    homes = (kind.__module__.partition(".")[0] for kind in type(table).__mro__)
    return next((home for home in homes if home in ("pandas", "polars", "pyarrow")), "")


class MemoryTable:
    def __init__(self, table: Any) -> None:
        library, self.has_names = library_of(table), True
        if library and len(getattr(table, "shape", ())) != 2:
            raise UserError(f"X must be a table with a row for each record, not a {type(table).__name__}")
        if library == "pandas":
            pairs = list(table.items())
        elif library:
            arrow = table.to_arrow() if library == "polars" else table
            pairs = list(zip(arrow.column_names, arrow.columns, strict=True))
        elif names := (table := _array(table)).dtype.names:
            pairs = [(name, table[name]) for name in names]
        elif table.ndim == 2 or table.shape == (0,):
            pairs, self.has_names = list(enumerate(table.T)), False
        else:
            raise UserError(f"X must have one row for each label or record, not the shape {table.shape}")
        self.is_array = not self.has_names
        self.rows, self.columns = len(table), {str(name): column for name, column in pairs}
        self._repeated = [
            name for name, times in Counter(str(name) for name, _ in pairs).items() if times > 1
        ]

    def rename(self, names: Sequence[str]) -> None:
        self.columns = dict(zip(names, self.columns.values(), strict=True))

    def values(self, name: str, levels: int) -> list[Any]:
        """Returns a column's values in JSON's types."""
        values = _values(self.columns[name])
        try:
            return values if _PLAIN.issuperset(map(type, values)) else [plain(one, levels) for one in values]
        except Refusal as refusal:
            raise Refusal(f"column {quoted(name)}: {refusal}") from None

    def batch(self, options: Options, categorical: Collection[str], numeric: Collection[str]) -> Batch:
        """The batch has no labels. Numbers in `categorical` are codes, and booleans in `numeric` numbers."""
        fields, limits = options.fields, options.limits
        names = fields.features_among(self.columns)
        for name in (name for name in self._repeated if name in names or name in fields.time_fields):
            raise UserError(f"two columns have the same name, {quoted(name)}; give each its own")
        if len(names) > limits.features:
            raise limits.refusal("the table has too many columns", "features")
        numbers = {}
        others = Flattener(options, self.rows, cache(partial(self._has, options=options)))
        codes = set(categorical)
        for name in names:
            is_coded = name in categorical or _is_dictionary(self.columns[name])
            if not is_coded and (column := _numbers(self.columns[name])) is not None:
                numbers[name] = column
                continue
            values = self.values(name, limits.nesting - 2)
            if is_coded and any(type(one) in (int, float) and not is_missing(one) for one in values):
                codes.add(name)
                values = [_as_code(one) if type(one) in (int, float) else one for one in values]
            elif name in numeric:
                values = [int(one) if type(one) is bool else one for one in values]
            others.add_field(name, Column(np.arange(self.rows), values), 2, {})
        more_names, more, categories = others.columns()
        for name in numbers.keys() & {*more_names, *categories}:
            raise UserError(f"two columns are both named {quoted(name)}")
        times, faults = plain_times(self._times(options), fields) if fields.time_field else (None, {})
        kinds, faults = np.zeros(self.rows, np.uint8), others.faults | faults
        kinds[list(faults)] = FAULTY
        matrix, labels = np.column_stack([*numbers.values(), more]), [None] * self.rows
        batch = Batch((*numbers, *more_names), matrix, labels, categories, codes=frozenset(codes))
        return replace(batch, kinds=kinds, times=times, faults=faults)

    def _has(self, name: str, options: Options) -> Mask | bool:
        """Says which rows have a field of exactly this name."""
        for outer in (one for one in self.columns if name.startswith(one + ".")):
            rows = [{outer: value} for value in self.values(outer, options.limits.nesting - 2)]
            return Documents(rows, options.fields).has(name)
        return naming(self.columns)(name)

    def _times(self, options: Options) -> list[Any]:
        name, levels = str(options.fields.spelt_as(self.columns).time_field), options.limits.nesting - 2
        if name in self.columns or not self.rows:
            return self.values(name, 0) if self.rows else []
        for outer in (one for one in self.columns if name.casefold().startswith(one.casefold() + ".")):
            return values_at([{outer: value} for value in self.values(outer, levels)], name)
        raise UserError(f"the table has no column {quoted(name)}, which is the model's time_field")

    def require_numbers(self, names: Collection[str]) -> None:
        """An array does not say which columns hold categories, and text may stand for a number."""
        for name in names:
            try:
                if self.columns[name].dtype.kind in "OUS":
                    self.columns[name] = np.array(self.values(name, 0), object).astype(np.float64)
            except (ValueError, TypeError) as error:
                raise UserError(f"list the columns that are not numbers in `categorical`: {error}") from error


def read_labels(y: Any, rows: int) -> list[Label | None]:
    column = y if library_of(y) else _array(y)
    shape = getattr(column, "shape", None)
    if (shape := (len(column),) if shape is None else shape) != (rows,):
        raise UserError(f"X must have one row for each label of y, not {rows:,} rows for the shape {shape}")
    labels = _values(column)
    return labels if _LABELS.issuperset(map(type, labels)) else list(map(plain_label, labels))


def _array(values: Any) -> Any:
    # NumPy would turn every number in a list into text for the sake of one string.
    return np.asarray(values, None if hasattr(values, "__array__") else object)


def _values(column: Any) -> list[Any]:
    library = library_of(column)
    if library == "pyarrow" and hasattr(column.type, "key_type"):  # Arrow gives a map as a list of pairs.
        return [dict(pairs or ()) for pairs in column.to_pylist()]
    return list(
        column.to_pylist() if library == "pyarrow" else column.to_list() if library else listed(column)
    )


def _is_dictionary(column: Any) -> bool:
    if library_of(column) == "pyarrow":
        return hasattr(column.type, "index_type")
    return bool(column.dtype.name == "category")


def _numbers(column: Any) -> Any:
    """Returns the column as floats if it holds numbers that floats hold exactly, and else None."""
    library = library_of(column)
    if library == "pyarrow":
        if not str(column.type).startswith(("int", "uint", "float", "double")):
            return None
        kind, column = "i" if "int" in str(column.type) else "f", column.to_numpy(zero_copy_only=False)
    elif (kind := column.dtype.kind) not in "iuf" or column.ndim != 1:
        return None
    numbers = (
        column.to_numpy(np.float64, na_value=np.nan) if library == "pandas" else column.astype(np.float64)
    )
    return None if kind != "f" and (abs(numbers) >= EXACT_INTEGERS).any() else numbers


def _as_code(number: float) -> str | None:
    return None if is_missing(number) else text_of(number)

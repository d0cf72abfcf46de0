"""Reads tables for one model, and works out which of its features each column is."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from awoe.core.config.limits import Refusal, quoted
from awoe.core.errors import UserError
from awoe.core.formats.hints import LEAST_RECORDS, unmatched_keywords
from awoe.core.formats.tables import MemoryTable, read_labels
from awoe.core.formats.warnings import Warnings
from awoe.core.records.batch import QUESTION, Batch
from awoe.core.stream.stream import Stream


class TableReader:
    def __init__(self, stream: Stream) -> None:
        self._options, self.model = stream.options, stream.model
        self.columns: list[str] = []  # The last table learnt had these names, and so has an array as wide.
        self.warnings = Warnings()

    def check_options(self, record: Mapping[Any, Any], count: int) -> None:
        for warning in unmatched_keywords(self._options.fields, record, count, self.warnings):
            warnings.warn(warning, stacklevel=4)

    def records(self, X: Any, y: Any, categorical: Iterable[int | str]) -> Batch:
        table = self._table(X)
        labels, batch = read_labels(y, table.rows), self._batch(table, categorical)
        self.check_options(table.columns, table.rows and LEAST_RECORDS)  # It has all its columns at once.
        if table.has_names:
            self.columns = list(table.columns)
        if (absent := self._absent(batch)) and len(absent) == len(self.model.features):
            warnings.warn(_shares_none(absent), stacklevel=4)
        return replace(batch, labels=labels)

    def questions(self, X: Any) -> Batch:
        batch = self._batch(self._table(X), ())
        for row, cause in sorted(batch.faults.items()):
            raise Refusal(f"row {row}: {cause}")
        if absent := self._absent(batch):
            if len(absent) == len(self.model.features):
                raise UserError(_shares_none(absent))
            warnings.warn(f"the table lacks {_some(absent)}, which count as missing", stacklevel=3)
        return replace(batch, kinds=np.full(len(batch), QUESTION, np.uint8))

    def names_for(self, keys: Collection[Any]) -> dict[Any, str]:
        """In a record that has none of those columns, "0", "1" and so on stand for them, as in an array."""
        texts = {str(key): key for key in keys}
        if not (self.columns and texts.keys().isdisjoint(self.columns)):
            return {}
        places = ((str(at), name) for at, name in enumerate(self.columns))
        return {texts[at]: name for at, name in places if at in texts and at not in self.model.fields}

    def _table(self, X: Any) -> MemoryTable:
        table, known = MemoryTable(X), set(self.model.feature_names)
        positions = list(map(str, range(len(table.columns))))
        if not table.has_names and len(self.columns) == len(positions):
            table.rename(self.columns)
        elif known and known.issubset(positions) and known.isdisjoint(table.columns):
            warnings.warn("the model learnt columns without names, so these go by position", stacklevel=4)
            table.rename(positions)
            table.has_names = False
        return table

    def _batch(self, table: MemoryTable, categorical: Iterable[int | str]) -> Batch:
        fields, names = self._options.fields, list(table.columns)
        coded = {_column(one, names) for one in categorical} if table.rows else set()
        is_category = {one.name: one.categories is not None for one in self.model.features}
        if table.is_array:
            is_category = {name: fields.is_categorical(name, 0.0) for name in names} | is_category
        numeric = {name for name in names if not is_category.get(name, True)} - coded
        if table.is_array and not self.columns:
            table.require_numbers([name for name in names if name in numeric and fields.selects(name)])
        elif table.is_array:
            numeric &= set(self.model.feature_names)
        return table.batch(self._options, coded, numeric)

    def _absent(self, batch: Batch) -> list[str]:
        present = {*batch.numeric_names, *batch.categories}
        expected = filter(self._options.fields.selects, self.model.feature_names) if len(batch) else ()
        return [name for name in expected if name not in present]


def _column(chosen: Any, names: list[str]) -> str:
    if isinstance(chosen, str) and chosen in names:
        return chosen
    if np.issubdtype(type(chosen), np.integer) and 0 <= chosen < len(names):  # A mask is refused.
        return names[int(chosen)]
    raise UserError(
        f"`categorical` takes column indices from 0 to {len(names) - 1}, or names, not {chosen!r}"
    )


def _some(names: list[str]) -> str:
    return ", ".join(map(quoted, names[:5])) + ", ..." * (len(names) > 5)


def _shares_none(features: list[str]) -> str:
    return f"the table has none of the model's features, {_some(features)}: give its columns those names"

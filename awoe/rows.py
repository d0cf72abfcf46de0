"""Reads records one at a time. They share batch runners, which take longer to set up than to run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from awoe.core.config.fields import naming
from awoe.core.config.limits import Refusal
from awoe.core.formats.columns import Column
from awoe.core.formats.documents import Documents, values_at
from awoe.core.formats.envelopes import features_inside, may_be_envelope
from awoe.core.formats.flatten import Flattener
from awoe.core.formats.hints import LEAST_RECORDS
from awoe.core.formats.objects import plain, plain_times
from awoe.core.records.batch import RECORD
from awoe.core.records.values import Label, Value
from awoe.core.stream.encoded_batch import OneRow
from awoe.core.stream.runner import BatchRunner
from awoe.core.stream.stream import Stream
from awoe.tables import TableReader

_MOST_SHAPES = 256
_FLAT = object()
_ONLY_ROW = np.zeros(1, np.int64)


class RowReader:
    """Keeps an encoded batch of one row, and its runner, for each set of field names."""

    def __init__(self, stream: Stream, tables: TableReader) -> None:
        self._stream, self._options, self._tables = stream, stream.options, tables
        self._model = stream.model
        self._by_names: dict[tuple[Any, ...], tuple[OneRow, BatchRunner]] = {}

    def loaded(self, kind: int, x: Mapping[Any, Any], label: Label | None) -> tuple[OneRow, BatchRunner]:
        x = x if type(x) is dict else dict(x.items())
        if may_be_envelope(x):
            x = features_inside(x, self._options)
        if self._tables.warnings.records < LEAST_RECORDS and kind == RECORD:
            self._tables.check_options(x, 1)
        pair = self._by_names.get(names := tuple(x)) or self._new(names)
        if not (pair and pair[0].load(kind, x, label)):
            x = self._flat(x)  # Its fields have been chosen, so it has a key that no record's names have.
            pair = self._by_names.get(key := (_FLAT, *x)) or self._add(key, tuple(x))
            pair[0].load(kind, x, label)
        if self._model.text_features:
            pair[0].split_texts(self._model)
        return pair

    def clear(self) -> None:
        self._by_names.clear()

    def _new(self, names: tuple[Any, ...]) -> tuple[OneRow, BatchRunner] | None:
        """Returns None if the record must be flattened or renamed first."""
        fields = self._options.fields
        if any(type(name) is not str or fields.selects(name) != fields.selects_under(name) for name in names):
            return None
        if sum(map(fields.selects, names)) > self._options.limits.features or self._tables.names_for(names):
            return None
        if fields.features_among(names) != list(filter(fields.selects, names)):
            return None
        return self._add(names, names)

    def _add(self, key: tuple[Any, ...], names: tuple[str, ...]) -> tuple[OneRow, BatchRunner]:
        if len(self._by_names) >= _MOST_SHAPES:
            self.clear()
        encoded = OneRow(names, self._options)
        encoded.times = encoded.times.copy()  # They were the timestamps' own array.
        return self._by_names.setdefault(key, (encoded, BatchRunner(self._stream, encoded)))

    def _flat(self, x: dict[Any, Any]) -> dict[str, Value]:
        fields, limits = self._options.fields, self._options.limits
        renamed = self._tables.names_for(x)
        named = {renamed.get(key, str(key)): one for key, one in x.items()}
        values = plain({name: named[name] for name in fields.features_among(named)}, limits.nesting - 1)
        if len(values) <= limits.features and {dict, list}.isdisjoint(map(type, values.values())):
            return {name: one for name, one in values.items() if fields.selects(name)}
        features = Flattener(
            self._options, 1, lambda name: naming(named)(name) | Documents([values], fields).has(name)
        )
        features.add(Column(_ONLY_ROW, [values]), 2, {})
        for cause in features.faults.values():
            raise Refusal(cause)
        names, numbers, others = features.columns()
        flat: dict[str, Value] = dict(zip(names, numbers[0].tolist(), strict=True))
        return flat | {name: one[0] for name, one in others.items()}


class TimedRowReader(RowReader):
    """Also reads the time field."""

    def loaded(self, kind: int, x: Mapping[Any, Any], label: Label | None) -> tuple[OneRow, BatchRunner]:
        x, fields = x if type(x) is dict else dict(x.items()), self._options.fields
        if may_be_envelope(x):
            x = features_inside(x, self._options)
        if (name := str(fields.time_field)) not in x:
            name = str(fields.spelt_as([key for key in x if type(key) is str]).time_field)
        if (value := plain(x.get(name), 0)) is None and "." in name:
            around = {key: one for key, one in x.items() if name.casefold().startswith(f"{key}.".casefold())}
            (value,) = values_at([plain(around, self._options.limits.nesting - 1)], name)
        times, faults = plain_times([value], fields)
        for cause in faults.values():
            raise Refusal(cause)
        pair = super().loaded(kind, x, label)
        pair[0].times[0] = times[0]
        return pair

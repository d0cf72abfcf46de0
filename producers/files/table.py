"""This module turns a table's cells into records. It finds the label, the id and each feature's type.

A column's type is what the options say, else what the file declares, else what its first values are. Text in
a numeric column goes to the model as a message's would: it is missing there, until so much of it comes that
the field gains a categorical feature.
"""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from math import isfinite
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from awoe.core.config.fields import Fields
from awoe.core.config.limits import quoted
from awoe.core.errors import UserError
from awoe.core.formats.hints import mixed_units
from awoe.core.records.batch import Batch
from awoe.core.records.numerals import unit_of
from awoe.core.records.values import NO_LABEL, Label, Value
from awoe.producers.feed import Reading
from awoe.producers.files import cells
from awoe.producers.files.chunks import Chunk, meanings_of
from awoe.producers.files.numbers import NumberReader
from awoe.producers.files.time_columns import TimeReader
from awoe.producers.label_column import label_column
from awoe.producers.names import check_named_columns

log = logging.getLogger(__name__)
T = TypeVar("T")


class ChunkConverter:
    def __init__(self, first: Chunk, reading: Reading, numbers: NumberReader, unit: str) -> None:
        label_field, reading = reading.options.fields.label_field, reading.for_file(first.columns)
        check_named_columns(reading, first.columns)
        self._fields, self._key = reading.options.fields, reading.key_field
        self._numbers, self._unit, self._task = numbers, unit, reading.options.settings.task
        self._classes, self._cleans_labels = reading.options.initial_classes, reading.options.cleans_labels
        self._limits = reading.options.limits
        self._is_numeric: dict[str, bool] = {}
        self._with_numbers, self._with_text = set[str](), set[str]()  # Both hold numeric columns.
        self._label_time, self._baseline = reading.label_time_field, reading.baseline_field
        times = list(filter(None, (self._fields.time_field, self._label_time)))
        others = [name for name in first.names() if name not in reading.side_fields().values()]
        self.label = label_column(others or list(first.columns), reading, label_field != "label")
        if self._fields.id_field == self.label:
            raise UserError(f"the last column is the id, {self.label!r}: name the label with --label-field")
        self._id = self._fields.id_field if self._fields.id_field in first.columns else None
        columns = set(map(str.casefold, first.columns))
        own = {"label": self.label, "id": self._id}
        fallbacks = tuple(usual for usual, name in own.items() if name and usual not in columns)
        self._fields = replace(self._fields, label_field=self.label, fallback_field=fallbacks)
        self._used = {self.label, self._id, self._key, *reading.side_fields().values()}
        self._times = TimeReader(first, times, self._fields, unit)

    def model_fields(self) -> Fields:
        """Returns the options under which a model reads messages as this table's first chunk was read."""
        fields = self._fields
        own = [name for name in (self.label, self._id) if name and name not in ("label", "id")]
        fields = replace(fields, ignore_field=tuple(dict.fromkeys([*fields.ignore_field, *own])))
        # A feature `Y` beside the label `y` is named too, or it would be the label where `y` is absent.
        used = set(
            map(str.casefold, (self.label, fields.id_field, *fields.time_fields, *fields.ignore_field))
        )
        twins = [name for name in self._is_numeric if name.casefold() in used and not fields.spells(name)]
        numeric = (*fields.numeric_field, *filter(self._is_numeric.get, twins))
        categories = (*fields.category_field, *filterfalse(self._is_numeric.get, twins))
        return replace(fields, numeric_field=numeric, category_field=categories)

    def batch(self, chunk: Chunk) -> Batch:
        features = self._features_of(chunk)
        for name in features:
            if name not in self._is_numeric:
                self._choose_type(chunk, name)
        numeric = [name for name in features if self._is_numeric.get(name)]
        self._numbers.settle_mark(chunk, numeric)
        others: dict[str, Any] = {name: self._read_numbers(chunk, name) for name in numeric}
        numbers = {name: others.pop(name) for name in numeric if isinstance(others[name], np.ndarray)}
        texts = (name for name in features if self._is_numeric.get(name) is False)
        others |= {name: self._read_categories(chunk, name) for name in texts}
        return Batch(
            tuple(numbers),
            np.array([*numbers.values()]).reshape(len(numbers), len(chunk.lines)).T,
            self._read_labels(chunk),
            others,
            _read_ids(chunk, self._id) if self._id else None,
            keys=_convert(chunk, self._key, lambda cell: cells.clean(cell).encode()) if self._key else None,
            offsets=chunk.lines,
            times=self._times.read(chunk, self._fields.time_field),
            label_times=self._times.read(chunk, self._label_time, are_of_labels=True),
            baselines=self._read_baselines(chunk, self._baseline) if self._baseline else None,
        )

    def _features_of(self, chunk: Chunk) -> list[str]:
        chosen = filter(self._fields.selects, self._fields.features_among(chunk.columns))
        features = [name for name in chosen if name not in (self.label, self._id)]
        if chunk.row_names in features and not self._fields.spells(chunk.row_names):
            features.remove(chunk.row_names)
        for name in (name for name in chunk.repeated if name in self._used or name in features):
            remedy = "" if name in self._used else ", or leave them out with --ignore-field"
            raise UserError(f"{chunk.repeated[name]}; give each its own name{remedy}")
        if not features:
            raise UserError("no column is left to be a feature")
        if (count := len(set(features) - chunk.sparse)) > self._limits.features:
            raise self._limits.refusal(f"its {count:,} columns are too many features", "features")
        return features

    def _read_baselines(self, chunk: Chunk, name: str) -> NDArray[Any]:
        self._numbers.settle_mark(chunk, (name,))
        scores, non_numbers = self._numbers.read(chunk, name)
        if non_numbers:
            scores, texts = scores.astype(object), chunk.texts(name)
            scores[non_numbers] = [cells.as_category(texts[row]) for row in non_numbers]
        return scores

    def _type_by_option(self, name: str) -> bool | None:
        """Says whether the options make the column numeric, or None if they leave that to its values."""
        if_number, if_text = (self._fields.is_categorical(name, value) for value in (0.0, ""))
        return not if_number if if_number == if_text else None

    def _choose_type(self, chunk: Chunk, name: str) -> None:
        """A column that is still empty is left for a later chunk."""
        is_numeric, declared = self._type_by_option(name), chunk.is_numeric.get(name)
        if is_numeric is None and declared is not None:
            is_numeric = declared and not _holds_long_codes(chunk.column(name))
        if is_numeric is None:
            is_numeric = _seems_numeric(name, chunk.texts(name))
        if is_numeric is not None:
            self._is_numeric[name] = is_numeric

    def _read_numbers(self, chunk: Chunk, name: str) -> NDArray[np.float64] | list[Value]:
        """Returns a list if the column has text among its numbers."""
        values, non_numbers = self._numbers.read(chunk, name)
        values = np.where(np.isinf(values), np.nan, values)
        # Text before the column's first number stays missing, or it would give the feature its type.
        start = 0 if name in self._with_numbers else np.append(np.isnan(values), False).argmin()
        if start < len(values):
            self._with_numbers.add(name)
        if not non_numbers:
            return values
        texts, is_declared = chunk.texts(name), self._type_by_option(name)
        for row in (row for row in non_numbers if cells.is_number(texts[row]) and not is_declared):
            raise UserError(
                f"{self._unit} {chunk.lines[row]}: column {name!r} holds numbers, but {quoted(texts[row])}"
                " has another decimal mark; mend it, or name the column in --numeric-field (such cells are"
                " missing), --category-field or --ignore-field"
            )
        if name not in self._with_text:
            self._with_text.add(name)
            place = f"{self._unit} {chunk.lines[non_numbers[0]]}"
            log.warning("%s: column %r holds numbers, but this cell is none, and is missing", place, name)
        if is_declared:
            return values
        mixed: list[Value] = values.tolist()
        for row in non_numbers:
            mixed[row] = cells.as_category(texts[row]) if row >= start else None
        return mixed

    def _read_categories(self, chunk: Chunk, name: str) -> list[cells.Category | None]:
        holds_codes = self._type_by_option(name) is False and chunk.is_numeric.get(name, True)
        return _convert(chunk, name, _as_code if holds_codes else cells.as_category, cells.NOT_ITS_TEXT)

    def _read_labels(self, chunk: Chunk) -> list[Label | None]:
        is_nominal = chunk.is_numeric.get(self.label) is False or self._type_by_option(self.label) is False
        labels = _convert(chunk, self.label, lambda cell: self._as_label(cell, is_nominal))
        texts = set() if is_nominal else {one for one in set(labels) if isinstance(one, str)}
        if self._task != "regress":  # Among classes, 01 and 1e3 are codes.
            texts = {text for text in texts if "." in text or "," in text or "e-" in text.lower()}
        if self._task == "classify":  # So are rates and prices.
            texts = set(filterfalse(unit_of, texts))
        if not (texts := set(filter(cells.is_number, texts))):
            return labels
        if self._task == "classify":
            row = next(row for row, label in enumerate(labels) if label in texts)
            raise UserError(
                f"{self._unit} {chunk.lines[row]}: the label column {self.label!r} holds the quantity"
                f" {quoted(str(labels[row]))}, not a class; leave out --task classify, choose another column"
                " with --label-field, or name this one in --category-field"
            )
        self._numbers.settle_mark(chunk, (self.label,))
        numbers = self._numbers.read(chunk, self.label)[0].tolist()
        labels = [
            (int(number) if number.is_integer() else number) if label in texts and isfinite(number) else label
            for label, number in zip(labels, numbers, strict=True)
        ]
        if self._task == "auto" and _are_amounts(labels):  # Then NA is no label, and not a class.
            self._task = "regress"
            return self._read_labels(chunk)
        return labels

    def _as_label(self, cell: str, is_nominal: bool) -> Label | None:
        marks = cells.NO_NUMBER if self._task == "regress" else NO_LABEL
        is_kept = cell.strip() in self._classes or (is_nominal and not self._cleans_labels)
        return None if cell.strip() in marks and not is_kept else cells.as_label(cell)


def _are_amounts(labels: Sequence[Label | None]) -> bool:
    """Says whether some have fractions, and numbers outnumber the texts that are no marks."""
    types = Counter(type(one) for one in labels if one not in cells.NO_NUMBER)
    return float in types and types[float] + types[int] > types[str] + types[bool]


def _seems_numeric(name: str, texts: Sequence[str]) -> bool | None:
    values = [cell for cell in texts if cell.strip() not in cells.NO_NUMBER]
    if not (values := values[:: len(values) // cells.TYPING_CELLS + 1]):
        return None
    distinct = set(filter(cells.is_number, set(values)))
    if 2 * len(numbers := [cell for cell in values if cell in distinct]) >= len(values):
        for warning in mixed_units(name, distinct):
            log.warning("%s", warning)
        return not cells.are_codes(numbers)
    if 2 * sum(map(cells.has_unknown_unit, values)) > len(values):
        log.warning(
            "column %r is read as categories, because its numbers have units or signs; "
            "remove those if it is a quantity",
            name,
        )
    return False


def _holds_long_codes(column: pa.Array) -> bool:
    """A warehouse declares an account's number as an integer, or as a decimal without places."""
    if not (pa.types.is_integer(column.type) or (pa.types.is_decimal(column.type) and not column.type.scale)):
        return False
    texts = column.drop_null()[: cells.TYPING_CELLS].cast(pa.string()).to_pylist()
    return bool(texts) and cells.are_codes(texts)


def _convert(chunk: Chunk, name: str, meaning: Callable[[str], T], odd: str = "") -> list[T]:
    converted: list[T] = meanings_of(chunk.column(name), meaning, odd).tolist()
    return converted


def _as_code(cell: str) -> cells.Category | None:
    """3 and 3.0 are one category, as they are in a message."""
    number = cells.as_whole_number(cell)
    return cells.as_category(cell) if number is None else str(number)


def _read_ids(chunk: Chunk, name: str) -> Sequence[str | int | None]:
    """Ids seldom repeat, so Arrow reads a column of whole numbers that it would spell just the same."""
    column = chunk.column(name)
    if (pa.types.is_integer(column.type) or pa.types.is_string(column.type)) and not column.null_count:
        with suppress(pa.ArrowInvalid):
            column[:1].cast(pa.int64())  # A failure costs more than a success, for each cell.
            whole = column.cast(pa.int64())
            numbers, end = whole.to_numpy(), 10**cells.MOST_DIGITS
            if whole.cast(column.type).equals(column) and -end < numbers.min() and numbers.max() < end:
                return list(numbers.tolist())
    return _convert(chunk, name, _as_id, cells.NOT_ITS_TEXT)


def _as_id(cell: str) -> str | int | None:
    number = cells.as_whole_number(cell)
    return cell.strip() or None if number is None else number

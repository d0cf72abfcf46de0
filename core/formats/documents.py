"""This module turns decoded documents into batches, and finds each row's kind, label, id and features."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np

from awoe.core.config.fields import Fields
from awoe.core.config.limits import is_longer, quoted
from awoe.core.config.options import Options
from awoe.core.formats.columns import ABSENT, Column, Mask, are, find, find_variants, is_deeper, is_given
from awoe.core.formats.flatten import Flattener
from awoe.core.formats.hints import warn_of_texts, warn_of_times, warn_of_unmatched
from awoe.core.formats.warnings import Warnings
from awoe.core.records.batch import (
    FAULTY,
    LABEL,
    LEARN_ONLY,
    SHARED_LABEL,
    Batch,
    are_all_none,
    objects,
    packed,
    rows_where,
)
from awoe.core.records.times import read_times
from awoe.core.records.values import NO_LABEL, UNREADABLE_LABEL, is_clean_label, label_of

BAD_LABEL = "the label is not a string, a number or a boolean"
NO_FEATURES = "the record has no features, and is not an id with its label"
_BAD_ID = "the id is neither a string nor an integer"
_IDS: frozenset[type] = frozenset({str, int, NoneType})
_LABELS = _IDS | {bool, float}
_ENDLESS = (float("inf"), float("-inf"))


def read_records(
    documents: Sequence[Any],
    options: Options,
    faults: Mapping[int, str] = {},
    warnings: Warnings | None = None,
) -> Iterator[Batch]:
    """Yields one batch, or several if the documents share so few fields that one would be mostly gaps.

    `faults` are the rows that could not be decoded, whatever stands in their places.
    """
    builder, warnings = _BatchBuilder(documents, options, faults), warnings or Warnings()
    batch, features = builder.records(), builder.features
    if features.is_too_sparse or features.has_many_gaps():
        half = len(documents) // 2
        for rows in (range(half), range(half, len(documents))):
            own = {row - rows.start: cause for row, cause in faults.items() if row in rows}
            yield from read_records(documents[rows.start : rows.stop], options, own, warnings)
    else:
        names, numbers, categories = features.columns()
        warn_of_texts(categories, warnings)
        warn_of_times(options.fields, builder.time_values, warnings)
        records = int(np.count_nonzero(batch.all_kinds() <= LEARN_ONLY))
        warn_of_unmatched(options.fields, records, builder.has_any, warnings)
        yield batch.but(numeric_names=names, numbers=numbers, categories=categories)


def read_labels(documents: Sequence[Any], options: Options, faults: Mapping[int, str] = {}) -> Batch:
    """Reads the messages of a label topic."""
    return _BatchBuilder(documents, options, faults).labels()


def values_at(documents: Sequence[Any], name: str) -> list[Any]:
    """Returns each document's value under this dotted name or a variant of it, or None."""
    return Documents(documents, Fields()).values(name)


class Documents:
    """Finds the fields that options name. Each document decides for itself whether a variant counts."""

    def __init__(self, documents: Sequence[Any], fields: Fields) -> None:
        self._fields, self._count = fields, len(documents)
        whole = Column(np.arange(self._count), documents)
        self.objects = [one for one in whole.divide()[1] if list not in one.kinds]
        self.variants: dict[str, Mask] = {}  # These were found at the top, each in the rows of its mask.
        self._has: dict[str, Mask] = {}
        self.nests = list(find(self.objects, fields.nest)) if fields.nest else []
        if fields.features_field and fields.features_field != "features":
            self.nests = self._columns(fields.nest, [])
        divided = [nest.divide() for nest in self.nests]
        self.nested = [one for _, containers in divided for one in containers]
        self.plain_nests = [plain for plain, _ in divided if plain.values]

    def values(self, name: str, is_anywhere: bool = False) -> list[Any]:
        """Looks from the top of each document and, with `is_anywhere`, among its nested features too."""
        return _values_in(self._columns(name, self.nested if is_anywhere else []), self._count)

    def has(self, name: str) -> Mask:
        """Says which documents have a field of exactly this name, at the top or among the features."""
        if name not in self._has:
            self._has[name] = self.rows_with(find(self.objects + self.nested, name))
        return self._has[name]

    def rows_with(self, columns: Iterable[Column]) -> Mask:
        is_there = np.zeros(self._count, np.bool_)
        for column in columns:
            is_there[column.places(self._count)] |= column.is_present()
        return is_there

    def _columns(self, name: str, nested: list[Column]) -> list[Column]:
        exact = list(find(self.objects + nested, name))
        places = [(self.objects, name), (nested, name)]
        places += [(self.objects, usual) for usual in self._fields.fallbacks_of(name)]
        variants = [
            (spelling, column, containers is self.objects)
            for containers, sought in places
            for spelling, column in find_variants(containers, sought)
            if spelling != name and not self._fields.spells(spelling)
        ]
        if not variants:
            return exact
        lacks = ~self.rows_with(exact)
        self.variants |= {spelling: lacks for spelling, _, is_at_top in variants if is_at_top}
        return exact + [column.where(lacks[column.rows]) for _, column, _ in variants]


class _BatchBuilder:
    """A row is *unreadable* if not even its id and label count. With a mere fault it may still be a label."""

    def __init__(self, documents: Sequence[Any], options: Options, faults: Mapping[int, str]) -> None:
        self._documents, self._options, self._count = documents, options, len(documents)
        self._found = found = Documents(documents, options.fields)
        self._objects, self._find = found.objects, found.values
        self.features = Flattener(options, self._count, found.has)
        others = rows_where(~found.rows_with(self._objects))
        self._undecoded = dict.fromkeys(others, "the record is not an object") | dict(faults)
        self._unreadable: dict[int, str] = {}
        self.time_values: list[Any] = []  # These are the records' times, as they are spelt.

    def records(self) -> Batch:
        fields = self._options.fields
        names = {"label": fields.label_field, "id": fields.id_field}
        found = {usual: self._find(name) for usual, name in names.items()}
        taken = self._fall_back(names, found)
        labels, ids = self._typed(found["label"], _LABELS, BAD_LABEL), self._typed(found["id"], _IDS, _BAD_ID)
        is_record = self._add_features(self._found.variants | taken | dict.fromkeys(names.values(), True))
        kinds = np.where(is_record, 0, LABEL).astype(np.uint8)
        self._mark_learn_only(kinds, labels)
        if not is_record.all():
            is_bare = ~(is_record | (is_given(labels) & is_given(ids)))
            self.features.refuse(np.flatnonzero(is_bare), NO_FEATURES)
        is_flat = ~self._found.rows_with(self._found.nested)
        return self._batch(labels, ids, kinds).but(are_flat=is_flat.tolist() if is_flat.any() else None)

    def has_any(self, name: str) -> bool:
        """Says whether an option with this name matches a field of any document."""
        containers, prefix = self._objects + self._found.nested, name.casefold() + "."
        is_around = any(key.casefold().startswith(prefix) for one in containers for key in one.keys)
        return is_around or any(one.is_present().any() for _, one in find_variants(containers, name))

    def labels(self) -> Batch:
        options, limits = self._options, self._options.limits
        id_field, label_field = options.label_id_field or options.fields.id_field, options.fields.label_field
        for column in self._objects:
            self.features.pass_over_fields(column)
        names = {"label": label_field, "id": id_field}
        found = {usual: self._find(name) for usual, name in names.items()}
        self._fall_back(names, found)
        ids, labels = self._typed(found["id"], _IDS, _BAD_ID), found["label"]
        if options.label_value is not None:
            fallback = label_of(options.label_value)
            labels = [fallback if label is None else label for label in labels]
        self._need(ids, f"the label has no {quoted(id_field)}: name its id with --label-id-field")
        self._need(labels, f"the label has no {quoted(label_field)}: give one with --label-value")
        lengths = packed(map(len, map(str, ids)), self._count)
        for row in np.flatnonzero(4 * lengths > limits.name_bytes).tolist():
            if is_longer(text := str(ids[row]), limits.name_bytes):
                self._unreadable.setdefault(row, str(limits.too_long("the id", text)))
        labels = self._typed(labels, _LABELS, BAD_LABEL)
        return self._batch(labels, ids, np.full(self._count, SHARED_LABEL, np.uint8))

    def _fall_back(self, names: dict[str, str], found: dict[str, list[Any]]) -> dict[str, Mask]:
        """What `awoe produce` sends has `label` and `id`, whatever the options call them."""
        own = [usual for usual, name in names.items() if name != usual and None in found[usual]]
        if not own:
            return {}
        is_ours = self._found.rows_with(self._found.nests)
        for column in self._objects:
            others = column.sizes()
            for key in {*names, *self._options.fields.time_fields}:
                others -= child.is_present() if (child := column.child(key)).values else 0
            is_ours[column.rows] |= others == 0
        taken = {usual: is_ours & ~is_given(found[usual]) for usual in own}
        for usual, rows in taken.items():
            exact = _values_in(find(self._objects, usual), self._count)
            found[usual] = np.where(rows, objects(exact), objects(found[usual])).tolist()
        return {usual: rows | self._found.variants.get(usual, False) for usual, rows in taken.items()}

    def _add_features(self, reserved: dict[str, Any]) -> Mask:
        """Adds the nested features, and then those at the top. Returns which rows have any."""
        features, found, fields = self.features, self._found, self._options.fields
        prefix, takes_both = fields.nest.casefold() + ".", fields.features_field is None
        inside = {
            name[len(prefix) :]: rows for name, rows in reserved.items() if name.casefold().startswith(prefix)
        }
        for containers in found.nested:
            features.add(containers, 2 + fields.nest.count("."), inside)
        is_record, leaves = found.rows_with(found.nested), features.leaf_count
        features.skipped, reserved["learn_only"] = fields.nest, True
        nested_keys = {key for one in found.nested if takes_both for key in one.keys or ["0"]}
        for column in self._objects:
            for key in (
                key for key in column.keys if key in nested_keys or (nested_keys and key.isdecimal())
            ):
                is_inside = found.rows_with(one.child(key) for one in found.nested)
                reserved[key] = reserved.get(key, False) | is_inside
            if not takes_both and is_record.any():
                features.pass_over_fields(column)
                column = column.where(~is_record[column.rows])
            features.add(column, 1, reserved)
        if features.leaf_count > leaves:
            is_record |= features.counts() > 0
        # Beside other features, a `features` that holds a plain value is a field like them.
        features.skipped = ""
        cause = (
            f"`{fields.nest}` is neither an object nor an array; for flat records give --features-field ''"
        )
        for plain in map(_given, found.plain_nests):
            features.refuse(plain.rows[~(is_record[plain.rows] & takes_both)], cause)
            if takes_both:
                features.add_field(fields.nest, plain, 1, reserved)
        return is_record

    def _mark_learn_only(self, kinds: Any, labels: list[Any]) -> None:
        for flags in (_given(one.child("learn_only")) for one in self._objects if "learn_only" in one.keys):
            is_true, is_false = are(flags.values, True), are(flags.values, False)
            self.features.refuse(flags.rows[~(is_true | is_false)], "`learn_only` is neither true nor false")
            if len(rows := flags.rows[is_true]):
                self.features.refuse(rows[~is_given(labels)[rows]], "a `learn_only` record needs a label")
                kinds[rows[kinds[rows] != LABEL]] = LEARN_ONLY

    def _typed(self, values: list[Any], allowed: frozenset[type], cause: str) -> list[Any]:
        if are_all_none(values) or (allowed - {float}).issuperset(map(type, values)):
            return values
        values = [int(one) if type(one) is float and one.is_integer() else one for one in values]
        wrong = (
            row for row, one in enumerate(values) if type(one) not in allowed or one in _ENDLESS or one != one
        )
        self._unreadable = dict.fromkeys(wrong, cause) | self._unreadable
        return values

    def _need(self, values: list[Any], cause: str) -> None:
        lacking = np.flatnonzero(~is_given(values)).tolist()
        self._unreadable = dict.fromkeys(lacking, cause) | self._unreadable

    def _batch(self, labels: list[Any], ids: list[Any], kinds: Any) -> Batch:
        limits, features = self._options.limits, self.features
        suspects = features.suspects.union(features.faults)
        too_deep = (row for row in suspects if is_deeper([self._documents[row]], limits.nesting))
        cause = str(limits.refusal("the record is nested too deeply", "nesting"))
        unreadable = self._unreadable | dict.fromkeys(too_deep, cause) | self._undecoded
        times = None if self._options.fields.time_field is None else self._times(labels, kinds, unreadable)
        refused = [row for row in unreadable if labels[row] is not None or kinds[row] == SHARED_LABEL]
        for row in unreadable:
            labels[row] = ids[row] = None
        labels = _cleaned(labels, self._options)
        for row in refused:
            labels[row] = UNREADABLE_LABEL
        faults = features.faults | unreadable
        if faults:
            kinds[list(faults)] = FAULTY
        return Batch((), np.empty((self._count, 0)), labels, {}, ids, kinds, times=times, faults=faults)

    def _times(self, labels: list[Any], kinds: Any, unreadable: dict[int, str]) -> Any:
        """A label's message has its label's time, if it gives one. Adds the rows' faults to `unreadable`."""
        fields = self._options.fields
        self.time_values = values = self._find(str(fields.time_field), is_anywhere=True)
        spelling, label_times = (fields.date_order, fields.time_format), None
        if fields.label_time_field is not None:
            dated = objects(self._find(fields.label_time_field, is_anywhere=True))
            # A label with fields of its own looks like a record, but lacks a record's time.
            is_label = np.isin(kinds, (LABEL, SHARED_LABEL)) | (is_given(labels) & ~is_given(values))
            if len(rows := np.flatnonzero(is_label & is_given(dated) & (dated != ""))):
                label_times, causes = read_times(dated[rows].tolist(), *spelling, are_of_labels=True)
                for at, cause in causes.items():
                    cause = f"the value of {quoted(fields.label_time_field)} {cause}"
                    unreadable.setdefault(int(rows[at]), cause)
                (others := objects(values))[rows] = None
                values = others.tolist()
        times, causes = read_times(values, *spelling)
        for row, cause in causes.items():
            unreadable.setdefault(row, f"the value of {quoted(str(fields.time_field))} {cause}")
        if label_times is not None:
            times[rows] = label_times
        return times


def _cleaned(labels: list[Any], options: Options) -> list[Any]:
    """A label loses the spaces around it, and a mark such as N/A is empty, unless an option names it."""
    texts = (one for one in set(labels) if type(one) is str) if options.cleans_labels else ()
    odd = {one for one in texts if not is_clean_label(one)} - {
        "",
        *options.initial_classes,
        options.label_value,
    }
    if not odd:
        return labels
    marks = NO_LABEL.difference(options.initial_classes)
    clean = {one: "" if one.strip() in marks else one.strip() for one in odd}
    return [clean.get(one, one) for one in labels]


def _values_in(found: Iterable[Column], count: int) -> list[Any]:
    columns = [column for column in found if column.values]
    if len(columns) == 1 and len(columns[0].rows) == count:
        values = columns[0].values
        return [None if one is ABSENT else one for one in values] if float in columns[0].kinds else [*values]
    if not columns:
        return [None] * count
    dense = np.full(count, None)
    for column in reversed(columns):
        _given(column).fill(dense)
    return list(dense.tolist())


def _given(column: Column) -> Column:
    is_kept = column.is_present()
    return column.where(is_kept & is_given(column.values) if NoneType in column.kinds else is_kept)

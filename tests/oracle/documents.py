"""One decoded document becomes one record."""

from dataclasses import dataclass
from typing import Any

from awoe.core.config.limits import Refusal, quoted
from awoe.core.formats.lists import summary_of
from awoe.core.records.values import NO_LABEL, label_of, text_of

_CONTAINERS = frozenset({dict, list})


@dataclass
class Record:
    features: dict | None  # by dotted name; None in a message that is only a label
    label: Any = None
    id: Any = None
    learn_only: bool = False
    fault: str | None = None  # why it is refused, unless it proves to be a waiting record's label
    is_broadcast: bool = False
    is_flat: bool = False


class Reader:
    """Reads documents under one set of options, and never changes them."""

    def __init__(self, options, warn):
        self._nest = options.fields.nest
        self._options, self._fields, self._limits = options, options.fields, options.limits
        self._label_field, self._id_field = options.fields.label_field, options.fields.id_field
        self._is_selective = bool(options.fields.feature_field or options.fields.ignore_field)
        self._reserved = frozenset({self._label_field, self._id_field, "learn_only", self._nest} - {""})
        self._reserved_in_envelope = frozenset(
            name.removeprefix(f"{self._nest}.")
            for name in (self._label_field, self._id_field)
            if name.startswith(f"{self._nest}.")
        )

    def record(self, document):
        self._check_shape(document)
        label_field, id_field = self._names_in(document, self._id_field)
        record = Record(None, as_label(_find(document, label_field)), _as_id(_find(document, id_field)))
        try:
            record.features = self._features_of(document, label_field, id_field)
            record.is_flat = not (self._nest and type(_find(document, self._nest)) in (dict, list))
            record.learn_only = _learns_only(document, record)
            if record.features is None and (record.label is None or record.id is None):
                raise Refusal("the record has no features, and is not an id with its label")
        except Refusal as refusal:
            record.fault = str(refusal)
        return record

    def label(self, document):
        """A message of a label topic."""
        self._check_shape(document)
        id_field, fallback = self._options.label_id_field or self._id_field, self._options.label_value
        label_name, id_name = self._names_in(document, id_field)
        id_, label = _as_id(_find(document, id_name)), _find(document, label_name)
        if label is None and fallback is not None:
            label = label_of(fallback)
        if id_ is None:
            raise Refusal(f"the label has no {quoted(id_field)}: name its id with --label-id-field")
        if label is None:
            raise Refusal(f"the label has no {quoted(self._label_field)}: give one with --label-value")
        self._limits.check_name("the id", text_of(id_))
        return Record(None, as_label(label), id_, is_broadcast=True)

    def flatten(self, container, reserved=frozenset()):
        """The selected values in a dict or list, by dotted name."""
        flat = {}
        self._flatten_into(flat, container, "", reserved)
        return flat

    def _check_shape(self, document):
        if type(document) is not dict:
            raise Refusal("the record is not an object")
        values = document.values()
        for _ in range(self._limits.nesting):
            if _CONTAINERS.isdisjoint(map(type, values)):
                return
            level, values = values, (deeper := list[Any]())
            for one in level:
                if type(one) in _CONTAINERS:
                    deeper += one.values() if type(one) is dict else one
        raise self._limits.refusal("the record is nested too deeply", "nesting")

    def _names_in(self, document, id_field):
        """`label` and `id` stand in for a table's names, and for any names in what `awoe produce` sends."""
        is_ours = self._nest in document or document.keys() <= {"id", "label"}
        for usual, name in (("label", self._label_field), ("id", id_field)):
            is_fallback = usual in self._fields.fallbacks_of(name) and not self._fields.spells(usual)
            lacks = (is_ours and _find(document, name) is None) or (is_fallback and name not in document)
            yield usual if lacks else name

    def _features_of(self, document, *taken):
        features = document.get(self._nest) if self._nest else None
        reserved, takes_both = self._reserved.union(taken), self._fields.features_field is None
        if features is None:
            return self.flatten(document, reserved) or None
        if type(features) not in _CONTAINERS:
            if not (self.flatten(document, reserved) and takes_both):
                cause = f"`{self._nest}` is neither an object nor an array"
                raise Refusal(f"{cause}; for flat records give --features-field ''")
            return self.flatten(document, reserved - {self._nest})
        flat = self.flatten(features, self._reserved_in_envelope)
        if takes_both:
            inside = features if type(features) is dict else map(str, range(len(features)))
            self._flatten_into(flat, document, "", reserved.union(inside))
        return flat

    def _flatten_into(self, flat, container, prefix, skip: frozenset[str]):
        items = sorted(container.items()) if type(container) is dict else enumerate(container)
        for key, value in items:
            name = f"{prefix}{key}"
            if name in skip:
                continue
            if type(value) in _CONTAINERS:
                if self._fields.selects_under(name):
                    # Checked here, before each of a great many values is given a copy of a huge name.
                    self._limits.check_name("a field name", name if value else "")
                    is_summed = type(value) is list and not self._fields.names_position_in(name)
                    summary = is_summed and summary_of(name, value, self._fields, self._limits)
                    self._flatten_into(flat, summary or value, "" if summary else name + ".", skip)
            elif not self._is_selective or self._fields.selects(name):
                if name in flat:
                    raise Refusal(f"two fields are both named {quoted(name)}")
                flat[name] = value
                if len(flat) > self._limits.features:
                    raise self._limits.refusal("the record has too many features", "features")


def as_label(value):
    if type(value) is str:
        return "" if value.strip() in NO_LABEL else value.strip()
    if value is None or isinstance(value, int):
        return value
    if type(value) is float and value.is_integer():
        return int(value)
    raise Refusal("the label is not a string, a number or a boolean")


def _as_id(value):
    if value is None or type(value) is str or type(value) is int:
        return value
    if type(value) is float and value.is_integer():
        return int(value)
    raise Refusal("the id is neither a string nor an integer")


def _learns_only(document, record):
    flag = document.get("learn_only")
    if flag is not None and type(flag) is not bool:
        raise Refusal("`learn_only` is neither true nor false")
    if flag and record.label is None:
        raise Refusal("a `learn_only` record needs a label")
    return bool(flag)


def _find(document, name):
    """The value with this dotted name, or None."""
    value = document.get(name)
    if value is not None or "." not in name:
        return value
    for key, inner in sorted((key, inner) for key, inner in document.items() if name.startswith(key + ".")):
        if type(inner) in _CONTAINERS:
            fields = inner if type(inner) is dict else {str(i): one for i, one in enumerate(inner)}
            if (value := _find(fields, name[len(key) + 1 :])) is not None:
                break
    return value

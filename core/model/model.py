"""A model decides which new fields, categories and classes it takes from a record."""

from collections.abc import Callable, Collection, Mapping
from itertools import compress
from typing import NamedTuple

from awoe.core.config.limits import Refusal, is_longer, quoted
from awoe.core.features.row import FieldKind
from awoe.core.model.cells import known_token
from awoe.core.model.contents import Contents, Full, Growth, cost_of
from awoe.core.model.features import NO_BUCKET, Feature
from awoe.core.model.quantities import Verdict, are_quantities, judge
from awoe.core.records.tokens import TIMESTAMP
from awoe.core.records.values import (
    UNPARSED,
    Label,
    Value,
    is_missing,
    number_of,
    text_of,
)
from awoe.core.tasks.classification import CLASSIFICATION, label_tokens

_CLASSIFIER = "awoe is a classifier, so a quantity must be grouped into a few classes"
_NO_GROWTH = Growth()


class News(NamedTuple):
    warning: str
    counter: str = ""
    amount: int = 1


# This gives a model the memory for some growth and returns True, or changes nothing.
MakeRoom = Callable[["Model", Growth], bool]


class Model(Contents):
    def reload(self, names: bytes, monitor_rules: bytes) -> None:
        """Rebuilds what Python holds, after the cache has copied another model's numbers over this one's."""
        if names != self.encoded_names():  # The keys of one topic often have the same fields and classes.
            self._take_names(names)
        self.monitors.take_over(monitor_rules)
        self.engine.unbind()
        self._note_change()

    def grow(
        self,
        record: Mapping[str, Value],
        label: Label | None,
        make_room: MakeRoom,
        codes: Collection[str] = (),
    ) -> list[News]:
        """Adds a record's new features and categories, or refuses the record and changes nothing.

        Room is kept for the label's class, which `add_class` adds once the record has been predicted.
        """
        fields, classes, selects = (
            self.codebook.field_admission,
            self.codebook.class_admission,
            self._options.fields.selects,
        )
        values = {
            name: one
            for name, one in record.items()
            if one is not None and not is_missing(one) and selects(name)
        }
        names = sorted(values.keys() - self.fields.keys())  # The order of fields must not matter.
        unknown_fields, is_new_class = len(names), self._is_new_class(label)
        is_field_burst = is_class_burst = False
        if names or is_new_class:
            is_field_burst = fields.is_burst(len(names), [one[0].column for one in self.fields.values()])
            seen = [code for code, text in enumerate(self.classes.texts) if text not in self._unseen]
            is_class_burst = classes.is_burst(is_new_class, seen)
        news = []
        if is_field_burst:
            told = f"new fields, such as {quoted(names[-1])}, came in a burst, so from now on each is missing"
            news.append(News(f"{told} until it has come {fields.sightings} times: check the producer"))
        if is_field_burst or fields.is_strict:
            names = list(compress(names, fields.admits(list(map(known_token, names)))))
        for_class = Growth()
        if label is not None and is_new_class:
            text = text_of(label)
            if is_class_burst:
                told = "new classes came in a burst, so from now on each is no label"
                news.append(News(f"{told} until it has come {classes.sightings} times: {_CLASSIFIER}"))
            elif not self._holds_back(label):
                for_class = self._class_growth(text)
                if are_quantities((*self.classes.texts, text)):
                    news.append(
                        News(f"the labels look like quantities, and each value is a class: {_CLASSIFIER}")
                    )
        kinds = self._new_features(names, values)
        categorical = sum(kind is not FieldKind.NUMBER for kind in kinds.values())
        growth = Growth(
            len(kinds) - categorical,
            categorical,
            0,
            for_class.classes,
            for_class.name_bytes + cost_of(*kinds),
        )
        if not make_room(self, growth):
            raise Refusal(
                "no memory for its new key, feature or class (--limit model_bytes, partition_bytes)"
            )
        fields.is_strict |= is_field_burst
        classes.is_strict |= is_class_burst
        fields.candidates.reserve(unknown_fields - len(names))
        classes.candidates.reserve(1)
        for name, kind in kinds.items():
            self._add_feature(name, kind, name in codes)
        self.codebook.note_fields(self.fields[name] for name in kinds)
        for name, value in sorted(values.items()):
            for feature in self.fields.get(name, ()):
                if feature.categories is not None:
                    news += self._admit_value(feature, value, for_class, make_room)
                    break
        return news

    def add_class(self, label: Label) -> None:
        """Adds the label's class, unless the model has seen it or holds it back."""
        text = text_of(label)
        if self._is_new_class(label) and not self._holds_back(label):
            self._append_class(label)
        elif text not in self._unseen:
            return
        self._unseen.discard(text)
        code, labels = self.classes.texts.index(text), self.classes.labels
        self.classes = self.classes._replace(labels=(*labels[:code], label, *labels[code + 1 :]))
        self._note_class(code)
        self._note_change()

    def add_other_type(self, feature: Feature, make_room: MakeRoom, kept: Growth = _NO_GROWTH) -> bool:
        """Gives the field a second feature, of the other type, if that is allowed and fits."""
        was_numeric, name = feature.kind is FieldKind.NUMBER, feature.name
        growth = Growth(
            int(not was_numeric), int(was_numeric), 0, kept.classes, kept.name_bytes + cost_of(name)
        )
        if not (self._may_heal(feature) and make_room(self, growth)):
            return False
        self._add_feature(name, FieldKind.CATEGORY if was_numeric else FieldKind.NUMBER, is_fixed=False)
        for one in self.fields[name]:
            one.counts_numbers = False
        self.note_field(name)
        return True

    def _is_new_class(self, label: Label | None) -> bool:
        return (
            label is not None
            and label != ""
            and self.task is CLASSIFICATION
            and self.code_of(text_of(label)) is None
        )

    def _holds_back(self, label: Label) -> bool:
        admission = self.codebook.class_admission
        return bool(admission.is_strict) and not admission.admits([label_tokens(label)[1]])[0]

    def _may_heal(self, feature: Feature) -> bool:
        is_categorical, name = self._options.fields.is_categorical, feature.name
        is_free = is_categorical(name, "") and not is_categorical(name, 0.0) and not feature.is_fixed
        return is_free and len(self.fields[name]) == 1 and len(self.features) < self._limits.features

    def _new_features(self, names: list[str], values: Mapping[str, Value]) -> dict[str, FieldKind]:
        """Checks the new names against the limits, and returns the kind of each."""
        for name in names:
            self._limits.check_name("a field name", name)
        if names and len(self.features) + len(names) > self._limits.features:
            cause = f"the field {quoted(names[-1])} would be one feature too many"
            raise Full(self._limits.refusal(cause, "features"), "features", "--forget-field")
        return {name: self._kind_of(name, values[name]) for name in names}

    def _kind_of(self, name: str, value: Value) -> FieldKind:
        if not self._options.fields.is_categorical(name, value):
            return FieldKind.NUMBER
        return FieldKind.ENTITY if self._options.fields.is_entity(name) else FieldKind.CATEGORY

    def _admit_value(self, feature: Feature, value: Value, kept: Growth, make_room: MakeRoom) -> list[News]:
        """Adds a value to a categorical feature, unless it is a number that belongs to a numeric one."""
        assert feature.categories is not None and value is not None
        if feature.has_code_for(text := text_of(value), self._limits):
            return []
        if number_of(value) != UNPARSED:
            if not feature.counts_numbers:
                return []
            verdict = self._may_heal(feature) and judge(feature.name, feature.categories, value)
            if verdict and self.add_other_type(feature, make_room, kept):
                feature.may_hold_codes = verdict is Verdict.WHOLE_NUMBERS
                told = f"the field {quoted(feature.name)} began with text, and now holds quantities"
                return [News(f"{told}: if they are codes, use --category-field", "healed_fields")]
        return list(map(News, self._add_category(feature, text, kept, make_room)))

    def _add_category(self, feature: Feature, text: str, kept: Growth, make_room: MakeRoom) -> list[str]:
        assert feature.categories is not None
        name, limits = quoted(feature.name), self._limits
        if is_longer(text, limits.category_bytes):
            cause = f"has a value longer than {limits.category_bytes:,} bytes"
        elif len(feature.categories) >= limits.categories:
            feature.is_full = True
            cause = f"has more than {limits.categories:,} categories, as an id or a timestamp would"
        elif not make_room(self, kept._replace(categories=1, name_bytes=kept.name_bytes + cost_of(text))):
            feature.is_full = True
            cause = "has more categories than fit in memory"
        else:
            feature.categories[text] = self.engine.add_category(feature.column)
            self.codebook.note_categories(feature.column, {text: feature.categories[text]})
            self._count(text)
            if len(feature.categories) == 1 and TIMESTAMP.match(text) and not self.engine.reads_tokens:
                return [
                    f"the field {name} looks like a timestamp, which never recurs: consider --ignore-field"
                ]
            return []
        had_bucket = feature.bucket is not None
        if not had_bucket:
            has_room = make_room(self, kept._replace(categories=1))
            feature.bucket = self.engine.add_category(feature.column) if has_room else NO_BUCKET
        self.note_field(feature.name)
        if self.engine.reads_tokens:
            return []
        if had_bucket or TIMESTAMP.match(next(iter(feature.categories), "")):
            return []  # The field has had its warning.
        return [f"the field {name} {cause}; such values share one category: consider --ignore-field"]

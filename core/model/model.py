"""A model decides which new fields, categories and classes it takes from a record."""

from collections.abc import Callable, Collection, Mapping
from itertools import compress
from typing import NamedTuple

from awoe.core.config.limits import Refusal, is_longer, quoted
from awoe.core.features.row import FieldKind
from awoe.core.model import texts
from awoe.core.model.cells import known_token
from awoe.core.model.contents import Contents, Full, Growth, cost_of
from awoe.core.model.features import NO_BUCKET, Feature
from awoe.core.model.quantities import FieldContent, are_quantities, content_of
from awoe.core.records.tags import tags_in
from awoe.core.records.tokens import TIMESTAMP
from awoe.core.records.values import (
    UNPARSED,
    Label,
    Value,
    is_missing,
    number_of,
    text_of,
    typed_like,
)
from awoe.core.tasks.classification import CLASSIFICATION, label_tokens

_QUANTITIES = "if the labels are quantities, give --task regress"
_NO_GROWTH = Growth()


class News(NamedTuple):
    """This is a warning for the user, and perhaps an amount to add to one of the outcome's counts."""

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
        self._follow_options()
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
        fields = self.codebook.field_admission
        classes = self.codebook.class_admission
        selects = self._options.fields.selects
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
            # A learner that derives inputs has its own trial for classes, so junk does it less harm.
            is_class_burst = classes.is_burst(is_new_class, seen, self.engine.learner.inputs is not None)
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
                news.append(News(f"{told} until it has come {classes.sightings} times: {_QUANTITIES}"))
            elif not self._holds_back(label):
                for_class = self._class_growth(text)
                if self._options.settings.task == "auto" and are_quantities((*self.classes.texts, text)):
                    news.append(
                        News(f"the labels look like quantities, and each value is a class: {_QUANTITIES}")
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
        classes.candidates.reserve(1)
        for name, kind in kinds.items():
            self._add_feature(name, kind, name in codes)
        self.codebook.note_fields(self.fields[name] for name in kinds)
        news += [one for name in kinds for one in self._text_news(self.fields[name][0])]
        for name, value in sorted(values.items()):
            for feature in self.fields.get(name, ()):
                if feature.categories is not None:
                    news += self._admit_value(feature, value, for_class, make_room)
                    break
        on_trial = unknown_fields - len(names)
        for feature in self.text_features:
            if type(given := values.get(feature.name)) is str:
                on_trial += self._admit_tags(feature, given, for_class, make_room)
        fields.candidates.reserve(on_trial)
        return news

    def judge_text(self, feature: Feature, kind: FieldKind = FieldKind.TEXT) -> list[News]:
        """Makes a categorical feature a text, if its categories or the options show it to be one."""
        if feature.kind is not FieldKind.CATEGORY:
            return []
        seems_text = self._may_be_text(feature) and texts.holds_text(
            feature.categories or (), self._seen(feature)
        )
        if not (seems_text or self._options.fields.is_text(feature.name)):
            return []
        self.read_as_text(feature, kind)
        return self._text_news(feature)

    def _text_news(self, feature: Feature) -> list[News]:
        if feature.kind is not FieldKind.TEXT or self.engine.learner.text_terms:
            return []
        return [
            News(f"the field {quoted(feature.name)} holds free text, whose words go unread: use awoe-plus")
        ]

    def _may_be_text(self, feature: Feature) -> bool:
        return not (feature.is_fixed or self._options.fields.is_categorical(feature.name, 0.0))

    def _seen(self, feature: Feature) -> int:
        return int(self.codebook.field_admission.uses[self.fields[feature.name][0].column]["seen"])

    def _admit_tags(self, feature: Feature, text: str, kept: Growth, make_room: MakeRoom) -> int:
        """Gives a flag to each tag that has recurred, while there is room. Returns the count of tags."""
        admission, tags = self.codebook.field_admission, texts.split_text(text)[0]
        flags = (texts.flag_name(feature.name, tag) for tag in tags if feature.takes_flags)
        new = [name for name in flags if name not in self.fields]
        sightings = admission.candidates.values_of(list(map(known_token, new)))
        for name in compress(new, sightings >= texts.FLAG_SIGHTINGS - 1):
            # Half of the limit on features is left for the records' own fields.
            feature.takes_flags = (
                sum(one.flag_of == feature.name for one in self.features) < texts.MOST_FLAGS
                and 2 * len(self.features) < self._limits.features
                and make_room(self, kept._replace(numeric=1, name_bytes=kept.name_bytes + cost_of(name)))
            )
            if not feature.takes_flags:
                self.note_field(feature.name)
                break
            self._add_feature(name, FieldKind.NUMBER, is_fixed=False)
            admission.uses[len(self.features) - 1]["seen"] = texts.FLAG_SIGHTINGS
            self.note_field(name)
        return len(tags)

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
        if not self._options.fields.is_categorical(name, typed_like(value)):
            return FieldKind.NUMBER
        if self._options.fields.is_entity(name):
            return FieldKind.ENTITY
        if type(value) is str and tags_in(value):
            return FieldKind.TAGS
        return FieldKind.TEXT if self._options.fields.is_text(name) else FieldKind.CATEGORY

    def _admit_value(self, feature: Feature, value: Value, kept: Growth, make_room: MakeRoom) -> list[News]:
        """Adds a value to a categorical feature, unless it is a number that belongs to a numeric one."""
        assert feature.categories is not None and value is not None
        if (text := text_of(value)) in feature.categories:
            return []
        is_masked = feature.is_text or (feature.kind is FieldKind.CATEGORY and texts.may_be_text(text))
        if is_masked and (code := self.codebook.category_of(feature, text)) is not None:
            self._name_category(feature, text, code, kept, make_room)
            return []
        if feature.has_code_for(text, self._limits):
            return []
        if number_of(value) != UNPARSED:
            if not feature.counts_numbers:
                return []
            content = self._may_heal(feature) and content_of(feature.name, feature.categories, value)
            if content and self.add_other_type(feature, make_room, kept):
                feature.may_hold_codes = content is FieldContent.WHOLE_NUMBERS
                told = f"the field {quoted(feature.name)} began with text, and now holds quantities"
                return [News(f"{told}: if they are codes, use --category-field", "healed_fields")]
        is_masked = feature.is_text or (is_masked and self._may_be_text(feature))
        name = texts.mask_of(text) if is_masked else text
        news = list(map(News, self._add_category(feature, name, kept, make_room)))
        if is_masked and texts.is_due_for_judging(len(feature.categories)):
            news += self.judge_text(feature, FieldKind.TAGS if tags_in(text) else FieldKind.TEXT)
        return news

    def _name_category(
        self, feature: Feature, text: str, code: int, kept: Growth, make_room: MakeRoom
    ) -> None:
        """Gives a phrase its name in place of its mask, once its field has proved to hold categories."""
        assert feature.categories is not None
        is_due = not (feature.is_text or texts.is_mask(text)) and self._seen(feature) >= texts.NAMING_VALUES
        growth = kept._replace(name_bytes=kept.name_bytes + cost_of(text))
        if is_due and not is_longer(text, self._limits.category_bytes) and make_room(self, growth):
            self._name_bytes -= cost_of(mask := texts.mask_of(text))
            feature.categories[text] = feature.categories.pop(mask)
            self.codebook.note_categories(feature, {text: code})
            self._count(text)

    def _add_category(self, feature: Feature, text: str, kept: Growth, make_room: MakeRoom) -> list[str]:
        assert feature.categories is not None
        name, limits = quoted(feature.name), self._limits
        if is_longer(text, limits.category_bytes) and not texts.is_mask(text):
            cause = f"has a value longer than {limits.category_bytes:,} bytes"
        elif len(feature.categories) >= limits.categories:
            feature.is_full = True
            cause = f"has more than {limits.categories:,} categories, as an id or a timestamp would"
        elif not make_room(self, kept._replace(categories=1, name_bytes=kept.name_bytes + cost_of(text))):
            feature.is_full = True
            cause = "has more categories than fit in memory"
        else:
            feature.categories[text] = self.engine.add_category(feature.column)
            self.codebook.note_categories(feature, {text: feature.categories[text]})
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
        if self.engine.reads_tokens or feature.is_text:
            return []
        if had_bucket or TIMESTAMP.match(next(iter(feature.categories), "")):
            return []  # The field has had its warning.
        return [f"the field {name} {cause}; such values share one category, which awoe-plus avoids"]

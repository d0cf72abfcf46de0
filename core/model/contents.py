"""A model's contents are an engine, and the names of its features, categories and classes.

`Contents` keeps these in step with each other, and saves them. Its subclass `Model` decides what is added.
"""

from collections.abc import Collection
from itertools import compress
from typing import NamedTuple

import msgspec
import numpy as np

from awoe.core.config.limits import Refusal, size_of
from awoe.core.config.options import COVERAGE, Options
from awoe.core.config.settings import Settings
from awoe.core.engine.engine import Engine
from awoe.core.engine.pruning import pruned
from awoe.core.features.row import FieldKind
from awoe.core.features.translation import Translation
from awoe.core.model.cells import known_token
from awoe.core.model.codebook import NEW_LABEL, Codebook
from awoe.core.model.features import NO_BUCKET, Feature
from awoe.core.model.saved import Arrays, under
from awoe.core.model.soundness import check_classes, check_features, check_statistics
from awoe.core.model.texts import FLAG_INFIX, flag_name, mask_of
from awoe.core.monitors.incidents import Notice
from awoe.core.monitors.monitors import Columns, Monitors
from awoe.core.records.values import (
    Key,
    Label,
    label_of,
    plain_class,
    text_of,
)
from awoe.core.tasks.choice import task_of
from awoe.core.tasks.classification import label_tokens
from awoe.core.tasks.task import Classes

_BYTES_PER_NAME = 100  # Python spends this on a string and its place in a dict, beside its text.
_MOST_PROBABILITY_BYTES = 600_000  # A prediction lists every class, and must fit a message.
# Released models have these prefixes, so they keep their older wording.
ENGINE, FIELDS, CLASSES, COLUMN_STATS = "engine/", "field_census/", "class_census/", "habits/"


class Growth(NamedTuple):
    numeric: int = 0
    categorical: int = 0
    categories: int = 0
    classes: int = 0
    name_bytes: int = 0


class Full(Refusal):
    """The model has met its limit of `features` or `classes`."""

    def __init__(self, refusal: Refusal, limit: str, option: str) -> None:
        super().__init__(f"{refusal}; `awoe reset --keep-model {option}` frees those that are junk")
        self.limit = limit


class _ModelNames(msgspec.Struct):
    features: list[Feature] = []
    labels: list[Label] = []
    unseen: list[str] = []  # The first label of each of these declared classes will tell its type.


class Contents:
    features: list[Feature]  # They are in the order of their columns.
    classes: Classes
    _unseen: set[str]
    _name_bytes: int

    def __init__(
        self, name: str, options: Options, saved: Arrays | None = None, is_trusted: bool = True
    ) -> None:
        """Arrays that are not trusted raise an error if they could crash or hang it."""
        self.name, self._options, self._limits = name, options, options.limits
        self.task = task_of(options.settings)
        self.key: Key = None  # The model pool knows it by this.
        self._exported_at = -1  # This is the count of changes then, or -1 if names have changed since.
        self._measured = -1, 0  # The engine's size is kept with that count, since measuring is slow.
        self._take_names(saved["names"].tobytes() if saved else b"{}")
        self.classes_ever: dict[str, int] = {}  # It numbers every class that it has had since loading.
        self.allowance = options.limits.model_bytes
        most = self.allowance - self._name_bytes
        if saved:
            self.engine = Engine.restore(options.settings, most, under(ENGINE, saved))
        else:
            self.engine = Engine(options.settings, most)
        self.monitors = Monitors(saved)
        self.codebook = Codebook(self.monitors.watch)
        self.address = self.codebook.address
        self.codebook.needs_binding = True
        if saved:
            self.codebook.field_admission.restore(under(FIELDS, saved))
            self.codebook.class_admission.restore(under(CLASSES, saved))
            self.codebook.column_stats.restore(under(COLUMN_STATS, saved))
        if not is_trusted:
            self._check()
        spelt = set(map(plain_class, self.classes.texts))
        for text in options.initial_classes:
            if text not in self.classes.texts and plain_class(text) not in spelt:
                self._class_growth(text)
                self._append_class(label_of(text))
                self._unseen.add(text)
        self._fill_codebook()

    def _check(self) -> None:
        check_features(self.features, self.engine)
        check_classes(len(self.classes.texts), self.engine)
        check_statistics(self.codebook, self.engine)
        self.engine.check(ENGINE)
        self.monitors.check()

    @property
    def feature_names(self) -> list[str]:
        """These are the fields that records have, so they leave out the flags of tags."""
        return [name for name, (first, *_) in self.fields.items() if first.flag_of is None]

    @property
    def pending(self) -> int:
        """This many of its records wait."""
        return self.codebook.pending

    @pending.setter
    def pending(self, count: int) -> None:
        self.codebook.pending = count

    @property
    def size(self) -> int:
        """Counts the bytes of its contents."""
        if self._measured[0] != self.engine.row.changes:
            self._measured = self.engine.row.changes, self.engine.model_bytes
        return self._measured[1] + self._name_bytes

    @property
    def is_changed(self) -> bool:
        return self._exported_at != self._changes()

    def note_stored(self) -> None:
        self._exported_at = self._changes()

    def export(self) -> Arrays:
        parts = {
            ENGINE: self.engine.export(),
            FIELDS: self.codebook.field_admission.export(len(self.features)),
            CLASSES: self.codebook.class_admission.export(len(self.classes.texts)),
            COLUMN_STATS: self.codebook.column_stats.export(len(self.features)),
        }
        return (
            {"names": np.frombuffer(self.encoded_names(), np.uint8)}
            | self.monitors.export()
            | {prefix + key: one for prefix, arrays in parts.items() for key, one in arrays.items()}
        )

    def export_fields(self, settings: Settings) -> Arrays:
        """Returns an untrained model of other settings, which has this one's fields and categories."""
        engine, row = Engine(settings, self.engine.max_bytes), self.engine.row
        counts = iter(row.category_counts.tolist())
        for feature in self.features:
            column = engine.add_feature(feature.kind, int(row.salts[feature.column]))
            for _ in range(0 if feature.kind is FieldKind.NUMBER else next(counts)):
                engine.add_category(column)
            if feature.is_text:
                engine.read_words_of(column)
        arrays = {name: one for name, one in self.export().items() if name.startswith((FIELDS, COLUMN_STATS))}
        arrays |= {ENGINE + name: one for name, one in engine.export().items()}
        arrays |= {CLASSES + name: one for name, one in self.codebook.class_admission.export(0).items()}
        return arrays | {"names": np.frombuffer(msgspec.json.encode(_ModelNames(self.features)), np.uint8)}

    def reserve_like(self, other: "Contents") -> None:
        """Reserves as much room as the other has, so that growing to be like it moves no array."""
        self.engine.reserve_like(other.engine)
        self.codebook.reserve_like(other.codebook)

    def judge(self) -> list[Notice]:
        """Runs the monitors' rules, once its watch has said that they are due."""
        return self.monitors.judge(self._columns(), self.task.bands(self.classes))

    def take_monitors(self, other: "Contents") -> None:
        """Swaps monitors with the model that it replaces, since those have the history and open alarms."""
        self.monitors, other.monitors = other.monitors, self.monitors
        self.codebook.watch, other.codebook.watch = self.monitors.watch, other.monitors.watch
        self.monitors.follow(self._columns(), self.task.bands(self.classes))
        self._note_change()

    def rename(self, name: str) -> None:
        self.name, self.classes = name, self.classes._replace(model=name)

    def allow(self, allowance: int) -> None:
        self.allowance = allowance
        self.engine.max_bytes = allowance - self._name_bytes

    def fits(self, growth: Growth, allowance: int) -> bool:
        most = allowance - self._name_bytes - growth.name_bytes
        return self.engine.fits(most, growth.numeric, growth.categorical, growth.categories, growth.classes)

    def code_of(self, text: str) -> int | None:
        """Returns the code of the class with this text, or else with another spelling of it."""
        if text in self.classes.texts:
            return self.classes.texts.index(text)
        return self._plain_codes.get(plain_class(text))

    def note_field(self, name: str) -> None:
        """It must be called after a change to the field's features."""
        self.codebook.note_fields([self.fields[name]])
        self._note_change()

    def retirable_fields(self) -> dict[int, str]:
        """Returns the fields that may retire, by their first column."""
        return {one.column: one.name for one, *_ in self.fields.values() if not one.is_fixed}

    def retirable_classes(self) -> dict[int, str]:
        spared = {self.classes.texts[code] for code in self.declared_codes()}
        return {code: text for code, text in enumerate(self.classes.texts) if text not in spared}

    def forget(self, fields: Collection[str], classes: Collection[str]) -> Translation:
        """Drops them for good, and renumbers the rest. The model's waiting records must follow."""
        columns = [feature.column for name in fields for feature in self.fields[name]]
        self.engine, translation = pruned(self.engine, columns, list(map(self.classes.texts.index, classes)))
        codebook = self.codebook
        kept_columns, kept_classes = translation.columns >= 0, translation.classes >= 0
        if fields:
            codebook.field_admission.keep(np.flatnonzero(kept_columns), list(map(known_token, fields)))
            codebook.column_stats.keep(np.flatnonzero(kept_columns))
        if classes:
            codebook.class_admission.keep(
                np.flatnonzero(kept_classes), [label_tokens(one)[1] for one in classes]
            )
        features = enumerate(compress(self.features, kept_columns))
        self.features = [
            msgspec.structs.replace(feature, column=column, takes_flags=feature.is_text)
            for column, feature in features
        ]
        labels = tuple(compress(self.classes.labels, kept_classes))
        self.classes = Classes(self.name, labels, tuple(map(text_of, labels)))
        self._unseen -= set(classes)
        self._index_names()
        self._fill_codebook()
        self.allow(self.allowance)
        self._note_change()
        return translation

    def take_over(self, translation: Translation) -> None:
        """Takes what does not depend on labels from the model that this one replaces."""
        self.engine.take_over(translation)
        self._note_change()

    def _changes(self) -> int:
        return (
            self.engine.row.changes
            + self.codebook.class_admission.ticks
            + self.codebook.field_admission.ticks
        )

    def encoded_names(self) -> bytes:
        unseen = [text for text in self.classes.texts if text in self._unseen]
        return msgspec.json.encode(_ModelNames(self.features, list(self.classes.labels), unseen))

    def _take_names(self, encoded: bytes) -> None:
        names = msgspec.json.decode(encoded, type=_ModelNames)
        self.features = names.features
        self.classes = Classes(self.name, tuple(names.labels), tuple(map(text_of, names.labels)))
        self._unseen = set(names.unseen)
        self._index_names()

    def _index_names(self) -> None:
        self.fields: dict[str, list[Feature]] = {}
        self._known_columns: Columns | None = None
        for feature in self.features:
            self.fields.setdefault(feature.name, []).append(feature)
        self.text_features = [feature for feature in self.features if feature.is_text]
        self._plain_codes: dict[str, int] = {}
        for code, text in enumerate(self.classes.texts):
            self._plain_codes.setdefault(plain_class(text), code)
        categories = (text for feature in self.features for text in feature.categories or ())
        self._name_bytes = cost_of(*(one.name for one in self.features), *self.classes.texts, *categories)

    def _fill_codebook(self) -> None:
        codebook = self.codebook
        codebook.start(self.engine.row)
        self.monitors.follow(self._columns(), self.task.bands(self.classes))
        codebook.note_fields(self.fields.values())
        for feature in self.features:
            codebook.note_categories(feature, feature.categories or {})
        for code in range(len(self.classes.texts)):
            self._note_class(code)
        codebook.takes_numbers = regresses = self._options.settings.regresses
        if (default := self._options.default_label) is not None:
            codebook.default_target = float(default) if regresses else self.declared_codes()[-1]
        self._follow_options()

    def _follow_options(self) -> None:
        """These may have changed since the model was saved or evicted."""
        row, options = self.engine.row, self._options
        row.coverage, row.most_entities = options.coverage or COVERAGE, options.limits.entities
        row.threshold_class = -1
        self._set_threshold()

    def declared_codes(self) -> list[int]:
        return [code for text in self._options.initial_classes if (code := self.code_of(text)) is not None]

    def _note_class(self, code: int) -> None:
        text, codebook = self.classes.texts[code], self.codebook
        codebook.note_class(
            text, NEW_LABEL if text in self._unseen else code, self._plain_codes[plain_class(text)]
        )
        if code >= len(codebook.serials):
            codebook.serials = np.resize(codebook.serials, 2 * code + 2)
        codebook.serials[code] = self.classes_ever.setdefault(text, len(self.classes_ever))

    def _columns(self) -> Columns:
        if self._known_columns is None:  # The monitors ask every few hundred records.
            self._known_columns = {
                (one.name, one.kind is not FieldKind.NUMBER): one.column for one in self.features
            }
        return self._known_columns

    def _note_change(self) -> None:
        self._exported_at, self._measured = -1, (-1, 0)
        self.codebook.needs_binding = True  # Its arrays may have moved, even outside the loop.

    def _class_growth(self, text: str) -> Growth:
        self._limits.check_name("the label", text)
        if len(self.classes.texts) >= self._limits.classes:
            refusal = self._limits.refusal("the label would be one class too many", "classes")
            raise Full(refusal, "classes", "--forget-class")
        texts = (*self.classes.texts, text)
        if len(msgspec.json.encode(texts)) + 25 * len(texts) > _MOST_PROBABILITY_BYTES:
            raise Refusal("with the label as a new class, a prediction would not fit a message")
        return Growth(classes=1, name_bytes=cost_of(text))

    def _add_feature(self, name: str, kind: FieldKind, is_fixed: bool) -> None:
        column, categories = self.engine.add_feature(kind, known_token(name)), dict[str, int]()
        feature = Feature(
            name, column, None if kind is FieldKind.NUMBER else categories, kind, is_fixed=is_fixed
        )
        if FLAG_INFIX in name and kind is FieldKind.NUMBER:
            texts = (one.name for one in self.text_features)
            feature.flag_of = next((one for one in texts if name.startswith(flag_name(one, ""))), None)
        self.features.append(feature)
        self._known_columns = None
        self.fields.setdefault(name, []).append(feature)
        self.codebook.field_admission.admit(column)
        self.codebook.column_stats.reserve(column + 1)
        self._count(name)
        if feature.is_text:
            self.read_as_text(feature, kind)

    def read_as_text(self, feature: Feature, kind: FieldKind) -> None:
        """The categories that it has keep their codes, and lose their names."""
        named = feature.categories or {}
        feature.kind, feature.takes_flags = kind, True
        feature.categories = {mask_of(name): code for name, code in named.items()}
        if self.engine.reads_tokens or kind is FieldKind.TAGS:  # Then more would only take time.
            feature.is_full, feature.bucket = True, NO_BUCKET if feature.bucket is None else feature.bucket
        self.engine.read_words_of(feature.column)
        self._index_names()
        self.codebook.note_categories(feature, feature.categories)
        self.note_field(feature.name)
        self.allow(self.allowance)

    def _append_class(self, label: Label) -> None:
        self.codebook.class_admission.admit(code := self.engine.add_class())
        self._plain_codes.setdefault(plain_class(text_of(label)), code)
        self.classes = Classes(
            self.name, (*self.classes.labels, label), (*self.classes.texts, text_of(label))
        )
        # The monitors learn of the class at once, as those of a model that is restored now would.
        self.monitors.follow(self._columns(), self.task.bands(self.classes))
        self._count(text_of(label))
        self._set_threshold()

    def _set_threshold(self) -> None:
        threshold, row = self._options.threshold, self.engine.row
        if threshold and (code := self.code_of(threshold.label)) is not None:
            row.threshold_class = code
            row.threshold = threshold.probability

    def _count(self, name: str) -> None:
        self._name_bytes += cost_of(name)
        self.allow(self.allowance)
        self._note_change()


def cost_of(*names: str) -> int:
    return sum(size_of(name) + _BYTES_PER_NAME for name in names)

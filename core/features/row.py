"""The row buffer holds a model's columns, the record that it is working on, and its answer.

A row has the same type whatever the learner, and reaches its learner's step by address. So a loop over rows
is compiled only once.
"""

from collections.abc import Mapping
from enum import StrEnum

import numpy as np

from awoe.core.checks import AnyValue, Count, Counts, Positive, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept, Mask
from awoe.core.compiled.maths import scramble
from awoe.core.compiled.state import Floats, Ints, Longs, Sizes, State, array, integer, real, scratch
from awoe.core.compiled.state_type import call_at
from awoe.core.config.limits import Limits

LARGEST_VALUE = 1e100  # Larger ones are clipped, so that sums of squares stay finite.
ALL = 1 << 50
SCHEMA_AXES = ("columns", "numerics", "categoricals", "slots", "entities", "classes")

# A mode says what a step does with the record.
PREDICT = 0  # It publishes a prediction, whose label may come later.
LEARN = 1  # It learns, and scores nothing.
BOTH = 2  # It predicts, scores and then learns.
LATE = 3  # It scores the prediction that was published, and then learns.
PEEK = 4  # It predicts, and leaves no trace.

# A step returns one of these.
DONE = 0
NEEDS_ROOM = 1  # It did nothing. Call `Engine.make_room`, and run it again.
ALARM = 2  # It is done, and the detector fired. Call `Engine.alarm` before the next step.
HELD = -1  # It predicted `held_output` and stopped, so that the prediction can be explained first.

NO_OUTPUT, ANY_OUTPUT = -1, -3
LEAST_OUTPUTS = 3  # A number comes with the two ends of its interval.


class FieldKind(StrEnum):
    """Saved models hold these texts."""

    NUMBER = "number"
    CATEGORY = "category"
    ENTITY = "entity"  # This is a category whose values have histories, such as a card.
    TEXT = "text"  # This is a category whose words are read too, and whose values are never kept.
    TAGS = "tags"  # This is a text whose first value was a list.


class Row(State):
    """Each column is a *numeric* or a *categorical*. Each category of each categorical has a *slot*.

    Adding a column, category or class may move the arrays, and calls for `Engine.prepare`.
    """

    columns: Count = integer("columns")
    numerics: Count = integer("numerics")
    categoricals: Count = integer("categoricals")
    slots: Count = integer("slots")
    entities: Count = integer("entities")
    classes: Count = integer("classes")
    column_of_numeric: Ints = array(np.int32, "numerics", saved="column_of_numeric", holds="columns")
    column_of_categorical: Ints = array(
        np.int32, "categoricals", saved="column_of_categorical", holds="columns"
    )
    column_of_entity: Ints = array(np.int32, "entities", saved="column_of_entity", holds="columns")
    category_counts: Counts[Ints] = array(np.int32, "categoricals", saved="category_counts")
    categorical_of_slot: Ints = array(np.int32, "slots", saved="categorical_of_slot", holds="categoricals")
    code_of_slot: Counts[Ints] = array(np.int32, "slots", saved="code_of_slot")
    # Unlike its number, a column keeps its salt.
    salts: AnyValue[Longs] = array(np.int64, "columns", saved="salts")
    slot_of: Ints = array(np.int32, "categoricals", "codes", saved=False)

    # A categorical's later categories get a code, but no slot.
    most_tallied: Positive = integer("most_tallied")
    most_entities: int = integer(saved=False)  # A learner may keep this many histories.

    # The caller writes these. A step checks nothing, so a class's code must be below `classes`.
    mode: int = integer(saved=False)
    values: Floats = scratch(np.float64, "columns")  # NaN or infinity is missing, and a category is its code.
    tokens: Longs = scratch(np.int64, "columns")  # A category has its text's token. LATE does not read them.
    text_words: Floats = scratch(np.float64, "words")  # `features/text.py` explains them, and makes room.
    word_count: int = integer(saved=False)
    time: int = integer(saved=False)  # It is in ms since 1970, or -1. In LATE it is the label's.
    target: float = real(saved=False)  # This is the label: a class's code, or a number.
    held_output: int = integer(saved=False)
    threshold_class: int = integer(saved=False)  # It is predicted if, and only if, it reaches `threshold`.
    threshold: float = real(saved=False)
    coverage: float = real(saved=False)  # An interval should hold this share of the labels.
    is_paused: int = integer(saved=False)  # The label is scored, and not learnt.
    is_unscored: int = integer(saved=False)  # The label is learnt, and not scored.
    least_labels: int = integer(saved=False)  # Nothing is predicted until more than so many are learnt.

    # The step writes these for the caller.
    prediction: int = integer(saved=False)  # This output is the prediction, unless it is NO_OUTPUT.
    band: int = integer(saved=False)  # The monitors count predictions by this: the class, or a number's size.
    is_correct: int = integer(saved=False)  # The label was the published class, or in the interval.
    loss: float = real(saved=False)  # This is the published prediction's, once a label has scored it.
    log_odds: float = real(saved=False)  # The prediction that was scored gave these to the second class.
    base_loss: float = real(saved=False)  # For a number, this is the loss of predicting the recent mean.
    labels_seen: int = integer(saved=False)  # This is the count before the record.
    changes: int = integer(saved=False)  # It grows with every step but PEEK.

    # PREDICT writes these, and the caller keeps them with the record and puts them back for LATE.
    published: int = integer(saved=False)  # This is what `prediction` was when the record arrived.
    # These are each class's probability, or a number and its interval.
    outputs: Floats = scratch(np.float64, "row_outputs")
    output_count: int = integer(saved=False)
    # Whatever caches a feature here declares room on this axis.
    cached_features: Floats = scratch(np.float64, "cached_features")
    cached_count: int = integer(saved=False)

    # The step writes these for the learner.
    label: int = integer(saved=False)  # This is a classifier's target while it learns, and else -1.
    clean: Floats = scratch(np.float64, "columns")  # These are the values, clipped, with NaN where missing.
    numbers: Floats = scratch(np.float64, "numerics", fill=np.nan)
    present: int = integer(saved=False)  # This many categoricals have a value.
    present_slots: Ints = scratch(np.int32, "categoricals")
    present_priors: Floats = scratch(np.float64, "categoricals")  # Each is one over the number of categories.
    cached_read: int = integer(saved=False)
    is_late: int = integer(saved=False)  # The record arrived earlier, and is back with its label.
    will_wait: int = integer(saved=False)  # Its label may come later.
    is_predicted: int = integer(saved=False)  # Nothing is predicted before the first label.

    support: Floats = scratch(np.float64, "classes")  # The learner fills it in proportion to probabilities.

    step_address: int = integer(saved=False)
    learner_address: int = integer(saved=False)
    evaluator_address: int = integer(saved=False)
    explain_address: int = integer(saved=False)  # `Engine.prepare_explainer` sets this one and the next.
    explainer_address: int = integer(saved=False)

    def __init__(self) -> None:
        super().__init__()
        self.most_tallied, self.most_entities = ALL, Limits.entities
        self.time = self.published = self.held_output = self.threshold_class = -1

    @inlined
    def run(self) -> int:
        return call_at(self.step_address, self.learner_address, self.evaluator_address)

    def schema(self) -> dict[str, int]:
        return {axis: getattr(self, axis) for axis in SCHEMA_AXES}

    def lengths(self, schema: Sizes) -> Sizes:
        return {"row_outputs": max(schema["classes"], LEAST_OUTPUTS)}

    def add_column(self, kind: FieldKind, salt: int) -> None:
        if kind is FieldKind.NUMBER:
            self.column_of_numeric[self.numerics] = self.columns
            self.numerics += 1
        else:
            self.column_of_categorical[self.categoricals] = self.columns
            self.categoricals += 1
        if kind is FieldKind.ENTITY:
            self.column_of_entity[self.entities] = self.columns
            self.entities += 1
        self.salts[self.columns] = salt
        self.columns += 1

    def add_category(self, categorical: int) -> None:
        code = int(self.category_counts[categorical])
        self.category_counts[categorical] += 1
        if code >= self.most_tallied:
            return
        if code == self.slot_of.shape[1]:
            self.grow({"codes": code * 5 // 4 + 4})
        self.categorical_of_slot[self.slots], self.code_of_slot[self.slots] = categorical, code
        self.slot_of[categorical, code] = self.slots
        self.slots += 1

    def check(self) -> None:
        tallied = np.minimum(self.category_counts[: self.categoricals].astype(np.int64), self.most_tallied)
        owners, codes = self.categorical_of_slot[: self.slots], self.code_of_slot[: self.slots]
        require(
            tallied.sum() == self.slots
            and (codes < tallied[owners]).all()
            and np.array_equal(self.slot_of[owners, codes], np.arange(self.slots)),
            "its categories do not match their slots",
        )

    def kept_axes(self, kept: Kept) -> Mapping[str, Mask]:
        categoricals = kept["columns"][self.column_of_categorical[: self.categoricals]]
        return {
            "numerics": kept["columns"][self.column_of_numeric[: self.numerics]],
            "categoricals": categoricals,
            "slots": categoricals[self.categorical_of_slot[: self.slots]],
            "entities": kept["columns"][self.column_of_entity[: self.entities]],
        }

    def free(self, kept: Kept) -> None:
        super().free(kept)
        for axis in SCHEMA_AXES:
            setattr(self, axis, int(kept[axis].sum()))

    def index_slots(self) -> None:
        self.grow({"codes": min(int(self.category_counts.max(initial=0)), self.most_tallied, self.slots)})
        slots = np.arange(self.slots)
        self.slot_of[self.categorical_of_slot[slots], self.code_of_slot[slots]] = slots

    @kernel
    def read(self, values: Floats) -> None:
        """Makes these the current record's values."""
        for column in range(self.columns):
            clipped = min(max(values[column], -LARGEST_VALUE), LARGEST_VALUE)
            self.clean[column] = clipped if abs(values[column]) < np.inf else np.nan
        for numeric in range(self.numerics):
            self.numbers[numeric] = self.clean[self.column_of_numeric[numeric]]
        present = 0
        for categorical in range(self.categoricals):
            code = self.clean[self.column_of_categorical[categorical]]
            tallied = min(self.category_counts[categorical], self.most_tallied)
            if 0 <= code < tallied:
                self.present_slots[present] = self.slot_of[categorical, int(code)]
                self.present_priors[present] = 1 / tallied
                present += 1
        self.present = present

    @inlined
    def fingerprint(self) -> int:
        """Returns a hash of 53 bits."""
        fingerprint = 0
        for column in range(self.columns):
            if not np.isnan(self.clean[column]):  # A column that is added meanwhile must change nothing.
                fingerprint ^= scramble(int(np.float64(self.clean[column]).view(np.int64)) + column + 1)
        return fingerprint

    @inlined
    def cache_feature(self, value: float) -> None:
        self.cached_features[self.cached_count] = value
        self.cached_count += 1

    @inlined
    def next_cached(self) -> float:
        """Returns the cached features in the order in which they were written, and NaN past the last."""
        self.cached_read += 1
        return self.cached_features[self.cached_read - 1] if self.cached_read <= self.cached_count else np.nan

    @inlined
    def next_count(self) -> int:
        """Returns the next cached feature as a whole number, and 0 past the last."""
        count = self.next_cached()
        return 0 if np.isnan(count) else int(count)

    @kernel
    def write(self, records: Floats, at: int) -> None:
        for column in range(self.columns):
            records[at, column] = self.clean[column]

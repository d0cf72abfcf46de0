"""The columns that a model knows, and the record that it is working on."""

from collections.abc import Mapping

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept, Mask
from awoe.core.compiled.maths import scramble
from awoe.core.compiled.state import Floats, Ints, Longs, State, array, integer, real, scratch
from awoe.core.config.limits import Limits

LARGEST_VALUE = 1e100  # larger ones are clipped, so that sums of squares stay finite
ALL = 1 << 50
SCHEMA_AXES = ("columns", "numerics", "categoricals", "slots", "entities", "classes")


class Row(State):
    """Each column is a *numeric* or a *categorical*. Each category of each categorical has a *slot*.

    An *entity* is a categorical whose values have histories, such as a card.
    """

    columns: int = integer("columns")
    numerics: int = integer("numerics")
    categoricals: int = integer("categoricals")
    slots: int = integer("slots")
    entities: int = integer("entities")
    classes: int = integer("classes")
    column_of_numeric: Ints = array(np.int32, "numerics", saved="column_of_numeric", holds="columns")
    column_of_categorical: Ints = array(
        np.int32, "categoricals", saved="column_of_categorical", holds="columns"
    )
    column_of_entity: Ints = array(np.int32, "entities", saved="column_of_entity", holds="columns")
    category_counts: Ints = array(np.int32, "categoricals", saved="category_counts")
    categorical_of_slot: Ints = array(np.int32, "slots", saved="categorical_of_slot", holds="categoricals")
    code_of_slot: Ints = array(np.int32, "slots", saved="code_of_slot")
    salts: Longs = array(np.int64, "columns", saved="salts")  # Unlike its number, a column keeps its salt.
    slot_of: Ints = array(np.int32, "categoricals", "codes", saved=False)

    most_tallied: int = integer("most_tallied")  # A categorical's later categories get a code, but no slot.
    most_entities: int = integer(saved=False)  # whose histories a learner may keep

    values: Floats = scratch(np.float64, "columns")  # NaN where missing
    numbers: Floats = scratch(np.float64, "numerics", fill=np.nan)
    present: int = integer(saved=False)  # how many categoricals have a value
    present_slots: Ints = scratch(np.int32, "categoricals")
    present_priors: Floats = scratch(np.float64, "categoricals")  # one over the number of categories

    support: Floats = scratch(np.float64, "classes")  # what a learner finds, in proportion to probabilities

    # As on the slate, whose arrays these are.
    tokens: Longs = scratch(np.int64, "slate")
    notes: Floats = scratch(np.float64, "slate")  # whoever writes any declares how many, as the axis "notes"
    note_count: int = integer(saved=False)
    time: int = integer(saved=False)
    label: int = integer(saved=False)
    published_probability: float = real(saved=False)
    notes_read: int = integer(saved=False)
    is_late: int = integer(saved=False)  # it arrived earlier, and is back with its label
    will_wait: int = integer(saved=False)  # its label may come later
    is_predicted: int = integer(saved=False)  # in this step; none is before the first label

    def __init__(self) -> None:
        super().__init__()
        self.most_tallied, self.most_entities = ALL, Limits.entities

    def schema(self) -> dict[str, int]:
        return {axis: getattr(self, axis) for axis in SCHEMA_AXES}

    def add_numeric(self) -> None:
        self.column_of_numeric[self.numerics] = self.columns
        self.numerics += 1
        self.columns += 1

    def add_categorical(self, is_entity: bool) -> None:
        if is_entity:
            self.column_of_entity[self.entities] = self.columns
            self.entities += 1
        self.column_of_categorical[self.categoricals] = self.columns
        self.categoricals += 1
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
        self.grow({"codes": min(int(self.category_counts.max(initial=0)), self.most_tallied)})
        slots = np.arange(self.slots)
        self.slot_of[self.categorical_of_slot[slots], self.code_of_slot[slots]] = slots

    @kernel
    def read(self, values: Floats) -> None:
        """Make this the current record."""
        for column in range(self.columns):
            clipped = min(max(values[column], -LARGEST_VALUE), LARGEST_VALUE)
            self.values[column] = clipped if abs(values[column]) < np.inf else np.nan
        for numeric in range(self.numerics):
            self.numbers[numeric] = self.values[self.column_of_numeric[numeric]]
        present = 0
        for categorical in range(self.categoricals):
            code = self.values[self.column_of_categorical[categorical]]
            tallied = min(self.category_counts[categorical], self.most_tallied)
            if 0 <= code < tallied:
                self.present_slots[present] = self.slot_of[categorical, int(code)]
                self.present_priors[present] = 1 / tallied
                present += 1
        self.present = present

    @inlined
    def fingerprint(self) -> int:
        """53 bits."""
        fingerprint = 0
        for column in range(self.columns):
            if not np.isnan(self.values[column]):  # so that a column added meanwhile changes nothing
                fingerprint ^= scramble(int(np.float64(self.values[column]).view(np.int64)) + column + 1)
        return fingerprint

    @inlined
    def note(self, value: float) -> None:
        self.notes[self.note_count] = value
        self.note_count += 1

    @inlined
    def next_note(self) -> float:
        """In the order in which they were noted; NaN past the last."""
        self.notes_read += 1
        return self.notes[self.notes_read - 1] if self.notes_read <= self.note_count else np.nan

    @inlined
    def next_count(self) -> int:
        """The next note as a whole number; 0 past the last."""
        note = self.next_note()
        return 0 if np.isnan(note) else int(note)

    @kernel
    def write(self, records: Floats, at: int) -> None:
        for column in range(self.columns):
            records[at, column] = self.values[column]

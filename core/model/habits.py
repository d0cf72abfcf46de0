"""Column stats say what a numeric feature's values have been like, which shows outliers and wrong types."""

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.state import Longs, Records, State, array
from awoe.core.model.saved import Arrays

WILD_FACTOR = 1e5  # An outlier is this many times the largest value so far, and over this.
FIRST_BOUND = 1e20  # This holds while there have been too few values to tell.
KNOWN_VALUES = 100  # So many nonzero values fix a scale, and so many more outliers than others a new one.
MOST_MISFITS = 20  # This many more texts than numbers show that a field holds categories.
HABIT = np.dtype([("largest", np.float64), ("sized", np.int32), ("wild", np.int16), ("misfits", np.int16)])


class Habits(State):
    columns: Records = array(HABIT, "columns", saved="columns")

    def export(self, count: int) -> Arrays:
        return {name: self.columns[name][:count].copy() for name in HABIT.names or ()}

    def restore(self, arrays: Arrays) -> None:
        self.columns = np.zeros(len(arrays["largest"]), HABIT)
        for name in HABIT.names or ():
            self.columns[name] = arrays[name]

    def reserve(self, count: int) -> None:
        if count > len(self.columns):
            self.columns = np.concatenate([self.columns, np.zeros(count, HABIT)])

    def keep(self, kept: Longs) -> None:
        self.columns = self.columns[kept]

    @inlined
    def is_wild(self, column: int, size: float) -> bool:
        habit = self.columns[column]
        if size <= WILD_FACTOR or size <= WILD_FACTOR * habit["largest"]:
            return False
        return bool(habit["sized"] == KNOWN_VALUES or size > FIRST_BOUND)

    @inlined
    def note_number(self, column: int, size: float) -> bool:
        """Returns whether it is an outlier."""
        habit = self.columns[column]
        if size <= habit["largest"] and not (
            habit["wild"] | habit["misfits"] | habit["sized"] - KNOWN_VALUES
        ):
            return False
        habit["misfits"] -= 0 < habit["misfits"] < MOST_MISFITS
        if self.is_wild(column, size):
            habit["wild"] += 1
            if habit["wild"] >= min(habit["sized"] + 2, KNOWN_VALUES):
                habit["largest"], habit["wild"] = size, 0
            return True
        if size:
            habit["largest"], habit["wild"] = max(habit["largest"], size), max(habit["wild"] - 1, 0)
            habit["sized"] = min(habit["sized"] + 1, KNOWN_VALUES)
        return False

    @inlined
    def note_text(self, column: int) -> bool:
        """Returns whether this is the one that shows the field to hold categories."""
        habit = self.columns[column]
        before = habit["misfits"]
        habit["misfits"] = min(before + 1, MOST_MISFITS)
        return bool(before == MOST_MISFITS - 1)

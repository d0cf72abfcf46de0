"""Column stats say what a numeric feature's values have been like, which shows outliers and wrong types."""

import numpy as np

from awoe.core.checks import AnyValue
from awoe.core.compiled.jit import inlined
from awoe.core.compiled.state import Longs, Records, State, array
from awoe.core.model.saved import Arrays

OUTLIER_FACTOR = 1e5  # An outlier is this many times the largest value so far, and over this.
FIRST_BOUND = 1e20  # This holds while there have been too few values to tell.
KNOWN_VALUES = 100  # So many nonzero values fix a scale, and so many more outliers than others a new one.
MOST_MISFITS = 20  # This many more texts than numbers show that a field holds categories.
STATS = np.dtype([("largest", np.float64), ("sized", np.int32), ("wild", np.int16), ("misfits", np.int16)])


class ColumnStats(State):
    columns: AnyValue[Records] = array(STATS, "columns", saved="columns")

    def export(self, count: int) -> Arrays:
        return {name: self.columns[name][:count].copy() for name in STATS.names or ()}

    def restore(self, arrays: Arrays) -> None:
        self.columns = np.zeros(len(arrays["largest"]), STATS)
        for name in STATS.names or ():
            self.columns[name] = arrays[name]

    def reserve(self, count: int) -> None:
        if count > len(self.columns):
            self.columns = np.concatenate([self.columns, np.zeros(count, STATS)])

    def keep(self, kept: Longs) -> None:
        self.columns = self.columns[kept]

    @inlined
    def is_outlier(self, column: int, size: float) -> bool:
        stats = self.columns[column]
        if size <= OUTLIER_FACTOR or size <= OUTLIER_FACTOR * stats["largest"]:
            return False
        return bool(stats["sized"] == KNOWN_VALUES or size > FIRST_BOUND)

    @inlined
    def is_usual(self, column: int, size: float) -> bool:
        """Says whether noting a number of this size would change nothing."""
        stats = self.columns[column]
        is_known = (stats["sized"] == KNOWN_VALUES) | (size == 0)  # A branch would go by a flag's values.
        return bool((size <= stats["largest"]) & is_known & (stats["wild"] | stats["misfits"] == 0))

    @inlined
    def note_number(self, column: int, size: float) -> bool:
        """Returns whether it is an outlier."""
        stats = self.columns[column]
        stats["misfits"] -= 0 < stats["misfits"] < MOST_MISFITS
        if self.is_outlier(column, size):
            stats["wild"] += 1
            if stats["wild"] >= min(stats["sized"] + 2, KNOWN_VALUES):
                stats["largest"], stats["wild"] = size, 0
            return True
        if size:
            stats["largest"], stats["wild"] = max(stats["largest"], size), max(stats["wild"] - 1, 0)
            stats["sized"] = min(stats["sized"] + 1, KNOWN_VALUES)
        return False

    @inlined
    def note_text(self, column: int) -> bool:
        """Returns whether this is the one that shows the field to hold categories."""
        stats = self.columns[column]
        before = stats["misfits"]
        stats["misfits"] = min(before + 1, MOST_MISFITS)
        return bool(before == MOST_MISFITS - 1)

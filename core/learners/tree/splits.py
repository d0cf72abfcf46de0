"""Searches for a leaf's best split, by information gain.

Every split is a test `low <= x <= high`: a threshold on a numeric, or one category against the rest. Records
that pass go left. The others go right, and so do those that lack the value.
"""

import numpy as np

from awoe.core.compiled.jit import ROUNDING, inlined, kernel
from awoe.core.compiled.lanes import (
    WIDTH,
    Lanes,
    Mask,
    any_of,
    first_of,
    greatest,
    lanes,
    least,
    load,
    pair,
    second_of,
    sqrt,
    store,
    total,
    twice,
    where,
)
from awoe.core.compiled.maths import LN_2, TINY, first_greatest, normal_cdf, x_log_x
from awoe.core.compiled.state import Floats, Ints, State, integer, real, scratch
from awoe.core.features.row import Row
from awoe.core.learners.summaries import COUNT, HIGH, LOW, MEAN, Summaries

THRESHOLDS = 10  # So many are tried on each real, evenly spaced over the range that the leaf has seen.
assert THRESHOLDS % 2 == 0  # They are tried in pairs.


@inlined
def _threshold(step: int, low: Lanes, high: Lanes, is_real: Mask) -> Lanes:
    return where(is_real, low + (high - low) * ((step + 1) / (THRESHOLDS + 1)), 0.5)


@inlined
def _of_both_sides(left: Lanes, whole: float) -> Lanes:
    """Sums x log x for the weight that goes left, and for the rest."""
    sides = x_log_x(pair(left, greatest(whole - left, 0)))
    return first_of(sides) + second_of(sides)


class SplitSearch(State):
    """Weighs four candidates at a time. `begin`, `include` each class at the leaf, then `run`."""

    classes: int = integer(saved=False)
    weight: float = real(saved=False)
    summary_ids: Ints = scratch(np.int32, "classes")
    class_weights: Floats = scratch(np.float64, "classes")
    # Each candidate sends so much of a class left.
    left: Floats = scratch(np.float64, THRESHOLDS, "classes", WIDTH)
    scales: Floats = scratch(np.float64, "classes", WIDTH)
    found: Floats = scratch(np.float64, 2, WIDTH)
    gains: Floats = scratch(np.float64, "columns")  # Each column's best split gains this much.
    cuts: Floats = scratch(np.float64, "columns")  # This is its threshold or category.
    positions: Ints = scratch(np.int32, "columns")  # This is its numeric, or -1 - its slot.

    @inlined
    def begin(self) -> None:
        self.classes, self.weight = 0, 0.0

    @inlined
    def include(self, summary: int, weight: float) -> None:
        self.summary_ids[self.classes], self.class_weights[self.classes] = summary, weight
        self.classes += 1
        self.weight += weight

    @kernel
    def entropy(self) -> float:
        """Returns the entropy of the leaf's classes, in bits."""
        nats = x_log_x(lanes(self.weight))
        for at in range(self.classes):
            nats -= x_log_x(lanes(self.class_weights[at]))
        return total(nats) / (WIDTH * self.weight * LN_2)

    @kernel
    def gain(self, step: int, entropy: float) -> Lanes:
        """Returns each candidate's gain, which is the leaf's entropy, less the mean of its branches'."""
        nats, left_weight = lanes(0.0), lanes(0.0)
        for at in range(self.classes):
            left = load(self.left, step, at, 0)
            nats -= _of_both_sides(left, self.class_weights[at])
            left_weight += left
        nats += _of_both_sides(left_weight, self.weight)
        return entropy - nats / (self.weight * LN_2)

    @kernel
    def _fit_scales(self, summaries: Summaries, at: int) -> None:
        for each in range(self.classes):
            variance = summaries.variance(self.summary_ids[each], at)
            store(1 / sqrt(greatest(variance, TINY)), self.scales, each, 0)

    @kernel
    def _cut_numerics(self, summaries: Summaries, at: int, step: int, thresholds: Lanes) -> None:
        """Takes the pair of thresholds for this step and the next."""
        gaussians, is_real = summaries.gaussians, twice(load(summaries.is_real, at)) > 0
        has_reals = any_of(load(summaries.is_real, at) > 0)
        for each in range(self.classes):
            summary = self.summary_ids[each]
            mean = twice(load(gaussians, summary, MEAN, at))
            share = 1 - mean
            if has_reals:
                below = normal_cdf((thresholds - mean) * twice(load(self.scales, each, 0)))
                below = where(thresholds >= twice(load(gaussians, summary, HIGH, at)), 1, below)
                below = where(thresholds >= twice(load(gaussians, summary, LOW, at)), below, 0)
                share = where(is_real, below, share)
            left = share * twice(load(gaussians, summary, COUNT, at))
            store(first_of(left), self.left, step, each, 0)
            store(second_of(left), self.left, step + 1, each, 0)

    @kernel
    def _cut_slots(self, summaries: Summaries, at: int) -> bool:
        weight = lanes(0.0)
        for each in range(self.classes):
            tally = load(summaries.tallies, self.summary_ids[each], at)
            store(tally, self.left, 0, each, 0)
            weight += tally
        return any_of(weight > 0)

    @kernel
    def _search_numerics(self, summaries: Summaries, at: int, entropy: float) -> None:
        low, high = lanes(np.inf), lanes(-np.inf)
        for each in range(self.classes):
            low = least(load(summaries.gaussians, self.summary_ids[each], LOW, at), low)
            high = greatest(load(summaries.gaussians, self.summary_ids[each], HIGH, at), high)
        self._fit_scales(summaries, at)
        is_real = load(summaries.is_real, at) > 0
        best_gain, best_threshold = lanes(0.0), lanes(0.0)
        steps = THRESHOLDS if any_of(is_real & (high > low)) else 1
        for step in range(0, steps, 2):
            both = pair(_threshold(step, low, high, is_real), _threshold(step + 1, low, high, is_real))
            self._cut_numerics(summaries, at, step, both)
        for step in range(steps):
            gain, threshold = self.gain(step, entropy), _threshold(step, low, high, is_real)
            is_better = gain > best_gain + ROUNDING
            best_gain = where(is_better, gain, best_gain)
            best_threshold = where(is_better, threshold, best_threshold)
        store(best_gain, self.found, 0, 0)
        store(best_threshold, self.found, 1, 0)

    @kernel
    def run(self, summaries: Summaries, row: Row) -> tuple[int, float]:
        """Returns the best column, and the gain of the best of the others."""
        entropy = self.entropy()
        for column in range(row.columns):
            self.gains[column] = 0
        for at in range(0, row.numerics, WIDTH):
            self._search_numerics(summaries, at, entropy)
            for numeric in range(at, min(at + WIDTH, row.numerics)):
                column = row.column_of_numeric[numeric]
                self.gains[column], self.cuts[column] = (
                    self.found[0, numeric - at],
                    self.found[1, numeric - at],
                )
                self.positions[column] = numeric
        for at in range(0, row.slots, WIDTH):
            if self._cut_slots(summaries, at):
                store(self.gain(0, entropy), self.found, 0, 0)
                for slot in range(at, min(at + WIDTH, row.slots)):
                    column = row.column_of_categorical[row.categorical_of_slot[slot]]
                    if self.found[0, slot - at] > self.gains[column] + ROUNDING:
                        self.gains[column], self.cuts[column] = (
                            self.found[0, slot - at],
                            row.code_of_slot[slot],
                        )
                        self.positions[column] = -1 - slot
        best, runner_up = first_greatest(self.gains, row.columns), 0.0
        for column in range(row.columns):
            if column != best:
                runner_up = max(runner_up, self.gains[column])
        return best, runner_up

    @kernel
    def divide(self, summaries: Summaries, column: int) -> int:
        """Works out this column's best split again, and returns its lane in `left[0]`."""
        position = self.positions[column]
        if position < 0:
            slot = -1 - position
            self._cut_slots(summaries, slot - slot % WIDTH)
            return int(slot % WIDTH)
        self._fit_scales(summaries, position - position % WIDTH)
        self._cut_numerics(summaries, position - position % WIDTH, 0, twice(self.cuts[column]))
        return int(position % WIDTH)

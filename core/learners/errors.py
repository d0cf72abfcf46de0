"""Keeps mean squared errors over a sliding window, from which AWOE and OAUE weigh their trees."""

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Floats, Ints, State, array, integer

EPSILON = 1e-6  # It keeps a weight finite when there is one class and no error.


@inlined
def random_error(class_counts: Floats, classes: int, records: int) -> float:
    """Returns MSE_r of equation 6, which is the error of guessing by the class distribution."""
    error, scale = 0.0, 1 / records
    for label in range(classes):
        share = class_counts[label] * scale
        error += share * (1 - share) * (1 - share)
    return error


class RecentErrors(State):
    records: Count = integer("records")
    labels: Ints = array(np.int32, "window", saved="labels", holds="classes")
    class_counts: Floats = array(np.float64, "classes", saved="class_counts")
    errors: Floats = array(np.float64, "window", "trees", saved="errors")
    sums: Floats = array(np.float64, "trees", saved="sums")
    ages: Floats = array(np.float64, "trees", saved="ages")  # Each counts the scored records in the window.

    def free(self, kept: Kept) -> None:
        super().free(kept)
        self.class_counts[:] = np.bincount(self.labels[: self.records], minlength=len(self.class_counts))

    @inlined
    def add(self, votes: Floats, label: int) -> None:
        window = len(self.labels)
        at = self.records % window
        if self.records >= window:
            self.class_counts[self.labels[at]] -= 1
        self.labels[at] = label
        self.class_counts[label] += 1
        self.records += 1
        for tree in range(len(self.sums)):
            error = (1 - votes[label, tree]) * (1 - votes[label, tree])
            self.sums[tree] += error - self.errors[at, tree]
            self.errors[at, tree] = error
            self.ages[tree] = min(self.ages[tree] + 1, float(window))

    @kernel
    def forget(self, tree: int) -> None:
        for at in range(len(self.labels)):
            self.errors[at, tree] = 0
        self.sums[tree] = self.ages[tree] = 0.0

    @inlined
    def _floor(self, classes: int) -> float:
        return random_error(self.class_counts, classes, min(self.records, len(self.labels))) + EPSILON

    @inlined
    def flawless_weight(self, classes: int) -> float:
        return 1 / self._floor(classes)

    @inlined
    def weigh(self, weights: Floats, classes: int) -> None:
        """Applies equation 6, 1 / (MSE_r + MSE_i + ε). A tree that has not been scored has no weight."""
        floor = self._floor(classes)
        for tree in range(len(self.sums)):
            weights[tree] = self.ages[tree] / (floor * max(self.ages[tree], 1.0) + self.sums[tree])

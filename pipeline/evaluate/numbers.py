"""This module scores a run's predicted numbers, and keeps their errors over time."""

from copy import deepcopy

import numpy as np

from awoe.core.compiled.state import Floats
from awoe.core.scores.numbers import NumberSums
from awoe.core.tasks.regression import ScoredNumbers
from awoe.pipeline.evaluate.curve import Curve


class NumberScorer:
    def __init__(self, keeps_labels: bool) -> None:
        self.sums = self.no_change_sums = NumberSums()  # The second are those of repeating the last label.
        self.curve, self.no_change_curve = Curve(), Curve()
        self.unpredicted, self._last_label, self._keeps_labels = 0, np.nan, keeps_labels
        self._kept: list[ScoredNumbers] = []

    def add(self, scored: ScoredNumbers, left_out: int) -> None:
        labels, is_counted = scored.labels, scored.offsets > left_out
        previous, self._last_label = np.append(self._last_label, labels[:-1]), labels[-1]
        self.curve.add(abs(labels - scored.estimates))
        self.no_change_curve.add(abs(labels - previous))
        self.sums = self.sums.joined(NumberSums.of(*(column[is_counted] for column in scored[:4])))
        self.no_change_sums = self.no_change_sums.joined(point_sums(labels[is_counted], previous[is_counted]))
        self.unpredicted += int(np.count_nonzero(np.isnan(scored.estimates[is_counted])))
        if self._keeps_labels:
            self._kept.append(deepcopy(scored))

    def labels_met(self, records: int, after: int | None = None) -> Floats:
        """Returns each record's label, or NaN. With `after`, only later ones that were predicted have one."""
        met = np.full(records, np.nan)
        for labels, estimates, _, _, numbers in self._kept:
            is_shown = after is None or (numbers > after) & ~np.isnan(estimates)
            met[numbers - 1] = np.where(is_shown, labels, np.nan)
        return met


def point_sums(labels: Floats, estimates: Floats) -> NumberSums:
    """Scores estimates that have no intervals."""
    nothing = np.full(len(labels), np.nan)
    return NumberSums.of(labels, estimates, nothing, nothing)

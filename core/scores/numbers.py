"""Scores predicted numbers and their intervals against their labels."""

import math
from typing import NamedTuple

import numpy as np

from awoe.core.compiled.state import Floats


class NumberScores(NamedTuple):
    """What is undefined is NaN. Null predictions are left out, and so are null intervals."""

    scored: int
    mae: float
    rmse: float
    r2: float
    coverage: float
    interval_width: float


class NumberSums(NamedTuple):
    """The sums of two sets of labels can be joined, so scores need no more memory for more labels."""

    labels: int = 0
    mean: float = 0.0
    variation: float = 0.0  # This sums the labels' squared distances from their mean.
    errors: float = 0.0
    squared_errors: float = 0.0
    intervals: int = 0
    covered: int = 0
    widths: float = 0.0

    @classmethod
    def of(cls, labels: Floats, estimates: Floats, lows: Floats, highs: Floats) -> "NumberSums":
        has_interval, is_predicted = ~np.isnan(lows), ~np.isnan(estimates)
        covered, widths = (lows <= labels) & (labels <= highs), (highs - lows)[has_interval]
        if not len(labels := labels[is_predicted]):
            return cls()
        errors, mean = abs(labels - estimates[is_predicted]), float(labels.mean())
        variation, absolute, squared = (float(one.sum()) for one in ((labels - mean) ** 2, errors, errors**2))
        return cls(
            len(labels), mean, variation, absolute, squared, len(widths), int(covered.sum()), widths.sum()
        )

    def joined(self, other: "NumberSums") -> "NumberSums":
        if not other.labels:
            return self
        sums = NumberSums._make(one + another for one, another in zip(self, other, strict=True))
        share, gap = other.labels / sums.labels, other.mean - self.mean
        variation = sums.variation + gap * gap * self.labels * share
        return sums._replace(mean=self.mean + gap * share, variation=variation)

    def scores(self) -> NumberScores:
        labels, intervals = self.labels or math.nan, self.intervals or math.nan
        return NumberScores(
            self.labels,
            self.errors / labels,
            math.sqrt(self.squared_errors / labels),
            1 - self.squared_errors / (self.variation or math.nan),
            self.covered / intervals,
            float(self.widths / intervals),
        )

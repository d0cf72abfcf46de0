"""Publishes the estimate with an interval, whose ends are multiples of the error expected of the record.

Each sixth of the estimates, by size, tracks the two quantiles of its published errors in those units. A late
label moves a quantile by where it stands now, so delays cannot make it swing. On top of that, adaptive
conformal inference (Gibbs and Candès, 2021) slowly steers the level by the intervals as they were published.

Width buys less coverage where errors are large, so the widest sixths may miss a little more than their share.
"""

import math

import numpy as np

from awoe.core.checks import Count, Index, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.maths import log_of
from awoe.core.compiled.state import Floats, array, integer, link, real
from awoe.core.features.row import LEAST_OUTPUTS
from awoe.core.features.translation import CachedReader
from awoe.core.learners.regression.blend import NumberBlend
from awoe.core.learners.regression.caching import CachingStage

ESTIMATE, LOW, HIGH = range(LEAST_OUTPUTS)
RANK, SPREAD = range(2)  # A record waits with these.
RANKS = 6
FIRST_CUTS = (-0.9, -0.4, 0.0, 0.4, 0.9)
CUT_RATE, QUANTILE_RATE, LEVEL_RATE = 0.01, 0.02, 0.0005
MOST_STEERING = 0.7  # The share of misses that is aimed at stays within so much of the one asked for.
LEAST_STEP, LEAST_PACE = 0.1, 0.25
WIDTH_HORIZON, MOST_TILT = 256, 0.3
BAND_WIDTH = 0.5  # The monitors count an estimate as low or high from so many units off the centre.


class Intervals(CachingStage):
    blend: NumberBlend = link(NumberBlend)
    cuts: Floats = array(
        np.float64, RANKS - 1, fill=FIRST_CUTS, saved="cuts"
    )  # They are in the labels' unit.
    quantiles: Floats = array(np.float64, RANKS, 2, fill=(-1.0, 1.0), saved="quantiles")
    counts: Floats = array(np.float64, RANKS, saved="counts")
    widths: Floats = array(np.float64, RANKS, saved="widths")  # Each rank has its recent mean.
    labels: Count = integer("labels")
    steering: float = real("steering")

    def __init__(self, blend: NumberBlend) -> None:
        super().__init__(blend.stats, 2)
        self.blend = blend

    def check_cached(self, reader: CachedReader) -> None:
        ranks, spreads = reader.next_cached(), reader.next_cached()
        require(Index(RANKS).covers(ranks[~np.isnan(spreads)]), "a waiting record's rank is out of range")

    @inlined
    def _reach(self) -> float:
        """Returns about the quantile of a Laplace error, so that a new coverage takes effect at once."""
        return -0.9 * log_of(1 - self.row.coverage)

    @inlined
    def _size_of(self, estimate: float) -> float:
        return (estimate - self.stats.centre) / self.stats.unit if self.stats.unit > 0 else 0.0

    @kernel
    def predict(self) -> None:
        row, stats, estimate, spread = self.row, self.stats, self.blend.estimate, self.blend.linear.spread
        if not row.is_predicted:
            return
        size, rank, low, high = self._size_of(estimate), 0, stats.low, stats.high
        for at in range(RANKS - 1):
            rank += size > self.cuts[at]
        if spread > 0 and stats.unit > 0:
            self.cached[RANK], self.cached[SPREAD] = rank, spread
            low = estimate + spread * self._reach() * self.quantiles[rank, 0]
            high = estimate + spread * self._reach() * self.quantiles[rank, 1]
        low, high = min(low if stats.has_negatives else max(low, 0.0), estimate), max(high, estimate)
        row.outputs[ESTIMATE] = estimate
        row.outputs[LOW], row.outputs[HIGH] = (low, high) if stats.is_ready else (np.nan, np.nan)
        row.band = (size > -BAND_WIDTH) + (size > BAND_WIDTH)

    @inlined
    def _tilt(self, rank: int) -> float:
        """Returns the rank's share of misses, as a multiple of the ranks' mean."""
        mean = whole = own = 0.0
        for each in range(RANKS):
            mean += self.widths[each] / RANKS
        for each in range(RANKS):
            tilt = min(max(self.widths[each] / mean, 1 - MOST_TILT), 1 + MOST_TILT) if mean > 0 else 1.0
            whole, own = whole + tilt, tilt if each == rank else own
        return min(own * RANKS / whole, 1 + MOST_TILT)

    @kernel
    def learn(self) -> None:
        row, outputs = self.row, self.row.outputs
        if np.isnan(self.cached[SPREAD]) or not row.output_count:
            return
        rank, size, asked = int(self.cached[RANK]), self._size_of(outputs[ESTIMATE]), 1 - row.coverage
        self.labels += 1
        self.counts[rank] += 1
        width = outputs[HIGH] - outputs[LOW]
        self.widths[rank] += (width - self.widths[rank]) / min(self.counts[rank], WIDTH_HORIZON)
        for at in range(RANKS - 1):
            self.cuts[at] += (CUT_RATE + 1 / (self.labels + 10)) * (
                (size > self.cuts[at]) - 1 + (at + 1) / RANKS
            )
        is_missed = not outputs[LOW] <= row.target <= outputs[HIGH]
        self.steering = min(
            max(self.steering + LEVEL_RATE * (1 - is_missed / asked), -MOST_STEERING), MOST_STEERING
        )
        error, ends = (
            (row.target - outputs[ESTIMATE]) / (self.cached[SPREAD] * self._reach()),
            self.quantiles[rank],
        )
        tail, rate = (
            asked * (1 + self.steering) * self._tilt(rank) / 2,
            QUANTILE_RATE + 0.5 / math.sqrt(self.counts[rank] + 25),
        )
        rate *= max(self.blend.linear.refit.trust, LEAST_PACE)
        ends[0] = min(ends[0] - rate * max(-ends[0], LEAST_STEP) * ((error < ends[0]) - tail), 0.0)
        ends[1] = max(ends[1] + rate * max(ends[1], LEAST_STEP) * ((error > ends[1]) - tail), 0.0)

"""Publishes the estimate with an interval, whose ends are multiples of the error expected of the record.

The estimates are ranked by size. Each rank tracks the distribution of its published errors in those units,
and gives the shortest interval that holds enough of it. Adaptive conformal inference (Gibbs and Candès, 2021)
steers that share by the intervals as they were published, the more slowly the later the labels come.
"""

import math

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, lanes, load, store, total, where
from awoe.core.compiled.maths import exp, log
from awoe.core.compiled.state import Floats, array, link, real, scratch
from awoe.core.features.row import LEAST_OUTPUTS
from awoe.core.features.stage import Stage
from awoe.core.learners.regression.blend import NumberBlend
from awoe.core.learners.regression.censoring import Censoring
from awoe.core.learners.regression.label_stats import LabelStats
from awoe.core.learners.regression.refit import NumberRefit

ESTIMATE, LOW, HIGH = range(LEAST_OUTPUTS)
FIRST_CUTS, CUT_RATE = (-0.6, 0.0, 0.6), 0.01
RANKS = len(FIRST_CUTS) + 1
_STEPS = (np.arange(128) - 63.5) / 64
EDGES = 2 * _STEPS / (1 - abs(_STEPS))  # They lie closest around an error of 0.
FIRST_SHARES = 0.5 + np.sign(_STEPS) * (1 - (1 - abs(_STEPS)) ** 3) / 2
IMAGINED_LABELS, OVERFIT_LABELS, HORIZON = 10, 40, 1_000
RATIO_POWER, MOST_RATIO = 0.7, 20.0
LEAST_STEERING_LABELS, STEERING_DELAYS = 1_000, 2
MOST_STEERING = 0.6  # The share of misses that is aimed at stays within so much of the one asked for.
BAND_WIDTH = 0.5  # The monitors count an estimate as low or high from so many units off the centre.


class Intervals(Stage):
    stats: LabelStats = link(LabelStats)
    refit: NumberRefit = link(NumberRefit)
    blend: NumberBlend = link(NumberBlend)
    censoring: Censoring = link(Censoring)
    edges: Floats = array(np.float64, len(EDGES), fill=EDGES, saved=False)
    cuts: Floats = array(np.float64, RANKS - 1, fill=FIRST_CUTS, saved="cuts")  # They are sizes.
    counts: Floats = array(np.float64, RANKS, saved="counts")
    # These shares of a rank's errors lie below each edge.
    shares: Floats = array(np.float64, RANKS, len(EDGES), fill=FIRST_SHARES, saved="shares")
    steering: float = real("steering")
    ends: Floats = scratch(np.float64, 2)

    def __init__(self, censoring: Censoring) -> None:
        super().__init__(censoring.row)
        self.stats, self.refit, self.blend = censoring.stats, censoring.refit, censoring.blend
        self.censoring = censoring

    @inlined
    def _size_of(self, estimate: float) -> float:
        """Returns how many of the labels' units it lies above their centre."""
        return (estimate - self.stats.centre) / self.stats.unit if self.stats.unit > 0 else 0.0

    @inlined
    def _rank_of(self, size: float) -> int:
        rank = 0
        for at in range(RANKS - 1):
            rank += size > self.cuts[at]
        return rank

    @inlined
    def _spread(self) -> float:
        """Draws the expected error towards the usual one, since width buys little where errors are large."""
        usual = self.blend.linear.usual_error
        if self.blend.linear.spread == 0 or self.stats.unit == 0:
            return 0.0
        ratio = min(max(self.blend.linear.spread / usual, 1 / MOST_RATIO), MOST_RATIO)
        return usual * total(exp(RATIO_POWER * log(lanes(ratio)))) / WIDTH

    @kernel
    def _find_ends(self, rank: int, wanted: float) -> None:
        """The low end is an edge, and the high end is interpolated between two."""
        shares, edges, ends, above = self.shares[rank], self.edges, self.ends, 1
        ends[0], ends[1] = edges[0], edges[len(edges) - 1]
        for low in range(len(edges)):
            needed = shares[low] + wanted
            while above < len(edges) and shares[above] < needed:
                above += 1
            if above == len(edges):
                return
            excess = (shares[above] - needed) / (shares[above] - shares[above - 1])
            high = edges[above] - excess * (edges[above] - edges[above - 1])
            if high - edges[low] < ends[1] - ends[0]:
                ends[0], ends[1] = edges[low], high

    @inlined
    def _allowed_misses(self, rank: int) -> float:
        """The shortest interval around few errors holds fewer new ones, so at first it aims higher."""
        caution = OVERFIT_LABELS / (self.counts[rank] + 2 * OVERFIT_LABELS)
        return float((1 - self.row.coverage) * (1 + self.steering) * (1 - caution))

    @kernel
    def predict(self) -> None:
        row, stats, estimate = self.row, self.stats, self.blend.estimate
        if not row.is_predicted:
            return
        size, spread, low, high = self._size_of(estimate), self._spread(), stats.low, stats.high
        factor = self.censoring.factor()  # The errors that are still to come are the largest.
        if spread > 0:
            rank = self._rank_of(size)
            self._find_ends(rank, max(1 - self._allowed_misses(rank), row.coverage / 2))
            low, high = estimate + factor * spread * self.ends[0], estimate + factor * spread * self.ends[1]
        estimate *= factor
        low, high = min(stats.signed(low), estimate), max(stats.signed(high), estimate)
        row.outputs[ESTIMATE] = estimate
        row.outputs[LOW], row.outputs[HIGH] = (low, high) if stats.is_ready else (np.nan, np.nan)
        row.band = (size > -BAND_WIDTH) + (size > BAND_WIDTH)

    @inlined
    def _steer(self, is_missed: bool) -> None:
        """An interval of a model that had less than half of today's age says little of today's."""
        refit = self.refit
        pace = refit.pace() if 2 * refit.delay > refit.inputs.records else math.sqrt(math.sqrt(refit.pace()))
        rate = pace / max(LEAST_STEERING_LABELS, STEERING_DELAYS * refit.mean_delay)
        steering = self.steering + rate * (1 - is_missed / (1 - self.row.coverage))
        self.steering = min(max(steering, -MOST_STEERING), MOST_STEERING)

    @kernel
    def learn(self) -> None:
        """An error counts in today's spread. In that of its own day, a change would be made up for twice."""
        row, outputs, spread = self.row, self.row.outputs, self._spread()
        if not row.output_count or np.isnan(outputs[LOW]) or spread == 0:
            return
        if self.refit.is_outdated():  # Its trees' errors say nothing of the new ones'.
            self.steering = 0.0
            return
        # Where long durations come late, they were predicted by a younger model than the short ones were.
        estimate = outputs[ESTIMATE] + (1 - self.refit.trust) * (self.blend.estimate - outputs[ESTIMATE])
        size = self._size_of(estimate)
        rank = self._rank_of(size)
        for at in range(RANKS - 1):
            surplus = (size > self.cuts[at]) - 1 + (at + 1) / RANKS
            self.cuts[at] += surplus * (CUT_RATE + 1 / (self.stats.labels + IMAGINED_LABELS))
        self._steer(not outputs[LOW] <= row.target <= outputs[HIGH])
        self.counts[rank] = min(self.counts[rank] + self.refit.weight, HORIZON / self.refit.pace())
        rate = self.refit.weight / (self.counts[rank] + IMAGINED_LABELS)
        error = (row.target - estimate) / spread
        for at in range(0, len(self.edges), WIDTH):
            shares, is_below = load(self.shares, rank, at), load(self.edges, at) > error
            store(shares + rate * (where(is_below, 1, 1e-12) - shares), self.shares, rank, at)

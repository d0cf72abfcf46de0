"""What is remembered of a set of records, and how likely it makes the current one.

A *summary* describes one class at one leaf: a Gaussian for each numeric and a tally for each category. Two more
describe the whole stream. A numeric is *binary* until a value other than 0 or 1 is learnt, and *real* from then on.

For both kinds, minus the log likelihood of x is `(x - centre)² * CURVATURE + OFFSET`. A real's centre is its
mean. A binary's is 0, and since x² = x the two terms hold its Bernoulli probabilities exactly. So one loop,
with no logarithm in it, predicts for both.
"""

import numpy as np

from core.compiled.jit import inlined, kernel
from core.compiled.lanes import (
    WIDTH,
    Lanes,
    any_of,
    greatest,
    is_number,
    lanes,
    least,
    load,
    store,
    total,
    where,
)
from core.compiled.maths import TINY, log, log_of
from core.compiled.state import Floats, Ints, State, array, integer, scratch
from core.tree.row import Row

MEASURES = ("count", "mean", "squares", "low", "high", "curvature", "offset")
COUNT, MEAN, SQUARES, LOW, HIGH, CURVATURE, OFFSET = range(len(MEASURES))
BLANK = (0.0, 0.0, 0.0, np.inf, -np.inf, 0.0, np.nan)  # a NaN offset says that nothing is known

RECENT = 0  # the summary of the last few hundred records
REFERENCE = 1  # the summary of a sample of the records since the last alarm
STREAM_SUMMARIES = 2
RECENT_HALF_LIFE = 128
REFERENCE_STRIDE = 4

VARIANCE_FLOOR = 1e-4  # the share of a feature's recent variance that is added to each class's
BINARY_PRIOR = 0.1  # imagined records of each value; a whole one would count heavily against a new class
LEAST_VARIANCE = 1e-100  # below it a feature is constant, and says nothing
SMALL_PRODUCT = 1e-20  # a product of probabilities moves into the logarithm here


class Summaries(State):
    records: int = integer()
    issued: int = integer()
    free_count: int = integer(saved=False)
    free: Ints = array(np.int32, "summaries", saved=False)
    weights: Floats = array(np.float64, "summaries")
    gaussians: Floats = array(np.float64, "summaries", len(MEASURES), "numerics")
    tallies: Floats = array(np.float64, "summaries", "slots")
    is_real: Floats = array(np.float64, "numerics")
    variance_floors: Floats = array(np.float64, "numerics")

    probe: Floats = scratch(np.float64, "numerics")  # the row's numbers, less those that no model can judge
    fallback: Floats = scratch(np.float64, "numerics")  # the stream's surprise, for a class that has no view

    def __init__(self) -> None:
        super().__init__(summaries=STREAM_SUMMARIES)
        self.issued = STREAM_SUMMARIES

    def blank_numerics(self, first: int) -> None:
        self.gaussians[: self.issued, :, first:] = np.array(BLANK)[:, None]

    def restart_reference(self) -> None:
        for values in (self.weights, self.gaussians, self.tallies):
            values[REFERENCE] = values[RECENT]

    @kernel
    def issue(self) -> int:
        if self.free_count:
            self.free_count -= 1
            summary = int(self.free[self.free_count])
        else:
            summary = self.issued
            self.issued += 1
        self.weights[summary] = 0
        for measure in range(len(BLANK)):
            for at in range(0, self.gaussians.shape[2], WIDTH):
                store(BLANK[measure], self.gaussians, summary, measure, at)
        for slot in range(self.tallies.shape[1]):
            self.tallies[summary, slot] = 0
        return summary

    @inlined
    def release(self, summary: int) -> None:
        self.free[self.free_count] = summary
        self.free_count += 1

    @inlined
    def _surprise_at(self, summary: int, at: int) -> Lanes:
        distance = load(self.probe, at) - load(self.gaussians, summary, MEAN, at) * load(self.is_real, at)
        curvature = load(self.gaussians, summary, CURVATURE, at)
        return distance * distance * curvature + load(self.gaussians, summary, OFFSET, at)

    @inlined
    def prepare(self, row: Row) -> None:
        """Once for each record, before `surprise`."""
        for at in range(0, row.numerics, WIDTH):
            x = load(row.numbers, at)
            store(where((load(self.is_real, at) > 0) | (x == 0) | (x == 1), x, np.nan), self.probe, at)
            surprise = self._surprise_at(RECENT, at)
            store(where(is_number(surprise), surprise, 0), self.fallback, at)

    @inlined
    def surprise(self, summary: int, row: Row) -> tuple[float, float]:
        """The row's naive Bayes likelihood, as (s, f) for f * exp(-s)."""
        sums = lanes(0.0)
        for at in range(0, row.numerics, WIDTH):
            term = self._surprise_at(summary, at)
            sums += where(is_number(term), term, load(self.fallback, at))
        surprise, factor = total(sums), 1.0
        if row.present:
            # The categories share one imagined record, so that a feature with thousands of them is harmless.
            scale = 1 / (self.weights[summary] + 1)
            for at in range(row.present):
                factor *= (self.tallies[summary, row.present_slots[at]] + row.present_priors[at]) * scale
                if factor < SMALL_PRODUCT:
                    surprise, factor = surprise - log_of(factor), 1.0
        return surprise, factor

    @inlined
    def _fit(self, summary: int, at: int, count: Lanes, mean: Lanes, variance: Lanes) -> None:
        is_real = load(self.is_real, at)
        curvature, offset = lanes(0.0), lanes(0.0)
        if any_of(is_real > 0):
            variance += load(self.variance_floors, at)
            curvature = 0.5 / greatest(variance, LEAST_VARIANCE)
            offset = where(variance > LEAST_VARIANCE, 0.5 * log(variance), np.nan)
        if any_of((is_real == 0) & (count > 0)):
            share = (mean * count + BINARY_PRIOR) / (count + 2 * BINARY_PRIOR)
            log_zero, log_one = log(1 - share), log(share)
            curvature = where(is_real > 0, curvature, log_zero - log_one)
            offset = where(is_real > 0, offset, 0 - log_zero)
        store(where(count > 0, curvature, 0), self.gaussians, summary, CURVATURE, at)
        store(where(count > 0, offset, np.nan), self.gaussians, summary, OFFSET, at)

    @kernel
    def add(self, summary: int, row: Row, weight: float) -> None:
        """Welford's update, weighted."""
        gaussians = self.gaussians
        self.weights[summary] += weight
        for at in range(0, row.numerics, WIDTH):
            x = load(row.numbers, at)
            store(least(x, load(gaussians, summary, LOW, at)), gaussians, summary, LOW, at)
            store(greatest(x, load(gaussians, summary, HIGH, at)), gaussians, summary, HIGH, at)
            count = load(gaussians, summary, COUNT, at)
            grown = count + where(is_number(x), weight, 0)
            scale = 1 / greatest(grown, TINY)
            mean = load(gaussians, summary, MEAN, at)
            distance = where(is_number(x), x - mean, 0)
            step = distance * weight * scale
            mean = where(is_number(x) & (count == 0), x, mean + step)  # exact, so a constant has no variance
            squares = load(gaussians, summary, SQUARES, at) + count * distance * step
            store(grown, gaussians, summary, COUNT, at)
            store(mean, gaussians, summary, MEAN, at)
            store(squares, gaussians, summary, SQUARES, at)
            self._fit(summary, at, grown, mean, squares * scale)
        for at in range(row.present):
            self.tallies[summary, row.present_slots[at]] += weight

    @inlined
    def variance(self, summary: int, at: int) -> Lanes:
        count = load(self.gaussians, summary, COUNT, at)
        return load(self.gaussians, summary, SQUARES, at) / greatest(count, TINY)

    @kernel
    def observe(self, row: Row) -> None:
        """Once for each labelled record, after `prepare` and before any leaf learns it."""
        has_new_real = False
        for at in range(0, row.numerics, WIDTH):
            unjudged = where(
                is_number(load(self.probe, at)), 0, where(is_number(load(row.numbers, at)), 1, 0)
            )
            if any_of(unjudged > 0):
                store(load(self.is_real, at) + unjudged, self.is_real, at)
                has_new_real = True
        self.add(RECENT, row, 1.0)
        if self.records % REFERENCE_STRIDE == 0:
            self.add(REFERENCE, row, 1.0)
        for at in range(0, row.numerics, WIDTH):
            store(VARIANCE_FLOOR * self.variance(RECENT, at), self.variance_floors, at)
        if has_new_real:
            self._refit_all(row)
        self.records += 1
        if self.records % RECENT_HALF_LIFE == 0:
            self._fade_recent(row)

    @kernel
    def _refit_all(self, row: Row) -> None:
        for summary in range(self.issued):
            for at in range(0, row.numerics, WIDTH):
                count, mean = (
                    load(self.gaussians, summary, COUNT, at),
                    load(self.gaussians, summary, MEAN, at),
                )
                self._fit(summary, at, count, mean, self.variance(summary, at))

    @kernel
    def _fade_recent(self, row: Row) -> None:
        self.weights[RECENT] /= 2
        for at in range(0, row.numerics, WIDTH):
            for measure in (COUNT, SQUARES):
                store(_halved(load(self.gaussians, RECENT, measure, at)), self.gaussians, RECENT, measure, at)
        for at in range(0, row.slots, WIDTH):
            store(_halved(load(self.tallies, RECENT, at)), self.tallies, RECENT, at)


@inlined
def _halved(value: Lanes) -> Lanes:
    return where(value > LEAST_VARIANCE, value * 0.5, 0)  # ends at zero, and not in the slow subnormal floats

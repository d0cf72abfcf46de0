"""What is remembered of a set of records, and how likely it makes the current one.

A *summary* describes one class at one leaf: a Gaussian for each numeric and a tally for each category. Two
more describe the whole stream. A numeric is *binary* until a value other than 0 or 1 is learnt, and *real*
from then on.

Learning a record refits the summary, so that predicting takes no logarithm. Minus the log likelihood of a
real x is `(x - MEAN)² * SCALE + OFFSET`. For a binary, SCALE is the chance of a 1. A SCALE of 0 says that
nothing is known.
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
    product,
    store,
    total,
    where,
)
from core.compiled.maths import TINY, log, log_of
from core.compiled.state import Floats, Ints, State, array, integer, scratch
from core.tree.row import Row

MEASURES = ("mean", "scale", "offset", "count", "squares", "low", "high")  # predicting reads the first three
MEAN, SCALE, OFFSET, COUNT, SQUARES, LOW, HIGH = range(len(MEASURES))
BLANK = (0.0, 0.0, 0.0, 0.0, 0.0, np.inf, -np.inf)

REAL, BINARY = 1, 2

RECENT = 0  # the summary of the last few hundred records
REFERENCE = 1  # the summary of a sample of the records since the last alarm
STREAM_SUMMARIES = 2
RECENT_HALF_LIFE = 128
REFERENCE_STRIDE = 4

VARIANCE_FLOOR = 1e-4  # the share of a feature's recent variance that is added to each class's
BINARY_PRIOR = 0.1  # imagined records of each value; a whole one would count heavily against a new class
LEAST_VARIANCE = 1e-100  # below it a feature is constant, and says nothing
SMALL_PRODUCT = 1e-15  # a product of probabilities moves into the logarithm here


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

    # Set by `prepare`. What is missing or of the other kind is NaN in `reals`, and neutral in the rest.
    kinds: Ints = scratch(np.int32, "numerics")  # at every fourth: which kinds those four hold
    reals: Floats = scratch(np.float64, "numerics")
    zeros: Floats = scratch(np.float64, "numerics")  # a binary's likelihood is zeros + signs * SCALE
    signs: Floats = scratch(np.float64, "numerics")
    usual_surprises: Floats = scratch(np.float64, "numerics")  # the stream's, for a class that knows nothing
    usual_chances: Floats = scratch(np.float64, "numerics")
    is_familiar: np.ndarray = scratch(np.uint8, "categoricals")  # whether the leaf has met the row's category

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
    def _real_surprise(self, summary: int, at: int, otherwise: Lanes) -> Lanes:
        distance = load(self.reals, at) - load(self.gaussians, summary, MEAN, at)
        scale = load(self.gaussians, summary, SCALE, at)
        weighted = distance * distance * scale
        is_known = (scale > 0) & is_number(weighted)
        return where(is_known, weighted + load(self.gaussians, summary, OFFSET, at), otherwise)

    @inlined
    def _binary_chance(self, summary: int, at: int, otherwise: Lanes) -> Lanes:
        scale = load(self.gaussians, summary, SCALE, at)
        return where(scale > 0, load(self.zeros, at) + load(self.signs, at) * scale, otherwise)

    @inlined
    def prepare(self, row: Row) -> None:
        """Once for each record, before `surprise`."""
        for at in range(0, row.numerics, WIDTH):
            x, is_real = load(row.numbers, at), load(self.is_real, at)
            is_bit = (is_real == 0) & ((x == 0) | (x == 1))
            self.kinds[at] = REAL * any_of(is_real > 0) + BINARY * any_of(is_bit)
            store(where(is_real > 0, x, np.nan), self.reals, at)
            store(where(is_bit, 1 - x, 1), self.zeros, at)
            store(where(is_bit, 2 * x - 1, 0), self.signs, at)
            store(self._real_surprise(RECENT, at, lanes(0.0)), self.usual_surprises, at)
            store(self._binary_chance(RECENT, at, lanes(1.0)), self.usual_chances, at)

    @inlined
    def find_familiar(self, summary_ids: Ints, leaf: int, row: Row) -> None:
        """Once for each leaf, before `surprise`: smoothing would hand a new category to the rarest class."""
        for at in range(row.present):
            is_familiar = False
            for label in range(row.classes):
                summary = summary_ids[leaf, label]
                is_familiar |= summary >= 0 and self.tallies[summary, row.present_slots[at]] > 0
            self.is_familiar[at] = is_familiar

    @inlined
    def surprise(self, summary: int, row: Row) -> tuple[float, float]:
        """The row's naive Bayes likelihood, as (s, f) for f * exp(-s)."""
        sums, chances = lanes(0.0), lanes(1.0)
        for at in range(0, row.numerics, WIDTH):
            if self.kinds[at] & REAL:
                sums += self._real_surprise(summary, at, load(self.usual_surprises, at))
            if self.kinds[at] & BINARY:
                chances *= self._binary_chance(summary, at, load(self.usual_chances, at))
                if any_of(chances < SMALL_PRODUCT):
                    sums, chances = sums - log(chances), lanes(1.0)
        surprise, factor = total(sums), product(chances)
        if row.present:
            # The categories share one imagined record, so that a feature with thousands of them is harmless.
            scale = 1 / (self.weights[summary] + 1)
            for at in range(row.present):
                if self.is_familiar[at]:
                    factor *= (self.tallies[summary, row.present_slots[at]] + row.present_priors[at]) * scale
                if factor < SMALL_PRODUCT:
                    surprise, factor = surprise - log_of(factor), 1.0
        return surprise, factor

    @inlined
    def _fit(self, summary: int, row: Row) -> None:
        gaussians = self.gaussians
        for at in range(0, row.numerics, WIDTH):
            count, is_real, scale = load(gaussians, summary, COUNT, at), load(self.is_real, at), lanes(0.0)
            if any_of((is_real == 0) & (count > 0)):
                scale = (load(gaussians, summary, MEAN, at) * count + BINARY_PRIOR) / (
                    count + 2 * BINARY_PRIOR
                )
            if any_of(is_real > 0):
                squares = load(gaussians, summary, SQUARES, at) + count * load(self.variance_floors, at)
                is_spread = (is_real > 0) & (squares > count * LEAST_VARIANCE)
                precision = count / squares
                scale = where(is_spread, 0.5 * precision, where(is_real > 0, 0, scale))
                store(where(is_spread, -0.5 * log(precision), 0), gaussians, summary, OFFSET, at)
            store(where(count > 0, scale, 0), gaussians, summary, SCALE, at)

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
            mean = load(gaussians, summary, MEAN, at)
            distance = where(is_number(x), x - mean, 0)
            step = distance * (weight / greatest(grown, LEAST_VARIANCE))
            mean = where(is_number(x) & (count == 0), x, mean + step)  # exact, so a constant has no variance
            squares = load(gaussians, summary, SQUARES, at) + count * distance * step
            store(grown, gaussians, summary, COUNT, at)
            store(mean, gaussians, summary, MEAN, at)
            store(squares, gaussians, summary, SQUARES, at)
        self._fit(summary, row)
        for at in range(row.present):
            self.tallies[summary, row.present_slots[at]] += weight

    @inlined
    def variance(self, summary: int, at: int) -> Lanes:
        count = load(self.gaussians, summary, COUNT, at)
        return load(self.gaussians, summary, SQUARES, at) / greatest(count, TINY)

    @kernel
    def observe(self, row: Row) -> None:
        """Once for each labelled record, before any leaf learns it."""
        has_new_real = False
        for at in range(0, row.numerics, WIDTH):
            x, was_real = load(row.numbers, at), load(self.is_real, at)
            is_real = where(is_number(x), where((x == 0) | (x == 1), was_real, 1), was_real)
            if any_of(is_real > was_real):
                store(is_real, self.is_real, at)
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
            self._fit(summary, row)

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

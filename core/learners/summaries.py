"""Summaries are what a learner remembers of sets of records.

A *summary* is a Gaussian for each numeric and a tally for each category. Every model has two, of the whole
stream, and a learner may allocate more: a tree has one for each class at each leaf. A numeric is *binary*
until a value other than 0 or 1 is learnt, and *real* from then on.

Learning a record refits the summary, so that predicting takes no logarithm. Minus the log likelihood of a
real x is `(x - MEAN)² * SCALE + OFFSET`. For a binary, SCALE is the chance of a 1. A SCALE of 0 says that
nothing is known.
"""

from typing import Annotated

import numpy as np

from awoe.core.checks import MOST_COUNT, Count, Range
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import (
    WIDTH,
    Lanes,
    any_of,
    first_of,
    greatest,
    is_number,
    least,
    load,
    load_like,
    pair,
    second_of,
    store,
    twice,
    where,
)
from awoe.core.compiled.maths import TINY, log
from awoe.core.compiled.state import Floats, Ints, Sizes, State, array, integer, scratch
from awoe.core.features.row import Row

MEASURES = ("mean", "scale", "offset", "count", "squares", "low", "high")  # Predicting reads the first three.
MEAN, SCALE, OFFSET, COUNT, SQUARES, LOW, HIGH = range(len(MEASURES))
BLANK = (0.0, 0.0, 0.0, 0.0, 0.0, np.inf, -np.inf)

REALS, BITS = 1, 2  # These flags say what there is among four numerics.

RECENT = 0  # This summary is of the last few hundred records.
REFERENCE = 1  # This one is of a sample of the records since the last alarm.
STREAM_SUMMARIES = 2
RECENT_HALF_LIFE = 128
REFERENCE_STRIDE = 4

VARIANCE_FLOOR = 1e-4  # This share of a feature's recent variance is added to each class's.
BINARY_PRIOR = 0.1  # Each value imagines so many records. A whole one would weigh against a new class.
LEAST_VARIANCE = 1e-100  # Below it a feature is constant, and says nothing.


class Summaries(State):
    records: Count = integer("records")
    allocated: Annotated[int, Range(STREAM_SUMMARIES, MOST_COUNT)] = integer("issued")
    free_count: int = integer(saved=False)
    unused: Ints = array(np.int32, "summaries", saved=False)
    weights: Floats = array(np.float64, "summaries", saved="weights")
    gaussians: Floats = array(np.float64, "summaries", len(MEASURES), "numerics", saved="gaussians")
    tallies: Floats = array(np.float64, "summaries", "slots", saved="tallies")
    is_real: Floats = array(np.float64, "numerics", saved="is_real")
    variance_floors: Floats = array(np.float64, "numerics", saved="variance_floors")
    kinds: np.ndarray = scratch(np.uint8, "numerics")  # `observe` sets the first of each four.
    shifts: Floats = scratch(np.float64, "columns")  # An alarm leaves here how far each has moved.

    # These summaries are to learn the current record, with these weights.
    selected_count: int = integer(saved=False)
    selected: np.ndarray = scratch(np.uint32, "summaries")
    selected_weights: Floats = scratch(np.float64, "summaries")

    def __init__(self) -> None:
        super().__init__(summaries=STREAM_SUMMARIES)
        self.allocated = STREAM_SUMMARIES

    def lengths(self, schema: Sizes) -> Sizes:
        return {"summaries": self.allocated}

    def gaps(self) -> Sizes:
        return {"summaries": self.free_count}

    def grow(self, capacities: Sizes) -> None:
        known = self.gaussians.shape[2]
        super().grow(capacities)
        self.gaussians[: self.allocated, :, known:] = np.array(BLANK)[:, None]

    def restart_reference(self) -> None:
        for values in (self.weights, self.gaussians, self.tallies):
            values[REFERENCE] = values[RECENT]

    @kernel
    def allocate(self) -> int:
        if self.free_count:
            self.free_count -= 1
            summary = int(self.unused[self.free_count])
        else:
            summary = self.allocated
            self.allocated += 1
        self.weights[summary] = 0
        for measure in range(len(BLANK)):
            for at in range(0, self.gaussians.shape[2], WIDTH):
                store(BLANK[measure], self.gaussians, summary, measure, at)
        for slot in range(self.tallies.shape[1]):
            self.tallies[summary, slot] = 0
        return summary

    @inlined
    def release(self, summary: int) -> None:
        self.unused[self.free_count] = summary
        self.free_count += 1

    @inlined
    def select(self, summary: int, weight: float) -> None:
        self.selected[self.selected_count], self.selected_weights[self.selected_count] = summary, weight
        self.selected_count += 1

    @kernel
    def add(self, row: Row) -> None:
        """Adds the record to every summary that is selected."""
        selected, count, numerics, present = self.selected, self.selected_count, row.numerics, row.present
        numbers, kinds = row.numbers, self.kinds
        in_pairs = (numerics + WIDTH - 1) & -2 * WIDTH  # So many numerics are taken eight at a time.
        for each in range(count):
            summary, weight = selected[each], self.selected_weights[each]
            self.weights[summary] += weight
            for at in range(0, in_pairs, 2 * WIDTH):
                both = kinds[at] | kinds[at + WIDTH]
                self._add_numbers(summary, weight, at, both, load_like(twice(0.0), numbers, at))
            if in_pairs < numerics:
                self._add_numbers(summary, weight, in_pairs, kinds[in_pairs], load(numbers, in_pairs))
            for at in range(present):
                self.tallies[summary, np.uint32(row.present_slots[at])] += weight
        for each in range(0, count, 2):  # In a loop of their own, the divisions of several summaries overlap.
            self._fit_offsets(selected[each], selected[min(each + 1, count - 1)], numerics)
        self.selected_count = 0

    @inlined
    def _add_numbers(self, summary: int, weight: float, at: int, kinds: int, x: Lanes) -> None:
        """Makes Welford's update, with a weight."""
        gaussians = self.gaussians
        # Stored straight away, these two would compile to masked stores, which are slow on AMD's cores.
        low = least(x, load_like(x, gaussians, summary, LOW, at))
        high = greatest(x, load_like(x, gaussians, summary, HIGH, at))
        count = load_like(x, gaussians, summary, COUNT, at)
        grown = count + where(is_number(x), weight, 0)
        mean = load_like(x, gaussians, summary, MEAN, at)
        distance = where(is_number(x), x - mean, 0)
        step = distance * (weight / greatest(grown, LEAST_VARIANCE))
        mean = where(is_number(x) & (count == 0), x, mean + step)  # A constant must have no variance.
        squares = load_like(x, gaussians, summary, SQUARES, at) + count * distance * step
        store(grown, gaussians, summary, COUNT, at)
        store(mean, gaussians, summary, MEAN, at)
        store(squares, gaussians, summary, SQUARES, at)
        store(low, gaussians, summary, LOW, at)
        store(high, gaussians, summary, HIGH, at)
        store(self._scale(at, kinds, grown, mean, squares), gaussians, summary, SCALE, at)

    @inlined
    def _scale(self, at: int, kinds: int, count: Lanes, mean: Lanes, squares: Lanes) -> Lanes:
        scale = 0 * count
        if kinds & BITS:
            scale = where(count > 0, (mean * count + BINARY_PRIOR) / (count + 2 * BINARY_PRIOR), 0)
        if kinds & REALS:
            squares += count * load_like(count, self.variance_floors, at)
            half_precision = where(squares > count * LEAST_VARIANCE, 0.5 * (count / squares), 0)
            scale = where(load_like(count, self.is_real, at) > 0, half_precision, scale)
        return scale

    @inlined
    def _fit_offsets(self, first: int, second: int, numerics: int) -> None:
        """Takes two summaries at a time, which may be the same."""
        gaussians, kinds, reals = self.gaussians, self.kinds, self.is_real
        for at in range(0, numerics, WIDTH):
            if kinds[np.uint64(at)] & REALS:
                scales = pair(load(gaussians, first, SCALE, at), load(gaussians, second, SCALE, at))
                precision = 2 * scales * twice(load(reals, at))
                offsets = where(precision > 0, -0.5 * log(precision), 0)
                store(first_of(offsets), gaussians, first, OFFSET, at)
                store(second_of(offsets), gaussians, second, OFFSET, at)

    @inlined
    def variance(self, summary: int, at: int) -> Lanes:
        count = load(self.gaussians, summary, COUNT, at)
        return load(self.gaussians, summary, SQUARES, at) / greatest(count, TINY)

    @kernel
    def observe(self, row: Row) -> None:
        """Runs once for each labelled record, before any leaf learns it."""
        has_new_real = False
        for at in range(0, row.numerics, WIDTH):
            x, was_real = load(row.numbers, at), load(self.is_real, at)
            is_real = where(is_number(x), where((x == 0) | (x == 1), was_real, 1), was_real)
            if any_of(is_real > was_real):
                store(is_real, self.is_real, at)
                has_new_real = True
            has_bits = any_of((is_real == 0) & (least(x, load(self.gaussians, RECENT, LOW, at)) <= 1))
            self.kinds[at] = REALS * any_of(is_real > 0) + BITS * has_bits
        self.select(RECENT, 1.0)
        if self.records % REFERENCE_STRIDE == 0:
            self.select(REFERENCE, 1.0)
        self.add(row)
        for at in range(0, row.numerics, WIDTH):
            store(VARIANCE_FLOOR * self.variance(RECENT, at), self.variance_floors, at)
        if has_new_real:
            self._refit_all(row)
        self.records += 1
        if self.records % RECENT_HALF_LIFE == 0:
            self._fade_recent(row)

    @kernel
    def _refit_all(self, row: Row) -> None:
        gaussians = self.gaussians
        for summary in range(self.allocated):
            for at in range(0, row.numerics, WIDTH):
                count, mean = load(gaussians, summary, COUNT, at), load(gaussians, summary, MEAN, at)
                scale = self._scale(at, self.kinds[at], count, mean, load(gaussians, summary, SQUARES, at))
                store(scale, gaussians, summary, SCALE, at)
            self._fit_offsets(summary, summary, row.numerics)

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
    return where(value > LEAST_VARIANCE, value * 0.5, 0)  # It ends at zero, since subnormal floats are slow.

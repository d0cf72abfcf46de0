"""Naive Bayes finds how likely the current record is under each summary at the leaves that it reached.

The summaries of all trees form one list, so there is next to no branch to mispredict and their waits for
memory overlap. Each is read from its start to its end, which lets the processor fetch a wide one ahead.
"""

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import (
    WIDTH,
    Lanes,
    any_of,
    four,
    is_number,
    lanes,
    least,
    load,
    product,
    store,
    total,
    where,
)
from awoe.core.compiled.maths import exp, log
from awoe.core.compiled.state import Floats, Longs, State, integer, scratch
from awoe.core.features.row import Row
from awoe.core.learners.summaries import BITS, MEAN, OFFSET, REALS, RECENT, SCALE, Summaries

SMALL_PRODUCT = 1e-15  # A product of probabilities moves into the logarithm here.
# All summaries share these, for each numeric. A bit's chance is `ZERO + SIGN * SCALE`.
REAL, USUAL_SURPRISE, ZERO, SIGN, USUAL_CHANCE = range(TERMS := 5)


@inlined
def _real_surprise(gaussians: Floats, summary: int, at: int, x: Lanes, otherwise: Lanes) -> Lanes:
    distance, scale = x - load(gaussians, summary, MEAN, at), load(gaussians, summary, SCALE, at)
    weighted = distance * distance * scale
    is_known = (scale > 0) & is_number(weighted)
    return where(is_known, weighted + load(gaussians, summary, OFFSET, at), otherwise)


@inlined
def _bit_chance(scale: Lanes, zeros: Lanes, signs: Lanes, otherwise: Lanes) -> Lanes:
    return where(scale > 0, zeros + signs * scale, otherwise)


@inlined
def _kept_in_range(surprise: Lanes, factor: Lanes) -> tuple[Lanes, Lanes]:
    if any_of(factor < SMALL_PRODUCT):
        return surprise - log(factor), lanes(1.0)
    return surprise, factor


@inlined
def _four_from(values: np.ndarray, at: int) -> tuple[int, int, int, int]:
    a, b, c, d = np.uint64(at), np.uint64(at + 1), np.uint64(at + 2), np.uint64(at + 3)
    return values[a], values[b], values[c], values[d]


class Likelihoods(State):
    """Each is `factor * exp(-surprise)`. A class that has not seen a feature takes the stream's view."""

    count: int = integer(saved=False)
    summary_ids: np.ndarray = scratch(np.uint32, "votes")
    trees: np.ndarray = scratch(np.uint32, "votes")
    labels: np.ndarray = scratch(np.uint32, "votes")
    ends: Longs = scratch(np.int64, "trees")  # Each tree's part of the list ends here.
    surprises: Floats = scratch(np.float64, "votes")
    factors: Floats = scratch(np.float64, "votes")
    terms: Floats = scratch(np.float64, TERMS, "numerics")
    kinds: np.ndarray = scratch(np.uint8, "numerics")  # The first of each four has REALS, BITS or both.
    is_met: Floats = scratch(np.float64, "categoricals", "trees")  # The leaf has met the category.
    least_surprises: Floats = scratch(np.float64, "trees")

    @kernel
    def compute(self, summaries: Summaries, row: Row) -> None:
        """Leaves in `factors` what is in proportion to the likelihood, within each tree."""
        count, numerics, last = (self.count + WIDTH - 1) & -WIDTH, row.numerics, self.count - 1
        for each in range(self.count, count):  # It is taken four at a time, so copies of the last fill it up.
            self.summary_ids[each], self.trees[each] = self.summary_ids[last], self.trees[last]
            self.labels[each] = self.labels[last]
        self.count = count
        if self._prepare_terms(summaries, row):
            for first in range(0, count, WIDTH):
                self._weigh_numerics(summaries.gaussians, first, numerics, True)
        else:
            for first in range(0, count, WIDTH):
                self._weigh_numerics(summaries.gaussians, first, numerics, False)
        if row.present:
            self._find_met(summaries.tallies, row)
            for at in range(0, count, WIDTH):
                self._weigh_categories(summaries, row, at)
        self._fold_in_surprises()

    @inlined
    def _prepare_terms(self, summaries: Summaries, row: Row) -> bool:
        """Returns whether the record has any bit."""
        terms, gaussians, has_bits = self.terms, summaries.gaussians, False
        for at in range(0, row.numerics, WIDTH):
            x, is_real = load(row.numbers, at), load(summaries.is_real, at)
            reals, is_bit = where(is_real > 0, x, np.nan), (is_real == 0) & ((x == 0) | (x == 1))
            store(reals, terms, REAL, at)
            store(_real_surprise(gaussians, RECENT, at, reals, lanes(0.0)), terms, USUAL_SURPRISE, at)
            self.kinds[at] = REALS * any_of(is_real > 0) + BITS * any_of(is_bit)
            if any_of(is_bit):
                zeros, signs, has_bits = where(is_bit, 1 - x, 1), where(is_bit, 2 * x - 1, 0), True
                usual = _bit_chance(load(gaussians, RECENT, SCALE, at), zeros, signs, lanes(1.0))
                store(zeros, terms, ZERO, at)
                store(signs, terms, SIGN, at)
                store(usual, terms, USUAL_CHANCE, at)
        return has_bits

    @inlined
    def _weigh_numerics(self, gaussians: Floats, first: int, numerics: int, has_bits: bool) -> None:
        """Four summaries go together, so that none waits for its own last product."""
        terms, (a, b, c, d) = self.terms, _four_from(self.summary_ids, first)
        surprise_a = surprise_b = surprise_c = surprise_d = lanes(0.0)
        factor_a = factor_b = factor_c = factor_d = lanes(1.0)
        for at in range(0, numerics, WIDTH):
            kinds = self.kinds[np.uint64(at)] if has_bits else REALS
            if kinds & REALS:
                reals, usual = load(terms, REAL, at), load(terms, USUAL_SURPRISE, at)
                surprise_a += _real_surprise(gaussians, a, at, reals, usual)
                surprise_b += _real_surprise(gaussians, b, at, reals, usual)
                surprise_c += _real_surprise(gaussians, c, at, reals, usual)
                surprise_d += _real_surprise(gaussians, d, at, reals, usual)
            if kinds & BITS:
                zeros, signs, usual = (
                    load(terms, ZERO, at),
                    load(terms, SIGN, at),
                    load(terms, USUAL_CHANCE, at),
                )
                factor_a *= _bit_chance(load(gaussians, a, SCALE, at), zeros, signs, usual)
                factor_b *= _bit_chance(load(gaussians, b, SCALE, at), zeros, signs, usual)
                factor_c *= _bit_chance(load(gaussians, c, SCALE, at), zeros, signs, usual)
                factor_d *= _bit_chance(load(gaussians, d, SCALE, at), zeros, signs, usual)
                if any_of(least(least(factor_a, factor_b), least(factor_c, factor_d)) < SMALL_PRODUCT):
                    surprise_a, factor_a = _kept_in_range(surprise_a, factor_a)
                    surprise_b, factor_b = _kept_in_range(surprise_b, factor_b)
                    surprise_c, factor_c = _kept_in_range(surprise_c, factor_c)
                    surprise_d, factor_d = _kept_in_range(surprise_d, factor_d)
        surprises = four(total(surprise_a), total(surprise_b), total(surprise_c), total(surprise_d))
        factors = four(product(factor_a), product(factor_b), product(factor_c), product(factor_d))
        store(surprises, self.surprises, first)
        store(factors, self.factors, first)

    @inlined
    def _find_met(self, tallies: Floats, row: Row) -> None:
        ids, present, first = self.summary_ids, row.present, 0
        for tree in range(len(self.ends)):
            end = self.ends[tree]
            for at in range(present if first < end else 0):
                each, slot = first, np.uint32(row.present_slots[at])
                while tallies[ids[each], slot] == 0 and each + 1 < end:
                    each += 1
                self.is_met[at, tree] = tallies[ids[each], slot]
            first = end

    @inlined
    def _weigh_categories(self, summaries: Summaries, row: Row, at: int) -> None:
        """A feature's categories share one imagined record, so that having thousands of them is harmless."""
        ids, trees, tallies, weights = self.summary_ids, self.trees, summaries.tallies, summaries.weights
        (a, b, c, d), (p, q, r, s) = _four_from(ids, at), _four_from(trees, at)
        shares = 1 / (four(weights[a], weights[b], weights[c], weights[d]) + 1)  # They share one record.
        is_met, surprise, factor = self.is_met, load(self.surprises, at), load(self.factors, at)
        for feature in range(row.present):
            slot, prior = np.uint32(row.present_slots[feature]), row.present_priors[feature]
            tally = four(tallies[a, slot], tallies[b, slot], tallies[c, slot], tallies[d, slot])
            met = four(is_met[feature, p], is_met[feature, q], is_met[feature, r], is_met[feature, s])
            # Pass over a category that the leaf has not met: smoothing would favour the rarest class.
            factor *= where(met > 0, (tally + prior) * shares, 1)
            is_small = factor < SMALL_PRODUCT
            if any_of(is_small):
                surprise, factor = (
                    where(is_small, surprise - log(factor), surprise),
                    where(is_small, 1, factor),
                )
        store(surprise, self.surprises, at)
        store(factor, self.factors, at)

    @inlined
    def _fold_in_surprises(self) -> None:
        trees, surprises, factors, lowest = self.trees, self.surprises, self.factors, self.least_surprises
        for tree in range(len(lowest)):
            lowest[tree] = np.inf
        for each in range(self.count):
            lowest[trees[each]] = min(lowest[trees[each]], surprises[each])
        for at in range(0, self.count, WIDTH):
            a, b, c, d = _four_from(trees, at)
            best = four(lowest[a], lowest[b], lowest[c], lowest[d])
            store(load(factors, at) * exp(best - load(surprises, at)), factors, at)

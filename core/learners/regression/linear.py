"""Runs four linear models at once, on the standardised inputs and on the record's groups.

The first predicts the label alone, and follows trends where trees cannot. The next two predict the trees'
error, slowly and quickly. The last predicts the logarithm of the published error's size, for the interval.
Their steps are normalised least mean squares, so they need no scale for the labels.
"""

import math

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import (
    WIDTH,
    Lanes,
    four,
    greatest,
    is_number,
    lanes,
    least,
    load,
    sqrt,
    store,
    total,
    where,
)
from awoe.core.compiled.maths import exp, log_of
from awoe.core.compiled.state import Floats, Sizes, array, integer, link, part, real, scratch
from awoe.core.features.inputs import InputVector
from awoe.core.features.stage import Stage
from awoe.core.learners.plus.refit.booster import ALL_INPUTS, OWN_FIELDS
from awoe.core.learners.regression.groups import COUNT, NO_CELL, WEIGHTS, Groups
from awoe.core.learners.regression.label_stats import LabelStats
from awoe.core.learners.regression.refit import NumberRefit
from awoe.core.learners.regression.staleness import RECENT_LABELS, Staleness

ALONE, SLOW, FAST, SPREAD = range(WIDTH)
# Each row has a rate for each model. A head start adds to its rate, and fades with the labels.
BIAS_RATE, INPUT_RATE, INPUT_HEAD_START, GROUP_RATE, GROUP_HEAD_START, SIZE_RATE = range(6)
RATES = (
    (0.01, 0.002, 0.02, 0.004),
    (0.03, 0.01, 0.05, 0.006),
    (3.0, 0.0, 0.0, 0.1),
    (0.05, 0.04, 0.5, 0.015),
    (2.0, 2.0, 0.0, 0.15),
    (0.0, 0.001, 0.005, 0.002),
)
SCALE_HORIZON, NORM_HORIZON = 20_000, 100
MOST_DEVIATIONS = 8.0
LEAST_GAIN, MOST_GAIN = 0.05, 4.0
MOST_RATIO, LEAST_ERROR = 4.0, 1e-6  # These bound an error in expected errors, and in the labels' unit.
MOST_SURPRISE = 20.0  # An error counts as at most so many usual ones.


@inlined
def _young_rate(labels: int) -> float:
    """A young model's errors shrink, so a mean of their sizes must forget the first ones."""
    return 4 / (labels + 24)


class LinearModels(Stage):
    inputs: InputVector = link(InputVector)
    stats: LabelStats = link(LabelStats)
    groups: Groups = link(Groups)
    refit: NumberRefit = link(NumberRefit)
    rates: Floats = array(np.float64, len(RATES), WIDTH, fill=RATES, saved=False)
    labels: Count = integer("labels")
    means: Floats = array(np.float64, "inputs", saved="means")
    variances: Floats = array(np.float64, "inputs", saved="variances")
    counts: Floats = array(np.float64, "inputs", saved="counts")
    usual_norm: float = real("usual_norm")
    weights: Floats = array(np.float64, "inputs", WIDTH, saved="weights")
    biases: Floats = array(np.float64, WIDTH, saved="biases")
    size_weights: Floats = array(np.float64, 2, WIDTH, saved="size_weights")  # They weigh the trees' score.
    last_error: float = real("last_error")  # This is the trees', on the latest label.
    usual_error: float = real("usual_error")  # This is the published estimates', or 0 until labels differ.
    staleness: Staleness = part(Staleness, "staleness")

    earlier_error: float = real(saved=False)  # This was the usual error before the current label.
    scaled: Floats = scratch(np.float64, "inputs")
    norm: float = real(saved=False)
    base: float = real(saved=False)  # This is the trees' mean score, or without trees the first model's.
    gain: float = real(saved=False)
    sizes: Floats = scratch(np.float64, 2)
    scores: Floats = scratch(np.float64, WIDTH)
    spread: float = real(saved=False)  # This is the expected size of the error, or 0 if none is known.

    def __init__(self, groups: Groups, refit: NumberRefit) -> None:
        super().__init__(groups.row)
        self.inputs, self.stats, self.groups, self.refit = groups.inputs, groups.stats, groups, refit
        self.staleness = Staleness()
        self.stats.dependants.append(self._restart)

    def _restart(self) -> None:
        for view in self.views({}).values():
            view[...] = 0

    def lengths(self, schema: Sizes) -> Sizes:
        return {}  # Only a part that declares its axes is asked to make room.

    def make_room(self, spare_bytes: int) -> Sizes:
        """Stale trees start anew, and so do the corrections to them."""
        if self.staleness.is_stale:
            self.refit.restart()
            self.staleness.is_stale, self.last_error = False, 0.0
            for weights in (self.weights, self.biases, self.size_weights, self.groups.cells[:, WEIGHTS:]):
                weights[..., [SLOW, FAST]] = 0
        return {}

    @kernel
    def has_room(self) -> bool:
        return not self.staleness.is_stale

    @inlined
    def _standardise(self) -> None:
        squares = lanes(0.0)
        for at in range(0, self.inputs.count, WIDTH):
            z = (load(self.inputs.values, at) - load(self.means, at)) / sqrt(load(self.variances, at))
            z = where(is_number(z) & (load(self.variances, at) > 0), z, 0)
            z = least(greatest(z, -MOST_DEVIATIONS), MOST_DEVIATIONS)
            store(z, self.scaled, at)
            squares += z * z
        self.norm = 1 + total(squares)

    @inlined
    def _note_size(self) -> None:
        """Where all labels have one sign, the corrections are in proportion to the trees' score."""
        stats, base = self.stats, self.base + self.stats.origin
        self.gain = 1.0
        if stats.centre != 0 and (stats.low >= 0 or stats.high <= 0):
            self.gain = min(max(base / stats.centre, LEAST_GAIN), MOST_GAIN)
        distance = (base - stats.centre) / stats.unit if stats.unit > 0 else 0.0
        self.sizes[0], self.sizes[1] = min(max(distance, -MOST_GAIN), MOST_GAIN), log_of(self.gain)

    @kernel
    def predict(self) -> None:
        groups, trees, sums = self.groups, self.refit.scores, lanes(0.0)
        self._standardise()
        for at in range(self.inputs.count):
            sums += load(self.weights, at, 0) * self.scaled[at]
        for at in range(groups.count):
            if groups.found[at] != NO_CELL:
                sums += load(groups.cells, groups.found[at], WEIGHTS)
        self.base = (trees[OWN_FIELDS] + trees[ALL_INPUTS]) / 2
        if np.isnan(self.base):
            self.base = self.biases[ALONE] + total(sums * four(1, 0, 0, 0))
        self._note_size()
        sums += load(self.size_weights, 0, 0) * self.sizes[0] + load(self.size_weights, 1, 0) * self.sizes[1]
        store(sums * four(1, self.gain, self.gain, 1) + load(self.biases, 0), self.scores, 0)
        self.spread = total(exp(lanes(self.scores[SPREAD]))) / WIDTH * (self.usual_error > 0)

    @inlined
    def _error_ratio(self) -> float:
        """Returns how far the published error was above its expected size, as the model's error."""
        row, stats, pace = self.row, self.stats, self.refit.pace()
        if stats.unit == 0:
            return 0.0
        if self.usual_error == 0:
            self.usual_error, self.biases[SPREAD] = stats.unit, log_of(stats.unit)
            return 0.0
        estimate = self.base + self.scores[SLOW]
        if row.output_count > 0 and not self.refit.is_outdated():
            # The intervals count an error in the same way, or they would narrow twice as the model matures.
            estimate += self.refit.trust * (row.outputs[0] - stats.origin - estimate)
        error = abs(stats.label - estimate) + LEAST_ERROR * stats.unit
        surprise = min(error, MOST_SURPRISE * self.usual_error) - self.usual_error
        self.usual_error += surprise * max(pace / RECENT_LABELS, _young_rate(self.labels))
        return pace * (min(error / self.spread, MOST_RATIO) - 1)

    @inlined
    def _learn_scales(self) -> None:
        for at in range(0, self.inputs.count, WIDTH):
            value, mean = load(self.inputs.values, at), load(self.means, at)
            count = least(load(self.counts, at) + where(is_number(value), 1, 0), SCALE_HORIZON)
            step, distance = where(is_number(value), 1 / count, 0), where(is_number(value), value - mean, 0)
            store(count, self.counts, at)
            store(mean + step * distance, self.means, at)
            store((1 - step) * (load(self.variances, at) + step * distance * distance), self.variances, at)

    @inlined
    def _learn_inputs(self, steps: Lanes) -> None:
        rates = self.rates
        for at in range(len(self.sizes)):
            weights = load(self.size_weights, at, 0) + load(rates, SIZE_RATE, 0) * steps * self.sizes[at]
            store(weights, self.size_weights, at, 0)
        self.usual_norm += (self.norm - self.usual_norm) / min(self.labels, NORM_HORIZON)
        rate = load(rates, INPUT_RATE, 0) + load(rates, INPUT_HEAD_START, 0) / math.sqrt(self.labels + 24)
        step = steps * rate / max(self.usual_norm, self.norm)
        for at in range(self.inputs.count):
            store(load(self.weights, at, 0) + step * self.scaled[at], self.weights, at, 0)

    @inlined
    def _learn_groups(self, steps: Lanes) -> None:
        groups, rates = self.groups, self.rates
        for at in range(groups.count):
            cell = groups.found[at]
            if cell != NO_CELL:
                head_start = load(rates, GROUP_HEAD_START, 0) / (groups.cells[cell, COUNT] + 6)
                step = steps * (load(rates, GROUP_RATE, 0) + head_start) / max(groups.count, 8)
                store(load(groups.cells, cell, WEIGHTS) + step, groups.cells, cell, WEIGHTS)

    @kernel
    def learn(self) -> None:
        self.earlier_error = self.usual_error
        if not self.stats.is_ready:
            return
        label, scores, gain = self.stats.label, self.scores, self.gain / max(self.gain * self.gain, 1)
        self.labels += 1
        self.last_error = residual = label - self.base
        ratio = self._error_ratio()
        errors = four(label - scores[ALONE], residual - scores[SLOW], residual - scores[FAST], ratio)
        slowing = 1 / self.stats.rarity()  # Or each rare label would lift the next estimates manyfold.
        paced = errors * four(slowing, slowing, slowing, 1)
        # A run of short labels would drag the slow correction along, by the weights that all records share.
        gains, shared = four(1, gain, gain, 1), paced * four(1, self.refit.trust, 1, 1)
        young_rates = four(0.5 / self.labels, 0, 0, _young_rate(self.labels) / self.refit.pace())
        bias_rates = greatest(load(self.rates, BIAS_RATE, 0), young_rates)
        store(load(self.biases, 0) + bias_rates * shared, self.biases, 0)
        self._learn_inputs(shared * gains)
        self._learn_groups(paced * gains)
        self._learn_scales()
        may_give_up = self.refit.trust > 0.5 and not np.isnan(self.refit.scores[OWN_FIELDS])
        # Among repeats, each of the rare other labels would look like a change.
        self.staleness.judge(label, self.base, errors, may_give_up and self.stats.rarity() == 1)

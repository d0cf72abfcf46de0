"""Fits two softmax regressions by AdaGrad, with a weight for every category in the entity store.

The *plain* one sees the categories, and the logarithms of the record's own numbers. The *rich* one also sees
the size of each number as a category, and all that is derived from labels and entities.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from awoe.core.checks import Checked, Count, Range, Signed, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept, Mask
from awoe.core.compiled.lanes import WIDTH, greatest, is_number, lanes, least, load, sqrt, store, total, where
from awoe.core.compiled.maths import log, scramble, softmax
from awoe.core.compiled.state import Floats, Ints, Sizes, array, integer, link, part, scratch
from awoe.core.features.clock import MOST_CLOCKS
from awoe.core.features.entity_store import NO_ENTRY, EntityStore
from awoe.core.features.inputs import (
    COLUMN,
    KIND,
    MOST_NUMBERS,
    TRACKED_CLASSES,
    InputSource,
    InputVector,
    tracked,
)
from awoe.core.features.recipes import NONE, Kind, Recipe
from awoe.core.learners.plus.expert import Expert, ExpertOutput
from awoe.core.learners.summaries import COUNT, RECENT

PLAIN, RICH = MODELS = range(2)
PLAIN_RATE, RICH_RATE, INPUT_RATE = 0.1, 0.05, 0.02  # The first two are for a category or a bin.
COMMON_SHARE, MOST_HASTE = 0.25, 5.0
LEAST_SQUARES = 0.1
MOST_SQUARES = 1e4  # This caps past squared gradients, so that the steps never shrink to nothing.
SMALL_MISS = 0.1  # Of many classes most miss by less. They take a step of this size by chance, or none.
SCALE_HORIZON = 20_000
MOST_DEVIATIONS = 4.0
LEAST_VARIANCE = 1e-20
SIZES, MISSING_BIN = 32, 32  # A doubling has two bins, which come round again after 16 doublings.

Singles = NDArray[np.float32]


@inlined
def _step(cells: Singles, at: int, miss: float, rate: float) -> None:
    """A weight is followed by the sum of its squared gradients."""
    squares = min(cells[at + 1] + miss * miss, MOST_SQUARES)
    cells[at] += rate * miss / math.sqrt(squares + LEAST_SQUARES)
    cells[at + 1] = squares


class ScoreInputs(InputSource):
    """The rich model's scores are inputs to the later experts."""

    places: Checked[Ints] = array(np.int32, 1 + TRACKED_CLASSES, fill=NONE, saved="places")

    def quota(self, schema: Sizes) -> int:
        return len(tracked(schema["classes"]))

    def wishes(self) -> Iterator[tuple[Ints, Any, list[Recipe]]]:
        for label in tracked(self.inputs.classes):
            yield self.places, label, [Recipe(Kind.SCORE, label=label)]


class Logistic(Expert):
    """Of two classes, the first keeps a score of 0."""

    inputs: InputVector = link(InputVector)
    entity_store: EntityStore = link(EntityStore)
    labels: Count = integer("labels")
    means: Floats = array(np.float64, "inputs", saved="means")
    variances: Floats = array(np.float64, "inputs", saved="variances")
    counts: Floats = array(np.float64, "inputs", saved="counts")
    rates: Floats = array(np.float64, len(MODELS), "inputs", saved="rates")  # An ignored input has 0.
    weights: Floats = array(np.float64, "classes", len(MODELS), "inputs", saved="weights")
    squares: Floats = array(np.float64, "classes", len(MODELS), "inputs", saved="squares")
    biases: Singles = array(np.float32, "classes", 2 * len(MODELS), saved="biases")
    # The categories have weights for this many classes.
    weighed: Annotated[int, Range(0, "classes")] = integer("weighed")
    sized_for: Signed = integer("sized_for")  # There were this many classes when that was settled.
    categories: Singles = array(np.float32, "entries", "category_cells", saved="categories")
    binned: Annotated[int, Range(0, "binned")] = integer("binned")
    binned_inputs: Checked[Ints] = array(np.int32, "binned", saved="binned_inputs")
    bins: Singles = array(np.float32, "binned", SIZES + 1, "classes", 2, saved="bins")
    scored: ScoreInputs = part(ScoreInputs, "")

    logs: Floats = scratch(np.float64, "inputs")
    scaled: Floats = scratch(np.float64, "inputs")
    present: int = integer(saved=False)
    present_bins: Ints = scratch(np.int32, "binned", 2)
    scores: Floats = scratch(np.float64, len(MODELS), "classes")

    def __init__(self, learner: Any) -> None:
        super().__init__(
            learner, ExpertOutput("plain logistic", 0.25, False), ExpertOutput("rich logistic", 0.25, False)
        )
        self.inputs, self.entity_store, self.scored = (
            learner.inputs,
            learner.entity_store,
            ScoreInputs(learner.inputs),
        )
        self.inputs.sources.append(self.plan)
        self.entity_store.owners.append(self)

    def lengths(self, schema: Sizes) -> Sizes:
        binned = min(schema["numerics"], MOST_NUMBERS) + 2 * min(1 + schema["categoricals"], MOST_CLOCKS)
        return {"binned": binned, "category_cells": 2 * len(MODELS) * self.weighed}

    def plan(self) -> None:
        kinds = self.inputs.recipes[: self.inputs.count, KIND]
        own = np.flatnonzero(kinds <= Kind.WEEKDAY)
        self.binned, self.binned_inputs[: len(own)] = len(own), own
        self.rates[PLAIN, : len(kinds)] = INPUT_RATE * ((kinds <= Kind.WEEKDAY) | (kinds == Kind.REPEATS))
        self.rates[RICH, : len(kinds)] = INPUT_RATE * (kinds != Kind.SCORE)

    def make_room(self, spare_bytes: int) -> Sizes:
        """A class that comes when the store is large and memory is short gets no weights by category."""
        if self.sized_for != self.row.classes:
            self.sized_for = self.row.classes
            class_bytes = self.entity_store.size * 2 * len(MODELS) * self.categories.itemsize
            self.weighed = min(self.row.classes, self.weighed + max(spare_bytes, 0) // 2 // class_bytes)
        return {"category_cells": 2 * len(MODELS) * self.weighed}

    def check(self) -> None:
        own = np.flatnonzero(self.inputs.recipes[: self.inputs.count, KIND] <= Kind.WEEKDAY)
        require(np.isin(self.binned_inputs[: self.binned], own).all(), "it has bins for an unknown input")

    def kept_axes(self, kept: Kept) -> Mapping[str, Mask]:
        return {"binned": kept["inputs"][self.binned_inputs[: self.binned]]}

    def free(self, kept: Kept) -> None:
        for each in np.flatnonzero(~kept["binned"]).tolist():
            self.biases[:, 2 * RICH] += self._usual_bin(each)
        weighed = kept["classes"][: self.weighed]
        self.select_places({"category_cells": np.flatnonzero(weighed.repeat(2 * len(MODELS)))})
        self.weighed, self.sized_for = int(weighed.sum()), -1
        super().free(kept)
        if kept["classes"][: self.inputs.classes].sum() == 2:  # The first class's weights are no longer read.
            pairs: list[Any] = [
                self.weights[:2],
                self.biases[:2, ::2],
                np.moveaxis(self.bins[:, :, :2, 0], 2, 0),
            ]
            if self.weighed >= 2:
                pairs.append((self.categories[:, 0:4:2], self.categories[:, 4:8:2]))
            for first, second in pairs:
                second -= first
                first[:] = 0

    def _usual_bin(self, each: int) -> Any:
        """Returns, by class, what a binned input usually adds. That has served as a part of the bias."""
        row, column = self.row, self.inputs.recipes[self.binned_inputs[each], COLUMN]
        numeric = np.flatnonzero(row.column_of_numeric[: row.numerics] == column)
        present = self.summaries.gaussians[RECENT, COUNT, numeric]
        if len(numeric) and 2 * present[0] < self.summaries.weights[RECENT]:
            return self.bins[each, MISSING_BIN, :, 0]
        return np.average(self.bins[each, ..., 0], axis=0, weights=self.bins[each, ..., 1] + LEAST_VARIANCE)

    @kernel
    def has_room(self) -> bool:
        return self.sized_for == self.row.classes

    @kernel
    def _scale(self) -> None:
        for at in range(0, self.inputs.count, WIDTH):
            value, variance = load(self.inputs.values, at), load(self.variances, at)
            size = log(1 + greatest(greatest(value, 0 - value), 0))
            size = where(is_number(value), where(value < 0, 0 - size, size), value)
            z = (size - load(self.means, at)) / sqrt(variance)
            is_known = is_number(z) & (variance > LEAST_VARIANCE)
            store(where(is_known, least(greatest(z, -MOST_DEVIATIONS), MOST_DEVIATIONS), 0), self.scaled, at)
            store(size, self.logs, at)
        self.present = 0
        for each in range(self.binned):
            at = self.binned_inputs[each]
            number = self.inputs.values[at]
            if np.isnan(number):
                found = MISSING_BIN
            elif self.inputs.recipes[at, KIND] != Kind.NUMBER:
                found = int(min(max(number, 0), SIZES - 1))  # An explanation puts a stored mean here.
            elif number != 0:
                found = ((int(np.float64(number).view(np.int64)) >> 51) + SIZES // 2 * (number < 0)) % SIZES
            else:
                continue
            self.present_bins[self.present, 0], self.present_bins[self.present, 1] = each, found
            self.present += 1

    @kernel
    def score(self) -> None:
        """Scores from the inputs and the store's entries, as they stand."""
        row, scores, present = self.row, self.scores, self.present_bins
        classes = self.inputs.classes
        self._scale()
        if classes:
            scores[PLAIN, 0] = scores[RICH, 0] = 0
        first = int(classes <= 2)
        for label in range(first, classes):
            plain = rich = lanes(0.0)
            for at in range(0, self.inputs.count, WIDTH):
                plain += load(self.weights, label, PLAIN, at) * load(self.scaled, at)
                rich += load(self.weights, label, RICH, at) * load(self.scaled, at)
            scores[PLAIN, label] = total(plain) + self.biases[label, 2 * PLAIN]
            scores[RICH, label] = total(rich) + self.biases[label, 2 * RICH]
        for each in range(self.present):
            cells = self.bins[present[each, 0], present[each, 1]]
            for label in range(first, classes):
                scores[RICH, label] += cells[label, 0]
        for categorical in range(row.categoricals):
            entry = self.entity_store.found[row.column_of_categorical[categorical]]
            for label in range(first, 0 if entry == NO_ENTRY else min(self.weighed, classes)):
                scores[PLAIN, label] += self.categories[entry, 4 * label + 2 * PLAIN]
                scores[RICH, label] += self.categories[entry, 4 * label + 2 * RICH]

    @kernel
    def read(self) -> None:
        self.score()
        mean = 0.0
        for label in range(self.inputs.classes):
            mean += self.scores[RICH, label] / self.inputs.classes
        for label in range(0 if self.row.is_late else len(self.scored.places)):
            if self.scored.places[label] != NONE:
                self.inputs.values[self.scored.places[label]] = self.scores[RICH, label] - mean

    @kernel
    def predict(self) -> None:
        for label in range(self.inputs.classes):
            self.set_output(PLAIN, label, self.scores[PLAIN, label])
            self.set_output(RICH, label, self.scores[RICH, label])

    @kernel
    def arrive(self) -> None:
        for categorical in range(self.row.categoricals):
            column = self.row.column_of_categorical[categorical]
            for at in range(4 * self.weighed if self.entity_store.is_fresh[column] else 0):
                self.categories[self.entity_store.found[column], at] = 0

    @inlined
    def _haste(self) -> float:
        """A rare class has few labels, and its log odds differ by several units between categories.

        So the rarer the classes, the longer the steps of the plain model's categories and of both biases.
        """
        counts, share = self.inputs.class_sightings, 1 / max(self.inputs.classes, 2)
        if self.inputs.classes == 2:
            share = (min(counts[0], counts[1]) + 1) / (counts[0] + counts[1] + 2)
        return min(max(COMMON_SHARE / share, 1.0), MOST_HASTE)

    @inlined
    def _bin_pace(self, binned: int, found: int) -> float:
        """For a number that is nearly always missing, that bin would only be a second bias, and add noise."""
        if found != MISSING_BIN:
            return 1.0
        known = self.counts[self.binned_inputs[binned]] / min(self.labels, SCALE_HORIZON)
        return float(min(2 * known, 1.0))

    @kernel
    def _learn_class(self, model: int, label: int, miss: float) -> None:
        row, haste = self.row, self._haste()
        rate = PLAIN_RATE * haste if model == PLAIN else RICH_RATE
        _step(self.biases[label], 2 * model, miss, PLAIN_RATE * haste)
        for at in range(0, self.inputs.count, WIDTH):
            rates = load(self.rates, model, at)
            if total(rates) > 0:
                gradient = where(rates > 0, miss * load(self.scaled, at), 0)
                squares = least(load(self.squares, label, model, at) + gradient * gradient, MOST_SQUARES)
                store(squares, self.squares, label, model, at)
                weights = load(self.weights, label, model, at) + rates * gradient / sqrt(squares + 1)
                store(weights, self.weights, label, model, at)
        for each in range(self.present if model == RICH else 0):
            binned, found = self.present_bins[each, 0], self.present_bins[each, 1]
            _step(self.bins[binned, found, label], 0, miss, rate * self._bin_pace(binned, found))
        for categorical in range(row.categoricals if label < self.weighed else 0):
            entry = self.entity_store.found[row.column_of_categorical[categorical]]
            if entry != NO_ENTRY:
                _step(self.categories[entry], 4 * label + 2 * model, miss, rate)

    @kernel
    def learn(self) -> None:
        classes = self.inputs.classes
        self.labels += 1
        if not self.inputs.can_teach():
            return
        for model in (PLAIN, RICH):
            softmax(self.scores[model], classes)
            for label in range(int(classes <= 2), classes):
                miss = (label == self.row.label) - self.scores[model, label]
                if classes == 2 or abs(miss) >= SMALL_MISS:
                    self._learn_class(model, label, miss)
                elif scramble(self.labels * classes + label) * (SMALL_MISS * 2.0**-53) < abs(miss):
                    self._learn_class(model, label, math.copysign(SMALL_MISS, miss))
        for at in range(0, self.inputs.count, WIDTH):
            size, mean, variance = load(self.logs, at), load(self.means, at), load(self.variances, at)
            is_known = is_number(size) & (load(self.rates, RICH, at) > 0)
            count = least(load(self.counts, at) + where(is_known, 1, 0), SCALE_HORIZON)
            step, distance = where(is_known, 1 / count, 0), where(is_known, size - mean, 0)
            variance = (1 - step) * (variance + step * distance * distance)
            store(count, self.counts, at)
            store(mean + step * distance, self.means, at)
            store(where(variance > LEAST_VARIANCE, variance, 0), self.variances, at)

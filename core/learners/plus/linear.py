"""Fits softmax regression on standardised numerics and on categories, by normalised gradient steps."""

import math
from typing import Any

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import kernel
from awoe.core.compiled.lanes import WIDTH, greatest, is_number, lanes, least, load, sqrt, store, total, where
from awoe.core.compiled.maths import dot, softmax
from awoe.core.compiled.state import Floats, array, integer, real, scratch
from awoe.core.learners.plus.expert import Expert, ExpertOutput
from awoe.core.learners.summaries import LEAST_VARIANCE, MEAN, RECENT

MOST_DEVIATIONS = 4.0
NORM_HORIZON = 100


class Linear(Expert):
    """The step size is `rate + head_start / sqrt(records)`, over the inputs' usual squared length."""

    rate: float = real(saved=False)
    head_start: float = real(saved=False)
    records: Count = integer("records")
    usual_norm: float = real("usual_norm")
    biases: Floats = array(np.float64, "classes", saved="biases")
    numeric_weights: Floats = array(np.float64, "classes", "numerics", saved="numeric_weights")
    slot_weights: Floats = array(np.float64, "classes", "slots", saved="slot_weights")
    inputs: Floats = scratch(np.float64, "numerics")
    norm: float = real(saved=False)
    probabilities: Floats = scratch(np.float64, "classes")

    def __init__(self, learner: Any, name: str, rate: float, head_start: float) -> None:
        super().__init__(learner, ExpertOutput(name))
        self.rate, self.head_start = rate, head_start

    @kernel
    def read(self) -> None:
        row, summaries, squares = self.row, self.summaries, lanes(0.0)
        for at in range(0, row.numerics, WIDTH):
            variance = summaries.variance(RECENT, at)
            z = (load(row.numbers, at) - load(summaries.gaussians, RECENT, MEAN, at)) / sqrt(variance)
            is_known = is_number(z) & (variance > LEAST_VARIANCE)
            z = where(is_known, least(greatest(z, -MOST_DEVIATIONS), MOST_DEVIATIONS), 0)
            store(z, self.inputs, at)
            squares += z * z
        self.norm = 1 + total(squares) + row.present
        for label in range(row.classes):
            logit = self.biases[label] + dot(self.numeric_weights, label, self.inputs)
            for at in range(row.present):
                logit += self.slot_weights[label, row.present_slots[at]]
            self.probabilities[label] = logit
        softmax(self.probabilities, row.classes)

    @kernel
    def predict(self) -> None:
        for label in range(self.row.classes):
            self.set_output(0, label, self.probabilities[label])

    @kernel
    def learn(self) -> None:
        row, true_label = self.row, self.row.label
        self.records += 1
        self.usual_norm += (self.norm - self.usual_norm) / min(self.records, NORM_HORIZON)
        size = (self.rate + self.head_start / math.sqrt(self.records)) / max(self.usual_norm, self.norm)
        for label in range(row.classes):
            step = size * ((label == true_label) - self.probabilities[label])
            self.biases[label] += step
            for at in range(0, row.numerics, WIDTH):
                weights = load(self.numeric_weights, label, at) + step * load(self.inputs, at)
                store(weights, self.numeric_weights, label, at)
            for at in range(row.present):
                self.slot_weights[label, row.present_slots[at]] += step

"""The stack is an online softmax over the experts' opinions, with a weight for each and a bias per class."""

import math
from typing import Any, Self

import numpy as np

from awoe.core.compiled.jit import kernel
from awoe.core.compiled.lanes import WIDTH, lanes, load, padded, sqrt, store, where
from awoe.core.compiled.maths import dot, log, softmax
from awoe.core.compiled.state import Floats, array, integer, part, scratch
from awoe.core.features.translation import Translation
from awoe.core.learners.plus.expert import Expert
from awoe.core.learners.plus.pending_opinions import PendingOpinions

DOUBT = 0.01  # It is added to a probability before its logarithm, so that no expert has a veto.
RATE = 0.1
BIAS_RATE = 0.05
RETENTION = 1 - 1e-4  # Past squared gradients fade, so that the steps never shrink to nothing.


class Stack(Expert):
    weights: Floats = array(np.float64, "opinions", saved="weights")
    rates: Floats = array(np.float64, "opinions", fill=RATE, saved=False)  # The ablation zeroes some.
    is_logged: Floats = array(np.float64, "opinions", saved=False)
    squares: Floats = array(np.float64, "opinions", saved="squares")
    biases: Floats = array(np.float64, "classes", saved="biases")
    bias_squares: Floats = array(np.float64, "classes", saved="bias_squares")
    pending: PendingOpinions = part(PendingOpinions, "awaited")
    probabilities: Floats = scratch(np.float64, "classes")
    classes: int = integer(saved=False)  # It has just weighed this many, or none.

    def __init__(self, learner: Any) -> None:
        width = padded(len(learner.opinions.all))
        super().__init__(learner, opinions=width)
        self.pending = PendingOpinions(opinions=width)
        for at, opinion in enumerate(self.opinions.all):
            self.weights[at], self.is_logged[at] = opinion.weight, opinion.is_logged

    def shares(self) -> dict[str, float]:
        weighed = self.opinions.all[: self.place]
        return {opinion.name: float(self.weights[at]) for at, opinion in enumerate(weighed)}

    def take_over(self, old: Self, translation: Translation, spare_bytes: int) -> None:
        self.pending.take_over(old.pending)

    @kernel
    def _weigh(self) -> None:
        for label in range(self.classes):
            self.probabilities[label] = self.biases[label] + dot(self.opinions.said, label, self.weights)
        softmax(self.probabilities, self.classes)

    @kernel
    def predict(self) -> None:
        said, self.classes = self.opinions.said, self.row.classes
        for label in range(self.classes):
            for at in range(0, len(self.weights), WIDTH):
                opinion = load(said, label, at)
                store(where(load(self.is_logged, at) > 0, log(opinion + DOUBT), opinion), said, label, at)
        self._weigh()
        for label in range(self.classes):
            self.row.support[label] = self.probabilities[label]

    @kernel
    def recall(self) -> bool:
        if self.pending.unanswered == 0:  # This record was never predicted.
            return True
        self.classes = self.pending.take(self.row, self.opinions.said)
        if self.classes:
            self._weigh()
        return False

    @kernel
    def arrive(self) -> None:
        if self.row.will_wait and self.row.is_predicted:
            self.pending.keep(self.row, self.opinions.said)

    @kernel
    def learn(self) -> None:
        """Takes an AdaGrad step on the log loss."""
        said, classes, true_label = self.opinions.said, self.classes, self.row.label
        if true_label >= classes:
            return
        for at in range(0, len(self.weights), WIDTH):
            gradient = lanes(0.0)
            for label in range(classes):
                gradient += ((label == true_label) - self.probabilities[label]) * load(said, label, at)
            squares = load(self.squares, at) * RETENTION + gradient * gradient
            store(squares, self.squares, at)
            store(
                load(self.weights, at) + load(self.rates, at) * gradient / sqrt(squares + 1), self.weights, at
            )
        for label in range(classes):
            miss = (label == true_label) - self.probabilities[label]
            self.bias_squares[label] = self.bias_squares[label] * RETENTION + miss * miss
            self.biases[label] += BIAS_RATE * miss / math.sqrt(self.bias_squares[label] + 1)

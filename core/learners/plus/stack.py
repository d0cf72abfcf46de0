"""The stack is an online softmax over the experts' outputs, with a weight for each and a bias per class."""

import math
from typing import Any

import numpy as np

from awoe.core.compiled.jit import kernel
from awoe.core.compiled.lanes import WIDTH, lanes, load, padded, sqrt, store, where
from awoe.core.compiled.maths import dot, log, softmax
from awoe.core.compiled.state import Floats, array, integer, scratch
from awoe.core.learners.plus.expert import Expert

DOUBT = 0.01  # It is added to a probability before its logarithm, so that no expert has a veto.
RATE = 0.1
BIAS_RATE = 0.05
RETENTION = 1 - 1e-4  # Past squared gradients fade, so that the steps never shrink to nothing.


class Stack(Expert):
    weights: Floats = array(np.float64, "expert_outputs", saved="weights")
    rates: Floats = array(np.float64, "expert_outputs", fill=RATE, saved=False)  # The ablation zeroes some.
    is_logged: Floats = array(np.float64, "expert_outputs", saved=False)
    squares: Floats = array(np.float64, "expert_outputs", saved="squares")
    biases: Floats = array(np.float64, "classes", saved="biases")
    bias_squares: Floats = array(np.float64, "classes", saved="bias_squares")
    probabilities: Floats = scratch(np.float64, "classes")
    classes: int = integer(saved=False)  # It has just weighed this many, or none.

    def __init__(self, learner: Any) -> None:
        width = padded(len(learner.expert_outputs.all))
        super().__init__(learner, expert_outputs=width)
        for at, output in enumerate(self.expert_outputs.all):
            self.weights[at], self.is_logged[at] = output.weight, output.is_logged

    def shares(self) -> dict[str, float]:
        weighed = self.expert_outputs.all[: self.place]
        return {output.name: float(self.weights[at]) for at, output in enumerate(weighed)}

    @kernel
    def _weigh(self) -> None:
        for label in range(self.classes):
            self.probabilities[label] = self.biases[label] + dot(
                self.expert_outputs.output_values, label, self.weights
            )
        softmax(self.probabilities, self.classes)

    @kernel
    def predict(self) -> None:
        output_values, self.classes = self.expert_outputs.output_values, self.row.classes
        for label in range(self.classes):
            for at in range(0, len(self.weights), WIDTH):
                output = load(output_values, label, at)
                store(
                    where(load(self.is_logged, at) > 0, log(output + DOUBT), output), output_values, label, at
                )
        self._weigh()
        for label in range(self.classes):
            self.row.support[label] = self.probabilities[label]

    @kernel
    def recall(self) -> bool:
        if self.row.is_late:  # `PendingOutputs` has put back the outputs, or set `classes` to 0.
            self._weigh()
        return not self.row.is_late

    @kernel
    def learn(self) -> None:
        """Takes an AdaGrad step on the log loss."""
        output_values, classes, true_label = self.expert_outputs.output_values, self.classes, self.row.label
        if true_label >= classes or not self.row.labels_seen:  # Before any label, no expert had a view.
            return
        for at in range(0, len(self.weights), WIDTH):
            gradient = lanes(0.0)
            for label in range(classes):
                gradient += ((label == true_label) - self.probabilities[label]) * load(
                    output_values, label, at
                )
            squares = load(self.squares, at) * RETENTION + gradient * gradient
            store(squares, self.squares, at)
            store(
                load(self.weights, at) + load(self.rates, at) * gradient / sqrt(squares + 1), self.weights, at
            )
        for label in range(classes):
            miss = (label == true_label) - self.probabilities[label]
            self.bias_squares[label] = self.bias_squares[label] * RETENTION + miss * miss
            self.biases[label] += BIAS_RATE * miss / math.sqrt(self.bias_squares[label] + 1)

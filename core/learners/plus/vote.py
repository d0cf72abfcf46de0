"""This expert gives the trees' vote, under one of the ways to weigh them."""

from typing import Any

import numpy as np

from awoe.core.compiled.jit import kernel
from awoe.core.compiled.maths import TINY, dot
from awoe.core.compiled.state import Floats, link, scratch
from awoe.core.learners.plus.expert import Expert, ExpertOutput
from awoe.core.learners.tree.forest import Forest


class Vote(Expert):
    forest: Forest = link(Forest)
    weights: Floats = scratch(np.float64, "tree_lanes")  # This is the learner's array, which never moves.

    def __init__(self, learner: Any, name: str, weights: Floats) -> None:
        super().__init__(learner, ExpertOutput(name, weight=1 / 3))
        self.forest, self.weights = learner.forest, weights

    @kernel
    def predict(self) -> None:
        output_values, place, whole = self.expert_outputs.output_values, self.place, TINY
        for label in range(self.row.classes):
            output_values[label, place] = dot(self.forest.votes, label, self.weights)
            whole += output_values[label, place]
        for label in range(self.row.classes):
            output_values[label, place] /= whole

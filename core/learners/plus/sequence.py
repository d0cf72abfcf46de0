"""Predicts what has lately followed each label, since streams come in runs, and sometimes in cycles."""

from typing import Any

import numpy as np

from awoe.core.compiled.jit import kernel
from awoe.core.compiled.state import Floats, array, integer
from awoe.core.learners.plus.expert import Expert, ExpertOutput

HORIZON = 50


class Sequence(Expert):
    previous: int = integer("previous", holds="classes")
    seen: Floats = array(np.float64, "classes", saved="seen")
    followers: Floats = array(np.float64, "classes", "classes", saved="followers")

    def __init__(self, learner: Any) -> None:
        super().__init__(learner, ExpertOutput("followers"), ExpertOutput("previous label", is_logged=False))

    @kernel
    def predict(self) -> None:
        for label in range(self.row.classes):
            self.set_output(0, label, self.followers[self.previous, label])
            self.set_output(1, label, 1.0 if label == self.previous else 0.0)

    @kernel
    def learn(self) -> None:
        classes, true_label = self.row.classes, self.row.label
        self.seen[self.previous] = min(self.seen[self.previous] + 1, HORIZON)
        kept = 1 - 1 / self.seen[self.previous]
        for label in range(classes):
            share = self.followers[self.previous, label] * kept
            self.followers[self.previous, label] = share if share > 1e-9 else 0.0
        self.followers[self.previous, true_label] += 1 - kept
        self.previous = true_label

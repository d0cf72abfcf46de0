"""This is Dynamic Weighted Majority (Kolter and Maloof, 2007), with at most `members` experts."""

from awoe.core.checks import Count
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.maths import first_greatest
from awoe.core.compiled.state import integer
from awoe.core.config.settings import Settings
from awoe.core.learners.ensemble import Ensemble, weakest

PERIOD = 50  # This is p, the records between changes to the experts and their weights.
PENALTY = 0.5  # This is β.
LEAST_WEIGHT = 0.01  # This is θ. An expert below it is removed, which leaves its tree with no weight.


class Dwm(Ensemble):
    records: Count = integer("records")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, trees=settings.members)
        self.weights[0] = 1

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.records += 1
        if self.records % PERIOD == 0:
            self._penalise(label)
            was_right = self._majority() == label
            self._remove_weak()
            if not was_right:
                expert = weakest(self.weights, self.members, -1)
                self.forest.reset(expert)
                self.weights[expert] = 1
        for expert in range(self.members):
            if self.weights[expert] > 0:
                self.forest.select(expert, 1.0)
        self.forest.train(label)

    @inlined
    def _penalise(self, label: int) -> None:
        for expert in range(self.members):
            if self.forest.choice(expert) != label:
                self.weights[expert] *= PENALTY

    @inlined
    def _majority(self) -> int:
        classes = self.row.classes
        for label in range(classes):
            self.row.support[label] = 0
        for expert in range(self.members):
            choice = self.forest.choice(expert)
            if choice >= 0:
                self.row.support[choice] += self.weights[expert]
        return first_greatest(self.row.support, classes)

    @inlined
    def _remove_weak(self) -> None:
        heaviest = self.weights[first_greatest(self.weights, self.members)]
        for expert in range(self.members):
            self.weights[expert] /= heaviest
            if 0 < self.weights[expert] < LEAST_WEIGHT:
                self.weights[expert] = 0
                self.forest.reset(expert)

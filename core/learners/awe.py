"""Accuracy Weighted Ensemble (Wang, Fan, Yu and Han, 2003) trains a tree on each chunk, and freezes it."""

from awoe.core.compiled.jit import kernel
from awoe.core.config.settings import Settings
from awoe.core.learners.chunks import ChunkLearner
from awoe.core.learners.ensemble import weakest
from awoe.core.learners.errors import EPSILON

FOLDS = 10  # The candidate's error is cross-validated, on trees that stand after the members.


class Awe(ChunkLearner):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, trees=settings.members + 1 + FOLDS)

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.forest.select(self.candidate, 1.0)
        for fold in range(FOLDS):
            if fold != self.stored % FOLDS:
                self.forest.select(self.members + 1 + fold, 1.0)
        self.forest.train(label)
        if self.store(label):
            self.errors[self.candidate] = self._cross_validate()
            self.end_chunk()

    @kernel
    def end_chunk(self) -> None:
        for tree in range(self.started):
            self.weights[tree] = self.chance_error() - self.errors[tree]
        dropped = weakest(self.weights, self.started, -1)
        self.begin_chunk(dropped, self.members)
        for tree in range(self.started):
            if tree != self.candidate:  # One no better than chance counts only if all are so.
                self.weights[tree] = max(self.weights[tree], EPSILON)

    @kernel
    def _cross_validate(self) -> float:
        error = 0.0
        for at in range(self.buffer_size):
            label = self.revisit(at)
            error += self.squared_error(self.members + 1 + at % FOLDS, label)
        for fold in range(FOLDS):
            self.forest.reset(self.members + 1 + fold)
        return error / self.buffer_size

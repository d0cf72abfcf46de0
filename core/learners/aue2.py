"""Accuracy Updated Ensemble (Brzezinski and Stefanowski, 2014) weighs on a chunk, and then trains on it."""

from awoe.core.compiled.jit import kernel
from awoe.core.config.settings import Settings
from awoe.core.learners.chunks import ChunkLearner
from awoe.core.learners.ensemble import weakest
from awoe.core.learners.errors import EPSILON


class Aue2(ChunkLearner):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, trees=settings.members + 1)
        self.forest.burst = settings.buffer_size

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.forest.select(self.candidate, 1.0)
        self.forest.train(label)
        if not self.store(label):
            return
        candidate = self.candidate
        self.errors[candidate] = 0  # It is taken to be a perfect classifier.
        for tree in range(self.started):
            self.weights[tree] = 1 / (self.chance_error() + self.errors[tree] + EPSILON)
        self.begin_chunk(weakest(self.weights, self.started, candidate), self.members)
        self.update_members(candidate, 0.0)

"""Accuracy Updated Ensemble 1 (Brzezinski and Stefanowski, 2011) is AWE whose good members learn on."""

from awoe.core.compiled.jit import kernel
from awoe.core.config.settings import Settings
from awoe.core.learners.awe import Awe
from awoe.core.learners.ensemble import weakest
from awoe.core.learners.errors import EPSILON


class Aue1(Awe):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.forest.burst = settings.buffer_size

    @kernel
    def end_chunk(self) -> None:
        newest, chance_weight = self.candidate, 1 / (self.chance_error() + EPSILON)
        for tree in range(self.started):
            self.weights[tree] = 1 / (self.errors[tree] + EPSILON)
        self.begin_chunk(weakest(self.weights, self.started, -1), self.members)
        self.update_members(newest, chance_weight)

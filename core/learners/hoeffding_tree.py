"""This is one Hoeffding tree (Domingos and Hulten, 2000). It never forgets."""

from awoe.core.compiled.jit import kernel
from awoe.core.config.settings import Settings
from awoe.core.learners.ensemble import Ensemble


class HoeffdingTree(Ensemble):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, trees=1)
        self.weights[0] = 1

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.forest.select(0, 1.0)
        self.forest.train(label)

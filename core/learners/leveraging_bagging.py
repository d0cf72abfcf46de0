"""This is Leveraging Bagging (Bifet, Holmes and Pfahringer, 2010), without output codes."""

from awoe.core.compiled.jit import kernel
from awoe.core.compiled.state import part
from awoe.core.config.settings import Settings
from awoe.core.learners.bagging import Bag
from awoe.core.learners.ensemble import Ensemble


class LeveragingBagging(Ensemble):
    bag: Bag = part(Bag, "bag")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, trees=settings.members)
        self.bag = Bag(settings, first_tree=0, trees=settings.members)
        self.weights[: settings.members] = 1

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.bag.learn(self.forest, label)

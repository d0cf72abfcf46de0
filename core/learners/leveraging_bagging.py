"""Leveraging Bagging (Bifet, Holmes and Pfahringer, 2010), without output codes."""

from core.compiled.jit import kernel
from core.compiled.state import part
from core.learners.bagging import Bag
from core.learners.base import Learner
from core.settings import Settings


class LeveragingBagging(Learner):
    bag: Bag = part(Bag)

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, trees=settings.members)
        self.bag = Bag(settings, first_tree=0, trees=settings.members)
        self.weights[: settings.members] = 1

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.bag.learn(self.forest, label)

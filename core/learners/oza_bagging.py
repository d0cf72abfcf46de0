"""In online bagging (Oza and Russell, 2001), each tree learns each record a Poisson(1) number of times."""

from awoe.core.checks import Count
from awoe.core.compiled.jit import kernel
from awoe.core.compiled.lanes import WIDTH, lanes, total
from awoe.core.compiled.maths import exp, scramble
from awoe.core.compiled.state import integer
from awoe.core.config.settings import Settings
from awoe.core.learners.ensemble import Ensemble

LARGEST_DRAWN_MEAN = 100.0  # A draw would lie close to a larger mean, and take as many steps.


class OzaBagging(Ensemble):
    draws: Count = integer("draws")  # This is the generator's whole state.

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, trees=settings.members)
        self.weights[: settings.members] = 1

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        for tree in range(self.members):
            self.forest.select(tree, self.poisson(1.0))
        self.forest.train(label)

    @kernel
    def poisson(self, mean: float) -> float:
        self.draws += 1
        if mean > LARGEST_DRAWN_MEAN:
            return mean
        left, chance, count = scramble(self.draws) * 2.0**-53, total(exp(lanes(-mean))) / WIDTH, 0.0
        while left >= chance > 1e-50:  # Rounding may leave the chances' sum short of one.
            left -= chance
            count += 1
            chance *= mean / count
        return count

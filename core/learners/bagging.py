"""Bagged trees learn each record a random number of times, and are replaced only when errors rise."""

import math

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.maths import scramble
from awoe.core.compiled.state import State, integer, part, real
from awoe.core.config.settings import Settings
from awoe.core.detectors.adwin import shrink_by_adwin
from awoe.core.detectors.windows import Windows
from awoe.core.learners.tree.forest import Forest

MEAN_WEIGHT = 6  # This is λ of the Poisson distribution.
_CHANCE_OF_ZERO = 0.0024787521766663585  # This is e^-λ.
_CUMULATIVE = np.cumsum([_CHANCE_OF_ZERO * MEAN_WEIGHT**k / math.factorial(k) for k in range(20)])


@inlined
def poisson(draw: int) -> int:
    """Returns the weight with this number, since the generator's whole state is a count."""
    uniform = scramble(draw) * 2.0**-53
    weight = 0
    for at in range(len(_CUMULATIVE)):
        weight += uniform >= _CUMULATIVE[at]
    return weight


class Bag(State):
    first_tree: int = integer(saved=False)
    trees: int = integer(saved=False)
    confidence: float = real(saved=False)
    draws: Count = integer("draws")
    windows: Windows = part(Windows, "windows")  # Each tree has an ADWIN.

    def __init__(self, settings: Settings, first_tree: int, trees: int) -> None:
        super().__init__()
        self.first_tree, self.trees, self.confidence = first_tree, trees, settings.drift_confidence
        self.windows = Windows(windows=trees)

    @kernel
    def learn(self, forest: Forest, label: int) -> int:
        """Replaces and returns the tree that errs most if any tree's errors rose, or else returns -1."""
        has_risen = False
        for member in range(self.trees):
            tree = self.first_tree + member
            self.windows.add(member, forest.choice(tree) != label)
            has_risen |= shrink_by_adwin(self.windows, member, self.confidence)
            self.draws += 1
            forest.select(tree, float(poisson(self.draws)))
        forest.train(label)
        if not has_risen:
            return -1
        worst = 0
        for member in range(1, self.trees):
            if self.windows.error_rate(member) > self.windows.error_rate(worst):
                worst = member
        self.windows.clear(worst)
        forest.reset(self.first_tree + worst)
        return self.first_tree + worst

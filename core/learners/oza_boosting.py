"""In online boosting (Oza and Russell, 2001), a record counts for more after each tree that gets it wrong."""

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import kernel
from awoe.core.compiled.maths import log_of
from awoe.core.compiled.state import Floats, array, integer
from awoe.core.learners.errors import EPSILON
from awoe.core.learners.oza_bagging import OzaBagging


class OzaBoosting(OzaBagging):
    records: Count = integer("records")
    right: Floats = array(np.float64, "trees", saved="right")  # This is the paper's λ_sc.
    wrong: Floats = array(np.float64, "trees", saved="wrong")  # This is its λ_sw.

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.records += 1
        mean = 1.0
        for tree in range(self.members):
            self.forest.select(tree, self.poisson(mean))
            sums = self.right if self.forest.choice(tree) == label else self.wrong
            sums[tree] += mean
            mean *= self.records / (2 * sums[tree])
        self.forest.train(label)
        is_voting = True
        for tree in range(self.members):  # As in AdaBoost.M1, it stops at the first that is mostly wrong.
            odds = (self.right[tree] + EPSILON) / (self.wrong[tree] + EPSILON)
            is_voting &= odds > 1
            self.weights[tree] = log_of(odds) if is_voting else 0.0
        self.weights[0] = max(self.weights[0], EPSILON)  # One tree must always answer.

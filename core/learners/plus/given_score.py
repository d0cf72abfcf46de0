"""Finds a field that already is the probability of one of two classes, such as another model's score."""

from typing import Annotated, Any

import numpy as np

from awoe.core.checks import Range, require
from awoe.core.compiled.jit import kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import WIDTH, any_of, greatest, is_number, least, load, store, where
from awoe.core.compiled.maths import log, log_of
from awoe.core.compiled.state import Floats, array, integer, link
from awoe.core.features.inputs import InputVector
from awoe.core.learners.plus.expert import Expert, ExpertOutput

LEAST_CHANCE = 1e-6
RETENTION = 1 - 1e-4


class GivenScore(Expert):
    """It passes on the field whose log loss has beaten a coin's by most, if any has."""

    inputs: InputVector = link(InputVector)
    gains: Floats = array(np.float64, 2, "numerics", saved="gains")  # A field may score either class.
    numeric: int = integer("numeric", holds="numerics")
    # It is 1 for the second class, -1 for the first and 0 for no field.
    sign: Annotated[int, Range(-1, 1)] = integer("sign")

    def __init__(self, learner: Any) -> None:
        super().__init__(learner, ExpertOutput("given score", is_logged=False, is_finished=True))
        self.inputs = learner.inputs

    def check(self) -> None:
        require(self.row.numerics or not self.sign, "its given score does not exist")

    def free(self, kept: Kept) -> None:
        super().free(kept)
        if not kept["classes"][:2].all():
            self.gains[:], self.sign = 0, 0
        if self.numeric < 0:
            self.numeric, self.sign = 0, 0

    @kernel
    def predict(self) -> None:
        for label in range(self.row.classes):
            self.set_output(0, label, np.nan)
        if self.inputs.classes == 2 and self.sign and 0 <= self.row.numbers[self.numeric] <= 1:
            chance = min(max(self.row.numbers[self.numeric], LEAST_CHANCE), 1 - LEAST_CHANCE)
            self.set_output(0, 0, 0.0)
            self.set_output(0, 1, self.sign * log_of(chance / (1 - chance)))

    @kernel
    def learn(self) -> None:
        row, gains, best = self.row, self.gains, 0.0
        if self.inputs.classes > 2 or not self.inputs.knows_label():
            return
        self.sign = 0
        for at in range(0, row.numerics, WIDTH):
            value = load(row.numbers, at)
            is_open = (value > 0) & (value < 1)  # A flag or a count is no score, even a good one.
            if not any_of(is_open | (load(gains, 0, at) > 0) | (load(gains, 1, at) > 0)):
                continue
            chance = least(greatest(value, LEAST_CHANCE), 1 - LEAST_CHANCE)
            for label in range(2):
                gain = log(2 * (chance if label == row.label else 1 - chance))
                gain = where(is_open, gain, where(is_number(value), least(gain, 0), 0))
                store(load(gains, label, at) * RETENTION + gain, gains, label, at)
        for numeric in range(row.numerics):
            for label in range(2):
                if gains[label, numeric] > best:
                    best, self.numeric, self.sign = gains[label, numeric], numeric, 2 * label - 1

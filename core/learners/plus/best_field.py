"""Finds the one number that best tells two classes apart, such as a score that is not a true probability.

Experts that weigh every field add a little noise to such a score. This one passes it on in its own order, by
a linear discriminant: of its log odds if it has always been a probability, or else of the number itself.
"""

from typing import Annotated, Any

import numpy as np

from awoe.core.checks import Count, Index, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import WIDTH, Lanes, any_of, greatest, is_number, least, load, store, where
from awoe.core.compiled.maths import log, log_of
from awoe.core.compiled.state import Floats, array, integer, link, real
from awoe.core.features.inputs import InputVector
from awoe.core.learners.plus.expert import Expert, ExpertOutput

AS_IT_IS, AS_LOG_ODDS = FORMS = range(2)
COUNT, MEAN, SQUARES = MEASURES = range(3)
CHOICE_PERIOD = 64  # It chooses again after this many labels.
HALF_LIFE = 128 * CHOICE_PERIOD
LEAST_CHANCE = 1e-9
MOST_LOG_ODDS = 20.0


@inlined
def _log_odds(chance: Lanes) -> Lanes:
    chance = least(greatest(chance, LEAST_CHANCE), 1 - LEAST_CHANCE)
    return log(chance / (1 - chance))


class BestField(Expert):
    inputs: InputVector = link(InputVector)
    labels: Count = integer("labels")
    # The first axis is the class.
    moments: Floats = array(np.float64, 2, len(FORMS), len(MEASURES), "numerics", saved="moments")
    is_unbounded: Floats = array(np.float64, "numerics", saved="is_unbounded")  # It has left 0 to 1.
    numeric: int = integer("numeric", holds="numerics")
    form: Annotated[int, Index(len(FORMS))] = integer("form")
    slope: float = real("slope")
    middle: float = real("middle")
    prior: float = real("prior")

    def __init__(self, learner: Any) -> None:
        super().__init__(learner, ExpertOutput("best field", is_logged=False))
        self.inputs = learner.inputs

    def check(self) -> None:
        require(self.row.numerics or self.slope == 0, "its best field does not exist")

    def free(self, kept: Kept) -> None:
        super().free(kept)
        if not kept["classes"][:2].all():
            self.moments[:], self.slope = 0, 0
        if self.numeric < 0:
            self.numeric, self.slope = 0, 0

    @kernel
    def predict(self) -> None:
        for label in range(self.row.classes):
            self.set_output(0, label, np.nan)
        if self.inputs.classes != 2 or self.slope == 0:
            return
        value = self.row.numbers[self.numeric]
        if np.isnan(value):
            value = self.middle
        elif self.form == AS_LOG_ODDS:
            chance = min(max(value, LEAST_CHANCE), 1 - LEAST_CHANCE)
            value = log_of(chance / (1 - chance))
        evidence = min(max(self.slope * (value - self.middle), -MOST_LOG_ODDS), MOST_LOG_ODDS)
        self.set_output(0, 0, 0.0)
        self.set_output(0, 1, self.prior + evidence)

    @kernel
    def _choose(self) -> None:
        best = 0.0
        for numeric in range(self.row.numerics):
            form = AS_IT_IS if self.is_unbounded[numeric] else AS_LOG_ODDS
            no, yes = self.moments[0, form], self.moments[1, form]
            counts, gap = no[COUNT, numeric] + yes[COUNT, numeric], yes[MEAN, numeric] - no[MEAN, numeric]
            variance = (no[SQUARES, numeric] + yes[SQUARES, numeric]) / counts + 1e-3 * gap * gap
            merit = gap * gap / variance * no[COUNT, numeric] * yes[COUNT, numeric] / counts
            if variance > 1e-100 and merit > best:
                best, self.numeric, self.form, self.slope = merit, numeric, form, gap / variance
                self.middle = no[MEAN, numeric] + gap / 2
                self.prior = log_of((yes[COUNT, numeric] + 1) / (no[COUNT, numeric] + 1))

    @inlined
    def _add(self, form: int, at: int, value: Lanes, is_known: Any) -> None:
        moments = self.moments[self.row.label, form]
        count = load(moments, COUNT, at)
        distance = where(is_known, value - load(moments, MEAN, at), 0)
        step = distance / (count + 1)
        store(load(moments, MEAN, at) + step, moments, MEAN, at)
        store(load(moments, SQUARES, at) + count * distance * step, moments, SQUARES, at)
        store(count + where(is_known, 1, 0), moments, COUNT, at)

    @kernel
    def learn(self) -> None:
        if self.inputs.classes > 2 or not self.inputs.knows_label():
            return
        for at in range(0, self.row.numerics, WIDTH):
            value = load(self.row.numbers, at)
            is_unbounded = where((value < 0) | (value > 1), 1, load(self.is_unbounded, at))
            store(is_unbounded, self.is_unbounded, at)
            self._add(AS_IT_IS, at, value, is_number(value))
            if any_of(is_number(value) & (is_unbounded == 0)):
                self._add(AS_LOG_ODDS, at, _log_odds(value), is_number(value) & (is_unbounded == 0))
        self.labels += 1
        if self.labels % CHOICE_PERIOD == 0:
            self._choose()
        for label in range(0 if self.labels % HALF_LIFE else 2):
            for form in range(self.moments.shape[1]):
                for numeric in range(self.row.numerics):
                    if self.moments[label, form, COUNT, numeric] > 1:
                        self.moments[label, form, COUNT, numeric] /= 2
                        self.moments[label, form, SQUARES, numeric] /= 2

"""Explains a predicted number. A feature's effect is how far the estimate falls when it is made typical."""

from typing import Any

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.state import link
from awoe.core.engine.reasons import Reasons
from awoe.core.engine.staged_explainer import StagedExplainer
from awoe.core.features.inputs import KIND
from awoe.core.features.recipes import Kind
from awoe.core.learners.regression.intervals import ESTIMATE
from awoe.core.learners.regression.linear import LinearModels


class NumberExplainer(StagedExplainer):
    linear: LinearModels = link(LinearModels)  # It knows each input's mean.

    def __init__(self, learner: Any) -> None:
        super().__init__(learner, "groups")
        self.linear = learner.linear

    @inlined
    def log_odds(self) -> float:
        """The estimate stands where a classifier has its log odds."""
        return float(self.row.outputs[ESTIMATE])

    @inlined
    def try_input(self, at: int, reasons: Reasons) -> None:
        """Names a time's hour or weekday, or an entity's history. Mean labels count as their fields."""
        value, kind, mean = self.inputs.values[at], self.inputs.recipes[at, KIND], self.linear.means[at]
        if np.isnan(value) or not Kind.NUMBER < kind < Kind.LAST_NUMBER:
            return
        self.predict_with(at, np.floor(mean + 0.5) if kind <= Kind.WEEKDAY else mean)
        reasons.offer(-1 - at, value, self.published - self.log_odds())
        self.readers.run()

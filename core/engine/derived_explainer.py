"""Explains a class by what `awoe-plus` derives from a record and its past, and by its own features."""

import math
from typing import Any

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.state import link
from awoe.core.engine.reasons import Reasons
from awoe.core.engine.staged_explainer import StagedExplainer
from awoe.core.features.inputs import COLUMN, KIND
from awoe.core.features.recipes import Kind
from awoe.core.learners.plus.logistic import Logistic


class DerivedExplainer(StagedExplainer):
    logistic: Logistic = link(Logistic)  # It knows each input's mean logarithm.

    def __init__(self, learner: Any) -> None:
        super().__init__(learner, "logistic")
        self.logistic = learner.by_name["logistic"]

    @inlined
    def has_history(self, column: int) -> bool:
        is_entity = False
        for entity in range(self.row.entities):
            is_entity |= self.row.column_of_entity[entity] == column
        return is_entity

    @inlined
    def _is_named(self, kind: int, column: int) -> bool:
        """What is known of a field's few categories is told as that field's effect."""
        row = self.row
        if kind in (Kind.NUMBER, Kind.SCORE):
            return False
        for categorical in range(row.categoricals if kind > Kind.WEEKDAY else 0):
            if row.column_of_categorical[categorical] == column:
                return self.has_history(column) or row.category_counts[categorical] > row.most_tallied
        return True

    @inlined
    def try_input(self, at: int, reasons: Reasons) -> None:
        inputs, row = self.inputs, self.row
        value, mean, whole = inputs.values[at], self.logistic.means[at], 0.0
        if np.isnan(value) or not self._is_named(inputs.recipes[at, KIND], inputs.recipes[at, COLUMN]):
            return
        self.predict_with(at, math.copysign(math.expm1(abs(mean)), mean))
        for label in range(row.classes):
            whole += row.support[label]
        for label in range(row.classes):
            row.outputs[label] = row.support[label] / whole
        reasons.offer(-1 - at, value, self.published - self.log_odds())

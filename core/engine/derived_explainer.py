"""Explains what `awoe-plus` derives from a record and its past, beside the record's own features.

Only the experts from the logistic one on read derived inputs, so only they are asked again for those.
"""

import math
from typing import Any

import numpy as np

from awoe.core.compiled.calls import Calls
from awoe.core.compiled.jit import entry, inlined
from awoe.core.compiled.state import State, link, part
from awoe.core.engine.explainer import Explainer
from awoe.core.engine.reasons import Reasons
from awoe.core.engine.word_reasons import is_text, offer_words
from awoe.core.features.inputs import COLUMN, KIND
from awoe.core.features.recipes import Kind
from awoe.core.features.row import DONE
from awoe.core.features.text import TextTerms
from awoe.core.learners.plus.logistic import Logistic


class DerivedExplainer(State):
    own: Explainer = part(Explainer)
    logistic: Logistic = part(Logistic)  # It knows each input's mean logarithm.
    terms: TextTerms = link(TextTerms)
    word_weighers: Calls = part(Calls)
    readers: Calls = part(Calls)
    predictors: Calls = part(Calls)

    def __init__(self, learner: Any, own: Explainer) -> None:
        super().__init__()
        later = [*learner.by_name.values()][[*learner.by_name].index("logistic") :]
        self.own, self.logistic = own, later[0]
        self.readers, self.predictors = Calls(later, "read"), Calls(later, "predict")
        self.terms, self.word_weighers = learner.text_terms, Calls(later, "weigh_words")
        self.word_weighers.load()
        self.readers.load()
        self.predictors.load()

    @inlined
    def is_entity(self, column: int) -> bool:
        row, is_entity = self.own.row, False
        for entity in range(row.entities):
            is_entity |= row.column_of_entity[entity] == column
        return is_entity

    @inlined
    def _is_named(self, kind: int, column: int) -> bool:
        """What is known of a field's few categories is told as that field's effect."""
        row = self.own.row
        if kind in (Kind.NUMBER, Kind.SCORE):
            return False
        for categorical in range(row.categoricals if kind > Kind.WEEKDAY else 0):
            if row.column_of_categorical[categorical] == column:
                return self.is_entity(column) or row.category_counts[categorical] > row.most_tallied
        return True

    @inlined
    def try_input(self, at: int, reasons: Reasons) -> None:
        inputs, row = self.logistic.inputs, self.own.row
        value, mean = inputs.values[at], self.logistic.means[at]
        if np.isnan(value) or not self._is_named(inputs.recipes[at, KIND], inputs.recipes[at, COLUMN]):
            return
        inputs.values[at] = math.copysign(math.expm1(abs(mean)), mean)
        self.readers.run()
        self.predictors.run()
        inputs.values[at], whole = value, 0.0
        for label in range(row.classes):
            whole += row.support[label]
        for label in range(row.classes):
            row.outputs[label] = row.support[label] / whole
        reasons.offer(-1 - at, value, self.own.published - self.own.log_odds())


@entry
def explain_derived(explainer: DerivedExplainer, reasons: Reasons) -> int:
    """Works like `explain`, but tells an entity by its history, and a text by its words."""
    own = explainer.own
    own.begin()
    offer_words(explainer.terms, explainer.word_weighers, reasons)
    for at in range(explainer.logistic.inputs.count):  # The experts still hold the record itself.
        explainer.try_input(at, reasons)
    for numeric in range(own.row.numerics):
        own.try_numeric(numeric, reasons)
    for categorical in range(own.row.categoricals):
        column = own.row.column_of_categorical[categorical]
        if not (explainer.is_entity(column) or is_text(explainer.terms, column)):
            own.try_categorical(categorical, reasons)
    return DONE

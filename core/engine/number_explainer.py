"""Explains a predicted number. A feature's effect is how far the estimate falls when it is made typical."""

from typing import Any

import numpy as np

from awoe.core.compiled.calls import Calls
from awoe.core.compiled.jit import entry, inlined
from awoe.core.compiled.state import link, part
from awoe.core.engine.explainer import Explainer
from awoe.core.engine.reasons import Reasons
from awoe.core.engine.word_reasons import is_text, offer_words
from awoe.core.features.inputs import KIND
from awoe.core.features.recipes import Kind
from awoe.core.features.row import DONE
from awoe.core.features.text import TextTerms
from awoe.core.learners.regression.intervals import ESTIMATE
from awoe.core.learners.regression.linear import LinearModels


class NumberExplainer(Explainer):
    linear: LinearModels = link(LinearModels)  # It knows each input's mean.
    terms: TextTerms = link(TextTerms)
    word_weighers: Calls = part(Calls)
    readers: Calls = part(Calls)
    predictors: Calls = part(Calls)

    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        later = [*learner.by_name.values()][[*learner.by_name].index("groups") :]
        self.linear, self.readers, self.predictors = (
            learner.linear,
            Calls(later, "read"),
            Calls(later, "predict"),
        )
        self.terms, self.word_weighers = learner.text_terms, Calls(later, "weigh_words")
        for calls in (self.readers, self.predictors, self.word_weighers):
            calls.load()

    @inlined
    def log_odds(self) -> float:
        """The estimate stands where a classifier has its log odds."""
        return float(self.row.outputs[ESTIMATE])

    @inlined
    def try_input(self, at: int, reasons: Reasons) -> None:
        """Names a time's hour or weekday, or an entity's history. Mean labels count as their fields."""
        inputs = self.linear.inputs
        value, kind = inputs.values[at], inputs.recipes[at, KIND]
        if np.isnan(value) or not Kind.NUMBER < kind < Kind.LAST_NUMBER:
            return
        inputs.values[at] = (
            np.floor(self.linear.means[at] + 0.5) if kind <= Kind.WEEKDAY else self.linear.means[at]
        )
        self.readers.run()
        self.predictors.run()
        inputs.values[at] = value
        reasons.offer(-1 - at, value, self.published - self.log_odds())
        self.readers.run()


@entry
def explain_number(explainer: NumberExplainer, reasons: Reasons) -> int:
    explainer.begin()
    offer_words(explainer.terms, explainer.word_weighers, reasons)
    for at in range(explainer.linear.inputs.count):  # The stages still hold the record itself.
        explainer.try_input(at, reasons)
    for numeric in range(explainer.row.numerics):
        explainer.try_numeric(numeric, reasons)
    for categorical in range(explainer.row.categoricals):
        if not is_text(explainer.terms, explainer.row.column_of_categorical[categorical]):
            explainer.try_categorical(categorical, reasons)
    return DONE

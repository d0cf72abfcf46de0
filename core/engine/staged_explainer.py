"""Explains the predictions of a learner that has stages: by words, by derived inputs and by its own features.

A text is told by its words' weights, since asking the model again without each would take quadratic time.
"""

from typing import Any

from awoe.core.compiled.calls import Calls
from awoe.core.compiled.jit import entry, inlined
from awoe.core.compiled.state import link, part
from awoe.core.engine.explainer import Explainer
from awoe.core.engine.reasons import Reasons
from awoe.core.features.inputs import InputVector
from awoe.core.features.row import DONE
from awoe.core.features.text import FIELD_KEYS, TextTerms


class StagedExplainer(Explainer):
    inputs: InputVector = link(InputVector)
    terms: TextTerms = link(TextTerms)
    readers: Calls = part(Calls)
    predictors: Calls = part(Calls)
    word_weighers: Calls = part(Calls)

    def __init__(self, learner: Any, first_reader: str) -> None:
        """Only the stages from that one on read derived inputs, so only they are asked again."""
        super().__init__(learner)
        later = [*learner.by_name.values()][[*learner.by_name].index(first_reader) :]
        self.inputs, self.terms = learner.inputs, learner.text_terms
        every = [Calls(later, method) for method in ("read", "predict", "weigh_words")]
        self.readers, self.predictors, self.word_weighers = every
        for calls in every:
            calls.load()

    def try_input(self, at: int, reasons: Reasons) -> None:
        raise NotImplementedError

    @inlined
    def has_history(self, column: int) -> bool:
        """Says whether the inputs that are derived from this categorical stand for it."""
        return False

    @inlined
    def predict_with(self, at: int, other: float) -> None:
        value, self.inputs.values[at] = self.inputs.values[at], other
        self.readers.run()
        self.predictors.run()
        self.inputs.values[at] = value

    @inlined
    def is_text(self, column: int) -> bool:
        found = False
        for field in range(self.terms.texts):
            found |= self.terms.columns[field] == column
        return found

    @inlined
    def offer_words(self, reasons: Reasons) -> None:
        """Offers each word as its field's value, with the effect that the weighers give it."""
        row, terms, column = self.row, self.terms, 0
        for at in range(row.word_count):
            terms.effects[at] = 0
        if row.word_count:
            self.word_weighers.run()
        for at in range(row.word_count):
            for field in range(terms.texts if row.text_words[at] < 0 else 0):
                if row.text_words[at] == -1 - row.salts[terms.columns[field]] % FIELD_KEYS:
                    column = terms.columns[field]
            reasons.offer(column, row.text_words[at], terms.effects[at])


@entry
def explain_stages(explainer: StagedExplainer, reasons: Reasons) -> int:
    """Works like `explain`."""
    explainer.begin()
    explainer.offer_words(reasons)
    for at in range(explainer.inputs.count):  # The stages still hold the record itself.
        explainer.try_input(at, reasons)
    for numeric in range(explainer.row.numerics):
        explainer.try_numeric(numeric, reasons)
    for categorical in range(explainer.row.categoricals):
        column = explainer.row.column_of_categorical[categorical]
        if not (explainer.has_history(column) or explainer.is_text(column)):
            explainer.try_categorical(categorical, reasons)
    return DONE

"""Explains a text by its words. Asking the model again without each would take quadratic time."""

from awoe.core.compiled.calls import Calls
from awoe.core.compiled.jit import inlined
from awoe.core.engine.reasons import Reasons
from awoe.core.features.text import FIELD_KEYS, TextTerms


@inlined
def is_text(terms: TextTerms, column: int) -> bool:
    found = False
    for field in range(terms.texts):
        found |= terms.columns[field] == column
    return found


@inlined
def offer_words(terms: TextTerms, weighers: Calls, reasons: Reasons) -> None:
    """Offers each word as its field's value, with the effect that the weighers give it."""
    row, column = terms.row, 0
    for at in range(row.word_count):
        terms.effects[at] = 0
    if row.word_count:
        weighers.run()
    for at in range(row.word_count):
        for field in range(terms.texts if row.text_words[at] < 0 else 0):
            if row.text_words[at] == -1 - row.salts[terms.columns[field]] % FIELD_KEYS:
                column = terms.columns[field]
        reasons.offer(column, row.text_words[at], terms.effects[at])

"""A linear model over a record's terms, trained by AdaGrad, in bounded memory.

A term gets its weights at its first label, so one that was never learnt adds nothing. Its key picks a bucket
of a few entries. In a full bucket it replaces the term that has mattered least for its age.
"""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from awoe.core.checks import ANY, COUNT, Count, Range, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept, Mask
from awoe.core.compiled.state import Floats, Records, Sizes, State, array, integer, link
from awoe.core.features.text import FIELD_KEYS, KEY_BITS, NO_WORD, TextTerms

RATE = 2.0
LEAST_SQUARES = 0.3  # It is added to a term's squared gradients, so that one label moves it only a little.
MOST_SQUARES = 20.0  # This caps past squared gradients, so that the steps never shrink to nothing.
WAYS = 8  # A bucket has so many entries.
FIRST_SIZE, MOST_SIZE = 512, 1 << 20
MEMORY_PART = 4  # It takes at most one part in so many of the model's memory.
PATIENCE = 4_096  # It asks for memory again after this many labels.
NO_ENTRY = -1
_DATES = (1 << 31) - 1
ENTRY = np.dtype([("key", np.int32), ("field", np.int32), ("used_at", np.int32), ("squares", np.float32)])


class SparseLinear(State):
    """It is empty in a model without text. An output for which memory was lacking has a score of 0."""

    terms: TextTerms = link(TextTerms)
    size: Count = integer("size")
    used: Annotated[int, Range(0, "vocabulary")] = integer("used")
    outputs: Count = integer("outputs")
    labels: Count = integer("labels")
    ask_at: Count = integer("ask_at")
    # A free one has the key 0.
    entries: Annotated[Records, {"key": COUNT, "field": ANY, "used_at": ANY}] = array(
        ENTRY, "vocabulary", saved="entries"
    )
    weights: NDArray[np.float32] = array(np.float32, "vocabulary", "term_outputs", saved="weights")

    def __init__(self, terms: TextTerms) -> None:
        super().__init__()
        self.terms, self.max_bytes = terms, 0

    def lengths(self, schema: Sizes) -> Sizes:
        return {"vocabulary": self.size, "term_outputs": self.outputs}

    def make_room_for(self, outputs: int, spare_bytes: int) -> None:
        """Its owner calls this from `make_room`. With more outputs, fewer terms may fit."""
        if not (self.terms.texts and self._is_due(outputs)):
            return
        held = self.size * (ENTRY.itemsize + self.outputs * self.weights.itemsize)
        allowed = min(held + max(spare_bytes, 0) // 2, max(self.max_bytes // MEMORY_PART, held))
        is_crowded = 4 * self.used >= 3 * self.size
        wanted = min(max(self.size * (1 + is_crowded), FIRST_SIZE), MOST_SIZE)
        size = min(wanted, allowed // (ENTRY.itemsize + outputs * self.weights.itemsize) // WAYS * WAYS)
        if size != self.size:
            self._resize(size)
        if size < wanted or size == MOST_SIZE:
            self.ask_at = self.labels + PATIENCE
        self.outputs = outputs
        self.grow({"term_outputs": outputs})

    def _is_due(self, outputs: int) -> bool:
        return outputs > self.outputs or (4 * self.used >= 3 * self.size and self.labels >= self.ask_at)

    def _resize(self, size: int) -> None:
        """Where a bucket overflows, the terms with the greatest gradients stay."""
        held = np.flatnonzero(self.entries["key"])
        buckets = self.entries["key"][held].astype(np.int64) * (size // WAYS) >> KEY_BITS
        order = np.lexsort((-self.entries["squares"][held], buckets))
        held, buckets = held[order], buckets[order]
        ways = np.arange(len(held)) - np.searchsorted(buckets, buckets)
        fits = ways < min(WAYS, size)
        places, held = (WAYS * buckets + ways)[fits], held[fits]
        for name in ("entries", "weights"):
            old = getattr(self, name)
            new = self.fields[name].allocate((size, *old.shape[1:]))
            new[places] = old[held]
            setattr(self, name, new)
        self.size, self.used = size, len(held)

    def check(self) -> None:
        require(self.size % WAYS == 0, "its table of terms has a wrong size")

    def keep_outputs(self, is_kept: Mask) -> None:
        places = np.flatnonzero(is_kept[: self.outputs])
        self.select_places({"term_outputs": places})
        self.outputs = len(places)

    def free(self, kept: Kept) -> None:
        row = self.terms.row
        dropped = 1 + row.salts[: row.columns][~kept["columns"]] % FIELD_KEYS
        self.entries["key"][np.isin(self.entries["field"], dropped)] = 0
        self._resize(self.size * bool(kept["texts"].any()))

    @inlined
    def has_room(self, outputs: int) -> bool:
        is_crowded = 4 * self.used >= 3 * self.size and self.labels >= self.ask_at
        return not (self.terms.texts and (outputs > self.outputs or is_crowded))

    @inlined
    def _bucket(self, key: int) -> int:
        return WAYS * (key * (self.size // WAYS) >> KEY_BITS)

    @inlined
    def _find(self, key: int) -> int:
        first = self._bucket(key)
        for entry in range(first, min(first + WAYS, self.size)):
            if self.entries[entry]["key"] == key:
                return entry
        return NO_ENTRY

    @inlined
    def _open(self, key: int) -> int:
        first = self._bucket(key)
        chosen, least = first, np.inf
        for entry in range(first, first + WAYS):
            own = self.entries[entry]
            if not own["key"]:
                chosen = entry
                self.used += 1
                break
            worth = own["squares"] / (1 + ((self.labels - own["used_at"]) & _DATES))
            if worth < least:
                chosen, least = entry, worth
        self.entries[chosen]["key"], self.entries[chosen]["squares"] = key, 0
        for output in range(self.outputs):
            self.weights[chosen, output] = 0
        return chosen

    @kernel
    def score(self, scores: Floats) -> None:
        for output in range(len(scores)):
            scores[output] = 0
        for at in range(self.terms.count):
            entry, value = self._find(self.terms.terms[at]["key"]), self.terms.terms[at]["value"]
            for output in range(0 if entry == NO_ENTRY else self.outputs):
                scores[output] += value * self.weights[entry, output]

    @kernel
    def step(self, misses: Floats) -> None:
        """`misses` are the loss's gradients by score, negated. A term has one sum of squares for all."""
        self.labels += 1
        whole = 0.0
        for output in range(self.outputs):
            whole += misses[output] * misses[output]
        for at in range(self.terms.count if self.size else 0):
            term = self.terms.terms[at]
            entry, value = self._find(term["key"]), term["value"]
            entry = self._open(term["key"]) if entry == NO_ENTRY else entry
            own = self.entries[entry]
            own["field"], own["used_at"] = term["field"], self.labels & _DATES
            own["squares"] = min(own["squares"] + value * value * whole, MOST_SQUARES)
            step = RATE * value / math.sqrt(own["squares"] + LEAST_SQUARES)
            for output in range(self.outputs):
                self.weights[entry, output] += step * misses[output]

    @kernel
    def weigh_words(self, direction: Floats) -> None:
        """Adds to `terms.effects` how far each word moves the scores along `direction`."""
        terms = self.terms
        for at in range(terms.count):
            term, effect = terms.terms[at], 0.0
            entry = NO_ENTRY if term["word"] == NO_WORD else self._find(term["key"])
            if entry != NO_ENTRY:
                for output in range(self.outputs):
                    effect += term["value"] * self.weights[entry, output] * direction[output]
                terms.effects[term["word"]] += effect / 2
                terms.effects[term["other"]] += effect / 2

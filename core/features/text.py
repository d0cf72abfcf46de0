"""Turns a record with free text into *terms*: hashed words, prefixes, pairs of words and other fields.

`Row.text_words` has, for each text field, its *field key* negated and then the hashes of its words or tags. A
tag has no prefix, and is in no pair. These hashes wait with the record. A model without text has no terms.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np

from awoe.core.checks import Range
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept, Mask
from awoe.core.compiled.maths import scramble
from awoe.core.compiled.state import Floats, Ints, Records, Sizes, array, integer, link, scratch
from awoe.core.features.entity_store import NO_KEY, EntityStore
from awoe.core.features.marks import cache_marked, marked, next_marked, read_marked
from awoe.core.features.row import Row
from awoe.core.features.stage import Stage
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation, within
from awoe.core.records.words import MOST_WORDS, PREFIX_BITS

MOST_TAGS = 256  # So many of a record's tags in one field are read.
# Each group of terms is scaled to this length, so that a long text does not drown the rest.
WORDS_LENGTH, PAIRS_LENGTH, FIELDS_LENGTH = 1.0, 0.7, 0.6
KEY_BITS = 31
FIELD_KEYS = (1 << KEY_BITS) - 1  # A field's key is 1 plus its salt modulo this.
NO_WORD = -1
TERM = np.dtype(
    [
        ("key", np.int32),  # It is positive.
        ("field", np.int32),  # This is its field's key.
        ("word", np.int32),  # Its words first stand at these places in `Row.text_words`.
        ("other", np.int32),
        ("value", np.float64),
    ]
)


class TextTerms(Stage):
    entity_store: EntityStore = link(EntityStore)
    texts: Annotated[int, Range(0, "columns")] = integer("texts")
    columns: Ints = array(np.int32, "texts", saved="columns", holds="columns")

    count: int = integer(saved=False)
    terms: Records = scratch(TERM, "terms")  # They are distinct.
    slot_count: int = integer(saved=False)
    slots: Ints = scratch(np.int32, "term_slots")  # This hash set has the terms' places.
    firsts: Ints = scratch(np.int32, "words")  # Each word first stands at this place.
    effects: Floats = scratch(np.float64, "words")  # An expert adds each word's here, to explain it.

    def __init__(self, row: Row, entity_store: EntityStore) -> None:
        super().__init__(row)
        self.entity_store = entity_store

    def lengths(self, schema: Sizes) -> Sizes:
        words = self.texts * (1 + MOST_WORDS + MOST_TAGS)
        terms = 3 * words + schema["columns"] + 1 if words else 0
        sizes = {"texts": self.texts, "words": words, "terms": terms, "term_slots": 2 * terms}
        return sizes | {"cached_features": words + (words > 0)}

    def add_field(self, column: int) -> None:
        self.grow({"texts": self.texts + 1})
        self.columns[self.texts] = column
        self.texts += 1

    def kept_axes(self, kept: Kept) -> Mapping[str, Mask]:
        return {"texts": kept["columns"][self.columns[: self.texts]]}

    def free(self, kept: Kept) -> None:
        super().free(kept)
        self.texts = int(kept["texts"].sum())

    def check_cached(self, reader: CachedReader) -> None:
        reader.next_several(within(read_marked(reader), self.lengths(self.row.schema())["words"]), 0)

    def translate_cached(
        self, old: Self, reader: CachedReader, translation: Translation
    ) -> CachedFeatures | None:
        """The words stay if their field is a text here too."""
        counts = read_marked(reader)
        words = reader.next_several(counts, counts.max())
        if not self.texts:
            return None
        heads = np.maximum.accumulate(np.where(words < 0, np.arange(words.shape[1]), 0), axis=1)
        own = 1 + self.row.salts[self.columns[: self.texts]] % FIELD_KEYS
        is_kept = np.isin(-np.take_along_axis(words, heads, axis=1), own) & ~np.isnan(words)
        return CachedFeatures.joined([marked(is_kept.sum(axis=1)), CachedFeatures(words, is_kept)])

    @kernel
    def _add(self, field: int, hashed: int, word: int, other: int) -> int:
        """Returns the term's place, which it may have had before."""
        key = max(scramble(hashed ^ field << 32) & FIELD_KEYS, 1)
        slot = key * self.slot_count >> KEY_BITS
        while self.slots[slot] >= 0:
            if self.terms[self.slots[slot]]["key"] == key:
                return int(self.slots[slot])
            slot = slot + 1 if slot + 1 < self.slot_count else 0
        term, self.slots[slot] = self.terms[self.count], self.count
        term["key"], term["field"], term["word"], term["other"] = key, field, word, other
        self.count += 1
        return self.count - 1

    @kernel
    def _scale(self, first: int, length: float) -> None:
        value = length / math.sqrt(max(self.count - first, 1))
        for at in range(first, self.count):
            self.terms[at]["value"] = value

    @inlined
    def _add_fields(self) -> None:
        """A number counts by its size, with two sizes to a doubling."""
        row = self.row
        self._add(0, 1, NO_WORD, NO_WORD)
        for categorical in range(row.categoricals):
            column = row.column_of_categorical[categorical]
            if self.entity_store.keys[column] != NO_KEY:
                field = 1 + row.salts[column] % FIELD_KEYS
                self._add(field, self.entity_store.keys[column], NO_WORD, NO_WORD)
        for numeric in range(row.numerics):
            if abs(row.numbers[numeric]) > 0:
                size = int(np.float64(row.numbers[numeric]).view(np.int64)) >> 51
                self._add(1 + row.salts[row.column_of_numeric[numeric]] % FIELD_KEYS, size, NO_WORD, NO_WORD)
        self._scale(0, FIELDS_LENGTH)

    @inlined
    def _add_text(self, head: int) -> int:
        """Returns where the next field's words begin."""
        words, first, end = self.row.text_words, self.count, head + 1
        field, prefixes = -int(words[head]), (1 << PREFIX_BITS) - 1
        while end < self.row.word_count and words[end] >= 0:
            hashed = int(words[end])
            term = self.terms[self._add(field, hashed, end, end)]
            self.firsts[end] = end if term["word"] == NO_WORD else term["word"]  # Two keys may collide.
            if hashed & prefixes:
                self._add(field, hashed & prefixes, end, end)
            end += 1
        self._scale(first, WORDS_LENGTH)
        first, before, place = self.count, 0, NO_WORD
        for at in range(head + 1, end):
            hashed = int(words[at])
            if hashed & prefixes:  # The first word is paired with the text's start.
                own = self.firsts[at]
                self._add(field, scramble(before + 1) + hashed, own, place if before else own)
                before, place = hashed, own
        self._scale(first, PAIRS_LENGTH)
        return end

    @kernel
    def read(self) -> None:
        row, head = self.row, 0
        if not self.texts:
            return
        if row.is_late:
            row.word_count = next_marked(row)
            for at in range(row.word_count):
                row.text_words[at] = row.next_cached()
        self.count, self.slot_count = 0, 2 * (3 * row.word_count + row.columns + 1)
        for slot in range(self.slot_count):
            self.slots[slot] = -1
        self._add_fields()
        while head < row.word_count:
            head = self._add_text(head)

    @kernel
    def arrive(self) -> None:
        row = self.row
        if self.texts and row.will_wait:
            cache_marked(row, row.word_count)
            for at in range(row.word_count):
                row.cache_feature(row.text_words[at])

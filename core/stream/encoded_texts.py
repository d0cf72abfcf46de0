"""The words and tags of a batch's text fields. A field is split only once some model takes it as text."""

from collections.abc import Sequence

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Longs, State, scratch
from awoe.core.features.text import FIELD_KEYS
from awoe.core.model.cells import known_token
from awoe.core.model.codebook import Codebook
from awoe.core.model.int_map import NOT_FOUND
from awoe.core.model.texts import FLAG_SIGHTINGS, flag_name, split_text
from awoe.core.records.batch import filled
from awoe.core.records.values import Value
from awoe.core.records.words import PREFIX_BITS, words_of

_WORDS, _TAGS = range(2)
_LOW_BITS = 8 + PREFIX_BITS


class EncodedTexts(State):
    """A tag is known by the token of its flag's name."""

    starts: Longs = scratch(np.int64, "fields")  # A field's first row stands here in `bounds`, unless -1.
    # A cell's words and tags start here, and end where the next cell's start.
    bounds: Longs = scratch(np.int64, "cells", 2)
    hashes: Longs = scratch(np.int64, "words")
    tags: Longs = scratch(np.int64, "tags")

    def __init__(self, fields: int) -> None:
        super().__init__()
        self.starts = filled(fields, -1)

    def clear(self) -> None:
        self.starts[:] = -1
        self.bounds, self.hashes, self.tags = self.bounds[:0], self.hashes[:0], self.tags[:0]

    def add(self, field: int, name: str, column: Sequence[Value], has_words: bool) -> None:
        """Without `has_words` only the tags are read, which is all that the paper's learners can use."""
        tags, texts = zip(*(split_text(one) if type(one) is str else ((), "") for one in column), strict=True)
        bounds = np.zeros((len(column) + 1, 2), np.int64)
        bounds[:] = len(self.hashes), len(self.tags)
        if has_words and any(texts):
            words = words_of(texts)
            bounds[:, _WORDS] += words.bounds
            self.hashes = np.concatenate([self.hashes, words.hashes])
        if any(tags):
            bounds[1:, _TAGS] += np.cumsum(list(map(len, tags)))
            self.tags = np.append(
                self.tags, [known_token(flag_name(name, one)) for own in tags for one in own]
            )
        self.starts[field], self.bounds = len(self.bounds), np.concatenate([self.bounds, bounds])

    @kernel
    def write(self, row: int, field: int, model: Codebook, column: int) -> bool:
        """Puts a cell's words and flags in the row buffer. Returns whether the model must grow first."""
        buffer, cell, must_grow = model.row, self.starts[field] + row, False
        first, end = self.bounds[cell, _TAGS], self.bounds[cell + 1, _TAGS]
        for at in range(first, end):
            flag = model.column_of(self.tags[at])
            if flag != NOT_FOUND and model.columns[flag]["numeric"] >= 0:
                buffer.values[model.columns[flag]["numeric"]] = 1
            elif flag == NOT_FOUND and model.columns[column]["takes_flags"]:
                must_grow |= model.field_admission.candidates.get(self.tags[at]) >= FLAG_SIGHTINGS - 1
        if len(buffer.text_words):
            self._append(model, -1 - buffer.salts[column] % FIELD_KEYS)
            for at in range(self.bounds[cell, _WORDS], self.bounds[cell + 1, _WORDS]):
                self._append(model, self.hashes[at])
            for at in range(first, end):
                self._append(model, self.tags[at] >> _LOW_BITS << PREFIX_BITS)
        return must_grow

    @inlined
    def _append(self, model: Codebook, word: int) -> None:
        model.row.text_words[model.row.word_count] = word
        model.row.word_count += 1

    @inlined
    def has_words(self, row: int, field: int) -> bool:
        cell = self.starts[field] + row
        is_split = self.starts[field] >= 0
        return bool(
            is_split
            and self.bounds[cell + 1, _WORDS] - self.bounds[cell, _WORDS] + self.count_tags(row, field)
        )

    @inlined
    def count_tags(self, row: int, field: int) -> int:
        cell = self.starts[field] + row
        return int(self.bounds[cell + 1, _TAGS] - self.bounds[cell, _TAGS])

    @kernel
    def sight_tags(self, row: int, field: int, model: Codebook, column: int) -> None:
        cell = self.starts[field] + row
        for at in range(self.bounds[cell, _TAGS], self.bounds[cell + 1, _TAGS]):
            flag = model.column_of(self.tags[at])
            if flag != NOT_FOUND:
                model.field_admission.use(flag)
            elif model.columns[column]["takes_flags"]:
                model.field_admission.sight(self.tags[at])


def word_in(name: str, text: str, hashed: int) -> str | None:
    """Returns the word or tag of this field's value that has this hash, in the form in which it was read."""
    tags, rest = split_text(text)
    for tag in tags:
        if known_token(flag_name(name, tag)) >> _LOW_BITS << PREFIX_BITS == hashed:
            return tag
    words = words_of([rest])
    return next((words.letters[start:end] for start, end in words.spans[words.hashes == hashed]), None)

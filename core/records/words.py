"""Splits texts into words, which kernels know by their hashes. Stored models depend on these hashes.

A *word* is a run of letters and digits, or one symbol. In a script without spaces it is each character with
the next. Its *prefix* is its first four letters, two Korean syllables or one unspaced character.
"""

import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import entry
from awoe.core.compiled.maths import scramble
from awoe.core.compiled.state import Ints, Longs

MOST_WORDS = 1_024  # Of a longer text, the first and the last half as many are read.
PREFIX_BITS = 25  # A word's hash has 53 bits. These low ones are its prefix's, and are never all 0.
_MOST_LETTERS = 16 * MOST_WORDS
_PHRASE_WORDS, _PHRASE_LETTERS = 3, 512
# These are Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]"
_UNSPACED_RUN = re.compile(rf"{_UNSPACED}(?:.{{0,8}}?{_UNSPACED}){{4}}", re.DOTALL)
_HAS_LETTER = re.compile(r"[^\W\d_]").search
_UNKNOWN, _GAP, _SYMBOL, _CHARACTER, _LETTER, _SYLLABLE = range(6)


class Words(NamedTuple):
    hashes: Longs
    bounds: Longs  # Text n has the words from bounds[n] up to bounds[n + 1].
    spans: Ints  # Each word starts and ends at these places in `letters`.
    letters: str  # These are all the texts, as they were read.


def is_phrase(text: str) -> bool:
    """Says whether it has three words with spaces between, or five characters of a script without them."""
    start = text[:_PHRASE_LETTERS]
    if len(parts := start.split()) >= _PHRASE_WORDS and len([*filter(_HAS_LETTER, parts)]) >= _PHRASE_WORDS:
        return True
    return not start.isascii() and bool(_UNSPACED_RUN.search(start))


def words_of(texts: Sequence[str]) -> Words:
    folded = list(map(_folded, texts))
    letters, kinds = "".join(folded), _kinds()
    for letter in () if letters.isascii() else set(letters):
        kinds[ord(letter)] = kinds[ord(letter)] or _kind_of(letter)
    points = np.frombuffer(letters.encode("utf-32-le", "surrogatepass"), np.uint32)
    most = min(len(points), len(texts) * MOST_WORDS + max(map(len, folded), default=0))
    hashes, spans = np.empty(most, np.int64), np.empty((most, 2), np.int32)
    bounds = np.array([0, *map(len, folded)], np.int64)
    _split(points, kinds, hashes, spans, bounds)
    return Words(hashes[: bounds[-1]], bounds, spans[: bounds[-1]], letters)


def _folded(text: str) -> str:
    if len(text) > _MOST_LETTERS:
        text = f"{text[: _MOST_LETTERS // 2]} {text[-_MOST_LETTERS // 2 :]}"
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


@functools.cache
def _kinds() -> NDArray[np.uint8]:
    """Returns the kind of each code point. Those past ASCII are filled in as they are met."""
    kinds = np.zeros(0x110000, np.uint8)
    kinds[:128] = [_kind_of(chr(point)) for point in range(128)]
    return kinds


def _kind_of(letter: str) -> int:
    category = unicodedata.category(letter)
    if category in ("So", "Sc") or letter in "?!":
        return _SYMBOL
    if category[0] not in "LMN" or "\ufe00" <= letter <= "\ufe0f":  # Those only choose an emoji's look.
        return _GAP
    if re.match(_UNSPACED, letter):
        return _CHARACTER
    return _SYLLABLE if "\uac00" <= letter <= "\ud7a3" else _LETTER


@entry
def _split(
    points: NDArray[np.uint32], kinds: NDArray[np.uint8], hashes: Longs, spans: Ints, bounds: Longs
) -> None:
    """`bounds` comes with each text's length after a 0."""
    count = at = 0
    for text in range(1, len(bounds)):
        end, first = at + bounds[text], count
        while at < end:
            kind, start = kinds[points[at]], at
            at += 1
            if kind == _GAP:
                continue
            while kind >= _LETTER and at < end and kinds[points[at]] >= _LETTER:
                at += 1
            stop = at + (kind == _CHARACTER and at < end and kinds[points[at]] == _CHARACTER)
            prefix_stop, word, prefix = min(at, start + (2 if kind == _SYLLABLE else 4)), 0, 0
            for place in range(start, stop):
                word = scramble(word + points[place])
                prefix = word if place < prefix_stop else prefix
            hashes[count] = word >> PREFIX_BITS << PREFIX_BITS | prefix & ((1 << PREFIX_BITS) - 1) | 1
            spans[count, 0], spans[count, 1] = start, stop
            count += 1
        excess = count - first - MOST_WORDS
        if excess > 0:
            count -= excess
            for place in range(first + MOST_WORDS // 2, count):
                hashes[place] = hashes[place + excess]
                spans[place, 0], spans[place, 1] = spans[place + excess, 0], spans[place + excess, 1]
        bounds[text] = count

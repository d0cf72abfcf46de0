"""Kernels read values as cells. A cell is a number and a token, because a model may take it as either.

A number has no token. Text, a boolean or a huge integer has one, and its number is what it parses as.
That of a mark for "missing" is NaN.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from math import inf, nan

import numpy as np

from awoe.core.compiled.state import Floats, Longs
from awoe.core.config.limits import is_longer
from awoe.core.records.batch import distinct_of
from awoe.core.records.tokens import NO_TOKEN, token_of
from awoe.core.records.values import (
    EXACT_INTEGERS,
    MISSING_MARKS,
    UNPARSED,
    Value,
    is_missing,
    number_of,
    text_of,
)

TOO_LONG = inf  # It replaces UNPARSED for a text that is too long to be a category of its own.
_MISSING = (nan, NO_TOKEN)
_REMEMBERED_LETTERS = 64

known_token = lru_cache(maxsize=1 << 15)(token_of)  # Names are short, and recur.


def cell_of(value: Value, category_bytes: int) -> tuple[float, int]:
    if type(value) is str and len(value) <= _REMEMBERED_LETTERS:
        return _known_text_cell(value, category_bytes)
    if value is None or is_missing(value):
        return _MISSING
    if type(value) is float or (type(value) is int and abs(value) < EXACT_INTEGERS):
        return value, NO_TOKEN
    return _text_cell(text_of(value), category_bytes)


def _text_cell(text: str, category_bytes: int) -> tuple[float, int]:
    number = nan if text in MISSING_MARKS and len(text) <= category_bytes else number_of(text)
    return TOO_LONG if number == UNPARSED and is_longer(text, category_bytes) else number, token_of(text)


_known_text_cell = lru_cache(maxsize=1 << 15)(_text_cell)


def label_token(label: Value) -> int:
    if label is None:
        return NO_TOKEN
    text = label if type(label) is str else text_of(label)
    return known_token(text) if len(text) <= _REMEMBERED_LETTERS else token_of(text)


def cells_of(column: Sequence[Value], category_bytes: int) -> tuple[Floats, Longs]:
    distinct, places = distinct_of(column)
    numbers, tokens = zip(*map(cell_of, distinct, repeat(category_bytes)), _MISSING, strict=True)
    return np.array(numbers, np.float64).take(places), np.array(tokens, np.int64).take(places)

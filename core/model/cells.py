"""Kernels read values as cells. A cell is a number and a token, because a model may take it as either.

A number has no token. Text, a boolean or a huge integer has one, and its number is what it parses as.
That of a mark for "missing" is NaN.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from math import inf, nan
from operator import itemgetter
from struct import Struct
from typing import Any

import numpy as np

from awoe.core.compiled.state import Floats, Longs
from awoe.core.config.limits import is_longer
from awoe.core.records.tokens import NO_TOKEN, token_of
from awoe.core.records.values import (
    EXACT_INTEGERS,
    MISSING_MARKS,
    UNPARSED,
    Value,
    is_missing,
    number_of,
    plain_class,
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


def label_tokens(label: Value) -> tuple[int, int]:
    """Returns the tokens of a label as it is spelt and in its plain spelling. An empty text is no label."""
    if label is None or label == "":
        return NO_TOKEN, NO_TOKEN
    text = text_of(label)
    return (_known_label_tokens if len(text) <= _REMEMBERED_LETTERS else _label_tokens)(text)


def _label_tokens(text: str) -> tuple[int, int]:
    return token_of(text), token_of(plain_class(text))


_known_label_tokens = lru_cache(maxsize=1 << 12)(_label_tokens)


def cells_of(column: Sequence[Value], category_bytes: int) -> tuple[Floats, Longs]:
    distinct, places = distinct_of(column)
    numbers, tokens = zip(*(cell_of(value, category_bytes) for value in distinct), _MISSING, strict=True)
    return np.array(numbers, np.float64).take(places), np.array(tokens, np.int64).take(places)


def distinct_of(column: Sequence[Any]) -> tuple[list[Any], Longs]:
    """Returns the distinct values, and each row's place among them. Booleans may come back as their texts."""
    known = defaultdict[Any, int](count().__next__)
    # With several, an itemgetter makes no call for each. It has no tuple to give for fewer.
    found = itemgetter(*column)(known) if len(column) > 1 else [known[one] for one in column]
    places = np.frombuffer(Struct(f"{len(column)}q").pack(*found), np.int64)
    if (0 in known or 1 in known) and bool in (kinds := set(map(type, column))) and kinds & {int, float}:
        return distinct_of([text_of(one) if type(one) is bool else one for one in column])
    return list(known), places

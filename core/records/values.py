"""This module says what one value means as a number or as a text, and when it is missing."""

import re
from math import inf, isfinite

Value = float | int | str | bool | None
Label = str | int | float | bool  # Only a regressor takes a float.
Id = str | int
Key = bytes | None

UNREADABLE_LABEL = "?"  # A refused row has this in place of its label, so that refused labels can be counted.
UNPARSED = -inf  # This stands for a text that is not a number.
EXACT_INTEGERS = 2**53  # As a category, a larger whole number counts to its last digit, which a float loses.
# Each is missing in a numeric feature, and a category like any other among categories.
MISSING_MARKS = frozenset(
    {"", " ", "?", "-", "--", ".", r"\N", "#N/A", "<NA>", "NaN", "nan", "NAN", "Null", "None", "Missing"}
    | {
        spelling
        for mark in ("n/a", "na", "null", "none", "nil", "missing")
        for spelling in (mark, mark.upper())
    }
)
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and not isfinite(value))


def number_of(value: str | float) -> float:
    if isinstance(value, bool):
        return UNPARSED
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return UNPARSED
    return number if isfinite(number) else UNPARSED


def text_of(value: str | float) -> str:
    """Returns what identifies a class, a category or an id. 1, 1.0 and "1" are the same."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def plain_class(text: str) -> str:
    """Returns what the spellings of one class share. For example, true and "1.0" are both 1."""
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else {"true": "1", "false": "0"}.get(text, text)


def label_of(text: str) -> Label:
    """Returns the label that an option's text most likely stands for."""
    if text in ("true", "false"):
        return text == "true"
    is_whole = text.removeprefix("-").isdecimal() and str(int(text)) == text
    return int(text) if is_whole else text

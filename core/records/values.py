"""This module says what one value means as a number or as a text, and when it is missing."""

import re
import unicodedata
from decimal import Decimal
from math import inf, isfinite

from awoe.core.records.numerals import MAY_BE_NUMERAL, read_lone_numeral, unit_of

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
# Each is no label. Other marks, such as NA and None, are fair names for classes.
NO_LABEL = frozenset({"", "?", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", r"\N"})
_WHOLE = re.compile(r"(?:\+|(?=-?[0-9]))(-?[0-9]+)(?:\.0*)?")
# A code may look like 12e3, so an exponent counts only in the forms that programs write.
_SCIENTIFIC = re.compile(r"[-+]?[0-9](?:\.[0-9]+[eE][-+]?|[eE]\+|E-)[0-9]{1,2}")
_OTHER_NAMES = {"true": "1", "false": "0", "-0": "0"}
_CODE = re.compile(r"0[0-9]+")
_LONG_CODE = re.compile(r"-?[0-9]{16,}")


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and not isfinite(value))


def number_of(value: str | float) -> float:
    if isinstance(value, bool):
        return UNPARSED
    if type(value) is str and not (value.replace(".", "", 1).isdigit() or MAY_BE_NUMERAL.fullmatch(value)):
        return UNPARSED
    try:
        number = float(value)
    except OverflowError:
        return UNPARSED
    except ValueError:
        number = UNPARSED if (read := read_lone_numeral(str(value))) is None else read
    return number if isfinite(number) else UNPARSED


def text_of(value: str | float) -> str:
    """Returns what identifies a class, a category or an id. 1, 1.0 and "1" are the same."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_padded(text: str) -> bool:
    """Says whether it is a whole number with a leading zero, as only codes are."""
    return bool(_CODE.fullmatch(text))


def is_too_exact(text: str) -> bool:
    """Says whether it is a whole number whose last digits a float would lose."""
    return bool(_LONG_CODE.fullmatch(text)) and abs(float(text)) >= EXACT_INTEGERS


def typed_like(value: Value) -> Value:
    """Returns a value of the type that this one gives a new feature. Money is a number, and a code a text."""
    if type(value) is int and abs(value) >= EXACT_INTEGERS:
        return ""
    return 0.0 if type(value) is str and unit_of(value) else value


def plain_text(text: str) -> str:
    """Returns what the spellings of one id share. Spaces around it go, and +1, 1.0 and 1e+00 are all 1."""
    text = text.strip(" \t\r\n")
    whole = _WHOLE.fullmatch(f"{Decimal(text):f}" if _SCIENTIFIC.fullmatch(text) else text)
    return whole[1] if whole else text


def plain_class(text: str) -> str:
    """Returns what the spellings of one class share. They are those of an id, and true is 1 too."""
    text = plain_text(unicodedata.normalize("NFC", text.strip()))
    return _OTHER_NAMES.get(text.lower(), text)


def is_clean_label(text: str) -> bool:
    return text == text.strip() and text not in NO_LABEL


def label_of(text: str) -> Label:
    """Returns the label that an option's text most likely stands for."""
    if text in ("true", "false"):
        return text == "true"
    is_whole = text.removeprefix("-").isdecimal() and str(int(text)) == text
    return int(text) if is_whole else text

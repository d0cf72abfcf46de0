"""This module says what the text of one cell means."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice

from awoe.core.records.numerals import MARKS, TYPOGRAPHY, read_numeral
from awoe.core.records.values import NO_LABEL, is_padded, is_too_exact, plain_text

Category = str | bool

MARK_IN_DOUBT = "may be a decimal or be in the thousands: give --decimal-mark point or --decimal-mark comma"
BLANKS = frozenset({"", "?"})
NO_NUMBER = NO_LABEL | {"NA", "None", "-"}  # Each of these is a fair name for a category or a class.
TYPING_CELLS = 1_000  # So many cells tell a column's type, or the decimal mark.
MOST_DIGITS = 18  # A whole number with more digits stays text.
WHOLE_NUMBER = rf"(0|-?[1-9][0-9]{{0,{MOST_DIGITS - 1}}})(?:[.,](?:0|00|0000+))?"
# As a category, a code or an id, any cell but these is just its text.
NOT_ITS_TEXT = rf"[^ -~]|^ | $|^(?i:|\?|true|false|{WHOLE_NUMBER})$"

_BOOLEANS = {"true": True, "false": False}
_WITH_A_UNIT = re.compile(r"\W{0,3}\d[\d., ]*(?:\W{1,3}|\s\S{1,12})")  # It matches 5°, 5+ and 5 kg.
_GROUPED_PRICE = re.compile(r"[-+( ]*[$£¥₹][-( ]*\d+,")
_DIGITS = re.compile(r"[0-9]+")
_PADDED_SHARE = 0.01  # Fewer numbers with a leading zero are slips of the hand.


def clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def as_number(cell: str, mark: str) -> float | None:
    """Returns NaN for a missing value, and None for text that is no number with this decimal mark."""
    return math.nan if cell.strip().translate(TYPOGRAPHY) in NO_NUMBER else read_numeral(cell, mark)


def is_number(cell: str) -> bool:
    return cell.strip() not in NO_NUMBER and any(read_numeral(cell, mark) is not None for mark in MARKS)


def are_codes(numbers: Collection[str]) -> bool:
    """Says whether a column's numbers have leading zeros, or more digits than a float holds."""
    texts = [cell.strip() for cell in numbers]
    if sum(map(is_padded, texts)) >= _PADDED_SHARE * len(texts) and all(map(_DIGITS.fullmatch, texts)):
        return True
    return 2 * sum(map(is_too_exact, texts)) > len(texts)


def shown_mark(texts: Iterable[str]) -> str | None:
    """Returns the decimal mark of most of the first cells that can be read in only one way."""
    readings = (_marks_of(cell) for cell in texts)
    votes = Counter(islice((marks[0] for marks in readings if len(marks) == 1), TYPING_CELLS))
    return max(MARKS, key=votes.__getitem__) if votes else None


def _marks_of(cell: str) -> list[str]:
    """The comma of $1,234 groups thousands, wherever the sign of a dollar, pound, yen or rupee leads."""
    marks = [mark for mark in MARKS if as_number(cell, mark) is not None]
    return ["."] if marks[1:] and _GROUPED_PRICE.match(cell) else marks


def has_unknown_unit(cell: str) -> bool:
    return bool(_WITH_A_UNIT.fullmatch(cell.strip()))


def as_category(cell: str) -> Category | None:
    text = clean(cell)
    return None if text in BLANKS else _BOOLEANS.get(text.lower(), text)


def as_whole_number(cell: str) -> int | None:
    """1 and 1.0 are one class or id. 01 is a code, and stays text."""
    match = re.fullmatch(WHOLE_NUMBER, cell.strip())
    return int(match[1]) if match else None


def as_label(cell: str) -> Category | int | None:
    """+1 is the class 1, though as a category or an id it may be a telephone number."""
    has_sign_or_exponent = "+" in cell or "e" in cell.lower()
    number = as_whole_number(plain_text(cell) if has_sign_or_exponent else cell)
    return as_category(cell) if number is None else number

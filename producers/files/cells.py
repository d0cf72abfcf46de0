"""This module says what the text of one cell means."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice

Category = str | bool

MARKS = ".,"  # These are the two decimal marks.
MARK_IN_DOUBT = "may be a decimal or be in the thousands: give --decimal-mark point or --decimal-mark comma"
BLANKS = frozenset({"", "?"})
NO_LABEL = BLANKS | {"N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", r"\N"}
NO_NUMBER = NO_LABEL | {"NA", "None", "-"}  # Each of these is a fair name for a category or a class.
TYPING_CELLS = 1_000  # So many cells tell a column's type, or the decimal mark.
MOST_DIGITS = 18  # A whole number with more digits stays text.
WHOLE_NUMBER = rf"(0|-?[1-9][0-9]{{0,{MOST_DIGITS - 1}}})(?:[.,](?:0|00|0000+))?"
# As a category, a code or an id, any cell but these is just its text.
NOT_ITS_TEXT = rf"[^ -~]|^ | $|^(?i:|\?|true|false|{WHOLE_NUMBER})$"

_BOOLEANS = {"true": True, "false": False}
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?|[-+]?(?ai:inf|infinity|nan)"
    )
    for mark, group in (".,", ",.")
}
_PLAIN = {
    ".": str.maketrans("", "", ", '"),
    ",": str.maketrans(",", ".", ". '"),
}
_TYPOGRAPHY = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
    "\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH PLUS SIGN}\N{FULLWIDTH FULL STOP}\N{FULLWIDTH COMMA}",
    "--   -+.,",
)
_ADORNED_NUMBER = re.compile(r"\W{0,3}\d[\d., ]*(?:\W{1,3}|\s\S{1,12})")  # It matches ($5), 5%, 5- and 5 kg.
_PRICE = re.compile(r"[-+]?[$€£¥₹] ?\d[\d., ]*")


def clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def as_number(cell: str, mark: str) -> float | None:
    """Returns NaN for a missing value, and None for text that is no number with this decimal mark."""
    text = cell.strip().translate(_TYPOGRAPHY)
    if text in NO_NUMBER:
        return math.nan
    return float(text.translate(_PLAIN[mark])) if _NUMBERS[mark].fullmatch(text) else None


def is_number(cell: str) -> bool:
    is_given = cell.strip().translate(_TYPOGRAPHY) not in NO_NUMBER
    return is_given and any(as_number(cell, mark) is not None for mark in MARKS)


def shown_mark(texts: Iterable[str]) -> str | None:
    """Returns the decimal mark of most of the first cells that can be read in only one way."""
    readings = ([mark for mark in MARKS if as_number(cell, mark) is not None] for cell in texts)
    votes = Counter(islice((marks[0] for marks in readings if len(marks) == 1), TYPING_CELLS))
    return max(MARKS, key=votes.__getitem__) if votes else None


def is_adorned_number(cell: str) -> bool:
    return bool(_ADORNED_NUMBER.fullmatch(cell.strip()) or _PRICE.fullmatch(cell.strip()))


def as_category(cell: str) -> Category | None:
    text = clean(cell)
    return None if text in BLANKS else _BOOLEANS.get(text.lower(), text)


def as_whole_number(cell: str) -> int | None:
    """1 and 1.0 are one class or id. 01 is a code, and stays text."""
    match = re.fullmatch(WHOLE_NUMBER, cell.strip())
    return int(match[1]) if match else None

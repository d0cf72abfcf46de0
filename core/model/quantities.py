"""Tells quantities from codes, among a feature's categories and among a model's classes."""

import re
from collections.abc import Collection
from enum import IntEnum

from awoe.core.engine.engine import Engine
from awoe.core.learners.summaries import COUNT, RECENT
from awoe.core.records.values import (
    MISSING_MARKS,
    UNPARSED,
    Value,
    is_too_exact,
    number_of,
    text_of,
    typed_like,
)

FEW_NUMBERS, SMALL_CODES = 8, 32  # These count distinct numbers, so months, hours and days stay codes.
WIDE_SPAN = 100
CODE_DIGITS = 4
MANY_CLASSES = 30
LEAST_LABELS = 100  # It takes this many recent labels to show that numbers are codes.
_CODE_NAME = re.compile(r"(?i:(^|[^a-z])(id|key|no|mcc|sku)|code|zip)$|[a-z](I[dD]|Key)$")
_PADDED = re.compile(r"0\d")


class FieldContent(IntEnum):
    CATEGORIES = 0
    WHOLE_NUMBERS = 1  # These may yet prove to be codes.
    QUANTITIES = 2


def content_of(name: str, categories: Collection[str], value: Value) -> FieldContent:
    """Says what a categorical feature holds, now that it has a new value that is a number."""
    if len(categories) > 2 * SMALL_CODES and len(categories) % SMALL_CODES:  # Or the time is quadratic.
        return FieldContent.CATEGORIES
    assert value is not None
    texts = [text for text in (*categories, text_of(value)) if text not in MISSING_MARKS]
    numbers = {text: number for text in texts if (number := number_of(text)) != UNPARSED}
    if len(texts) == 1 and not isinstance(typed_like(value), str):
        return FieldContent.QUANTITIES
    if len(numbers) < FEW_NUMBERS or 2 * len(numbers) <= len(texts) or _CODE_NAME.search(name):
        return FieldContent.CATEGORIES
    if any(map(_PADDED.match, numbers)) or 2 * sum(map(is_too_exact, numbers)) > len(numbers):
        return FieldContent.CATEGORIES
    if not all(text.replace(" ", "").isdecimal() for text in numbers):
        return FieldContent.QUANTITIES
    lengths = set(map(len, numbers))
    if isinstance(value, str) and min(lengths) >= CODE_DIGITS and len(lengths) == 1:
        return FieldContent.CATEGORIES
    is_wide = max(numbers.values()) - min(numbers.values()) > WIDE_SPAN
    return FieldContent.WHOLE_NUMBERS if is_wide or len(numbers) > SMALL_CODES else FieldContent.CATEGORIES


def do_sizes_matter(engine: Engine, column: int) -> bool | None:
    """Says whether the classes differ in their means of this column, or None if it is too early."""
    learner = engine.learner
    numeric = learner.row.column_of_numeric[: learner.row.numerics].tolist().index(column)
    is_early = learner.summaries.gaussians[RECENT, COUNT, numeric] < LEAST_LABELS
    return None if is_early else learner.do_sizes_matter(numeric)


def are_quantities(classes: Collection[str]) -> bool:
    numbers = [text for text in classes if number_of(text) != UNPARSED]
    return len(numbers) >= MANY_CLASSES or sum("." in text for text in numbers) >= FEW_NUMBERS

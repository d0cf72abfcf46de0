"""Tells free text from categories, and names what a model keeps of texts and tags.

A phrase that becomes a category is kept under a *mask*, which spells only its token. It gets its own name
when it recurs in a field that has had many values without proving to be text.
"""

import re
from collections.abc import Collection

from awoe.core.features.text import MOST_TAGS
from awoe.core.model.cells import label_token
from awoe.core.records.tags import tags_in
from awoe.core.records.tokens import token_of
from awoe.core.records.words import is_phrase

NAMING_VALUES = 100  # A field needs so many values before its phrases are named.
MOST_FLAGS = 64  # So many of a field's tags become features of their own.
FLAG_SIGHTINGS = 3
FLAG_INFIX = ".has."
_MOST_TAG_LETTERS = 40  # A longer item of a list is a text.
_FEW_VALUES, _MANY_VALUES = 32, 96
_MASK = re.compile(r"<text ([0-9a-f]{16})>")


def is_mask(text: str) -> bool:
    return text.startswith("<text ") and bool(_MASK.fullmatch(text))


def mask_of(text: str) -> str:
    return text if is_mask(text) else f"<text {token_of(text):016x}>"


def category_token(name: str) -> int:
    return int(name[6:-1], 16) if is_mask(name) else label_token(name)


def may_be_text(value: str) -> bool:
    return is_phrase(value) or is_mask(value) or bool(tags_in(value))


def is_due_for_judging(categories: int) -> bool:
    """A field with many categories is judged only now and then, or the time would be quadratic."""
    return categories <= _MANY_VALUES or categories % _FEW_VALUES == 0


def holds_text(categories: Collection[str], values: int) -> bool:
    """Judges a field that has had so many values: they are phrases, and hardly repeat or are very many."""
    if len(categories) < _FEW_VALUES:
        return False
    share = sum(map(may_be_text, categories)) / len(categories)
    return (
        share >= 0.25 if len(categories) >= _MANY_VALUES else share >= 0.5 and len(categories) >= 0.8 * values
    )


def split_text(text: str) -> tuple[list[str], str]:
    """Returns a value's tags, and what of it is to be read as words."""
    if not (items := tags_in(text)):
        return [], text
    tags = [item for item in items if len(item) <= _MOST_TAG_LETTERS]
    return tags[:MOST_TAGS], " ".join(item for item in items if len(item) > _MOST_TAG_LETTERS)


def flag_name(field: str, tag: str) -> str:
    return field + FLAG_INFIX + tag

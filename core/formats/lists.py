"""This module sums up the lists whose order means nothing: those of texts, and those of objects."""

import math
from collections import defaultdict
from types import NoneType
from typing import Any

from awoe.core.config.fields import Fields
from awoe.core.config.limits import Limits
from awoe.core.records.tags import tags_text
from awoe.core.records.values import UNPARSED, Value, is_missing, number_of, text_of


def summary_of(name: str, items: list[Any], fields: Fields, limits: Limits) -> dict[str, Value] | None:
    """Returns the fields that stand for the list, or None if its items go by position."""
    kinds, length = set(map(type, items)) - {NoneType}, f"{name}.length"
    if not items:
        return {length: 0}
    if kinds == {str} and fields.is_categorical(name, ""):
        tags = set(items) - {None}
        # A vector may have its numbers in quotes.
        is_vector = "." in "".join(tags) and UNPARSED not in map(number_of, tags)
        return None if is_vector else {name: tags_text(tags)}
    if kinds != {dict}:
        return None
    summary: dict[str, Value] = {}
    for path, values in _leaves(name, items, limits).items():
        has_tags, has_codes = fields.is_categorical(path, ""), fields.is_categorical(path, 0.0)
        is_tag = [has_tags if type(value) is str else has_codes for value in values]
        if texts := [text_of(value) for value, is_one in zip(values, is_tag, strict=True) if is_one]:
            summary[path] = tags_text(texts)
        numbers = (number_of(_counted(one)) for one, skips in zip(values, is_tag, strict=True) if not skips)
        if terms := [number for number in numbers if number != UNPARSED]:
            summary[f"{path}.sum"] = _sum(terms)
    if length in summary:  # The objects have a text of that name, which must make way.
        summary[f"{length}.tags"] = summary[length]
    return summary | {length: len(items) - items.count(None)}


def _leaves(name: str, items: list[Any], limits: Limits) -> dict[str, list[Any]]:
    """Gathers the plain values by their dotted names, without any list's positions."""
    leaves, unread = defaultdict(list), [(name, item) for item in items]
    while unread:
        path, value = unread.pop()
        if type(value) is dict:
            if len(path) <= limits.name_bytes:
                unread += ((f"{path}.{key}", inner) for key, inner in value.items())
            else:  # The model refuses this name, so it is not copied for each of a great many values.
                leaves[path].append(0)
        elif type(value) is list:
            unread += ((path, inner) for inner in value)
        elif not is_missing(value):
            leaves[path].append(value)
    return leaves


def _counted(value: Any) -> Any:
    return int(value) if type(value) is bool else value


def _sum(numbers: list[float]) -> float | None:
    """The sum is exact, so the items' order cannot change it."""
    try:
        return math.fsum(sorted(numbers))
    except OverflowError:
        return None

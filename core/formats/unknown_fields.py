"""Drops the fields that a model does not know from documents that it is only asked about.

Such a field changes no answer, but each distinct name would cost a column, and a request may have very many.
"""

from collections.abc import Collection
from itertools import chain
from typing import Any

from awoe.core.config.options import Options


def without_unknown(documents: list[Any], known: Collection[str], options: Options) -> list[Any]:
    """A document that may be past a limit stays whole, so that it is refused as it would have been."""
    if dict not in map(type, documents):  # Structs have few fields.
        return documents
    fields = options.fields
    named = {"label", "id", "learn_only", fields.nest, *(name for _, name in fields.named())}
    steps = set(".".join([*known, *named]).casefold().split("."))
    return [
        _pruned(one, steps) if type(one) is dict and _is_within_limits(one, named, options) else one
        for one in documents
    ]


def _is_within_limits(document: dict[str, Any], named: set[str], options: Options) -> bool:
    values, room = list(document.values()), options.limits.features + len(named & document.keys())
    for _ in range(options.limits.nesting):
        nested = [one.values() if type(one) is dict else one for one in values if type(one) in (dict, list)]
        room -= len(values) - len(nested)
        if not nested or room < 0:
            return room >= 0
        values = list(chain.from_iterable(nested))
    return False


def _pruned(value: Any, steps: set[str]) -> Any:
    """A key stays if it begins with any step of a dotted name that is known, in any letter case."""
    if type(value) is list:
        return [_pruned(one, steps) if type(one) in (dict, list) else one for one in value]
    return {
        key: _pruned(one, steps) if type(one) in (dict, list) else one
        for key, one in value.items()
        if key.partition(".")[0].casefold() in steps
    }

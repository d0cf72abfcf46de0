"""A set of tags travels as one text, which is its JSON. So a cell of a CSV file can hold one too."""

import json
import re
from collections.abc import Iterable

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_AS_PYTHON_PRINTS = re.compile(r"\['[^']*'(?:, '[^']*')*\]")  # pandas writes a list to a CSV file so.


def tags_text(tags: Iterable[str]) -> str:
    return _encode(sorted(set(tags)))


def tags_in(text: str) -> list[str]:
    """Returns the distinct tags in order, and none for any other text."""
    if not (text.startswith(('["', "['")) and text.endswith("]")):
        return []
    try:
        tags = text.split("'")[1::2] if _AS_PYTHON_PRINTS.fullmatch(text) else json.loads(text)
    except (ValueError, RecursionError):
        return []
    return sorted(set(tags)) if all(type(tag) is str for tag in tags) else []

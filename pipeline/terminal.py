"""This module has the two consoles, and makes users' text safe for them."""

import sys
from collections.abc import Mapping, Sequence

from rich.console import Console

# With markup and emoji codes off, a field named "[red]" or ":cat:" prints as it is. Style with Text.
out = Console(markup=False, emoji=False, highlight=False)  # Results go here.
err = Console(markup=False, emoji=False, highlight=False, stderr=True)  # Progress goes here.


def printable(value: object) -> str:
    """Returns the value's text on one line, with line breaks and terminal control codes as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))


def plain_table(rows: Sequence[Mapping[str, str]]) -> str:
    """The terminal's width never cuts these columns short, because names are copied from them."""
    cells = [[name.upper() for name in rows[0]], *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def confirm(question: str) -> bool:
    print(printable(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")

"""The two consoles, and users' text made safe for them."""

from rich.console import Console

# With markup and emoji codes off, a field named "[red]" or ":cat:" prints as it is. Style with Text.
out = Console(markup=False, emoji=False, highlight=False)  # results
err = Console(markup=False, emoji=False, highlight=False, stderr=True)  # progress


def printable(value: object) -> str:
    """The value's text on one line, with line breaks and terminal control codes spelt as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(value))

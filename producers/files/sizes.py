"""A small file may unpack to a huge table, so each reader checks rows as they come, and holds few at once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from awoe.core.config.limits import MIB, Limits, Refusal

HELD_CHARACTERS = 32 * MIB
_COLUMNS_PER_FEATURE = 5  # Options may leave most columns out.
_STEP = 32  # So many rows are measured at once.

T = TypeVar("T")


def most_columns(limits: Limits) -> int:
    return _COLUMNS_PER_FEATURE * max(limits.features, Limits.features)


def most_characters(limits: Limits) -> int:
    """Returns how long a row may be."""
    return max(limits.record_bytes, Limits.record_bytes)


def too_wide(place: str, limits: Limits) -> Refusal:
    return limits.refusal(f"{place} has more than {most_columns(limits):,} columns", "features")


def too_long(place: str, limits: Limits) -> Refusal:
    return limits.refusal(f"{place} is too long for a record", "record_bytes")


def some_of(rows: Iterator[T], count: int, characters_in: Callable[[Sequence[T]], int]) -> list[T]:
    """Takes so many rows, or fewer if they are long."""
    taken: list[T] = []
    size = 0
    while size < HELD_CHARACTERS and (step := list(islice(rows, min(_STEP, count - len(taken))))):
        taken += step
        size += characters_in(step)
    return taken

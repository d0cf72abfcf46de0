"""A mistyped field name must not pass for a field that is absent."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from awoe.core.config.fields import REPEATABLE_OPTIONS
from awoe.core.errors import UserError
from awoe.producers.feed import Reading

_ONE_FIELD = ("label_field", "id_field")


def check_named_columns(reading: Reading, columns: Collection[str]) -> None:
    for option, nearest in absent_fields(reading, columns, columns):
        raise UserError(f"{option} names no column; {nearest}")


def absent_fields(
    reading: Reading, fields: Collection[str], features: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yields each option that names none of these fields, with what it may have meant."""
    named = [(option, reading.given.get(option)) for option in _ONE_FIELD]
    named += [("key_field", reading.key_field), *reading.side_fields().items()]
    named += [(option, name) for option in REPEATABLE_OPTIONS for name in reading.given.get(option, ())]
    for option, name in named:
        columns = (
            fields
            if option in _ONE_FIELD
            else features
            if option in REPEATABLE_OPTIONS
            else {*fields, *features}
        )
        folded = {column.casefold(): column for column in columns}
        if name is None or name.casefold() in folded:
            continue
        if option in REPEATABLE_OPTIONS and any(
            column.startswith(f"{name.casefold()}.") for column in folded
        ):
            continue
        nearest = [folded[near] for near in get_close_matches(name.casefold(), folded, 5, 0)]
        yield f"--{option.replace('_', '-')} {name!r}", f"the nearest are {', '.join(map(repr, nearest))}"

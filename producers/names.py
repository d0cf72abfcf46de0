"""A mistyped field name must not pass for a field that is absent."""

from collections.abc import Collection
from difflib import get_close_matches

from core.errors import UserError
from producers.parts import Reading

_ONE_FIELD = ("label_field", "id_field")
_MANY_FIELDS = ("feature_field", "ignore_field", "category_field", "numeric_field")


def check_named_columns(reading: Reading, columns: Collection[str]) -> None:
    named = [(option, reading.given.get(option)) for option in _ONE_FIELD] + [
        ("key_field", reading.key_field)
    ]
    named += [(option, name) for option in _MANY_FIELDS for name in reading.given.get(option, ())]
    for option, name in named:
        if name is None or name in columns:
            continue
        if option in _MANY_FIELDS and any(column.startswith(f"{name}.") for column in columns):
            continue
        by_lower_case = {column.lower(): column for column in columns}
        nearest = [by_lower_case[near] for near in get_close_matches(name.lower(), by_lower_case, 5, 0)]
        raise UserError(
            f"--{option.replace('_', '-')} {name!r} names no column; "
            f"the nearest are {', '.join(map(repr, nearest))}"
        )

"""These options say which of a record's fields are its label, its id, its times and its features.

An option names the field that is spelt as it is. In a record that has no such field, it also names its
*variants*: the fields that differ from it only in letter case.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from awoe.core.errors import UserError

Envelope = Literal["auto", "none", "connect", "debezium"]
SINGLE_FIELD_OPTIONS = ("label_field", "id_field", "time_field", "label_time_field")
TYPE_OPTIONS = ("category_field", "numeric_field", "text_field")
REPEATABLE_OPTIONS = ("feature_field", "ignore_field", *TYPE_OPTIONS, "entity_field")


@dataclass(frozen=True)
class Fields:
    """Each attribute is named after its option. A name also stands for all that is nested under it."""

    label_field: str = "label"
    id_field: str = "id"
    feature_field: tuple[str, ...] = ()
    ignore_field: tuple[str, ...] = ()
    category_field: tuple[str, ...] = ()
    numeric_field: tuple[str, ...] = ()
    time_field: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    entity_field: tuple[str, ...] = ()
    # None takes what is in `features` and what is beside it. A name takes only what is in that field.
    features_field: str | None = None
    envelope: Envelope = "auto"
    label_time_field: str | None = None
    # Of `label` and `id`, these stand in for a table's own names in a message that lacks those.
    fallback_field: tuple[str, ...] = ()
    text_field: tuple[str, ...] = ()
    time_format: str | None = None  # This says how to read a time that is a number.

    def __post_init__(self) -> None:
        if self.label_field == self.id_field:
            raise UserError(f"{self.id_field!r} cannot be both --label-field and --id-field")
        if self.envelope not in get_args(Envelope):
            raise UserError(f"--envelope must be auto, none, connect or debezium, not {self.envelope!r}")
        if self.time_format is not None and not _is_time_format(self.time_format):
            raise UserError(
                "--time-format takes ms, s, m, h, d, excel, date, or a pattern of digits with a year, such as"
                f" %y%m%d%H, not {self.time_format!r}"
            )
        if self.nest in (self.label_field, self.id_field) and self.nest != "features":
            raise UserError(f"--features-field cannot be {self.nest!r}, which has another use")
        for option, name in (
            ("--time-field", self.time_field),
            ("--label-time-field", self.label_time_field),
        ):
            if name in (self.label_field, self.id_field, self.nest):
                raise UserError(f"{option} cannot be {name!r}, which has another use")
        if self.label_time_field is not None and self.time_field is None:
            raise UserError("--label-time-field needs --time-field, which says when each record happened")
        for name in {self.label_field, *self.time_fields, *self.ignore_field}.intersection(self.entity_field):
            raise UserError(
                f"the --entity-field {name!r} must be a feature: not the label, the time or ignored"
            )
        for name in set(self.category_field) & set(self.numeric_field):
            raise UserError(f"{name!r} cannot be both a --category-field and a --numeric-field")
        for name in {*self.category_field, *self.numeric_field, *self.entity_field} & set(self.text_field):
            raise UserError(f"the --text-field {name!r} cannot be a category, a number or an entity too")

    @property
    def nest(self) -> str:
        """Returns the field in which features may be nested. It is empty if records are flat."""
        return "features" if self.features_field is None else self.features_field

    @property
    def time_fields(self) -> tuple[str, ...]:
        return tuple(name for name in (self.time_field, self.label_time_field) if name is not None)

    def fallbacks_of(self, name: str) -> list[str]:
        own = {"label": self.label_field, "id": self.id_field}
        return [usual for usual in self.fallback_field if own.get(usual) == name != usual]

    def named(self) -> Iterator[tuple[str, str]]:
        """Yields each option that names a field, with that name."""
        for option in SINGLE_FIELD_OPTIONS:
            if (name := getattr(self, option)) is not None:
                yield option, name
        yield from ((option, name) for option in REPEATABLE_OPTIONS for name in getattr(self, option))

    def selects(self, name: str) -> bool:
        """Says whether this field may be a feature. For a variant, `keeps` decides in each record."""
        if self.feature_field and _match_any_case(name, self.feature_field + self.entity_field) < 0:
            return False
        if self.ignore_field and _match(name, self.ignore_field) >= 0:
            return False
        return name not in (self.time_field, self.label_time_field)

    def selects_under(self, name: str) -> bool:
        """Says whether this field, or any nested in it, may be a feature."""
        named = self.feature_field + self.entity_field
        return self.selects(name) or any(one.casefold().startswith(name.casefold() + ".") for one in named)

    def keeps(self, name: str, has: Callable[[str], Any]) -> Any:
        """Says whether a field that `selects_under` accepts is kept, given the other fields of its record.

        `has` says whether the record has a field of exactly some name. If it answers with a mask of many
        records, so does this. The answer is True itself where the other fields do not matter.
        """
        is_kept = True
        if not (self.ignore_field or self.time_field or self.feature_field):
            return is_kept
        excluding = _respelling(name, self.ignore_field + self.time_fields)
        allowed = self.feature_field + self.entity_field
        allowing = _respelling(name, allowed) if self.feature_field and _match(name, allowed) < 0 else []
        if not (excluding or allowing) or self.spells(name):
            return is_kept
        for option in excluding:
            is_kept &= has(option)
        for option in allowing:
            is_kept &= has(option) ^ True
        return is_kept

    def features_among(self, names: Collection[str]) -> list[str]:
        """Returns those of one record's or table's fields that are features or hold some."""
        return [name for name in names if self.selects_under(name) and self.keeps(name, naming(names))]

    def spells(self, name: str) -> bool:
        """Says whether an option has exactly this name. Such a field is no other option's variant."""
        return any(name == one for _, one in self.named())

    def spelt_as(self, columns: Collection[str]) -> "Fields":
        """Returns these options with the label, the id and the times spelt as a table's columns are."""
        free = [name for name in columns if not self.spells(name)]
        named = ((option, name) for option, name in self.named() if option in SINGLE_FIELD_OPTIONS)
        found: dict[str, Any] = {one: spelt_as(name, free) for one, name in named if name not in columns}
        return replace(self, **found)

    def is_entity(self, name: str) -> bool:
        is_variant = name.casefold() in map(str.casefold, self.entity_field) and not self.spells(name)
        return is_variant or name in self.entity_field

    def is_categorical(self, name: str, first_value: object) -> bool:
        """The option that names the field most exactly decides its type, or else its first value does."""
        if self.is_entity(name):
            return True
        as_category, as_number = (
            _closeness(name, options)
            for options in (self.category_field + self.text_field, self.numeric_field)
        )
        return isinstance(first_value, str | bool) if as_category == as_number else as_category > as_number

    def is_text(self, name: str) -> bool:
        others = _closeness(name, self.category_field + self.numeric_field)
        return _closeness(name, self.text_field) > others and not self.is_entity(name)

    def names_position_in(self, name: str) -> bool:
        """Says whether an option names an item of this list by its position, as `items.0.price` does."""
        pattern = rf"({re.escape(self.nest)}\.)?{re.escape(name)}\.\d+(\.|$)"
        return any("." in one and re.match(pattern, one, re.IGNORECASE) for _, one in self.named())


def spelt_as(name: str, columns: Collection[str]) -> str:
    """Returns the column that has this name, or else its first variant. Without either it is the name."""
    variants = (column for column in sorted(columns) if column.casefold() == name.casefold())
    return name if name in columns else next(variants, name)


def naming(fields: Collection[str]) -> Callable[[str], bool]:
    """Returns a test of whether an option names one of these fields exactly, or one around it."""
    return lambda option: option in fields or any(name.startswith(option + ".") for name in fields)


def _is_time_format(text: str) -> bool:
    """A pattern needs a year, and may have no part twice."""
    return bool(re.fullmatch(r"ms|[smhd]|excel|date|(?=.*[Yy])(?:%([YymdjHMS])(?!.*\1))+", text))


def _match(name: str, options: Iterable[str]) -> int:
    """Returns the length of the longest option that names this field or one around it, or else -1."""
    lengths = [len(option) for option in options if name == option or name.startswith(option + ".")]
    return max(lengths, default=-1)


def _match_any_case(name: str, options: Iterable[str]) -> int:
    return _match(name.casefold(), map(str.casefold, options))


def _closeness(name: str, options: Collection[str]) -> tuple[int, int]:
    return _match_any_case(name, options), _match(name, options)


def _respelling(name: str, options: Iterable[str]) -> list[str]:
    """Returns the options of which this field, or one around it, is a variant."""
    folded = name.casefold() + "."
    return [one for one in options if folded.startswith(one.casefold() + ".") and _match(name, (one,)) < 0]

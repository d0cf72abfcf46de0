"""A reader that has a schema needs to know which of its fields are the times, the label and the id."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, NamedTuple

from awoe.core.config.limits import Refusal
from awoe.core.config.options import Options

Convert = Callable[[Any], Any]


class RefusedLabel(Refusal):
    """The document was read, and its label must not be learnt. It is counted as a refused label."""

    def __init__(self, cause: str, document: Any) -> None:
        super().__init__(cause)
        self.document = document


class Roles(NamedTuple):
    """Each set has the dotted paths, in folded case, at which such a field may stand in a message."""

    times: frozenset[str] = frozenset()
    labels: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()
    default_label: str | None = None
    is_label_topic: bool = False

    @classmethod
    def of(cls, options: Options, is_label_topic: bool = False) -> "Roles":
        fields = options.fields
        rows = ("", "after.") if fields.envelope in ("auto", "debezium") else ("",)

        def paths(*names: str) -> frozenset[str]:
            return frozenset((row + name).casefold() for row in rows for name in names)

        return cls(
            paths(*fields.time_fields, *(f"{fields.nest}.{name}" for name in fields.time_fields)),
            paths(fields.label_field, *fields.fallbacks_of(fields.label_field)),
            paths(fields.id_field, *fields.fallbacks_of(fields.id_field)),
            options.default_label,
            is_label_topic,
        )


def converter_at(
    paths: Collection[str],
    schema: Any,
    fields_of: Callable[[Any], Iterable[tuple[str, Any]]],
    converter_of: Callable[[Any], Convert | None],
) -> Convert | None:
    """Returns what converts a document's values at these paths, or None if none of them needs it.

    `fields_of` gives the names and schemas inside a schema, and `converter_of` judges one at a path's end.
    """
    converters = {}
    for name, inner in fields_of(schema):
        prefix = name.casefold() + "."
        convert = converter_of(inner) if name.casefold() in paths else None
        if below := [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]:
            convert = convert or converter_at(below, inner, fields_of, converter_of)
        if convert:
            converters[name] = convert
    return partial(convert_fields, converters) if converters else None


def convert_fields(converters: dict[str, Convert], value: Any) -> Any:
    if type(value) is not dict:
        return value
    return value | {key: convert(value[key]) for key, convert in converters.items() if key in value}


def in_turn(first: Convert | None, second: Convert | None) -> Convert | None:
    return (lambda value: second(first(value))) if first and second else first or second

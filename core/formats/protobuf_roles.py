"""This module reads a Protobuf message's times and label.

A field that is not `optional` has no *presence*: unset, it has its default, such as 0 or false. Connect's
ProtobufConverter sends NULL so. Learning such a default as a label would be a guess, and learning only the
other labels would teach a model that the default never happens. So those are refused, unless
--default-label says what becomes of a record that gets none.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from awoe.core.config.limits import Refusal, quoted
from awoe.core.formats.envelopes import MARKS_OF_A_CHANGE
from awoe.core.formats.logical_times import time_converter
from awoe.core.formats.roles import Convert, Roles, converter_at
from awoe.core.records.values import plain_class, text_of

_MEANS_UNSET = re.compile(r"(^|_)(UNSPECIFIED|UNKNOWN|UNDEFINED|UNSET)$", re.IGNORECASE)


def times_converter(kind: Any, roles: Roles) -> Convert | None:
    """`kind` is a message's descriptor."""
    return converter_at(roles.times, kind, _fields_of, _time_converter)


def label_converter(kind: Any, roles: Roles) -> Convert | None:
    """The converter raises Refusal for a label that must not be learnt."""
    names = {field.name.casefold() for field in kind.fields}
    ids, others = (
        {path.split(".")[0] for path in paths} for paths in (roles.ids, roles.labels | roles.times)
    )
    is_only_label = names.isdisjoint(MARKS_OF_A_CHANGE) and (roles.is_label_topic or names <= ids | others)
    judge = partial(_label_converter, roles.default_label, is_only_label, not names.isdisjoint(ids))
    return converter_at(roles.labels, kind, _fields_of, judge)


def _fields_of(kind_or_field: Any) -> Iterator[tuple[str, Any]]:
    kind = getattr(kind_or_field, "message_type", kind_or_field)
    return ((field.name, field) for field in (kind.fields if kind else ()) if not field.is_repeated)


def _time_converter(field: Any) -> Convert | None:
    if field.message_type:
        return time_converter(field.message_type.full_name)
    return None if field.has_presence else partial(_null_if, field.default_value)


def _label_converter(
    default_label: str | None, is_only_label: bool, can_wait: bool, field: Any
) -> Convert | None:
    if field.has_presence or field.type in (field.TYPE_STRING, field.TYPE_BYTES):  # "" is no label anyway.
        return None
    default = field.enum_type.values[0].name if field.enum_type else field.default_value
    if field.enum_type and _MEANS_UNSET.search(default):
        return partial(_null_if, default)
    if is_only_label:  # Nobody sends such a message to say that there is no label.
        return None
    if default_label is not None and plain_class(default_label) == plain_class(text_of(default)):
        return partial(_null_if, default) if can_wait else None
    return partial(_null_or_refused, field.name, default)


def _null_if(default: Any, value: Any) -> Any:
    return None if value == default else value


def _null_or_refused(name: str, default: Any, value: Any) -> None:
    if value != default:
        raise Refusal(
            f"in Protobuf, the label {quoted(name)} cannot tell {text_of(default)} from no label, so none is"
            " learnt: declare it `optional` (in ProtobufConverter, optional.for.nullables=true), or give"
            f" --default-label {text_of(default)} with a --label-timeout"
        )

"""This module reads Protobuf messages as documents with JSON's types."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from awoe.core.config.limits import Refusal
from awoe.core.formats.decimals import decimal_of
from awoe.core.formats.protobuf_roles import label_converter, times_converter
from awoe.core.formats.roles import Convert, RefusedLabel, Roles

# This limits one record, since two bytes make a whole message with a default for each field.
_MOST_FIELDS = 1 << 20
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String")


def _as_text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _as_milliseconds(time: Any) -> Any:
    return time.seconds * 1_000 + int(time.nanos / 1_000_000)


def _as_number(decimal: Any) -> int | float:
    """Google's decimal is a text, and an empty one is 0."""
    text = decimal.value or "0"
    return int(whole[1]) if (whole := re.fullmatch(r"([-+]?[0-9]+)(\.0*)?", text)) else float(text)


_WELL_KNOWN: dict[str, Convert] = {
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPED},
    **{f"google.protobuf.{kind}": MessageToDict for kind in ("Struct", "Value", "ListValue")},
    "google.protobuf.BytesValue": lambda wrapper: _as_text(wrapper.value),
    "google.protobuf.Timestamp": _as_milliseconds,
    "google.protobuf.Duration": _as_milliseconds,
    "confluent.type.Decimal": lambda decimal: decimal_of(decimal.value, decimal.scale),
    "google.type.Decimal": _as_number,
}


def protobuf_reader(descriptors: str, was_text: bool, roles: Roles) -> Callable[[bytes], Any] | str:
    """Returns a reader, or why there can be none. A datum begins with its message indexes."""
    try:
        return _Reader(FileDescriptorSet.FromString(base64.b64decode(descriptors)), was_text, roles).read
    except Exception as error:
        return f"is not valid: {error!r}"


class _MessageType(NamedTuple):
    parse: Callable[[bytes], Any]
    convert_times: Convert | None
    convert_label: Convert | None


class _Reader:
    def __init__(self, files: FileDescriptorSet, was_text: bool, roles: Roles) -> None:
        self._pool: Any = DescriptorPool()
        for file in files.file:
            self._pool.Add(file)
        self._file, self._was_text, self._roles = files.file[-1], was_text, roles
        self._types: dict[tuple[int, ...], _MessageType] = {}
        self._plans: dict[Any, list[tuple[str, bool, Convert | None]]] = {}
        self._fields_left = 0

    def read(self, datum: bytes) -> Any:
        indexes, start = _indexes(datum)
        if indexes not in self._types:
            self._types[indexes] = self._type_at(indexes)
        parse, convert_times, convert_label = self._types[indexes]
        message, self._fields_left = parse(datum[start:]), _MOST_FIELDS
        document = _WELL_KNOWN.get(message.DESCRIPTOR.full_name, self._document)(message)
        document = convert_times(document) if convert_times else document
        try:
            return convert_label(document) if convert_label else document
        except Refusal as refusal:
            raise RefusedLabel(str(refusal), document) from None

    def _type_at(self, indexes: tuple[int, ...]) -> _MessageType:
        names, kinds = [self._file.package], self._file.message_type
        for index in indexes:
            found = self._nested_at(kinds, index)
            names.append(found.name)
            kinds = found.nested_type
        kind = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        converters = times_converter(kind, self._roles), label_converter(kind, self._roles)
        return _MessageType(GetMessageClass(kind).FromString, *converters)

    def _nested_at(self, kinds: Sequence[Any], index: int) -> Any:
        """A descriptor has a hidden message for each map's entries. A serializer counts them only if it
        has a descriptor and not a text. Where just one way of counting finds a message, that one holds.
        """
        written = [kind for kind in kinds if not kind.options.map_entry]
        ways = (written, kinds) if self._was_text else (kinds, written)
        return next(way[index] for way in ways if index < len(way) and not way[index].options.map_entry)

    def _document(self, message: Any) -> dict[str, Any]:
        """A field that cannot be told from an unset one has its default, since a 0 is never sent."""
        if (kind := message.DESCRIPTOR) not in self._plans:
            self._plans[kind] = [(one.name, one.has_presence, self._converter(one)) for one in kind.fields]
        self._fields_left -= len(plan := self._plans[kind])
        if self._fields_left < 0:
            raise Refusal(f"the record has more than {_MOST_FIELDS:,} fields")
        document: dict[str, Any] = {}
        for name, may_be_unset, convert in plan:
            if may_be_unset and not message.HasField(name):
                document[name] = None
            else:
                document[name] = convert(getattr(message, name)) if convert else getattr(message, name)
        return document

    def _converter(self, field: Any) -> Convert | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            return partial(_as_object, self._converter(field.message_type.fields_by_name["value"]))
        convert: Convert | None = _as_text if field.type == FieldDescriptor.TYPE_BYTES else None
        if field.message_type:
            convert = _WELL_KNOWN.get(field.message_type.full_name, self._document)
        elif field.enum_type:
            convert = partial(_name_of, {one.number: one.name for one in reversed(field.enum_type.values)})
        if not field.is_repeated:
            return convert
        if field.message_type and _is_entry(field.message_type):
            return self._entries_as_object
        return (lambda items: list(map(convert, items))) if convert else list

    def _entries_as_object(self, entries: Any) -> dict[str, Any]:
        return _as_object(None, {entry.key: self._document(entry)["value"] for entry in entries})


def _is_entry(kind: Any) -> bool:
    """ProtobufConverter writes a map as a list of such messages, and so may a registry."""
    is_pair = kind.name.endswith("Entry") and [one.name for one in kind.fields] == ["key", "value"]
    return bool(is_pair and not (kind.fields[0].message_type or kind.fields[0].is_repeated))


def _as_object(convert: Convert | None, entries: Any) -> dict[str, Any]:
    """The keys are sorted, because a map's order differs from one process to the next."""
    return {str(key): convert(entries[key]) if convert else entries[key] for key in sorted(entries)}


def _name_of(names: dict[int, str], number: int) -> str:
    return names.get(number) or str(number)


def _indexes(datum: bytes) -> tuple[tuple[int, ...], int]:
    """Returns which message of the file the datum is, and where it starts. A count of 0 means the first."""
    if datum[0] == 0:
        return (0,), 1
    numbers = _zigzags(datum)
    count, end = next(numbers)
    indexes = []
    for _ in range(count):
        index, end = next(numbers)
        indexes.append(index)
    return tuple(indexes), end


def _zigzags(datum: bytes) -> Iterator[tuple[int, int]]:
    """Yields the first few numbers, each with where it ends. It stops at a negative one."""
    number = shift = 0
    for end, byte in enumerate(datum[:64], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:
                return
            yield number >> 1, end
            number = shift = 0

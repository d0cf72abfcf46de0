"""This module reads Confluent's wire formats for Avro, Protobuf and JSON Schema.

A value is a zero byte, the schema's id in four bytes and the datum; or the datum alone, with the schema's
GUID in a header. Protobuf's message indexes follow the id or the GUID.
"""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from awoe.core.config.limits import Refusal
from awoe.core.errors import UserError
from awoe.core.formats.connect import from_json_schema, payload_converter
from awoe.core.formats.json import parse_json
from awoe.core.formats.roles import Roles

PREFIX_MARK = b"\0"
GUID_HEADER = "__value_schema_id"
AVRO, PROTOBUF, JSON, INVALID = "Avro", "Protobuf", "JSON", "invalid"
FROM_TEXT = "text"
_PREFIX_BYTES = 5
_MOST_LEVELS = 100
_GUID_MARK, _GUID_END = b"\1", 17

SchemaId = int | str  # An id is a number or a GUID.
# A lookup gives an id's schema as it is saved, or None if the registry lacks it. A schema is one of:
#   the texts of the Avro schemas that it refers to, and then its own;
#   PROTOBUF and the base64 of a FileDescriptorSet, whose last file is its own, and FROM_TEXT if it was one;
#   JSON, and its text only if that has Connect's types, since a datum is otherwise read without it;
#   INVALID and the cause.
Lookup = Callable[[SchemaId], list[str] | None]
_Reader = Callable[[bytes], Any]


class RegistryUnavailable(UserError):
    """The registry gave no answer. Nothing has changed, and the same messages can be tried again."""


class Schemas:
    """A partition keeps the writers' schemas that it has met, so that a replay asks for none."""

    def __init__(self, lookup: Lookup | None, saved: Mapping[str, list[str]] | None = None) -> None:
        self._lookup = lookup
        self._texts = {int(name) if name.isdecimal() else name: one for name, one in (saved or {}).items()}
        self._readers: dict[tuple[SchemaId, Roles], _Reader | str] = {}  # A text says why there is none.
        self.has_asked = False

    @property
    def needs_headers(self) -> bool:
        """Says whether a header could change how a value is read."""
        return self._lookup is not None or self._knows_guids

    @property
    def _knows_guids(self) -> bool:
        return any(isinstance(schema_id, str) for schema_id in self._texts)

    def export(self) -> dict[str, list[str]]:
        return {str(schema_id): texts for schema_id, texts in self._texts.items()}

    def forget_invalid(self) -> None:
        """Has them asked for again, since another version of awoe or of the registry may have judged them."""
        self._texts = {schema_id: texts for schema_id, texts in self._texts.items() if texts[0] != INVALID}
        self._readers.clear()

    def adopt(self, other: "Schemas", refused: Sequence[bytes] = ()) -> None:
        """Takes over the schemas that some messages were decoded with, so that a replay can decode them too.

        It might know the schema of a value that was `refused`, so a snapshot must come first.
        """
        if other is not self:
            self.has_asked |= not other._texts.keys() <= self._texts.keys()
            self._texts |= other._texts
            knows_guids = self._knows_guids
            self.has_asked |= any(knows_guids or value.startswith(PREFIX_MARK) for value in refused)

    def is_binary(self, header: str, asked: set[SchemaId]) -> bool:
        """Says whether what `guid_in` found names a schema without which the value cannot be read."""
        return self._kind(header.partition("/")[0], asked) not in (None, JSON)

    def decode_bare(self, header: str, value: bytes, roles: Roles) -> Any:
        guid, _, indexes = header.partition("/")
        is_indexed = self._texts[guid][0] == PROTOBUF
        return self._decode(guid, bytes.fromhex(indexes or "00") + value if is_indexed else value, roles)

    def decode_prefixed(self, value: bytes, asked: set[SchemaId], roles: Roles) -> Any:
        schema_id = int.from_bytes(value[1:_PREFIX_BYTES])
        if len(value) < _PREFIX_BYTES or not self._kind(schema_id, asked):
            cause = "names no schema in the registry" if self._lookup else "needs --schema-registry-url"
            raise Refusal(f"the record begins with a zero byte, as Avro does, and {cause}")
        return self._decode(schema_id, value[_PREFIX_BYTES:], roles)

    def _kind(self, schema_id: SchemaId, asked: set[SchemaId]) -> str | None:
        """An unknown id is asked for once in each batch, as `asked` records: it may be registered by then."""
        if schema_id not in self._texts and self._lookup and schema_id not in asked:
            texts, self.has_asked = self._lookup(schema_id), True
            asked.add(schema_id)
            if texts:
                self._texts[schema_id] = texts
        return _kind_of(self._texts[schema_id]) if schema_id in self._texts else None

    def _decode(self, schema_id: SchemaId, datum: bytes, roles: Roles) -> Any:
        texts = self._texts[schema_id]
        if (read := self._readers.get((schema_id, roles))) is None:
            read = self._readers[schema_id, roles] = _reader(texts, roles)
        if isinstance(read, str):
            raise Refusal(f"schema {schema_id} {read}")
        try:
            return read(datum)
        except Refusal:
            raise
        except Exception:  # The libraries raise whatever damaged bytes run into, MemoryError included.
            raise Refusal(f"the record does not match {_kind_of(texts)} schema {schema_id}") from None


def guid_in(header: bytes | None) -> str | None:
    """Returns the GUID. Protobuf's message indexes follow in hex, unless they name the first message."""
    if not (header and header.startswith(_GUID_MARK) and len(header) >= _GUID_END):
        return None
    guid, indexes = str(uuid.UUID(bytes=header[1:_GUID_END])), header[_GUID_END:]
    return guid if indexes in (b"", b"\0") else f"{guid}/{indexes.hex()}"


def _kind_of(texts: list[str]) -> str:
    return texts[0] if texts[0] in (PROTOBUF, JSON, INVALID) else AVRO


def _reader(texts: list[str], roles: Roles) -> _Reader | str:
    if (kind := _kind_of(texts)) == INVALID:
        return f"is not valid: {texts[1]}"
    if kind == JSON:
        return _connect_reader(texts[1], roles) if texts[1:] else parse_json
    if kind == AVRO:
        from awoe.core.formats.avro import avro_reader

        return avro_reader(texts, roles)
    from awoe.core.formats.protobuf import protobuf_reader

    return protobuf_reader(texts[1], FROM_TEXT in texts[2:], roles)


def _connect_reader(text: str, roles: Roles) -> _Reader | str:
    try:
        convert = payload_converter(from_json_schema(parse_json(text.encode())), roles, _MOST_LEVELS)
    except (Refusal, RecursionError):
        return "is not valid JSON"
    return (lambda datum: convert(parse_json(datum))) if convert else parse_json

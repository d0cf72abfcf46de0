"""Schemas come from Confluent's Schema Registry, through confluent-kafka's client."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from awoe.core.errors import UserError
from awoe.core.formats.schemas import (
    FROM_TEXT,
    INVALID,
    JSON,
    PROTOBUF,
    Lookup,
    RegistryUnavailable,
    SchemaId,
)
from awoe.pipeline.kafka.settings import redact

_SCHEMA_NOT_FOUND = 40403
_LARGEST_ID = 2**31 - 1
# The worker retries by itself, and must not be kept from polling Kafka meanwhile.
_DEFAULTS = {"timeout": 3, "max.retries": 0}
_NUMERIC = {*_DEFAULTS, "retries.wait.ms", "retries.max.wait.ms", "cache.capacity", "cache.latest.ttl.sec"}


def registry_lookup(url: str, settings: Mapping[str, str] | None = None) -> Lookup:
    """`settings` are the client's own, for TLS and authentication."""
    from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError

    if not url.startswith(("http://", "https://")):
        raise UserError("--schema-registry-url must begin with http:// or https://")
    given = {name: _number(name, v) if name in _NUMERIC else v for name, v in (settings or {}).items()}
    # The client's errors may quote any of these, and the URL may hold a password.
    hidden = {**(settings or {}), "url": url, "password": "".join(re.findall(r"//[^/:]*:([^/]*)@", url)[:1])}
    try:
        client = SchemaRegistryClient({**_DEFAULTS, **given, "url": url})
    except (ValueError, TypeError, OSError) as error:
        raise UserError(f"the schema registry's settings are wrong: {redact(str(error), hidden)}") from None

    def files_of(name: str, schema: Any) -> Iterator[tuple[str, str]]:
        for one in schema.references or ():
            # A version that was soft-deleted still serves the schemas that refer to it.
            yield from files_of(one.name, client.get_version(one.subject, one.version, deleted=True).schema)
        yield name, schema.schema_str

    def as_saved(schema: Any) -> list[str]:
        if schema.schema_type == "JSON":
            return [JSON, schema.schema_str] if '"connect.' in schema.schema_str else [JSON]
        if schema.schema_type in (None, "AVRO"):
            return list(dict.fromkeys(text for _, text in files_of("", schema)))
        if schema.schema_type != "PROTOBUF":
            return [INVALID, "it is neither Avro, Protobuf nor JSON Schema"]
        from awoe.pipeline.kafka.descriptors import InvalidSchema, compile_descriptors, parse_descriptor

        try:
            saved = [PROTOBUF, compile_descriptors(files_of("the record's own", schema))]
        except InvalidSchema as error:
            return [INVALID, str(error)]
        return saved if parse_descriptor(schema.schema_str) else [*saved, FROM_TEXT]

    def lookup(schema_id: SchemaId) -> list[str] | None:
        try:
            if isinstance(schema_id, str):
                schema = client.get_schema_by_guid(schema_id)
            elif schema_id <= _LARGEST_ID:
                schema = client.get_schema(schema_id)
            else:
                return None
            return as_saved(schema)
        except Exception as error:
            # Any other failure, a proxy's 404 or a wrong password too, says nothing against the record.
            if isinstance(error, SchemaRegistryError) and error.error_code == _SCHEMA_NOT_FOUND:
                return None
            cause = redact(str(error), hidden)[:200] or type(error).__name__
            raise RegistryUnavailable(
                f"the schema registry did not give schema {schema_id}: {cause}"
            ) from None

    return lookup


def _number(name: str, text: str) -> float:
    if not re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", text):
        raise UserError(f"the schema registry's settings are wrong: {name} must be a number")
    return float(text)

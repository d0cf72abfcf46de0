"""This module reads Avro datums as documents with JSON's types."""

import base64
from collections.abc import Callable
from decimal import Decimal
from io import BytesIO
from typing import Any

import msgspec

from awoe.core.config.limits import Refusal


def avro_reader(texts: list[str]) -> Callable[[bytes], Any] | str:
    """Returns a reader, or why there can be none. `texts` are the referenced schemas, and then its own."""
    import fastavro

    named: dict[str, Any] = {}
    try:
        parsed = [fastavro.parse_schema(msgspec.json.decode(text), named) for text in texts]
        simplifier = _Simplifier(named)
        schema = fastavro.parse_schema(simplifier.simplify(parsed[-1]))
    except Refusal as refusal:
        return str(refusal)
    except Exception as error:
        return f"is not valid: {error!r}"

    def read(datum: bytes) -> Any:
        document = fastavro.schemaless_reader(rest := BytesIO(datum), schema, None)
        if rest.read(1):
            raise ValueError("bytes are left over")
        return _as_json(document) if simplifier.has_bytes else document

    return read


class _Simplifier:
    """Makes a schema stand alone and yield JSON's types: dates and times stay numbers.

    It refuses the shapes with which a few bytes could exhaust the reader's stack or memory.
    """

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._open: set[str] = set()
        self._done: set[str] = set()
        self.has_bytes = False

    def simplify(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(self.simplify, schema))
        if isinstance(schema, str):
            self.has_bytes |= schema == "bytes"
            if schema in self._open:
                raise Refusal("is recursive, so its records have no fixed depth")
            is_undefined = schema in self._named and schema not in self._done
            return self.simplify(self._named[schema]) if is_undefined else schema
        kept = ("type", "name", "symbols", "size", "items", "values")
        kept += ("logicalType", "precision", "scale") * (schema.get("logicalType") == "decimal")
        simple, name = {key: schema[key] for key in kept if key in schema}, schema.get("name")
        self.has_bytes |= schema["type"] in ("bytes", "fixed")
        self._open.add(name)
        for key in simple.keys() & {"items", "values"}:
            simple[key] = self.simplify(schema[key])
        if "fields" in schema:
            simple["fields"] = [
                {"name": f["name"], "type": self.simplify(f["type"])} for f in schema["fields"]
            ]
        self._open.discard(name)
        self._done.add(name)
        if "items" in schema and self._takes_no_bytes(schema["items"]):
            raise Refusal("has an array whose items take no bytes, so its records have no bounded size")
        return simple

    def _takes_no_bytes(self, schema: Any) -> bool:
        schema = self._named.get(schema, schema) if isinstance(schema, str) else schema
        if not isinstance(schema, dict):
            return bool(schema == "null")
        if "fields" in schema:
            return all(self._takes_no_bytes(field["type"]) for field in schema["fields"])
        return bool(schema["type"] == "null" or schema.get("size") == 0)


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return float(value) if isinstance(value, Decimal) else value

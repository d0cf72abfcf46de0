"""This module reads Avro datums as documents with JSON's types."""

import base64
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from awoe.core.config.limits import Refusal
from awoe.core.formats.connect import VARIABLE_DECIMAL, read_variable_decimal
from awoe.core.formats.decimals import decimal_of
from awoe.core.formats.logical_times import time_converter
from awoe.core.formats.roles import Convert, Roles, converter_at

_BIG_DECIMAL = fastavro.parse_schema(
    {
        "type": "record",
        "name": "BigDecimal",
        "fields": [{"name": "unscaled", "type": "bytes"}, {"name": "scale", "type": "int"}],
    }
)


def _big_decimal(data: bytes) -> int | float:
    parts: Any = fastavro.schemaless_reader(BytesIO(data), _BIG_DECIMAL, None)
    return decimal_of(parts["unscaled"], parts["scale"])


def _variable_decimal(parts: Any, schema: Any, _: Any) -> Any:
    return read_variable_decimal(schema["name"], parts)


# The simplified schema names these logical types, and fastavro calls them with a value and its schema.
_LOGICAL_READERS: dict[str, Callable[..., Any]] = {
    "awoe-base64": lambda data, *_: base64.b64encode(data).decode(),
    "awoe-decimal": lambda data, schema, _: decimal_of(data, schema.get("scale", 0)),
    "awoe-big-decimal": lambda data, *_: _big_decimal(data),
}
for _name, _read in _LOGICAL_READERS.items():
    LOGICAL_READERS[f"bytes-{_name}"] = LOGICAL_READERS[f"fixed-{_name}"] = _read
LOGICAL_READERS["record-awoe-decimal"] = _variable_decimal


def avro_reader(texts: list[str], roles: Roles) -> Callable[[bytes], Any] | str:
    """Returns a reader, or why there can be none. `texts` are the referenced schemas, and then its own."""
    named: dict[str, Any] = {}
    try:
        parsed = [fastavro.parse_schema(msgspec.json.decode(text), named) for text in texts]
        schema = fastavro.parse_schema(_Simplifier(named).simplify(parsed[-1]))
        convert = converter_at(roles.times, {"type": parsed[-1]}, partial(_fields_of, named), _time_converter)
    except Refusal as refusal:
        return str(refusal)
    except Exception as error:
        return f"is not valid: {error!r}"

    def read(datum: bytes) -> Any:
        document = fastavro.schemaless_reader(rest := BytesIO(datum), schema, None)
        if rest.read(1):
            raise ValueError("bytes are left over")
        return convert(document) if convert else document

    return read


def _types_of(field: dict[str, Any]) -> list[Any]:
    return field["type"] if isinstance(field["type"], list) else [field["type"]]


def _fields_of(named: dict[str, Any], field: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for kind in _types_of(field):
        schema = named.get(kind, {}) if isinstance(kind, str) else kind
        yield from ((inner["name"], inner) for inner in schema.get("fields", ()))


def _time_converter(field: dict[str, Any]) -> Convert | None:
    """Schemas written by hand often have the logical type on the field, where Avro itself ignores it."""
    places = [one for one in (*_types_of(field), field) if isinstance(one, dict)]
    names = (one.get(key) for one in places for key in ("logicalType", "connect.name"))
    return next(filter(None, map(time_converter, names)), None)


class _Simplifier:
    """Makes a schema stand alone and yield JSON's types: dates and times stay numbers.

    It refuses the shapes with which a few bytes could exhaust the reader's stack or memory.
    """

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._open: set[str] = set()
        self._done: set[str] = set()

    def simplify(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(self.simplify, schema))
        if schema == "bytes":
            schema = {"type": "bytes"}
        if isinstance(schema, str):
            if schema in self._open:
                raise Refusal("is recursive, so its records have no fixed depth")
            is_undefined = schema in self._named and schema not in self._done
            return self.simplify(self._named[schema]) if is_undefined else schema
        kept = ("type", "name", "symbols", "size", "items", "values", "scale")
        simple, name = {key: schema[key] for key in kept if key in schema}, schema.get("name")
        if schema["type"] in ("bytes", "fixed"):
            is_decimal = schema.get("logicalType") in ("decimal", "big-decimal")
            simple["logicalType"] = f"awoe-{schema['logicalType'] if is_decimal else 'base64'}"
        elif name == VARIABLE_DECIMAL:
            simple["logicalType"] = "awoe-decimal"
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

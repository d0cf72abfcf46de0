"""Kafka Connect's JSON has a `payload`, and a `schema` without which decimals and dates cannot be read."""

from base64 import b64decode
from collections.abc import Iterator
from functools import partial
from typing import Any

from awoe.core.config.limits import Refusal, quoted
from awoe.core.formats.decimals import decimal_of
from awoe.core.formats.logical_times import time_converter
from awoe.core.formats.roles import Convert, Roles, convert_fields, converter_at, in_turn

VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_DECIMAL = "org.apache.kafka.connect.data.Decimal"


def is_wrapped(document: dict[str, Any]) -> bool:
    return len(document) == 2 and "schema" in document and "payload" in document


def is_by_connect(wrapped: dict[str, Any]) -> bool:
    """Says whether its schema is one that Connect writes. Data without a schema gets a null one."""
    schema = wrapped["schema"]
    if type(schema) is not dict:
        return schema is None and (wrapped["payload"] is None or type(wrapped["payload"]) is dict)
    is_struct = schema.get("type") == "struct" and type(schema.get("fields")) is list
    return is_struct or (type(schema.get("type")) is str and type(schema.get("optional")) is bool)


class Payloads:
    """This class converts the decimals and times in payloads. It remembers the last schema only for speed."""

    def __init__(self, roles: Roles, levels: int) -> None:
        self._roles, self._levels = roles, levels
        self._schema: Any = None
        self._convert: Convert | None = None

    def of(self, document: dict[str, Any]) -> Any:
        if (schema := document["schema"]) != self._schema:
            self._schema, self._convert = schema, payload_converter(schema, self._roles, self._levels)
        return self._convert(document["payload"]) if self._convert else document["payload"]


def payload_converter(schema: Any, roles: Roles, levels: int) -> Convert | None:
    """What lies deeper than `levels` is left as it is, so that the limit on nesting refuses it."""
    times = converter_at(roles.times, schema, _fields_of, lambda field: time_converter(field.get("name")))
    return in_turn(_decimals_converter(schema, levels), times)


def from_json_schema(schema: Any) -> dict[str, Any]:
    """Returns Connect's schema from the one that its JsonSchemaConverter has registered."""
    if type(schema) is not dict:
        return {}
    if type(choices := schema.get("oneOf")) is list:
        others = [one for one in choices if one != {"type": "null"}]
        return from_json_schema(others[0]) if len(others) == 1 else {}
    own = {"name": schema.get("title"), "parameters": schema.get("connect.parameters")}
    if type(fields := schema.get("properties")) is dict:
        return own | {"fields": [from_json_schema(one) | {"field": name} for name, one in fields.items()]}
    if "additionalProperties" in schema:
        return own | {"type": "map", "values": from_json_schema(schema["additionalProperties"])}
    return own | {"items": from_json_schema(schema.get("items"))}


def read_variable_decimal(name: str, value: Any) -> Any:
    """Debezium's decimal of variable scale has its scale with it, and so needs no schema."""
    is_one = type(value) is dict and value.keys() == {"scale", "value"} and type(value["scale"]) is int
    return _decimal(name, value["scale"], value["value"]) if is_one and type(value["value"]) is str else value


def _fields_of(schema: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    if type(schema) is dict and type(fields := schema.get("fields")) is list:
        yield from ((str(one.get("field")), one) for one in fields if type(one) is dict)


def _decimals_converter(schema: Any, levels: int, name: str = "payload") -> Convert | None:
    """Returns None if the schema has no decimals."""
    if type(schema) is not dict or levels < 0:
        return None
    if schema.get("name") == _DECIMAL:
        parameters = schema.get("parameters")
        return partial(_decimal, name, parameters.get("scale") if type(parameters) is dict else None)
    if schema.get("name") == VARIABLE_DECIMAL:
        return partial(read_variable_decimal, name)
    found = ((key, _decimals_converter(one, levels - 1, key)) for key, one in _fields_of(schema))
    if inner := {key: convert for key, convert in found if convert}:
        return partial(convert_fields, inner)
    is_map = schema.get("type") == "map"
    convert = _decimals_converter(schema.get("values" if is_map else "items"), levels - 1, name)
    return convert and partial(_map if is_map else _array, convert)


def _decimal(name: str, scale: Any, value: Any) -> Any:
    """Under `decimal.format=NUMERIC` the value is a number already."""
    if type(value) is not str:
        return value
    try:
        return decimal_of(b64decode(value, validate=True), int(scale))
    except (ValueError, TypeError):
        raise Refusal(f"the decimal {quoted(name)} has no scale, or is not a number's base64") from None


def _array(convert: Convert, value: Any) -> Any:
    return list(map(convert, value)) if type(value) is list else value


def _map(convert: Convert, value: Any) -> Any:
    """A map whose keys are not strings comes as a list of pairs."""
    if type(value) is dict:
        return {key: convert(one) for key, one in value.items()}
    return _array(lambda pair: pair[:1] + _array(convert, pair[1:]) if type(pair) is list else pair, value)

"""Kafka Connect's JSON has a `payload`, and a `schema` without which its decimals cannot be read."""

from base64 import b64decode
from collections.abc import Callable
from functools import partial
from typing import Any

from awoe.core.config.limits import Refusal, quoted
from awoe.core.formats.decimals import decimal_of

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_Convert = Callable[[Any], Any]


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
    """This class converts the decimals in payloads. It remembers the last schema only for speed."""

    def __init__(self, levels: int) -> None:
        """What lies deeper than `levels` is left as it is, so that the limit on nesting refuses it."""
        self._levels = levels
        self._schema: Any = None
        self._convert: _Convert | None = None

    def of(self, document: dict[str, Any]) -> Any:
        if document["schema"] != self._schema:
            self._schema, self._convert = document["schema"], _converter(document["schema"], self._levels)
        return self._convert(document["payload"]) if self._convert else document["payload"]


def read_variable_decimal(name: str, value: Any) -> Any:
    """Debezium's decimal of variable scale has its scale with it, and so needs no schema."""
    is_one = type(value) is dict and value.keys() == {"scale", "value"} and type(value["scale"]) is int
    return _decimal(name, value["scale"], value["value"]) if is_one and type(value["value"]) is str else value


def _converter(schema: Any, levels: int, name: str = "payload") -> _Convert | None:
    """Returns None if the schema has no decimals."""
    if type(schema) is not dict or levels < 0:
        return None
    if schema.get("name") == _DECIMAL:
        parameters = schema.get("parameters")
        return partial(_decimal, name, parameters.get("scale") if type(parameters) is dict else None)
    if schema.get("name") == _VARIABLE_DECIMAL:
        return partial(read_variable_decimal, name)
    if type(fields := schema.get("fields")) is list:
        named = {str(one.get("field")): one for one in fields if type(one) is dict}
        inner = {key: found for key, one in named.items() if (found := _converter(one, levels - 1, key))}
        return partial(_struct, inner) if inner else None
    is_map = schema.get("type") == "map"
    convert = _converter(schema.get("values" if is_map else "items"), levels - 1, name)
    return convert and partial(_map if is_map else _array, convert)


def _decimal(name: str, scale: Any, value: Any) -> Any:
    """Under `decimal.format=NUMERIC` the value is a number already."""
    if type(value) is not str:
        return value
    try:
        return decimal_of(b64decode(value, validate=True), int(scale))
    except (ValueError, TypeError):
        raise Refusal(f"the decimal {quoted(name)} has no scale, or is not a number's base64") from None


def _struct(converters: dict[str, _Convert], value: Any) -> Any:
    if type(value) is not dict:
        return value
    return value | {key: convert(value[key]) for key, convert in converters.items() if key in value}


def _array(convert: _Convert, value: Any) -> Any:
    return list(map(convert, value)) if type(value) is list else value


def _map(convert: _Convert, value: Any) -> Any:
    """A map whose keys are not strings comes as a list of pairs."""
    if type(value) is dict:
        return {key: convert(one) for key, one in value.items()}
    return _array(lambda pair: pair[:1] + _array(convert, pair[1:]) if type(pair) is list else pair, value)

"""Turns Python's keywords into the options that the command line gives."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Real
from typing import Any

from awoe.core.config.options import Given, Options
from awoe.core.errors import UserError
from awoe.core.formats.objects import plain_label
from awoe.core.records.values import text_of


def given_by(keywords: Mapping[str, Any]) -> Given:
    defaults = Options().flat()
    for name in keywords:
        if name not in defaults or name == "key_timeout":
            raise TypeError(f"AWOE has no option {name!r}")
    if keywords.get("model_per", "topic") not in ("partition", "topic"):
        raise TypeError("an AWOE is one model, so its option 'model_per' takes 'partition' or 'topic'")
    return {name: _as_given(name, value, defaults[name]) for name, value in keywords.items()}


def _as_given(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, tuple):
        is_several = isinstance(value, Iterable) and not isinstance(value, str)
        return tuple(map(_text, value if is_several else () if value is None else [value]))
    if name == "coverage":
        return float(value) if isinstance(value, Real) else value
    if isinstance(value, timedelta):
        return f"{value // timedelta(milliseconds=1)}ms"
    if name == "threshold" and isinstance(value, Mapping):
        if len(value) != 1:
            raise UserError(f"threshold takes one class with its probability, not {value!r}")
        return next(f"{_text(label)}={probability}" for label, probability in value.items())
    return _text(value) if default is None and value is not None else value


def _text(value: Any) -> str:
    if (label := plain_label(value)) is None:
        raise UserError(f"{value!r} names no field or class")
    return text_of(label)

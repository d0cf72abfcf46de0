"""This module converts Python's, NumPy's and pandas' values to what a JSON message would carry."""

from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from awoe.core.config.fields import Fields
from awoe.core.config.limits import Refusal, quoted
from awoe.core.formats.documents import BAD_LABEL
from awoe.core.records.times import read_times
from awoe.core.records.values import Id, Label, is_missing

_PANDAS_NULLS = ("NAType", "NaTType")  # They are known by name, since pandas need not be installed.


def listed(values: Any) -> Any:
    """Works like `tolist`, which by itself would give times in nanoseconds as integers."""
    kind = getattr(values.dtype, "kind", "O")
    is_time = kind in "mM" and isinstance(values, np.ndarray | np.generic)
    return (values.astype(f"{kind}8[us]") if is_time else values).tolist()


def plain(value: Any, levels: int) -> Any:
    """Returns the value in JSON's types, with at most so many levels of containers."""
    value = listed(value) if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, Enum):
        return plain(value.value, levels)
    if value is None or isinstance(value, str | int | float):
        return next((kind(value) for kind in (bool, str, int, float) if isinstance(value, kind)), value)
    if type(value).__name__ in _PANDAS_NULLS:
        return None
    if isinstance(value, Decimal | Real):
        return float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, UUID):
        return str(value)
    if not isinstance(value, Mapping | list | tuple):
        raise Refusal(
            f"a feature is a number, a string, a boolean, a time or None, not {type(value).__name__}"
        )
    if not levels:
        raise Refusal("the record is nested too deeply")
    if isinstance(value, Mapping):
        return {str(key): plain(inner, levels - 1) for key, inner in value.items()}
    return [plain(inner, levels - 1) for inner in value]


def plain_label(value: Any) -> Label | None:
    return None if is_missing(label := _whole(value, BAD_LABEL)) else label


def plain_id(value: Any) -> Id:
    cause = "the id is neither a string nor an integer"
    if is_missing(id_ := _whole(value, cause)) or isinstance(id_, bool | float):
        raise Refusal(cause)
    return id_ if isinstance(id_, str) else int(id_)


def plain_times(values: Sequence[Any], fields: Fields) -> tuple[NDArray[np.int64], dict[int, str]]:
    """Returns the times of plain values, and the faults by row."""
    given = [None if is_missing(one) else one for one in values]
    times, causes = read_times(given, fields.date_order, fields.time_format)
    return times, {row: f"the value of {quoted(str(fields.time_field))} {why}" for row, why in causes.items()}


def _whole(value: Any, cause: str) -> Any:
    try:
        value = plain(value, 0)
    except Refusal:
        raise Refusal(cause) from None
    return int(value) if type(value) is float and value.is_integer() else value

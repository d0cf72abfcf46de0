"""This module reads a value as a time: milliseconds since 1970, in UTC unless the value names a zone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from awoe.core.config.fields import Fields
from awoe.core.config.limits import quoted
from awoe.core.errors import UserError
from awoe.core.records import time_numbers
from awoe.core.records.time_numbers import DAY, NUMBER, milliseconds_of, read_number
from awoe.core.records.time_texts import DateOrder, Unreadable, date_orders, read_spelled

NO_TIME = -1
YEAR_10000 = 253_402_300_800_000

_LONGEST = 128
# These are the marks between the parts of 2021-03-04, 2021-03-04T10:30:00Z and the like.
_USUAL_ISO = frozenset({"--", *(f"--{t}:{end}" for t in "T " for end in ("", ":", "Z"))})
_OTHER_ISO = re.compile(  # These have no colons, or only an hour, or a week's number.
    r"\d{4}-?(\d\d-?\d\d|W\d\d(-?\d)?)"
    r"(?P<clock>[Tt _]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)? ?(Z|[-+]\d\d(:?[0-5]\d)?)?)?",
    re.ASCII,
)


def read_times(
    values: Sequence[Any],
    order: DateOrder | None = None,
    time_format: str | None = None,
    are_of_labels: bool = False,
) -> tuple[NDArray[np.int64], dict[int, str]]:
    """Returns the times, with NO_TIME where a value is missing or unreadable, and the faults by row.

    A fault is the end of a sentence about the value. It may be logged, so it never quotes the value.
    A label that has only a date is sure to be known only at the end of that day.
    """
    times, faults = [], {}
    last, time, rest_of_day = None, NO_TIME, (DAY - 1) * are_of_labels
    for row, value in enumerate(values):
        if type(value) is not str or value != last:
            try:
                last, time = value, _time_of(value, order, time_format, rest_of_day)
            except Unreadable as cause:
                last, time, faults[row] = None, NO_TIME, str(cause)
        times.append(time)
    return np.array(times, np.int64), faults


def settled(fields: Fields, columns: Mapping[str, Sequence[Any]]) -> Fields:
    """Adds to the options what a file's first times show of their spelling, or refuses to guess."""
    orders = date_orders(value for column in columns.values() for value in column if type(value) is str)
    fields = replace(fields, date_order=fields.date_order or (orders.pop() if len(orders) == 1 else None))
    if fields.time_format:
        return fields
    numbers = {name: time_numbers.numbers_among(column) for name, column in columns.items()}
    for name, own in numbers.items():
        if doubt := time_numbers.doubt_about(own):
            raise UserError(f"{quoted(name)} {doubt}")
    formats = {time_numbers.shown_format(own) for own in numbers.values() if own}
    return replace(fields, time_format=formats.pop() if len(formats) == 1 else None)


def carried_forward(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns the times, with each missing one replaced by the one before it."""
    return times[np.maximum.accumulate(np.where(times < 0, 0, np.arange(len(times))))]


def iso_texts(times: NDArray[np.int64]) -> list[str | None]:
    texts = np.datetime_as_string(times.astype("datetime64[ms]"), timezone="UTC").tolist()
    return [
        None if time < 0 else text.replace(".000Z", "Z")
        for time, text in zip(times.tolist(), texts, strict=True)
    ]


def _time_of(value: Any, order: DateOrder | None, time_format: str | None, rest_of_day: int) -> int:
    try:
        if type(value) is int or type(value) is float:
            time, has_hour = read_number(value, time_format)
        elif isinstance(value, str) and 0 < len(value) <= _LONGEST:
            time, has_hour = _of_text(value.strip(), order, time_format)
        elif value is None or value == "":
            return NO_TIME
        else:
            time, has_hour = _of_list(value)
    except (ValueError, OverflowError, KeyError, TypeError):
        usual = "a date such as 20210304" if time_format == "date" else "seconds since 1970"
        other = f"one in the format {time_format}" if time_format not in (None, "date", "s") else usual
        raise Unreadable(f"is not a time such as 2021-03-04T10:30:00Z, or {other}") from None
    if time < 0:
        raise Unreadable("is before 1970")
    if (time := time if has_hour else time + rest_of_day) >= YEAR_10000:
        raise Unreadable("is after the year 9999")
    return time


def _of_text(text: str, order: DateOrder | None, time_format: str | None) -> tuple[int, bool]:
    # Python's reader is the quickest, but it finds a time in much that is none, such as 2021-03-04500.
    if (marks := text[4:17:3]) in _USUAL_ISO:
        try:
            return milliseconds_of(datetime.fromisoformat(text)), marks != "--"
        except ValueError:
            pass
    if NUMBER.fullmatch(text):
        return read_number(int(text) if text.isdigit() else float(text), time_format)
    if other := _OTHER_ISO.fullmatch(text):
        return milliseconds_of(datetime.fromisoformat(text)), bool(other["clock"])
    moment, has_hour = read_spelled(text, order)
    return milliseconds_of(moment), has_hour


def _of_list(parts: Any) -> tuple[int, bool]:
    """Java's Jackson writes a local time as a list of its parts, from the year down to nanoseconds."""
    if type(parts) is not list or len(parts) not in (3, 5, 6, 7) or set(map(type, parts)) != {int}:
        raise ValueError
    moment = datetime(*parts[:6]).replace(microsecond=sum(parts[6:]) // 1_000)
    return milliseconds_of(moment), len(parts) > 3

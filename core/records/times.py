"""This module reads a value as a time: milliseconds since 1970, in UTC unless the value names a zone."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta, timezone
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

NO_TIME = -1
DateOrder = Literal["dmy", "mdy"]

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_LONGEST = 64
LARGEST_SECONDS = 10**11  # This is the year 5138 in seconds, and 1973 in milliseconds.
_MONTHS = "january february march april may june july august september october november december"
_MONTH_BY_NAME = {name[:end]: n for n, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, None)}
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE]\+?\d+)?", re.ASCII)
_PACKED = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))(\d{6})?", re.ASCII)
_SPELLED = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<first>\d{1,4}|[a-z]+)(?P<mark>[-/. ]) ?(?P<second>\d{1,2}|[a-z]+)[-/., ] ?(?P<third>\d{1,4})"
    r"(?:(?:,? |t|:)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<seconds>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"(?: ?(?P<half>[ap])m)?)?"
    r"(?: ?(?:z|utc|gmt))?(?: ?(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.ASCII,
)


class _Unreadable(Exception):
    """Its text says what is wrong, as the end of a sentence about the value."""


def read_times(
    values: Sequence[Any], order: DateOrder | None = None
) -> tuple[NDArray[np.int64], dict[int, str]]:
    """Returns the times, with NO_TIME where a value is missing or unreadable, and the faults by row.

    A fault is the end of a sentence about the value. It may be logged, so it never quotes the value.
    """
    times, faults = [], {}
    last, time = None, NO_TIME
    for row, value in enumerate(values):
        if type(value) is not str or value != last:
            try:
                last, time = value, _time_of(value, order)
            except _Unreadable as cause:
                last, time, faults[row] = None, NO_TIME, str(cause)
        times.append(time)
    return np.array(times, np.int64), faults


def date_orders(texts: Iterable[str]) -> set[DateOrder]:
    """Returns the orders that these dates prove, as 13/04/2021 does."""
    orders: set[DateOrder] = set()
    for text in texts:
        if (match := re.match(r"\s*(\d\d?)[-/](\d\d?)[-/]\d", text)) and max(map(int, match.groups())) > 12:
            orders.add("dmy" if int(match[1]) > 12 else "mdy")
    return orders


def is_packed_date(text: str) -> bool:
    """As text, 20210304 is a date, though it could be seconds."""
    return bool(_PACKED.fullmatch(text))


def carried_forward(times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns the times, with each missing one replaced by the one before it."""
    return times[np.maximum.accumulate(np.where(times < 0, 0, np.arange(len(times))))]


def iso_texts(times: NDArray[np.int64]) -> list[str | None]:
    texts = np.datetime_as_string(times.astype("datetime64[ms]"), timezone="UTC").tolist()
    return [
        None if time < 0 else text.replace(".000Z", "Z")
        for time, text in zip(times.tolist(), texts, strict=True)
    ]


def _time_of(value: Any, order: DateOrder | None) -> int:
    if value is None or value == "":
        return NO_TIME
    try:
        time = _of_number(value) if type(value) in (int, float) else _of_text(value, order)
    except (ValueError, OverflowError, KeyError):
        raise _Unreadable("is not a time such as 2021-03-04T10:30:00Z, or seconds since 1970") from None
    if time < 0:
        raise _Unreadable("is before 1970")
    return time


def _of_number(number: float) -> int:
    """The number's size tells seconds from milli-, micro- and nanoseconds."""
    if number < LARGEST_SECONDS:
        return round(number * 1000)
    for per_millisecond in (1, 10**3, 10**6):
        if number < LARGEST_SECONDS * 1000 * per_millisecond:
            return int(number // per_millisecond)
    raise ValueError


def _of_text(text: Any, order: DateOrder | None) -> int:
    if not isinstance(text, str) or len(text := text.strip()) > _LONGEST:
        raise ValueError
    if text[4:5] != "-" and _NUMBER.fullmatch(text):
        if not (packed := _PACKED.fullmatch(text)):
            return _of_number(int(text) if text.isdigit() else float(text))
        text = f"{packed[1]}T{packed[2] or '00'}"
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _spelled(" ".join(text.lower().split()), order)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND


def _spelled(text: str, order: DateOrder | None) -> datetime:
    """dateutil is several times slower, drops unknown zones, and takes what a date lacks from the clock."""
    if not (match := _SPELLED.fullmatch(text)):
        raise ValueError
    names = ("hour", "minute", "seconds", "zone_hours", "zone_minutes")
    hour, minute, seconds, zone_hours, zone_minutes = (int(match[name] or 0) for name in names)
    if match["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + 12 * (match["half"] == "p")
    zone = timedelta(hours=zone_hours, minutes=zone_minutes) * (-1 if match["sign"] == "-" else 1)
    microseconds = int((match["fraction"] or "").ljust(6, "0")[:6])
    return datetime(*_date(match, order), hour, minute, seconds, microseconds, timezone(zone))


def _date(match: re.Match[str], order: DateOrder | None) -> tuple[int, int, int]:
    first, second, third = match["first"], match["second"], match["third"]
    if first.isdigit() and len(first) == 4:
        return int(first), int(second) if second.isdigit() else _MONTH_BY_NAME[second], int(third)
    if len(third) not in (2, 4):
        raise ValueError
    year = int(third) if len(third) == 4 else 1970 + (int(third) - 70) % 100
    if first.isalpha():
        return year, _MONTH_BY_NAME[first], int(second)
    if second.isalpha():
        return year, _MONTH_BY_NAME[second], int(first)
    one, other = int(first), int(second)
    if order is None and match["mark"] != "." and one != other and max(one, other) <= 12:
        raise _Unreadable("may begin with its day or with its month: give --date-order dmy or mdy")
    is_month_first = order == "mdy" or (order is None and other > 12)
    return (year, one, other) if is_month_first else (year, other, one)

"""This module reads dates and times as people and programming languages spell them.

dateutil is several times slower, drops unknown zones, and takes what a date lacks from the clock.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

DateOrder = Literal["dmy", "mdy"]
ORDER_IN_DOUBT = "may begin with its day or with its month: give --date-order dmy or mdy"

_MONTHS = "january february march april may june july august september october november december"
_MONTH_BY_NAME = {name[:end]: n for n, name in enumerate(_MONTHS.split(), 1) for end in (3, 4, None)}
# CST, IST and AST are left out, since each names several zones that are widely used.
_ZONES_BY_HOURS: dict[float, str] = {
    **{-10: "hst", -9: "akst", -8: "pst akdt", -7: "mst pdt", -6: "mdt", -5: "est cdt", -4: "edt", -3: "brt"},
    **{0: "z ut utc gmt wet", 1: "cet mez west bst wat", 2: "cest mesz eet sast", 3: "eest msk eat"},
    **{5: "pkt", 7: "ict wib", 8: "sgt hkt awst", 9: "jst kst", 9.5: "acst", 10: "aest", 10.5: "acdt"},
    **{11: "aedt", 12: "nzst", 13: "nzdt"},
}
_HOURS_BY_ZONE = {name: hours for hours, names in _ZONES_BY_HOURS.items() for name in names.split()}
_YEAR_LAST = re.compile(r"([a-z ]+ \d\d?) (\d\d?:.*) (\d{4})")  # Unix's `date` and Java's Date write so.
_SPELLED = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<first>\d{1,4}|[a-z]+)(?P<mark>[-/. ]) ?(?P<second>\d{1,2}|[a-z]+)[-/., ] ?(?P<third>\d{1,4})"
    r"(?:(?:,? | at |[t:_-])(?P<hour>\d{1,2})(?P<colon>[:.])(?P<minute>\d\d)"
    r"(?:(?P=colon)(?P<seconds>\d\d)(?:[.,](?P<fraction>\d+))?)?(?: ?(?P<half>[ap])\.?m\.?)?)?"
    r"(?: ?(?P<utc>z|utc|gmt))?"
    r"(?: ?(?P<sign>[-+])(?P<zone_hours>\d\d|\d(?!\d))(?::?(?P<zone_minutes>[0-5]\d))?)?"
    r"(?:(?: | ?\[)(?![ap]m\b)(?P<zone>[a-z][\w/+:-]*|[-+]\d+)]?)?"
    r"(?(sign)(?: \([^()]*\)| m=[-+][\d.]+)?)",  # JavaScript names the zone again, and Go adds another clock.
    re.ASCII,
)


class Unreadable(Exception):
    """Its text says what is wrong, as the end of a sentence about the value."""


def date_orders(texts: Iterable[str]) -> set[DateOrder]:
    """Returns the orders that these dates prove, as 13/04/2021 does."""
    orders: set[DateOrder] = set()
    for text in texts:
        if (match := re.match(r"\s*(\d\d?)[-/](\d\d?)[-/]\d", text)) and max(map(int, match.groups())) > 12:
            orders.add("dmy" if int(match[1]) > 12 else "mdy")
    return orders


def read_spelled(text: str, order: DateOrder | None) -> tuple[datetime, bool]:
    """Returns the moment and whether the text has an hour. What is no time raises an error."""
    text = " ".join(text.lower().split())
    if late := _YEAR_LAST.fullmatch(text):
        text = late.expand(r"\1 \3 \2")
    if not (match := _SPELLED.fullmatch(text)):
        raise ValueError
    hour, minute, seconds = (int(match[name] or 0) for name in ("hour", "minute", "seconds"))
    if match["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + 12 * (match["half"] == "p")
    microseconds = int((match["fraction"] or "").ljust(6, "0")[:6])
    moment = datetime(*_date(match, order), hour, minute, seconds, microseconds, _zone(match))
    return moment, bool(match["hour"])


def _date(match: re.Match[str], order: DateOrder | None) -> tuple[int, int, int]:
    first, second, third = match["first"], match["second"], match["third"]
    if first.isdigit() and len(first) == 4 and len(third) <= 2:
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
        raise Unreadable(ORDER_IN_DOUBT)
    is_month_first = order == "mdy" or (order is None and other > 12)
    return (year, one, other) if is_month_first else (year, other, one)


def _zone(match: re.Match[str]) -> tzinfo:
    """An offset counts before a zone's name, which Java and Go write behind it."""
    if match["sign"]:
        offset = timedelta(hours=int(match["zone_hours"]), minutes=int(match["zone_minutes"] or 0))
        return timezone(-offset if match["sign"] == "-" else offset)
    if match["utc"] or not (name := match["zone"]):
        return UTC
    if name in _HOURS_BY_ZONE:
        return timezone(timedelta(hours=_HOURS_BY_ZONE[name]))
    if "/" in name and name in _regions():
        return ZoneInfo(_regions()[name])
    raise Unreadable("ends in a zone that is unknown or has several meanings: write its offset, as in +01:00")


@cache
def _regions() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}

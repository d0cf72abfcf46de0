"""A number may count units of time, or spell a date in digits. A *format* is a value of --time-format."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime

DAY = 86_400_000
LARGEST_SECONDS = 10**11  # This is the year 5138 in seconds, and 1973 in milliseconds.
NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE]\+?\d+)?", re.ASCII)

_EPOCH, _LOCAL_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_UNITS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": DAY, "excel": DAY}
_EXCEL_1970 = 25_569
_DATE = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))(\d{4}|\d{6}|\d{9})?")
_PLAUSIBLE_SECONDS = (10**9, 2 * 10**9)  # These are the years 2001 and 2033.
_PLAUSIBLE = (7_305 * DAY, 29_220 * DAY)  # These are the years 1990 and 2050.
_OTHER_FORMATS = {
    "d": "days since 1970",
    "excel": "a spreadsheet's numbers for dates",
    **dict.fromkeys(("%Y", "%Y%m", "%y%m%d", "%Y%j", "%d%m%Y", "%m%d%Y"), "dates"),
    **dict.fromkeys(("%y%m%d%H", "%Y%m%d%H", "%y%m%d%H%M", "%y%m%d%H%M%S"), "dates with hours"),
}


def read_number(number: float, time_format: str | None) -> tuple[int, bool]:
    """Returns the time and whether the number has an hour, or raises ValueError or OverflowError."""
    if time_format is None:  # Most times have too few or too many digits to be dates.
        if 10**9 <= number < LARGEST_SECONDS or number < 10**7:
            return round(number * 1000), True
        if 10**12 <= number < 10**13:
            return int(number), True
    if time_format in _UNITS:
        count = number - _EXCEL_1970 * (time_format == "excel")
        return round(count * _UNITS[time_format]), _UNITS[time_format] < DAY or count % 1 != 0
    if time_format and time_format != "date":
        width = len(_EPOCH.strftime(time_format))  # A number has lost its leading zeros.
        if number % 1 or len(digits := f"{int(number):0{width}}") > width:
            raise ValueError
        return milliseconds_of(datetime.strptime(digits, time_format)), "%H" in time_format
    if date := _as_date(number):
        clock = date[2] or "00"
        moment = datetime.fromisoformat(f"{date[1]}T{clock[:6]}")
        return milliseconds_of(moment) + int(clock[6:] or 0), bool(date[2])
    if time_format:
        raise ValueError
    return _by_size(number), True


def milliseconds_of(moment: datetime) -> int:
    """A moment without a zone is in UTC."""
    span = moment - (_EPOCH if moment.tzinfo else _LOCAL_EPOCH)
    return span.days * DAY + span.seconds * 1_000 + span.microseconds // 1_000


def numbers_among(values: Iterable[object]) -> set[float]:
    """Returns the distinct numbers, with those that are written as text."""
    texts = (str(value).strip() for value in values if type(value) in (int, float, str))
    return {float(text) for text in set(texts) if NUMBER.fullmatch(text)}


def shown_format(numbers: Collection[float]) -> str | None:
    """Returns the format that a file's first times show. Seconds from a start pass through 20210304 too."""
    if 2 * sum(bool(_as_date(number)) for number in numbers) > len(numbers):
        return "date"
    return "s" if numbers and max(numbers) < _PLAUSIBLE_SECONDS[0] else None


def doubt_about(numbers: Collection[float]) -> str | None:
    """If the times would be implausible as they are read, and another format fits them all, this says so."""
    first, last = _PLAUSIBLE_SECONDS
    if not numbers or any(first <= number < last for number in numbers) or shown_format(numbers) == "date":
        return None
    if not (fitting := [one for one in _OTHER_FORMATS if all(_fits(number, one) for number in numbers)]):
        return None
    unit, name = ("s", "seconds") if max(numbers) < LARGEST_SECONDS else ("ms", "milliseconds")
    choices = " or ".join((*fitting, unit))
    return f"may hold {_OTHER_FORMATS[fitting[0]]}, or {name}: give --time-format {choices}"


def _fits(number: float, time_format: str) -> bool:
    with suppress(ValueError, OverflowError):
        return _PLAUSIBLE[0] <= read_number(number, time_format)[0] < _PLAUSIBLE[1]
    return False


def _as_date(number: float) -> re.Match[str] | None:
    """Ten digits are left out, since seconds since 1970 have as many."""
    return _DATE.fullmatch(str(int(number))) if 0 < number < 10**17 and number % 1 == 0 else None


def _by_size(number: float) -> int:
    """The number's size tells seconds from milli-, micro- and nanoseconds."""
    if number < LARGEST_SECONDS:
        return round(number * 1000)
    for per_millisecond in (1, 10**3, 10**6):
        if number < LARGEST_SECONDS * 1000 * per_millisecond:
            return int(number // per_millisecond)
    raise ValueError

"""A schema's logical type says what a time's number counts. This module spells such a time in ISO 8601.

Only the fields that options name as times are spelt so. As a feature, a time stays the number that is sent.
"""

from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from awoe.core.formats.roles import Convert

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NO_DATE = "no date"  # The reader of times refuses this, and names the field.
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."


def _of_days(days: int) -> date:
    return _EPOCH.date() + timedelta(days)


def _of_ticks(per_second: int, ticks: int) -> datetime:
    return _EPOCH + timedelta(microseconds=ticks * 10**6 // per_second)


def _of_year(year: int) -> date:
    return date(year, 1, 1)


def _of_date(parts: dict[str, int]) -> date:
    return date(parts["year"], parts["month"], parts["day"])


def _of_date_time(parts: dict[str, Any]) -> datetime:
    zone: tzinfo = timezone(timedelta(milliseconds=parts["utc_offset"] or 0))
    if parts["time_zone"]:
        zone = ZoneInfo(parts["time_zone"]["id"])
    year, month, day, hour, minute = (parts[name] for name in ("year", "month", "day", "hours", "minutes"))
    since_minute = timedelta(seconds=parts["seconds"], microseconds=parts["nanos"] // 1_000)
    return datetime(year, month, day, hour, minute, tzinfo=zone) + since_minute


def _without_date(_: object) -> date:
    raise ValueError("a time of day or a duration does not say when")


_MILLIS, _MICROS, _NANOS = (partial(_of_ticks, 10**digits) for digits in (3, 6, 9))
# Debezium's zoned and ISO types are texts already. A time without a zone is in UTC, as everywhere.
_NAMES_BY_READER: dict[Convert, list[str]] = {
    _of_days: ["date", f"{_CONNECT}Date", f"{_DEBEZIUM}Date"],
    _MILLIS: [
        *("timestamp-millis", "local-timestamp-millis"),
        *(f"{_CONNECT}Timestamp", f"{_DEBEZIUM}Timestamp", "google.protobuf.Timestamp"),
    ],
    _MICROS: ["timestamp-micros", "local-timestamp-micros", f"{_DEBEZIUM}MicroTimestamp"],
    _NANOS: ["timestamp-nanos", "local-timestamp-nanos", f"{_DEBEZIUM}NanoTimestamp"],
    _of_year: [f"{_DEBEZIUM}Year"],
    _of_date: ["google.type.Date"],
    _of_date_time: ["google.type.DateTime"],
    _without_date: [
        *("time-millis", "time-micros", f"{_CONNECT}Time"),
        *("google.type.TimeOfDay", "google.protobuf.Duration"),
        *(_DEBEZIUM + name for name in ("Time", "MicroTime", "NanoTime", "MicroDuration", "NanoDuration")),
    ],
}
_READERS = {name: read for read, names in _NAMES_BY_READER.items() for name in names}


def time_converter(logical_type: object) -> Convert | None:
    """Takes the name that Avro, Connect, Debezium or Protobuf gives a type. Returns None for any other."""
    read = _READERS.get(logical_type) if type(logical_type) is str else None
    return read and partial(_spelt, read)


def _spelt(read: Convert, value: Any) -> Any:
    if type(value) not in (int, dict):  # It is null, or a transform has made it a text.
        return value
    try:
        return read(value).isoformat()
    except (ValueError, OverflowError, KeyError, TypeError, OSError):
        return _NO_DATE

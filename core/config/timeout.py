"""Timeouts are measured on the stream itself, so that a replay decides the same."""

import re
from dataclasses import dataclass

from awoe.core.errors import UserError

_UNIT_MS = {"ms": 1, "s": 1_000, "m": 60_000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}


@dataclass(frozen=True)
class Timeout:
    length: int
    is_duration: bool = False  # The length then counts milliseconds, and not records.

    @classmethod
    def parse(cls, text: str, option: str) -> "Timeout":
        match = re.fullmatch(r"(\d[\d_]{0,14}(?<!_)(?:\.\d+(?=\s*[a-z]))?)\s*([a-z]*)", text.strip().lower())
        if match and (not match[2] or match[2] in _UNIT_MS):
            length = round(float(match[1].replace("_", "")) * _UNIT_MS.get(match[2], 1))
            if 0 < length < 1 << 60:
                return cls(length, bool(match[2]))
        raise UserError(f"{option} takes a count of records or a duration (90s, 15m, 2h, 30d), not {text!r}")

    def __str__(self) -> str:
        return f"{self.length}ms" if self.is_duration else str(self.length)


def in_largest_unit(text: str) -> str:
    """Spells a timeout as a user would: 2h, and not 7200000ms."""
    if not (timeout := Timeout.parse(text, "a timeout")).is_duration:
        return text
    unit = max((unit for unit, ms in _UNIT_MS.items() if timeout.length % ms == 0), key=_UNIT_MS.__getitem__)
    return f"{timeout.length // _UNIT_MS[unit]}{unit}"

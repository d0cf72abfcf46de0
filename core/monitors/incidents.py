"""Turns a run of verdicts into one `firing` and one `resolved`."""

import math
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

KINDS = ("input", "prediction", "quality", "labels")
FIRING, RESOLVED = "firing", "resolved"
_UNEVEN = 1.3  # Two intervals are no cycle if their ratio is past this.


class Finding(Struct, frozen=True, omit_defaults=True):
    """A finding says what is wrong."""

    kind: str
    subject: str | None  # This is a field or a class.
    problem: str | None
    before: float
    after: float
    summary: str
    example: str = ""  # It holds records' own values, so it is published and never logged.

    @property
    def text(self) -> str:
        return f"{self.summary}; {self.example}" if self.example else self.summary


class Notice(NamedTuple):
    state: str
    finding: Finding


class Patience(NamedTuple):
    """Each counts verdicts."""

    to_fire: int  # It fires after so many odd ones in a row.
    to_resolve: int  # It resolves after so many calm ones in a row.
    to_accept: int  # After so many odd ones in all, a change is the new normal.


class Advice(Enum):
    """This says what to do with the measure that was judged."""

    KEEP = auto()  # It is usual.
    HOLD = auto()  # It must not become usual.
    ACCEPT = auto()  # It is the new normal.
    WIDEN = auto()  # It is part of a cycle, and as usual as what came before.


class Incident(Struct):
    finding: Finding  # It stays as it was when it fired.
    odd: int = 0
    calm: int = 0
    has_fired: bool = False
    is_cycle: bool = False
    is_accepted: bool = False


class Incidents(Struct):
    """These are the incidents of one kind, by what each concerns."""

    open: dict[str, Incident] = {}
    fired_at: dict[str, list[int]] = {}  # Each list has the last three times.

    def firing(self) -> list[Finding]:
        return [incident.finding for key, incident in self.open.items() if self.is_firing(key)]

    def is_firing(self, key: str) -> bool:
        return key in self.open and self.open[key].has_fired and not self.open[key].is_accepted

    def judge(
        self, key: str, finding: Finding | None, now: int, patience: Patience, notices: list[Notice]
    ) -> Advice:
        """`finding` is None for a calm measure. An accepted incident stays open, in silence."""
        if finding is None:
            if (incident := self.open.get(key)) is None:
                return Advice.KEEP
            incident.calm += 1
            if not incident.has_fired or incident.calm >= patience.to_resolve:
                notices += self.end(key, "back to usual")
            return Advice.HOLD if incident.has_fired else Advice.KEEP
        incident = self.open.setdefault(key, Incident(finding))
        incident.odd, incident.calm = incident.odd + 1, 0
        if incident.is_cycle:
            notices += self.end(key, "it recurs at even intervals, and is now taken as usual")
            return Advice.WIDEN
        if incident.odd >= patience.to_fire and not incident.has_fired:
            times = self.fired_at[key] = [*self.fired_at.get(key, ())[-2:], now]
            incident.finding, incident.has_fired, incident.is_cycle = finding, True, _is_even(times)
            notices.append(Notice(FIRING, finding))
        elif incident.odd == patience.to_accept:
            incident.is_accepted = True
            notices.append(_resolved(incident.finding, "it has lasted, and is the new normal"))
            return Advice.ACCEPT
        return Advice.HOLD

    def end(self, key: str, how: str = "") -> list[Notice]:
        incident = self.open.pop(key)
        return [_resolved(incident.finding, how)] if incident.has_fired and not incident.is_accepted else []


def _is_even(times: list[int]) -> bool:
    intervals = [later - earlier for earlier, later in pairwise(times)]
    return len(intervals) == 2 and max(intervals) < _UNEVEN * min(intervals)


def _resolved(finding: Finding, how: str) -> Notice:
    return Notice(RESOLVED, replace(finding, summary=f"{how} (was: {finding.summary})"))


def spread(share: float) -> float:
    """Maps a share to a scale from -1 to 1, on which it varies about as much at the ends as between."""
    share = min(max(share, 0.0), 1.0)
    return math.sqrt(share) - math.sqrt(1 - share)

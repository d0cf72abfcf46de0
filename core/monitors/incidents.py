"""From a run of verdicts to one `firing` and one `resolved`."""

import math
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

KINDS = ("input", "prediction", "quality", "labels")
FIRING, RESOLVED = "firing", "resolved"
_UNEVEN = 1.3  # the ratio of two intervals, past which they are no cycle


class Finding(Struct, frozen=True, omit_defaults=True):
    """What is wrong."""

    kind: str
    subject: str | None  # a field or a class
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
    """In verdicts."""

    to_fire: int  # odd ones in a row
    to_resolve: int  # calm ones in a row
    to_accept: int  # odd ones in all, after which a change is the new normal


class Advice(Enum):
    """What to do with the measure that was judged."""

    KEEP = auto()  # it is usual
    HOLD = auto()  # it must not become usual
    ACCEPT = auto()  # it is the new normal
    WIDEN = auto()  # it is part of a cycle, and as usual as what came before


class Incident(Struct):
    finding: Finding  # as it fired
    odd: int = 0
    calm: int = 0
    has_fired: bool = False
    is_cycle: bool = False
    is_accepted: bool = False


class Incidents(Struct):
    """Of one kind, by what each concerns."""

    open: dict[str, Incident] = {}
    fired_at: dict[str, list[int]] = {}  # the last three times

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
    return len(times) == 3 and 1 / _UNEVEN < (times[2] - times[1]) / (times[1] - times[0]) < _UNEVEN


def _resolved(finding: Finding, how: str) -> Notice:
    return Notice(RESOLVED, replace(finding, summary=f"{how} (was: {finding.summary})"))


def spread(share: float) -> float:
    """A scale from -1 to 1 on which a share varies about as much near 0 and 1 as in the middle."""
    share = min(max(share, 0.0), 1.0)
    return math.sqrt(share) - math.sqrt(1 - share)

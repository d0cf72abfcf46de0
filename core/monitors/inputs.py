"""The rules of `input` alarms judge a field against the range of its own past windows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from awoe.core.monitors.fields import (
    GAP,
    HIGH,
    LARGEST,
    LOW,
    MISSING,
    NEWER_HIGH,
    NEWER_LOW,
    RUN,
    SIZE,
    SIZED,
    SURPRISE,
    TALLY_GAP,
    TALLY_RUN,
    UNSEEN,
    USUAL,
    WINDOW,
    FieldStats,
)
from awoe.core.monitors.incidents import Advice, Finding, Incidents, Notice, Patience, spread

WARM_UP = 28  # A field is not judged in its first so many windows.
_PATIENCE = Patience(to_fire=3, to_resolve=4, to_accept=40)
_SURE_PATIENCE = _PATIENCE._replace(to_fire=1)
_MISSING_MARGIN = 0.3  # This is on the scale of `spread`.
_SIZE_MARGIN, _SIZE_MARGIN_PER_WIDTH, _MOST_SIZE_MARGIN = 1.0, 0.4, 2.2  # These count doublings.
_SHRINKING_MARGIN = 1.0  # This is added, since a number that passes near 0 shrinks without any fault.
_SPARSE_MARGIN, _SPARSE_NUMBERS = 3.0, 50  # These serve a field that is mostly 0 or missing.
_LARGEST_MARGIN = 2.0
_SURPRISE_MARGIN = 0.25
_RUN_FACTOR, _SURE_RUN = 1.5, 3 * WINDOW
_LONG_RUN, _LONG_RUN_FACTOR = 600, 4
_CHANCE_RUN_FACTOR = 4  # A run that ends within so many times the longest may have been chance.
_LONGEST_JUDGED = 3_000  # A field that holds still for longer is meant to.


class _Seen(NamedTuple):
    """This is one field, as plain numbers."""

    now: list[float]
    past: list[list[float]]
    gap: int
    run: int


class _Odd(NamedTuple):
    before: float
    after: float
    words: str  # They end a sentence.
    is_sure: bool = False  # It needs no further window.


def _is_long(run: int, longest: float) -> bool:
    """The longer that a field's runs are, the more they vary."""
    if run < WINDOW:
        return False
    return _RUN_FACTOR * longest + _LONG_RUN_FACTOR * max(longest - _LONG_RUN, 0) < min(run, _LONGEST_JUDGED)


def _missing(seen: _Seen) -> _Odd | None:
    share, past = seen.now[MISSING], seen.past[MISSING]
    is_gone = _is_long(seen.gap, seen.past[GAP][HIGH])
    if is_gone or (share > past[HIGH] and spread(share) > spread(past[HIGH]) + _MISSING_MARGIN):
        words = f"is missing from {share:.0%} of records, against {past[USUAL]:.0%} before"
        return _Odd(past[USUAL], share, words, is_gone and seen.gap >= _SURE_RUN)
    return None


def _scale(seen: _Seen) -> _Odd | None:
    size, past = seen.now[SIZE], seen.past[SIZE]
    margin = min(_SIZE_MARGIN + _SIZE_MARGIN_PER_WIDTH * (past[HIGH] - past[LOW]), _MOST_SIZE_MARGIN)
    if is_sparse := seen.past[SIZED][LOW] < 1 and seen.past[SIZED][USUAL] < _SPARSE_NUMBERS:
        margin = _SPARSE_MARGIN
    excess = max(size - past[HIGH], past[LOW] - size - _SHRINKING_MARGIN) - margin
    if not past[LOW] <= past[HIGH]:
        return None
    if excess > 0:
        times = _times(abs(size - past[USUAL]))
        words = f"is about {f'{times} times' if size > past[USUAL] else f'1/{times} of'} its usual size"
        return _Odd(_number_of(past[USUAL]), _number_of(size), words, is_sparse and seen.now[SIZED] > 1)
    # A mean that swings widely can hide a change of unit, which the largest number still shows.
    if (largest := seen.now[LARGEST]) > (most := seen.past[LARGEST][HIGH]) + _LARGEST_MARGIN:
        words = f"has values about {_times(largest - most)} times its largest before"
        return _Odd(_number_of(most), _number_of(largest), words)
    return None


def _times(doublings: float) -> str:
    return f"{float(f'{_number_of(doublings):.1g}'):,.9g}"


def _new_values(seen: _Seen) -> _Odd | None:
    share, usual = seen.now[UNSEEN], seen.past[UNSEEN][USUAL]
    if seen.now[SURPRISE] > max(seen.past[SURPRISE][HIGH], 0) + _SURPRISE_MARGIN:
        return _Odd(usual, share, f"has new values in {share:.0%} of records, against {usual:.0%} before")
    return None


def _stuck(seen: _Seen) -> _Odd | None:
    longest = seen.past[RUN][HIGH]
    if seen.now[MISSING] < 1 and longest > 0 and _is_long(seen.run, longest):
        words = f"has had one value for {seen.run:,} records, against {longest:,.0f} at most before"
        return _Odd(longest, seen.run, words, seen.run >= _SURE_RUN)
    return None


def _size_of(number: float) -> float:
    """Returns the rough log2 that SIZE uses."""
    fraction, power = math.frexp(number)
    return power + 2 * fraction - 2


def _number_of(size: float) -> float:
    whole = math.floor(size := min(max(-1_000, size), 1_000))
    return math.ldexp(1 + size - whole, whole)


# Each problem has a rule, and the measures that are held back while it lasts.
_PROBLEMS: dict[str, tuple[Callable[[_Seen], _Odd | None], list[int]]] = {
    "missing": (_missing, [MISSING, GAP, SIZE, LARGEST, SIZED]),
    "stuck": (_stuck, [RUN, SIZE, LARGEST, SIZED]),
    "scale": (_scale, [SIZE, LARGEST]),
    "new_values": (_new_values, [SURPRISE, UNSEEN]),
}


def tune(fields: FieldStats) -> None:
    """No rule finds anything within this slack, so the loop need not stop for it."""
    fields.slack[:] = np.inf
    fields.slack[[MISSING, SIZE, SURPRISE]] = 0.02, _SIZE_MARGIN, _SURPRISE_MARGIN
    fields.slack[LARGEST] = _LARGEST_MARGIN
    fields.longest_judged, fields.warm_up = _LONGEST_JUDGED + WINDOW, WARM_UP


def forget_older(fields: FieldStats) -> None:
    past = fields.past
    has_newer = past[..., NEWER_LOW] <= past[..., NEWER_HIGH]
    past[has_newer, LOW : HIGH + 1] = past[has_newer, NEWER_LOW : NEWER_HIGH + 1]
    past[..., NEWER_LOW : NEWER_HIGH + 1] = np.inf, -np.inf


class InputRules(Struct):
    incidents: Incidents = field(default_factory=Incidents)
    shifts: dict[str, float] = {}  # Each field has the change of SIZE that was accepted last.

    def judge(self, fields: FieldStats, places: dict[str, int], now: int, notices: list[Notice]) -> None:
        if not (self.incidents.open or fields.is_any_odd):
            return
        suspects = {one.finding.subject for one in self.incidents.open.values()}
        for key, incident in [] if suspects <= places.keys() else list(self.incidents.open.items()):
            if incident.finding.subject not in places:
                notices += self.incidents.end(key, "the model no longer has the field")
        is_due = fields.is_due.tolist()
        for name, at in places.items():
            if is_due[at] or name in suspects:
                self._judge_field(fields, name, at, now, notices)

    def _judge_field(self, fields: FieldStats, name: str, at: int, now: int, notices: list[Notice]) -> None:
        self._follow_return(fields, name, at)
        tally, measures, incidents = fields.tallies.item(at), fields.measures, self.incidents
        seen = _Seen(measures[at].tolist(), fields.past[at].tolist(), tally[TALLY_GAP], tally[TALLY_RUN])
        keys = {problem: f"{problem} {name}" for problem in _PROBLEMS}
        # One fault may show in several ways, and is named after the first.
        named = next(
            (one for one, key in keys.items() if key in incidents.open and incidents.is_firing(key)), None
        )
        for problem, (rule, held) in _PROBLEMS.items():
            key, odd = keys[problem], rule(seen)
            if not odd and key not in incidents.open:
                continue
            advice = Advice.HOLD
            finding = odd and Finding("input", name, problem, odd.before, odd.after, f"{name} {odd.words}")
            if problem == "scale" and math.isnan(seen.now[SIZE]):  # The last verdict stands.
                if not incidents.is_firing(key):
                    continue
                finding = None if incidents.open[key].calm else incidents.open[key].finding
            if not odd or named in (None, problem) or problem == "missing":
                patience = _SURE_PATIENCE if odd and odd.is_sure else _PATIENCE
                advice = incidents.judge(key, finding, now, patience, notices)
                if incidents.is_firing(key) or (odd and problem == "stuck"):
                    named = problem
            if advice == Advice.HOLD or (advice == Advice.ACCEPT and problem in ("missing", "stuck")):
                # A field that stays so keeps its ranges, for when it is mended.
                for kind in held:
                    measures[at, kind] = np.nan
                if problem == "stuck" and 0 < seen.now[RUN] < _CHANCE_RUN_FACTOR * seen.past[RUN][HIGH]:
                    measures[at, RUN] = seen.now[RUN]
                if problem == "new_values":
                    fields.stranger_counts[at] = 0
            elif advice != Advice.KEEP:
                self._adapt(fields, name, at, problem, is_cycle=advice == Advice.WIDEN)
                incidents.open.pop(key, None)
                return  # Whatever else is odd about this window is usual too.

    def _adapt(self, fields: FieldStats, name: str, at: int, problem: str, is_cycle: bool) -> None:
        measures, past = fields.measures[at], fields.past[at]
        if problem in ("missing", "stuck"):
            measures[GAP if problem == "missing" else RUN] = _LONGEST_JUDGED
        elif problem == "new_values":
            past[UNSEEN, USUAL] = np.nan
            # A field that holds one value, as a month does, will move on again.
            if not (is_cycle or fields.tallies[at]["run"] >= WINDOW):
                measures[SURPRISE] = np.nan
        elif not is_cycle:
            found = self.incidents.open[f"scale {name}"].finding
            if np.isnan(shift := float(measures[SIZE] - past[SIZE, USUAL])):
                shift = _size_of(found.after) - _size_of(found.before)
            if abs(shift) > _SIZE_MARGIN:  # Otherwise only its largest numbers grew.
                self.shifts[name] = shift
                past[[SIZE, LARGEST]] += shift

    def _follow_return(self, fields: FieldStats, name: str, at: int) -> None:
        """A field that goes back to the size that it had is mended, which is no new incident."""
        if shift := self.shifts.get(name):
            size, past = fields.measures[at, SIZE], fields.past[at, SIZE]
            if past[LOW] - _SIZE_MARGIN <= size + shift <= past[HIGH] + _SIZE_MARGIN:
                fields.past[at, [SIZE, LARGEST]] -= self.shifts.pop(name)

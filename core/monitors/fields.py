"""These kernels sum up each field over a window of records, and keep the range of those measures.

A closed window joins the ranges only when the next one starts. In between, the rules may blank a measure
that is not to become usual.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from awoe.core.checks import ANY, COUNT, AnyValue, Index, Range
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Floats, Longs, Records, State, array, integer, scratch
from awoe.core.features.row import Row
from awoe.core.records.tokens import hash_in

WINDOW = 250  # A window has so many records.
# These are the measures of a window. One that it gives no evidence for is NaN.
(
    MISSING,  # This share of the records has no value.
    SIZE,  # This is the mean log2 of the numbers other than 0, to within 0.09.
    LARGEST,  # This is the greatest of those logarithms.
    SURPRISE,  # UNSEEN went so far from its usual share towards 1.
    GAP,  # This is the longest run of missing values that ended.
    RUN,  # This is the longest run of one value that ended.
    UNSEEN,  # This share of the categories was not known.
    SIZED,  # SIZE is the mean of so many numbers.
) = range(MEASURES := 8)
LOW, HIGH, NEWER_LOW, NEWER_HIGH, USUAL = range(5)  # The newer pair has less of the past.
SLOTS = 1 << 15  # A category is known if its slot's bit is set.
ONE_AS_BITS, DOUBLING_AS_BITS = 1023 << 52, 1 << 52  # A float's bits, read as an integer, follow its log2.

_INFINITY_AS_BITS = 2047 << 52
_USUAL_WINDOWS = 4
_LEAST_CATEGORIES = 8
_COUNTS = ("age", "present", "sized", "gap", "run", "longest_gap", "longest_run", "last", "slots_set")
TALLY_GAP, TALLY_RUN = map(_COUNTS.index, ("gap", "run"))
_TALLY = np.dtype([*((name, np.int64) for name in _COUNTS), ("size", np.float64), ("largest", np.float64)])


class FieldStats(State):
    """The categorical fields come first."""

    columns: Longs = scratch(np.int64, "fields")  # These are their columns in the row.
    tallies: Annotated[Records, dict.fromkeys(_COUNTS, COUNT) | {"last": ANY}] = array(_TALLY, "fields")
    measures: Floats = array(np.float64, "fields", MEASURES, fill=np.nan)
    past: Floats = array(np.float64, "fields", MEASURES, 5, fill=[np.inf, -np.inf, np.inf, -np.inf, np.nan])
    known: AnyValue[NDArray[np.uint8]] = array(np.uint8, "categoricals", SLOTS // 8)
    # These slots were not known, in this window and the last. They become known a window late, since
    # the window in which a change begins may hold too little of it to be suspect.
    strangers: Annotated[NDArray[np.uint16], Index(SLOTS)] = array(np.uint16, "categoricals", 2, WINDOW)
    stranger_counts: Annotated[Longs, Range(0, WINDOW)] = array(np.int64, "categoricals", 2)

    # The rules set these, to say what is worth a look.
    slack: Floats = scratch(np.float64, MEASURES)  # A measure must be so far past its range.
    longest_judged: int = integer(saved=False)  # A run that goes on is judged up to this length.
    warm_up: int = integer(saved=False)
    is_due: NDArray[np.bool_] = scratch(np.bool_, "fields")  # It is odd, and has more windows than `warm_up`.
    is_any_odd: int = integer(saved=False)

    @inlined
    def add(self, row: Row, side: int) -> None:
        for field in range(len(self.known)):
            token = int(row.tokens[self.columns[field]])
            slot = hash_in(token) & (SLOTS - 1)
            if token and not self.known[field, slot >> 3] >> (slot & 7) & 1:
                self.strangers[field, side, self.stranger_counts[field, side]] = slot
                self.stranger_counts[field, side] += 1
            self._count_runs(field, token, token != 0)
        for field in range(len(self.known), len(self.columns)):
            tally, bits = (
                self.tallies[field],
                int(np.float64(row.values[self.columns[field]]).view(np.int64)),
            )
            magnitude = bits & ~(-1 << 63)
            # 0 takes no branch of its own, since the processor cannot foresee a flag's values.
            if magnitude < _INFINITY_AS_BITS:
                size = (magnitude - ONE_AS_BITS) * (1 / DOUBLING_AS_BITS)
                tally["largest"] = max(tally["largest"], size)
                tally["size"] += ((magnitude - ONE_AS_BITS) & (-magnitude >> 63)) * (1 / DOUBLING_AS_BITS)
                tally["sized"] += magnitude != 0
            self._count_runs(field, bits, magnitude < _INFINITY_AS_BITS)

    @inlined
    def _count_runs(self, field: int, value: int, is_present: bool) -> None:
        tally = self.tallies[field]
        if not is_present:
            tally["gap"] += 1
            return
        kept = tally["run"] * (value == tally["last"])
        if tally["gap"]:
            tally["longest_gap"], tally["gap"] = max(tally["longest_gap"], tally["gap"]), 0
        tally["longest_run"] = max(tally["longest_run"], tally["run"] - kept)
        tally["run"], tally["last"] = kept + 1, value
        tally["present"] += 1

    @kernel
    def close(self, side: int) -> bool:
        """Returns whether any field is odd."""
        is_any_odd = False
        for field in range(len(self.columns)):
            self._measure(field, side)
            tally, past, is_odd = self.tallies[field], self.past, False
            for kind in range(UNSEEN):
                is_odd |= self.measures[field, kind] > past[field, kind, HIGH] + self.slack[kind]
            is_odd |= self.measures[field, SIZE] < past[field, SIZE, LOW] - self.slack[SIZE]
            is_odd |= max(WINDOW, past[field, GAP, HIGH]) <= tally["gap"] <= self.longest_judged
            is_odd |= max(WINDOW, past[field, RUN, HIGH]) <= tally["run"] <= self.longest_judged
            self.is_due[field] = is_odd and tally["age"] > self.warm_up
            is_any_odd |= is_odd
        self.is_any_odd = is_any_odd
        return is_any_odd

    @inlined
    def _measure(self, field: int, side: int) -> None:
        tally, measures = self.tallies[field], self.measures
        measures[field, MISSING] = 1 - tally["present"] / WINDOW
        measures[field, SIZE] = tally["size"] / tally["sized"] if tally["sized"] else np.nan
        measures[field, LARGEST] = tally["largest"] if tally["sized"] else np.nan
        measures[field, SIZED] = tally["sized"]
        measures[field, GAP], measures[field, RUN] = tally["longest_gap"], tally["longest_run"]
        unseen, usual = np.nan, self.past[field, UNSEEN, USUAL]
        if field < len(self.known) and tally["present"] >= _LEAST_CATEGORIES:
            free = 1 - tally["slots_set"] / SLOTS  # A new category looks new with this chance.
            if free > 0.2:
                unseen = min(1.0, self.stranger_counts[field, side] / tally["present"] / free)
        measures[field, UNSEEN] = unseen
        measures[field, SURPRISE] = (unseen - usual) / max(1 - usual, 0.25)
        tally["age"] += 1
        tally["present"] = tally["sized"] = tally["longest_gap"] = tally["longest_run"] = tally["size"] = 0

    @kernel
    def open(self, side: int) -> None:
        past = self.past
        for field in range(len(self.columns)):
            self.tallies[field]["largest"] = -ONE_AS_BITS / DOUBLING_AS_BITS  # This is the size of 0.
            for kind in range(MEASURES):
                measure, usual = self.measures[field, kind], past[field, kind, USUAL]
                if not np.isnan(measure):
                    for low in range(LOW, USUAL, 2):
                        past[field, kind, low] = min(past[field, kind, low], measure)
                        past[field, kind, low + 1] = max(past[field, kind, low + 1], measure)
                    moved = usual + (measure - usual) / _USUAL_WINDOWS
                    past[field, kind, USUAL] = measure if np.isnan(usual) else moved
        for field in range(len(self.known)):
            for at in range(self.stranger_counts[field, side]):
                slot = int(self.strangers[field, side, at])
                self.tallies[field]["slots_set"] += 1 - (self.known[field, slot >> 3] >> (slot & 7) & 1)
                self.known[field, slot >> 3] |= 1 << (slot & 7)
            self.stranger_counts[field, side] = 0

"""Where one class's labels come much sooner than another's, this keeps what is learnt a fair sample.

A quick label stays with its record until the waiting record before it gets a slow one. So it is learnt as
late as the slow labels are, whatever their delays. A cursor goes through the records that have reached a
certain age, and releases the labels whose neighbours never got one.

If nearly every record gets a label, and every late one is of one class, waiting is as good as that label. The
cursor then keeps just behind the quick labels, and a record that still waits there is *presumed* to have the
slow class. `delays.py` decides between these from the counts that are kept here.

Ages and delays are counted in the records that have begun to wait.
"""

from typing import Annotated

import numpy as np

from awoe.core.checks import Amounts, AnyValue, Count, Counts, Flag, Flags, Index, Range, Signed, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.maths import log_of
from awoe.core.compiled.state import Floats, Longs, Records, State, array, integer, link
from awoe.core.model.int_map import NOT_FOUND
from awoe.core.stream.queue import Queue

GROUPS = 8  # The first classes each have a group, and the others share the last.
BINS, BINS_PER_LOG = 256, 16
NEVER = 1 << 60
STEPS_PER_ROW = 16  # The cursor catches up over many rows, so that no prediction waits for long.
LEAST_OTHER_LABELS = 3  # Fewer may be mistyped, so they do not yet show that there is a second class.
_FEW_LABELS = 32  # Until a group has so many, each of its labels calls for a review.
_LEAST_OVERTAKEN, _LABELS_PER_OVERTAKEN = 16, 64
_FURTHEST_NEIGHBOUR = 256


class Holding(State):
    queue: Queue = link(Queue)

    labels: Count = integer()
    is_young: Flag = integer()  # Most records so far still waited when the first label was counted.
    groups: Annotated[int, Range(0, GROUPS)] = integer()
    tokens: AnyValue[Longs] = array(np.int64, GROUPS, 2)  # These are a class's, as it is spelt and plain.
    delays: Amounts[Floats] = array(np.float64, GROUPS, BINS)  # These count labels by their delay's log.
    totals: Amounts[Floats] = array(np.float64, GROUPS)
    # The group's labels have reached the records before this number.
    latest: Counts[Longs] = array(np.int64, GROUPS)
    spans: Amounts[Floats] = array(np.float64, GROUPS)  # Its counted labels come from among so many records.
    halved_at: Count = integer()
    until_review: Signed = integer()

    is_quick: Flags[Longs] = array(np.int64, GROUPS)
    is_holding: Flag = integer()
    commonest: Annotated[int, Index(GROUPS)] = integer()
    is_presuming: Flag = integer()  # The commonest group is the one that is presumed.
    age: Annotated[int, Range(0, NEVER)] = integer()  # The cursor passes the records of this age.
    # A model that has learnt no more than so many knows only the quick class.
    least_labels: Count = integer()

    cursor: Count = integer()  # These three are numbers of records.
    cursor_end: Signed = integer()
    held_end: Count = integer()
    ready: int = integer(saved=False)  # The last label's record has this place, if it is due at once.
    neighbour: int = integer(saved=False)  # Held labels from this number on are due, unless it is 0.
    steps: int = integer(saved=False)

    def __init__(self, queue: Queue) -> None:
        super().__init__()
        self.queue, self.until_review, self.ready = queue, 1, NOT_FOUND

    def check(self) -> None:
        counts = self.delays.sum(axis=1)
        require(
            np.allclose(counts, self.totals, atol=1e-3)
            and np.count_nonzero(counts > 1e-2) >= min(self.groups, 2),
            "its labels' delays do not add up",
        )

    @inlined
    def _group_of(self, label: int, plain: int) -> int:
        for group in range(self.groups):
            if self.tokens[group, 1] == plain or group == GROUPS - 1:
                return group
        self.tokens[self.groups, 0], self.tokens[self.groups, 1] = label, plain
        self.groups += 1
        return self.groups - 1

    @inlined
    def _other_labels(self) -> float:
        """Counts the labels that are not of the first class."""
        count = 0.0
        for group in range(1, self.groups):
            count += self.totals[group]
        return count

    @inlined
    def _judge_one_class(self) -> None:
        """The records that its labels have overtaken may be of a class that is yet to come."""
        overtaken = self.spans[0] - self.totals[0]
        is_holding = overtaken >= _LEAST_OVERTAKEN + self.totals[0] / _LABELS_PER_OVERTAKEN
        if not is_holding or overtaken < self.totals[0]:
            self.least_labels = 0
        elif not self.is_holding:
            self.least_labels = self.labels - 1
        self.is_holding = is_holding
        for group in range(self.groups):
            self.is_quick[group] = is_holding
        self.age = NEVER if is_holding else 0

    @kernel
    def note_label(self, columns: Records, place: int, now: int, label: int, plain: int) -> int:
        """Counts a late label, and returns its group."""
        group, number, weight = (
            self._group_of(label, plain),
            columns[place]["number"],
            1 / columns[place]["share"],
        )
        if not self.labels:
            self.is_young = 2 * self.queue.count > now
            for each in range(GROUPS):
                self.latest[each] = columns[self.queue.first]["number"]
        self.labels += 1
        self.delays[group, min(int(log_of(float(now - number)) * BINS_PER_LOG), BINS - 1)] += weight
        self.totals[group] += weight
        self.spans[group] += max(number + 1 - self.latest[group], 0)
        self.latest[group] = max(number + 1, self.latest[group])
        self.until_review = 0 if self.totals[group] < _FEW_LABELS * weight else self.until_review - 1
        if self.is_young and self._other_labels() < LEAST_OTHER_LABELS:
            self._judge_one_class()
        self.cursor_end = now - self.age if self.is_presuming else min(now - self.age, self.held_end)
        return group

    @inlined
    def holds(self, group: int, number: int) -> bool:
        """Says whether a label must stay with the record of this number. A slow one releases others."""
        if self.is_quick[group] and number >= self.cursor:
            self.held_end = max(self.held_end, number + 1)
            return True
        if self.cursor <= number < self.held_end:
            self.neighbour = number + 1
        return False

    @kernel
    def _first_among(self, columns: Records, start: int, end: int) -> int:
        """Returns the place of the first waiting record with a number in this range."""
        low, high = self.queue.first, self.queue.end
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if columns[middle]["number"] < start else (low, middle)
        while low < self.queue.end and columns[low]["number"] < end:
            if self.queue.marks[low]["model"]:
                return low
            low += 1
        return NOT_FOUND

    @inlined
    def has_work(self) -> bool:
        is_behind = self.cursor < self.cursor_end and self.steps < STEPS_PER_ROW
        return self.ready != NOT_FOUND or self.neighbour > 0 or is_behind

    @kernel
    def next_place(self, columns: Records) -> int:
        """Returns the place of a record that is due, if any. It stays due until `advance` is called."""
        if self.ready != NOT_FOUND:
            return self.ready
        if self.neighbour:
            place = self._first_among(columns, self.neighbour, self.neighbour + _FURTHEST_NEIGHBOUR)
            if place != NOT_FOUND and not np.isnan(columns[place]["target"]):
                return place
            self.neighbour = 0
            return NOT_FOUND
        place = self._first_among(columns, self.cursor, self.cursor_end)
        if place == NOT_FOUND:
            self.cursor = self.cursor_end
        return place

    @inlined
    def advance(self, number: int, is_learnt: bool) -> None:
        if self.ready != NOT_FOUND:
            self.ready = NOT_FOUND
        elif self.neighbour:
            self.neighbour = number + 1
        else:
            self.cursor = number + 1
            self.steps += is_learnt

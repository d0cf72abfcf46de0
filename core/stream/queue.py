"""A queue holds things in order of arrival, until a timeout that is measured on the stream itself.

Places are only appended, and one that has ended stays as a gap until Python packs the queue.
"""

from typing import Any

import numpy as np
from msgspec import Struct

from awoe.core.checks import COUNT, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Longs, Records, State, integer, scratch
from awoe.core.config.timeout import Timeout

WINDOW = 101  # A partition's time is the running maximum of the median of so many timestamps.
DOUBTED_TICKS = 1_000  # The median must insist on a leap, or on a step back, for so long.
LEAST_LEAP, LEAST_STEP_BACK = 90 * 86_400_000, 3_600_000
LEAP_FACTOR = 10  # A leap is so many times the time that the window's older half took.
SPARE_PLACES = 4_096
MARK = np.dtype([("model", np.int64), ("tick", np.int64), ("time", np.int64)])  # A gap has no model.


class ClockState(Struct):
    ticks: int = 0
    now: int = 0  # It counts records, or milliseconds.
    first_time: int = 0
    timestamps: list[int] = []
    doubted: int = 0


class Queue(State):
    """The median trails the messages by half a window. So a wait begins at its own message's time, lest the
    first records after a pause time out at once, and is pulled back if the median has not got there half a
    window later, lest one time from the future hold up all that wait behind it.
    """

    timeout: int = integer(saved=False)  # It is 0 for none.
    is_duration: int = integer(saved=False)
    marks: Records = scratch(MARK, "places")  # Each has a wait's start and its model's address.
    first: int = integer(saved=False)  # This is the oldest place that is no gap.
    end: int = integer(saved=False)
    count: int = integer(saved=False)
    unconfirmed: int = integer(saved=False)  # Places from here on may still be pulled back.

    ticks: int = integer(saved=False)
    now: int = integer(saved=False)
    first_time: int = integer(saved=False)
    doubted: int = integer(saved=False)  # It counts ticks since a leap ahead, or down while far behind.
    corrections: int = integer(saved=False)  # Nobody has been told of these yet.
    recent: Longs = scratch(np.int64, WINDOW)  # This is a ring.
    ordered: Longs = scratch(np.int64, WINDOW)

    def __init__(self, timeout: Timeout | None) -> None:
        super().__init__()
        self.timeout, self.is_duration = (timeout.length, timeout.is_duration) if timeout else (0, 0)

    def check(self) -> None:
        recent, ordered = (sorted(times[: self.ticks]) for times in (self.recent, self.ordered))
        require(COUNT.covers(self.ticks) and recent == ordered, "its clock does not match its timestamps")

    def places(self) -> Longs:
        return self.first + np.flatnonzero(self.marks["model"][self.first : self.end])

    def refill(self, marks: Any) -> None:
        self.marks = np.concatenate([marks, np.zeros(len(marks) // 2 + SPARE_PLACES, MARK)])
        self.first, self.unconfirmed, self.end, self.count = 0, 0, len(marks), len(marks)

    def fresh_mark(self) -> tuple[int, int]:
        """Returns the tick and time of a wait that begins before the first record."""
        return (1, 0) if self.is_duration else (0, 1 if self.timeout else 0)

    def clock(self) -> ClockState | None:
        recent = self.recent[np.arange(max(0, self.ticks - WINDOW), self.ticks) % WINDOW].tolist()
        return (
            ClockState(self.ticks, self.now, self.first_time, recent, self.doubted) if self.timeout else None
        )

    def set_clock(self, state: ClockState | None) -> None:
        if state:
            self.ticks, self.now, self.first_time = state.ticks, state.now, state.first_time
            self.doubted = state.doubted
            self.recent[np.arange(self.ticks - len(state.timestamps), self.ticks) % WINDOW] = state.timestamps
            self.ordered[: len(state.timestamps)] = sorted(state.timestamps)

    @inlined
    def is_full(self) -> bool:
        return self.end == len(self.marks)

    @inlined
    def push(self, model: int, time: int) -> int:
        """Adds the record that is ticked next, and returns its place."""
        mark = self.marks[self.end]
        mark["model"], mark["tick"], mark["time"] = model, 0, self.now + 1 if self.timeout else 0
        if self.is_duration:
            mark["tick"], mark["time"] = self.ticks + 1, max(self.now, time)
        self.end += 1
        self.count += 1
        return self.end - 1

    @inlined
    def drop(self, place: int) -> None:
        self.marks[place]["model"] = 0
        self.count -= 1
        while self.first < self.end and self.marks[self.first]["model"] == 0:
            self.first += 1

    @inlined
    def has_expired(self) -> bool:
        """Says whether the oldest has outlasted the timeout."""
        if not (self.timeout and self.count):
            return False
        return bool(self.now - max(self.marks[self.first]["time"], self.first_time) > self.timeout)

    @inlined
    def tick(self, time: int, records: int) -> None:
        if not self.is_duration:
            self.now += records
        elif time >= 0:
            self._advance(time)

    @kernel
    def _follow(self, median: int) -> None:
        gap, was = median - self.now, self.doubted
        is_far = gap > max(LEAST_LEAP, 2 * self.timeout) and self.ticks > WINDOW
        if is_far and (was > 0 or gap // LEAP_FACTOR > self.now - self.ordered[0]):
            self.doubted = max(was, 0) + 1
        elif -gap > max(LEAST_STEP_BACK, self.timeout):
            self.doubted = min(was, 0) - 1
        else:
            self.doubted = 0
        self.corrections += self.doubted in (1, -DOUBTED_TICKS)
        if self.doubted == -DOUBTED_TICKS:
            self.now, self.first_time, self.doubted = median, min(self.first_time, median), 0
            for place in range(self.first, self.end):
                self.marks[place]["time"] = min(self.marks[place]["time"], median)
        elif not 0 < self.doubted < DOUBTED_TICKS:
            self.now, self.doubted = max(self.now, median), min(self.doubted, 0)

    @kernel
    def _advance(self, time: int) -> None:
        ordered, count = self.ordered, min(self.ticks, WINDOW)
        if count == WINDOW:
            count, at = count - 1, 0
            while ordered[at] != self.recent[self.ticks % WINDOW]:
                at += 1
            rest = ordered[at:]
            for later in range(count - at):
                rest[later] = rest[later + 1]
        at = count
        while at and ordered[at - 1] > time:
            ordered[at], at = ordered[at - 1], at - 1
        ordered[at] = self.recent[self.ticks % WINDOW] = time
        self.ticks += 1
        if self.ticks >= 3:  # The median of fewer could be an outlying one.
            self._follow(ordered[count // 2])
        if self.ticks == 3:
            self.first_time = self.now
        while (
            self.doubted <= 0
            and self.unconfirmed < self.end
            and self.ticks - self.marks[self.unconfirmed]["tick"] >= WINDOW // 2
        ):
            self.marks[self.unconfirmed]["time"] = min(self.marks[self.unconfirmed]["time"], self.now)
            self.unconfirmed += 1

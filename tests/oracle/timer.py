"""Timeouts, one stamp at a time."""

from bisect import bisect_left, insort
from collections import deque
from dataclasses import dataclass

WINDOW, HOUR, DAY = 101, 3_600_000, 86_400_000


@dataclass
class Stamp:
    tick: int
    time: int


class Timer:
    def __init__(self, timeout):
        self.timeout = timeout
        self._ticks = self._now = self._first_time = 0
        self._recent, self._sorted, self._unconfirmed = deque(), [], deque()
        self.leaping = self._lagging = 0
        self.is_corrected, self._stamps = False, []

    def stamp(self, timestamp: int) -> Stamp:
        """For a wait that begins with the record that is ticked next."""
        if not self.timeout.is_duration:
            return Stamp(0, self._now + 1)
        self._unconfirmed.append(stamp := Stamp(self._ticks + 1, max(self._now, timestamp)))
        self._stamps.append(stamp)
        return stamp

    def tick(self, timestamp: int, records: int) -> None:
        if not self.timeout.is_duration:
            self._now += records
        elif timestamp >= 0:
            self._ticks += 1
            self._advance(timestamp)
            while (
                not self.leaping
                and self._unconfirmed
                and self._ticks - self._unconfirmed[0].tick >= WINDOW // 2
            ):
                stamp = self._unconfirmed.popleft()
                stamp.time = min(stamp.time, self._now)

    def has_expired(self, stamp: Stamp) -> bool:
        return self._now - max(stamp.time, self._first_time) > self.timeout.length

    def _advance(self, timestamp: int) -> None:
        self._recent.append(timestamp)
        insort(self._sorted, timestamp)
        if len(self._recent) > WINDOW:
            del self._sorted[bisect_left(self._sorted, self._recent.popleft())]
        if self._ticks >= 3:  # the median of fewer could be an outlying one
            self._follow(self._sorted[(len(self._sorted) - 1) // 2])
        if self._ticks == 3:
            self._first_time = self._now

    def _follow(self, median: int) -> None:
        gap, length = median - self._now, self.timeout.length
        is_sudden = self.leaping or gap // 10 > self._now - self._sorted[0]
        is_leap = self._ticks > WINDOW and gap > max(90 * DAY, 2 * length) and is_sudden
        self.leaping = (self.leaping + 1) % 1_000 if is_leap else 0
        self._lagging = self._lagging + 1 if -gap > max(HOUR, length) else 0
        self.is_corrected |= self.leaping == 1 or self._lagging == 1_000
        if self._lagging == 1_000:
            self._now, self._first_time, self._lagging = median, min(self._first_time, median), 0
            for stamp in self._stamps:
                stamp.time = min(stamp.time, median)
        elif not self.leaping:
            self._now = max(self._now, median)

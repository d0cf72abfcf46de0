"""Decides which records stay when too many wait, and which labels can then be learnt without bias.

Each record has a random rank, and the lowest ranks stay. Records that are young enough for a label to be
likely all have the same chance. Past that age the chance falls as 1 / age, so that records which never get a
label cannot fill the room, and yet some remain to show a longer delay. A label is learnt only if its record
would have stayed for the longest delay too. Otherwise a class whose labels come sooner would seem commoner.

Ages and delays are counted in the records that have begun to wait.
"""

import math
from bisect import bisect_left
from typing import Any

import numpy as np

from awoe.core.checks import Amounts, Count, require
from awoe.core.compiled.jit import kernel
from awoe.core.compiled.maths import log_of
from awoe.core.compiled.state import Floats, Longs, State, array, integer, real

_FREED_PART = 16  # Room is made for many records at once, since choosing among all of them takes a while.
_YOUNG_DELAYS = 2  # A record is young for so many times the longest delay.
_COVERED = 0.999  # The longest delay is that of so many of the labels.
_REMEMBERED_LABELS = 1 << 20
_BINS, _BINS_PER_LOG = 256, 6
_BIN_ENDS = np.cumprod(np.full(_BINS, 1.1813604128656459))  # The factor is e to the power of a sixth.
_LEAST_REVIEW_RECORDS, _REVIEWS_PER_QUEUE = 256, 64


class Sample(State):
    share: float = real()  # Labels are learnt for the records whose rank is below it.
    # These count labels, dropped records' too, by their delay's log.
    delays: Amounts[Floats] = array(np.float64, _BINS)
    labels: Amounts[float] = real()
    dropping_until: Count = integer()  # Dropping is over if all the records up to this one find room.
    review_at: Count = integer()  # It is 0 unless the share may change.

    def __init__(self) -> None:
        super().__init__()
        self.share = 1.0

    def check(self) -> None:
        require(
            math.isclose(self.delays.sum(), self.labels, rel_tol=1e-4), "its labels' delays do not add up"
        )

    @kernel
    def note_delay(self, now: int, delay: int, share: float) -> None:
        self.delays[int(log_of(float(delay)) * _BINS_PER_LOG)] += 1 / share
        self.labels += 1 / share
        if self.labels > _REMEMBERED_LABELS:
            self.labels /= 2
            for at in range(_BINS):
                self.delays[at] /= 2
        if share < self.share and not self.review_at:
            self.review_at = now

    def longest_delay(self) -> int:
        """It is 0 before the first label. A stray label from long ago does not count."""
        if not self.labels:
            return 0
        return math.ceil(float(_BIN_ENDS[np.searchsorted(np.cumsum(self.delays), _COVERED * self.labels)]))

    def thin(self, columns: Any, places: Longs, now: int, most: int, most_bytes: int) -> Longs:
        """Lowers the shares of the records at these places, and returns the places of those that must go."""
        young = _YOUNG_DELAYS * self.longest_delay()
        ages = np.maximum((now - columns["number"][places]) / young, 1) if young else np.ones(len(places))
        order = np.argsort(priorities := columns["rank"][places] * ages)
        sizes = np.cumsum(columns["size"][places][order], dtype=np.int64)
        fitting = int(np.count_nonzero(sizes <= most_bytes - most_bytes // _FREED_PART))
        kept = min(fitting, most - most // _FREED_PART)
        columns["share"][places] = np.minimum(columns["share"][places], priorities[order[kept]] / ages)
        self.dropping_until = now + max(kept, _LEAST_REVIEW_RECORDS, young)
        return np.sort(places[order[kept:]])

    def review(self, columns: Any, places: Longs, now: int) -> None:
        """Takes the share of the oldest record that is within the longest delay."""
        first = now - self.longest_delay()
        at = bisect_left(places, first, key=columns["number"].__getitem__)
        self.share = columns["share"][places[at]] if at < len(places) and first < now else 1.0
        is_over = self.share == 1 and now >= self.dropping_until
        self.review_at = 0 if is_over else now + max(_LEAST_REVIEW_RECORDS, len(places) // _REVIEWS_PER_QUEUE)

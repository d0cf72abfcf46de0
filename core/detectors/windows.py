"""Keeps adaptive windows of errors, as exponential histograms (Datar et al., 2002).

Level l holds up to `BUCKETS` buckets of 2^l records each, the oldest first; higher levels are older. So a
window of n records can be cut at about 5 log2(n) places, which lie closest together at its recent end.
"""

from typing import Annotated

import numpy as np

from awoe.core.checks import Counts, Range
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Floats, Ints, Records, State, array, integer, scratch

BUCKETS = 5
LEVELS = 44  # This is enough for 8e13 records.

TOTALS = np.dtype(
    [
        ("records", np.int64),
        ("errors", np.int64),
        ("added", np.int64),  # Dropped records count too.
        ("reported", np.int64),  # An alarm has covered this many of the oldest records, and dropped none.
    ]
)


class Windows(State):
    totals: Counts[Records] = array(TOTALS, "windows", saved="totals")
    filled: Annotated[Ints, Range(0, BUCKETS)] = array(np.int32, "windows", LEVELS, saved="filled")
    # The errors in each.
    buckets: Counts[np.ndarray] = array(np.int64, "windows", LEVELS, BUCKETS + 1, saved="buckets")

    # Set by `list_cuts`: what is older than each place where the window can be cut, the oldest place first.
    cuts: int = integer(saved=False)
    # Each is of the bucket just before its place.
    bucket_sizes: Floats = scratch(np.float64, LEVELS * BUCKETS)
    older_records: Floats = scratch(np.float64, LEVELS * BUCKETS)
    older_errors: Floats = scratch(np.float64, LEVELS * BUCKETS)
    # The entropy detector finds these for a change at each cut.
    log_odds: Floats = scratch(np.float64, LEVELS * BUCKETS)

    @inlined
    def _shift(self, window: int, level: int, count: int) -> None:
        self.filled[window, level] -= count
        for at in range(self.filled[window, level]):
            self.buckets[window, level, at] = self.buckets[window, level, at + count]

    @kernel
    def add(self, window: int, error: int) -> None:
        totals = self.totals[window]
        totals["records"] += 1
        totals["errors"] += error
        totals["added"] += 1
        carried = error
        for level in range(LEVELS):
            self.buckets[window, level, self.filled[window, level]] = carried
            self.filled[window, level] += 1
            if self.filled[window, level] <= BUCKETS:
                break
            carried = self.buckets[window, level, 0] + self.buckets[window, level, 1]
            self._shift(window, level, 2)

    @inlined
    def is_due(self, window: int, interval: int) -> bool:
        return bool(self.totals[window]["added"] % interval == 0)

    @inlined
    def error_rate(self, window: int) -> float:
        return float(self.totals[window]["errors"] / max(self.totals[window]["records"], 1))

    @kernel
    def list_cuts(self, window: int) -> None:
        records = errors = cuts = 0
        for level in range(LEVELS - 1, -1, -1):
            for at in range(self.filled[window, level]):
                records += 1 << level
                errors += self.buckets[window, level, at]
                self.older_records[cuts], self.older_errors[cuts] = records, errors
                self.bucket_sizes[cuts] = 1 << level
                cuts += 1
        self.cuts = max(cuts - 1, 0)  # Nothing is newer than the last bucket.

    @kernel
    def drop_oldest(self, window: int, buckets: int) -> None:
        totals = self.totals[window]
        for level in range(LEVELS - 1, -1, -1):
            count = min(buckets, self.filled[window, level])
            for at in range(count):
                totals["records"] -= 1 << level
                totals["errors"] -= self.buckets[window, level, at]
            self._shift(window, level, count)
            buckets -= count

    @kernel
    def clear(self, window: int) -> None:
        self.drop_oldest(window, LEVELS * BUCKETS)
        self.totals[window]["added"] = 0

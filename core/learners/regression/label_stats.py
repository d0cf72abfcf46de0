"""Keeps the range, centre and spread of the recent labels, and derives their means over four horizons.

A label far outside the range is clipped before the online models learn it. The range ignores the two most
extreme labels at each end, so an outlier cannot widen it, and a real change does so with its third label.

A run of equal labels takes one place in the ring. So where nearly all labels are 0, "recent" reaches back far
enough to hold many of the others, and they are not taken for outliers.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from awoe.core.checks import Checked, Count, Flag, SmallCounts
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, four, greatest, lanes, least, load, store
from awoe.core.compiled.state import Floats, Ints, Sizes, array, integer, real, scratch
from awoe.core.features.inputs import InputSource, InputVector
from awoe.core.features.recipes import NONE, Kind, Recipe

RING, MEASURE_EVERY = 1_024, 64
LEAST_RUNS, LONGEST_RUN = 256, 1 << 20
READY = 8  # Until there are so many labels, nothing but their centre is learnt.
MARGIN = 3  # A label is clipped at so many ranges outside the range.
KINDS = (Kind.LAST_NUMBER, Kind.MEAN_8, Kind.MEAN_64, Kind.LABELS_SEEN)
HORIZONS = np.array([1.0, 8.0, 64.0, 20_000.0])
LAST, RECENT, LASTING = 0, 2, 3
OBSOLETE_RANGES = 100  # Labels that lie so many of the others' ranges away are of another scale.


class LabelStats(InputSource):
    labels: Count = integer("labels")
    ring: Floats = array(np.float64, RING, saved="ring")
    repeats: SmallCounts[Ints] = array(np.int32, RING, saved="repeats")
    runs: Count = integer("runs")
    reach: Count = integer("reach")  # So many labels are recent. It exceeds RING only if most are repeats.
    low: float = real("low")
    high: float = real("high")
    centre: float = real("centre")
    unit: float = real("unit")  # This is the mean distance from the centre.
    origin: float = real("origin")  # All that is learnt is relative to it, so that no precision is lost.
    taught: Count = integer("taught")  # So many labels have come since the origin was set.
    means: Floats = array(np.float64, WIDTH, saved="means")
    lasting_spread: float = real("lasting_spread")
    least_span: float = real("least_span")  # This is the narrowest range since the origin was set, or 0.
    are_mostly_equal: Flag = integer("are_mostly_equal")  # Most lie at an end of the range, as zeros do.
    is_obsolete: Flag = integer("is_obsolete")
    places: Checked[Ints] = array(np.int32, 1, fill=NONE, saved="places")

    is_ready: int = integer(saved=False)  # It was so before the current record.
    label: float = real(saved=False)  # This is the current label, clipped and less the origin.
    ends: Floats = scratch(np.float64, WIDTH)

    def __init__(self, inputs: InputVector) -> None:
        super().__init__(inputs)
        self.dependants: list[Callable[[], None]] = []

    def quota(self, schema: Sizes) -> int:
        return len(KINDS)

    def wishes(self) -> Iterator[tuple[Ints, Any, list[Recipe]]]:
        if self.labels:
            yield self.places, 0, [Recipe(kind) for kind in KINDS]

    def make_room(self, spare_bytes: int) -> Sizes:
        if self.is_obsolete:
            self.origin, self.taught, self.is_obsolete = self.centre, 0, False
            self.means[:] = self.lasting_spread = self.least_span = 0
            for restart in self.dependants:
                restart()
        return {}

    @kernel
    def has_room(self) -> bool:
        return not self.is_obsolete

    @inlined
    def clipped(self, label: float) -> float:
        margin = MARGIN * (self.high - self.low)
        return min(max(label, self.low - margin), self.high + margin)

    @inlined
    def rarity(self) -> float:
        """It is 1 unless nearly all labels are equal. Then so many tell as much as one usually does."""
        return max(self.reach / RING, 1.0) if self.are_mostly_equal else 1.0

    @inlined
    def signed(self, number: float) -> float:
        """Keeps a number to the side of 0 on which the labels lie, if they keep to one."""
        return max(number, 0.0) if self.low >= 0 else min(number, 0.0) if self.high <= 0 else number

    @kernel
    def read(self) -> None:
        self.is_ready, place = self.labels >= READY, self.places[0]
        if self.is_ready and place != NONE and not self.row.is_late:
            store(load(self.means, 0), self.inputs.values, place)
            self.inputs.values[place + LASTING] = self.labels  # With it, a tree can tell when things changed.

    @inlined
    def _place_of(self, age: int) -> int:
        """The latest run has an age of 0."""
        return (self.runs - 1 - age) & (RING - 1)

    @kernel
    def _find_range(self) -> int:
        """Its ends are the third most extreme labels, or among few the second or the first.

        Returns the number of runs that are recent.
        """
        self.reach, runs, most = 0, 0, min(self.runs, RING)
        first = second = third = lanes(-np.inf)
        while runs < most and (self.reach < RING or runs < LEAST_RUNS):
            at = self._place_of(runs)
            label = self.ring[at] * four(-1, 1, 0, 0)
            for _ in range(min(self.repeats[at], 3)):
                third = greatest(third, least(second, label))
                first, second = greatest(first, label), greatest(second, least(first, label))
            self.reach += self.repeats[at] if runs < LEAST_RUNS else min(self.repeats[at], RING - self.reach)
            runs += 1
        store(third if self.reach >= MEASURE_EVERY else second if self.reach > 2 else first, self.ends, 0)
        self.low, self.high = -self.ends[0], self.ends[1]
        return runs

    @kernel
    def _measure(self) -> None:
        runs, count, whole, distance, ties = self._find_range(), 0, 0.0, 0.0, 0
        for age in range(runs):
            at = self._place_of(age)
            count += self.repeats[at]
            whole += self.repeats[at] * (self.clipped(self.ring[at]) - self.low)
        self.centre = self.low + whole / count
        for age in range(runs):
            at = self._place_of(age)
            distance += self.repeats[at] * abs(self.clipped(self.ring[at]) - self.centre)
            ties += self.repeats[at] * (self.ring[at] == self.low or self.ring[at] == self.high)
        self.unit, self.are_mostly_equal = distance / count, 2 * ties >= count
        if self.taught and count >= RING and not self.are_mostly_equal:  # Their range would tell nothing.
            gap = max(abs(self.origin + self.means[LASTING] - self.centre), self.lasting_spread)
            span = self.high - self.low
            self.least_span = min(self.least_span, span) if self.least_span else span
            self.is_obsolete = gap > OBSOLETE_RANGES * span or self.unit > OBSOLETE_RANGES * self.least_span

    @kernel
    def learn(self) -> None:
        target, at = self.row.target, self._place_of(0)
        if not (self.runs and target == self.ring[at] and self.repeats[at] < LONGEST_RUN):
            self.runs += 1
            at = self._place_of(0)
            self.ring[at], self.repeats[at] = target, 0
        self.repeats[at] += 1
        self.labels += 1
        if self.labels < MEASURE_EVERY or self.labels % MEASURE_EVERY == 0 or self.clipped(target) != target:
            self._measure()
        if self.labels == 1:
            self.inputs.planned_for = -1
        if not self.is_ready:
            self.origin = self.centre
            return
        self.label = self.clipped(target) - self.origin
        self.taught += 1
        means = load(self.means, 0)
        store(means + (self.label - means) / least(load(HORIZONS, 0), self.taught), self.means, 0)
        distance = abs(self.label - self.means[LASTING])
        self.lasting_spread += (distance - self.lasting_spread) / min(HORIZONS[LASTING], self.taught)

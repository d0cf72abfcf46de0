"""Labels are placed among records by the first of their clocks that agrees with the records' own.

Live, a label finds its record whatever its time says. In a backlog only the times tell when it came, and they
may be missing, skewed or copied from the record. So each clock is checked against the labels whose records
are known by id. Event time is tried first, then Kafka's timestamp, and at last labels follow their records.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from awoe.core.formats.columns import Mask
from awoe.core.model.int_map import NOT_FOUND, IntMap
from awoe.core.records.batch import Rows
from awoe.core.stream.pending import PendingRecords
from awoe.pipeline.worker.lookahead import EVENT_TIME, TIMESTAMP, Lookahead

BY_RECORD = TIMESTAMP + 1
_ODDS = 3  # A clock is given up when it misplaces over so many labels for each that it places well.
_MOST_CREDIT = 1_000
_FUTURE_MS = 60_000
_LEAST_SPAN_MS = 1_000


class MergedRecords(NamedTuple):
    """Holds the records in sight, in their merged order. The times have a row for each clock."""

    ids: Rows
    times: Rows
    rising_times: Rows


class _Matches(NamedTuple):
    """Describes the record of each label. Places count the records in sight that come first."""

    is_known: Mask  # Exactly one record with its id waits or is in sight.
    earliest: Rows  # This place is right after the record, or 0 if that is not in sight.
    latest: Rows  # This place is the last before the record times out.
    times: Rows


class LabelClock:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Each backlog is judged anew, since a producer may have been mended."""
        self.clock, self._credit = EVENT_TIME, 0

    def place(
        self,
        labels: Sequence[Lookahead],
        times: Sequence[Rows],
        records: MergedRecords,
        waiting: PendingRecords,
    ) -> Rows:
        """Returns how many records come before each label. `times` are each partition's rising times."""
        stamped, due = np.hstack([one.times for one in labels]), np.hstack(times)
        if not due.size:
            return np.zeros(0, np.int64)
        matches = _match(np.concatenate([one.ids for one in labels]), records, waiting)
        while self.clock != BY_RECORD:
            places = np.searchsorted(records.rising_times[self.clock], due[self.clock], side="right")
            if self._agrees(stamped[self.clock], places, matches, records):
                return np.asarray(places)
            self.clock, self._credit = self.clock + 1, 0
        return _by_record(due[TIMESTAMP], np.cumsum([len(one.ids) for one in labels]), matches, records)

    def _agrees(self, times: Rows, places: Rows, matches: _Matches, records: MergedRecords) -> bool:
        if _are_most(times < 0):
            return False
        known, now = matches.is_known & (times >= 0), time.time_ns() // 1_000_000
        times, places, record_times = times[known], places[known], matches.times[self.clock, known]
        is_absurd = (times <= record_times) | ((times > now + _FUTURE_MS) & (record_times <= now))
        is_late = places > matches.latest[known]
        is_placed = ~is_absurd & ~is_late & (places < len(records.ids))
        self._credit += _ODDS * int(is_placed.sum())
        # A waiting record's label may seem to come after it even on a clock that is behind.
        is_in_sight = matches.earliest[known] > 0
        if _are_most(is_absurd[is_in_sight] if is_in_sight.any() else is_absurd):
            self._credit -= int(is_absurd.sum())
        # Labels that are spread far wider than these records belong to later records that reuse the ids.
        if is_late.any():
            span = max(records.rising_times[self.clock, -1] - record_times.min(), _LEAST_SPAN_MS)
            if np.ptp(np.quantile(times, [0.25, 0.75])) <= 2 * span:
                self._credit -= int(is_late.sum())
        self._credit = min(self._credit, _MOST_CREDIT)
        return self._credit >= 0


def _are_most(flags: Mask) -> bool:
    return bool(np.count_nonzero(flags) > _ODDS * np.count_nonzero(~flags))


def _match(ids: Rows, records: MergedRecords, waiting: PendingRecords) -> _Matches:
    count, queue = len(records.ids), waiting.queue
    named, rows_by_id = np.flatnonzero(records.ids), IntMap()
    rows_by_id.update(records.ids[named], named)
    namesakes = np.bincount(rows_by_id.values_of(records.ids[named]), minlength=count)
    rows, places = rows_by_id.values_of(ids), waiting.by_id.values_of(ids)
    is_in_sight, is_waiting = rows != NOT_FOUND, places != NOT_FOUND
    is_known = np.append(namesakes, 0)[rows] + is_waiting == 1
    earliest, rows, places = rows + 1, rows[is_in_sight], places[is_waiting]

    # The stream's clock, by which waits time out, will show this after each record.
    clock = queue.now + 1 + np.arange(count)
    if queue.is_duration:
        clock = np.maximum(records.rising_times[EVENT_TIME], queue.now)
    times, began = np.zeros((2, len(ids)), np.int64), np.zeros(len(ids), np.int64)
    times[:, is_in_sight], began[is_in_sight] = records.times[:, rows], clock[rows]
    times[:, is_waiting] = waiting.columns["happened"][places], waiting.columns["timestamp"][places]
    began[is_waiting] = np.maximum(queue.marks["time"][places], queue.first_time)
    latest = np.full(len(ids), count)
    if queue.timeout:
        latest[is_known] = np.searchsorted(clock, began[is_known] + queue.timeout, side="right")
    return _Matches(is_known, earliest, latest, times)


def _by_record(timestamps: Rows, ends: Rows, matches: _Matches, records: MergedRecords) -> Rows:
    """Each label goes right after its record, but keeps its order in its partition. `ends` divide those.

    A label whose record is unknown may belong to one beyond sight. Its timestamp places it, shifted so that
    no known label precedes its record, and it may not hold a known label up beyond the timeout.
    """
    is_known, count = matches.is_known, len(records.ids)
    if not is_known.any():
        return np.full(len(is_known), count)
    shift = (matches.times[TIMESTAMP] - timestamps)[is_known].max()
    guesses = np.searchsorted(records.rising_times[TIMESTAMP], timestamps + shift, side="right")
    places = []
    for rows in np.split(np.arange(len(is_known)), ends[:-1]):
        precedes_known = np.logical_or.accumulate(is_known[rows][::-1])[::-1]
        latest = np.minimum.accumulate(matches.latest[rows][::-1])[::-1]
        guessed = np.minimum(np.where(precedes_known, guesses[rows], count), latest)
        places.append(np.maximum.accumulate(np.where(is_known[rows], matches.earliest[rows], guessed)))
    return np.concatenate(places)

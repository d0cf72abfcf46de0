"""The merge decides in which order a task takes the messages of its input partitions and a label topic.

Records go by time, then timestamp, then partition. Labels go among them where their clock says, and after a
record of the same time. Each partition keeps its order, and an idle one holds nothing up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from awoe.core.records.batch import Rows
from awoe.core.stream.pending import PendingRecords
from awoe.pipeline.worker.label_clock import LabelClock, MergedRecords
from awoe.pipeline.worker.lookahead import EVENT_TIME, TIMESTAMP, Lookahead, rising

LABELS_AT_ONCE = 20_000
_NOTABLY_AHEAD_MS = 60_000


class Order(NamedTuple):
    sources: Rows  # It names each message's partition, counting the input's and then the label topic's.
    outlying: int  # So many of them were stamped far ahead of those behind them.


class Merger:
    def __init__(self) -> None:
        # The labels among the input and those of a label topic have different producers.
        self._clocks = LabelClock(), LabelClock()

    def order(
        self, inputs: Sequence[Lookahead], labels: Sequence[Lookahead], most: int, waiting: PendingRecords
    ) -> Order:
        """Returns the order as far as no unfetched message could come between, up to `most` of the input."""
        partitions = [*inputs, *labels]
        sizes = [len(one.ids) for one in partitions]
        sources, starts = np.repeat(np.arange(len(partitions)), sizes), np.cumsum(sizes) - sizes
        is_input = sources < len(inputs)
        is_record = is_input & ~np.concatenate([one.has_label for one in partitions])

        # The record at place n has the turn 2n + 1, and the labels just before it have the turn 2n.
        turns, (due, sent, ahead) = np.zeros(len(sources), np.int64), np.zeros((3, len(sources)), np.int64)
        records, places, ahead[is_record] = _records_of(inputs)
        turns[is_record] = 2 * places + 1
        groups = [one.where(one.has_label) for one in inputs], labels
        for clock, group, rows in zip(self._clocks, groups, (is_input & ~is_record, ~is_input), strict=True):
            if group:
                times = [one.rising_times() for one in group]
                turns[rows] = 2 * clock.place(group, times, records, waiting)
                due[rows], sent[rows] = np.hstack(times)[[used := min(clock.clock, TIMESTAMP), TIMESTAMP]]
                ahead[rows] = np.concatenate([one.times[used] for one in group]) - due[rows]

        last_turn = 2 * len(places)
        for number, (start, one) in enumerate(zip(starts, partitions, strict=True)):
            own = turns[start : start + len(one.ids)]
            if number < len(inputs):
                _keep_between_records(own, one, last_turn)
            else:  # A label with no later record in sight waits, since its own may be on its way.
                own[one.released :] += own[one.released :] == last_turn
        order = np.lexsort((sent, due, turns))

        ranks = _inverse(order)
        ends: list[Any] = [np.count_nonzero(turns <= last_turn), most + LABELS_AT_ONCE]
        ends.append(np.searchsorted(np.cumsum(is_input[order]), most, side="right"))
        for start, one in zip(starts, partitions, strict=True):
            if not one.is_at_end:
                ends.append(ranks[start + one.trusted - 1] + 1 if one.trusted else 0)
        taken = order[: min(ends)]
        if len(taken) == len(order) and all(one.is_at_end for one in partitions):
            for clock in self._clocks:
                clock.reset()
        return Order(sources[taken], int(np.count_nonzero(ahead[taken] > _NOTABLY_AHEAD_MS)))


def _records_of(inputs: Sequence[Lookahead]) -> tuple[MergedRecords, Rows, Rows]:
    """Returns the records in order. Each one's place, and how far its time is ahead, follow by partition."""
    unlabelled = [one.where(~one.has_label) for one in inputs]
    stamped = np.hstack([one.times for one in unlabelled])
    times, timestamps = np.hstack([one.rising_times() for one in unlabelled])
    order = np.lexsort((timestamps, times))
    ids = np.concatenate([one.ids for one in unlabelled])
    records = MergedRecords(
        ids[order], stamped[:, order], np.array([times[order], rising(timestamps[order])])
    )
    return records, _inverse(order), stamped[EVENT_TIME] - times


def _keep_between_records(turns: Rows, partition: Lookahead, last_turn: int) -> None:
    """Whatever its clock says, a label stays between the records that are beside it in its partition."""
    next_record = np.minimum.accumulate(np.where(partition.has_label, last_turn + 1, turns)[::-1])[::-1]
    last_record = np.maximum.accumulate(np.where(partition.has_label, -1, turns))
    np.copyto(turns, np.clip(turns, last_record + 1, next_record - 1), where=partition.has_label)


def _inverse(order: Rows) -> Rows:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places

"""This module describes, for the merge, the messages that are fetched and not yet taken."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from awoe.core.formats.columns import Mask, is_given
from awoe.core.records.batch import FAULTY, Batch, Rows
from awoe.core.records.times import carried_forward

LOOKAHEAD = 500  # A message's time is trusted once so many are in sight behind it, or the partition's end.
EVENT_TIME, TIMESTAMP = range(2)  # These are the two clocks. Without --time-field, both are Kafka's.
_PROBES = 5


class Lookahead(NamedTuple):
    """Describes the next messages of one partition."""

    times: Rows  # It has a row for each clock, and NO_TIME where a message has none.
    ids: Rows  # They are hashed, and 0 stands for none.
    has_label: Mask
    is_at_end: bool = True
    settled: int = 0  # So many were once all that the partition had, and need none in sight behind them.
    released: int = 0  # So many of a label topic's messages need not wait for a later record.
    batches: Sequence[Batch] = ()  # The columns above are theirs.

    @classmethod
    def of(
        cls, batches: Sequence[Batch], is_at_end: bool, settled: int = 0, released: int = 0
    ) -> "Lookahead":
        columns = np.hstack([np.zeros((4, 0), np.int64), *map(_columns_of, batches)])
        return cls(columns[:2], columns[2], columns[3] != 0, is_at_end, settled, released, batches)

    @property
    def trusted(self) -> int:
        return max(len(self.ids) - LOOKAHEAD, self.settled)

    def where(self, is_kept: Mask) -> "Lookahead":
        return Lookahead(self.times[:, is_kept], self.ids[is_kept], self.has_label[is_kept])

    def rising_times(self) -> Rows:
        return np.array([rising(times) for times in self.times])


def _columns_of(batch: Batch) -> Rows:
    times = batch.timestamps if batch.times is None else batch.times
    has_label = is_given(batch.labels) & (batch.all_kinds() != FAULTY)
    return np.array([times, batch.timestamps, batch.id_hashes, has_label], np.int64)


def rising(times: Rows) -> Rows:
    """Returns times that never fall. One that is later than most behind it takes the next sound one's.

    Otherwise a record from the future would pull a backlog of labels ahead of their records, and a label from
    the future would hold up those behind it until their records had timed out.
    """
    if (times[1:] >= times[:-1]).all():
        return times
    times, places = carried_forward(times), np.arange(len(times))
    reach = np.minimum(len(times) - 1 - places, LOOKAHEAD)
    later = sum(times > times[places - (-probe * reach // _PROBES)] for probe in range(1, _PROBES + 1))
    sound = np.flatnonzero(2 * later < _PROBES)
    return np.maximum.accumulate(np.minimum(times, times[sound[np.searchsorted(sound, places)]]))

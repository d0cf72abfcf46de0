"""A worker reads a label topic once for all of its partitions.

A label's key says nothing about where its record is, so every partition is shown every label. The order that
the merge chose goes to the state topic with the outputs, because a replay could not find it again.
"""

import logging
import time
from contextlib import suppress
from operator import ge

import numpy as np

from awoe.core.formats.schemas import RegistryUnavailable
from awoe.core.records.batch import Batch, Rows
from awoe.pipeline.kafka.cluster import Cluster, Unavailable
from awoe.pipeline.kafka.reading import Inbox, Reader
from awoe.pipeline.kafka.topics import find_topics
from awoe.pipeline.partition.inputs import Decoder, Merged
from awoe.pipeline.recovery.messages import labels_of
from awoe.pipeline.state.records import LabelProgress
from awoe.pipeline.worker.intake import REGISTRY_RETRY_SECONDS, Intake
from awoe.pipeline.worker.merge import LABELS_AT_ONCE
from awoe.pipeline.worker.pending import LOOKAHEAD, Pending

log = logging.getLogger(__name__)

GRACE_SECONDS = 1.0  # A label waits so long for a record that is still on its way to the broker.
_FETCH = {"queued.max.messages.kbytes": 16_384}
_MOST_KEPT = 4 * LABELS_AT_ONCE  # A feed keeps so many labels of each partition.
_PARTITION_CHECK_SECONDS = 30


class LabelFeed:
    """A feed holds the decoded labels from the slowest cursor's offsets on."""

    def __init__(self, cluster: Cluster, group: str, topic: str, decoder: Decoder) -> None:
        self.cluster, self.topic, self.decoder = cluster, topic, decoder
        self.cursors: list[LabelCursor] = []
        self.inboxes: list[Inbox] = []
        self.labels = labels_of([], decoder)  # They are in order of partition and offset.
        self._first_offsets: list[int] = []  # It holds every label from these on.
        self._reader = Reader(cluster, group, _FETCH)
        self._partitions_checked, self._retry_at = time.monotonic(), 0.0

    @property
    def is_held(self) -> bool:
        return any(inbox.messages for inbox in self.inboxes)

    def rows_from(self, partition: int, offset: int) -> range:
        start, stop = np.searchsorted(self.labels.partitions, [partition, partition + 1])
        return range(start + np.searchsorted(self.labels.offsets[start:stop], offset), stop)

    def end_of(self, inbox: Inbox) -> int:
        return max(inbox.next_offset, self._reader.known_end(inbox.place) or 0)

    def fetch(self) -> None:
        with suppress(Unavailable):
            self._find_new_partitions()
        kept = list(map(self._follow_cursors, range(max(len(one.offsets) for one in self.cursors))))
        self._limit_reading(kept)
        self._reader.fetch(LABELS_AT_ONCE, 0.001)
        parts = [self.labels.take(slice(rows.start, rows.stop)) for rows in kept]
        for number, inbox in enumerate(self.inboxes[: len(kept)]):
            if inbox.messages and time.monotonic() >= self._retry_at:
                try:
                    parts[number] = parts[number].followed_by(labels_of(inbox.messages, self.decoder))
                    inbox.messages, self._retry_at = [], 0.0
                except RegistryUnavailable as error:
                    if not self._retry_at:
                        log.warning("%s waits: %s", self.topic, error)
                    self._retry_at = time.monotonic() + REGISTRY_RETRY_SECONDS
        self.labels = parts[0].followed_by(*parts[1:]) if parts[1:] else parts[0]

    def close(self) -> None:
        self._reader.close()

    def _follow_cursors(self, number: int) -> range:
        """Reads this partition from where the slowest cursor is. Returns the rows that are still wanted."""
        for cursor in self.cursors:
            cursor.offsets += [0] * (number + 1 - len(cursor.offsets))
        wanted = min(cursor.offsets[number] for cursor in self.cursors)
        rows = self.rows_from(number, wanted)
        if number == len(self.inboxes):
            self.inboxes.append(Inbox((self.topic, number), wanted))
            self._first_offsets.append(wanted)
        elif not self._first_offsets[number] <= wanted <= self.inboxes[number].next_offset:
            self._reader.stop(self.inboxes[number])
            self.inboxes[number], rows = Inbox((self.topic, number), wanted), range(0)
        self._first_offsets[number] = wanted
        return rows

    def _limit_reading(self, kept: list[range]) -> None:
        """Cursors that each lead in another partition would wait for ever, so then the first goes on."""
        full = [number for number, rows in enumerate(kept) if len(rows) > _MOST_KEPT // 2]
        lacking = [
            [n for n in full if len(self.rows_from(n, one.offsets[n])) <= LOOKAHEAD] for one in self.cursors
        ]
        needed = lacking[0] if all(lacking) else []
        for number, rows in enumerate(kept):
            self._reader.fill_up_to(
                self.inboxes[number], _MOST_KEPT, held=0 if number in needed else len(rows)
            )

    def _find_new_partitions(self) -> None:
        if time.monotonic() - self._partitions_checked >= _PARTITION_CHECK_SECONDS:
            self._partitions_checked, offsets = time.monotonic(), self.cursors[0].offsets
            for found in find_topics(self.cluster, [self.topic]).values():
                offsets += [0] * (found.partitions - len(offsets))


class LabelCursor:
    """Tracks how far one task has taken a feed's labels. The feed must fetch before its first merge."""

    def __init__(self, feed: LabelFeed, start: LabelProgress) -> None:
        self.feed, self._topic_id, self.offsets = feed, start.topic_id, list(start.offsets)
        self._released: dict[int, int] = {}  # Below its partition's offset here, a label waits no longer.
        self._seen: tuple[float, list[int]] | None = None  # At that time, labels waited up to there.
        self._records_end: list[int] | None = None  # The records ended there, a grace period later.
        feed.cursors.append(self)

    @property
    def is_drained(self) -> bool:
        pairs = zip(self.feed.inboxes, self.offsets, strict=False)
        return bool(self.feed.inboxes) and all(one.is_at_end and at >= one.next_offset for one, at in pairs)

    def progress(self) -> LabelProgress:
        return LabelProgress(self.feed.topic, self._topic_id, tuple(self.offsets))

    def merge(self, records: Intake) -> tuple[list[Batch], Rows, Merged]:
        feed = self.feed
        spans = [feed.rows_from(*place) for place in enumerate(self.offsets)]
        with suppress(Unavailable):
            self._release(records, any(spans))
        batches, sources = records.take([self._pending(*one) for one in enumerate(spans)])
        places = np.flatnonzero(sources >= len(records.offsets))
        numbers, rows = sources[places] - len(records.offsets), np.empty_like(places)
        for number, span in enumerate(spans):
            count = np.count_nonzero(numbers == number)
            rows[numbers == number], rest = span.start + np.arange(count), span[count:]
            reached = feed.labels.offsets[rest[0]] if rest else feed.inboxes[number].offset
            self.offsets[number] = max(self.offsets[number], int(reached))
        before = places - np.arange(len(places))
        return batches, sources, Merged(feed.topic, feed.labels, rows, before, feed.decoder.schemas)

    def _pending(self, number: int, span: range) -> Pending:
        inbox, most = self.feed.inboxes[number], max(LABELS_AT_ONCE // len(self.offsets), 4 * LOOKAHEAD)
        labels = self.feed.labels.take(slice(span.start, min(span.stop, span.start + most)))
        released = int(np.searchsorted(labels.offsets, self._released.get(number, 0)))
        is_at_end = inbox.is_at_end and not inbox.messages and len(span) <= most
        times, has_label = np.array([labels.times, labels.timestamps]), np.ones(len(labels.ids), np.bool_)
        return Pending(times, labels.hashes, has_label, is_at_end, 0, released)

    def _release(self, records: Intake, has_labels: bool) -> None:
        """Lets labels go once every record that the broker held a moment after they came has been taken."""
        if not has_labels:
            self._seen = self._records_end = None
        elif not self._seen:
            self._seen = time.monotonic(), list(map(self.feed.end_of, self.feed.inboxes))
        elif self._records_end is None and time.monotonic() - self._seen[0] >= GRACE_SECONDS:
            self._records_end = records.ends()
        elif self._records_end is not None and all(map(ge, records.offsets, self._records_end)):
            self._released = dict(enumerate(self._seen[1]))
            self._seen = self._records_end = None

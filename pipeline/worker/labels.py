"""A worker reads a label topic once for all of its partitions.

A label's key says nothing about where its record is, so every partition is shown every label. The order that
the merge chose goes to the state topic with the outputs, because a replay could not find it again.
"""

import logging
import time
from contextlib import suppress
from itertools import chain
from operator import ge

import numpy as np

from awoe.core.formats.schemas import RegistryUnavailable, Schemas
from awoe.core.records.batch import Batch, Rows, joined, rows_of, with_shared_texts
from awoe.pipeline.kafka.cluster import Cluster, Unavailable
from awoe.pipeline.kafka.reading import GATHERED_FETCH, Inbox, Reader
from awoe.pipeline.kafka.topics import find_topics
from awoe.pipeline.partition.inputs import Decoder
from awoe.pipeline.recovery.messages import labels_of
from awoe.pipeline.state.records import LabelProgress
from awoe.pipeline.worker.intake import REGISTRY_RETRY_SECONDS, Intake
from awoe.pipeline.worker.lookahead import LOOKAHEAD, Lookahead
from awoe.pipeline.worker.merge import LABELS_AT_ONCE
from awoe.pipeline.worker.watched_inbox import WatchedInbox

log = logging.getLogger(__name__)

GRACE_SECONDS = 1.0  # A label waits so long for a record that is still on its way to the broker.
_FETCH = GATHERED_FETCH | {"queued.max.messages.kbytes": 16_384}
_MOST_KEPT = 4 * LABELS_AT_ONCE  # A feed keeps so many labels of each partition.
_PARTITION_CHECK_SECONDS = 30


class LabelFeed:
    """A feed holds the decoded labels from the slowest cursor's offsets on."""

    def __init__(self, cluster: Cluster, group: str, topic: str, decoder: Decoder) -> None:
        self.cluster, self.topic, self.decoder = cluster, topic, decoder
        self.cursors: list[LabelCursor] = []
        self.inboxes: list[WatchedInbox] = []
        self.batches: list[Batch] = []  # Each partition has one.
        self._first_offsets: dict[int, int] = {}  # It holds every label from these on.
        self._reader = Reader(cluster, group, _FETCH)
        self._partitions_checked, self._retry_at = time.monotonic(), 0.0

    @property
    def is_held(self) -> bool:
        return any(inbox.messages for inbox in self.inboxes)

    def rows_from(self, partition: int, offset: int) -> range:
        """Returns the rows of a partition's batch from this offset on."""
        offsets = self.batches[partition].offsets
        assert offsets is not None
        return range(np.searchsorted(offsets, offset), len(offsets))

    def end_of(self, inbox: Inbox) -> int:
        return max(inbox.next_offset, self._reader.known_end(inbox.place) or 0)

    def fetch(self) -> None:
        with suppress(Unavailable):
            self._find_new_partitions()
        for number in range(max(len(one.offsets) for one in self.cursors)):
            self._follow_cursors(number)
        self._limit_reading()
        for inbox in self.inboxes:
            inbox.before_fetch(self._reader)
        self._reader.fetch(LABELS_AT_ONCE, 0.001)
        for inbox in self.inboxes:
            inbox.after_fetch(self._reader)
        if self.is_held and time.monotonic() >= self._retry_at:
            try:
                self._decode()
                self._retry_at = 0.0
            except RegistryUnavailable as error:
                if not self._retry_at:
                    log.warning("%s waits: %s", self.topic, error)
                self._retry_at = time.monotonic() + REGISTRY_RETRY_SECONDS

    def close(self) -> None:
        self._reader.close()

    def _decode(self) -> None:
        """One call serves all the partitions, since a few labels take nearly as long as a hundred."""
        messages = list(chain(*(one.messages for one in self.inboxes)))
        decoded, start = with_shared_texts(labels_of(messages, self.decoder)), 0
        for number, inbox in enumerate(self.inboxes):
            if count := len(inbox.take()):
                new, start = decoded.take(slice(start, start + count)), start + count
                self.batches[number] = joined([self.batches[number], new]) if self.batches[number] else new

    def _follow_cursors(self, number: int) -> None:
        """Reads this partition from where the slowest cursor is, and drops the labels before that."""
        for cursor in self.cursors:
            cursor.offsets += [0] * (number + 1 - len(cursor.offsets))
        wanted = min(cursor.offsets[number] for cursor in self.cursors)
        if number == len(self.inboxes):
            self.inboxes.append(WatchedInbox((self.topic, number), wanted))
            self.batches.append(labels_of([], self.decoder))
        elif self._first_offsets[number] <= wanted <= self.inboxes[number].next_offset:
            rows = self.rows_from(number, wanted)
            if 4 * rows.start >= rows.stop:  # Dropping copies the rest, so it waits until that is worth it.
                self.batches[number] = self.batches[number].take(slice(rows.start, None))
        else:
            self._reader.stop(self.inboxes[number])
            self.inboxes[number], self.batches[number] = (
                WatchedInbox((self.topic, number), wanted),
                labels_of([], self.decoder),
            )
        self._first_offsets[number] = wanted

    def _limit_reading(self) -> None:
        """Cursors that each lead in another partition would wait for ever, so then the first goes on."""
        full = [number for number, batch in enumerate(self.batches) if len(batch) > _MOST_KEPT // 2]
        lacking = [
            [n for n in full if len(self.rows_from(n, one.offsets[n])) <= LOOKAHEAD] for one in self.cursors
        ]
        needed = lacking[0] if all(lacking) else []
        for number, (inbox, batch) in enumerate(zip(self.inboxes, self.batches, strict=True)):
            self._reader.fill_up_to(inbox, _MOST_KEPT, held=0 if number in needed else len(batch))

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

    def merge(self, records: Intake, schemas: Schemas) -> tuple[list[Batch], Rows]:
        """Does as `Intake.take` does, with these labels. A replay will need their schemas among `schemas`."""
        spans = [self.feed.rows_from(*place) for place in enumerate(self.offsets)]
        with suppress(Unavailable):
            self._release(records, any(spans))
        batches, sources = records.take([self._lookahead(*one) for one in enumerate(spans)])
        counts = np.bincount(sources, minlength=len(records.offsets) + len(spans))[-len(spans) :].tolist()
        for number, (span, count) in enumerate(zip(spans, counts, strict=True)):
            batch, rest = self.feed.batches[number], span[count:]
            assert batch.offsets is not None and batch.messages is not None
            if count:
                refused = [batch.messages[row] or b"" for row in batch.faults if row in span[:count]]
                schemas.adopt(self.feed.decoder.schemas, refused)
            reached = batch.offsets[rest[0]] if rest else self.feed.inboxes[number].offset
            self.offsets[number] = max(self.offsets[number], int(reached))
        return batches, sources

    def _lookahead(self, number: int, span: range) -> Lookahead:
        inbox, most = self.feed.inboxes[number], max(LABELS_AT_ONCE // len(self.offsets), 4 * LOOKAHEAD)
        is_at_end = inbox.is_current and not inbox.messages and len(span) <= most
        released = max(self.feed.rows_from(number, self._released.get(number, 0)).start - span.start, 0)
        batches = rows_of([self.feed.batches[number]], span.start, span.start + most)
        return Lookahead.of(batches, is_at_end, released=released)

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

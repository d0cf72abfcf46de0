"""An intake decodes and merges a task's input: one partition, or under --model-per topic all of them."""

import logging
import time
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from awoe.core.formats.schemas import RegistryUnavailable
from awoe.core.records.batch import Batch, Rows, interleaved, rows_of, with_shared_texts
from awoe.pipeline.kafka.cluster import Cluster, Unavailable
from awoe.pipeline.kafka.offsets import LATEST, offsets_at
from awoe.pipeline.kafka.reading import Inbox, Place, Reader, offset_of
from awoe.pipeline.kafka.topics import find_topics
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.messages import records_of
from awoe.pipeline.state.records import Progress
from awoe.pipeline.worker import lookahead, merge
from awoe.pipeline.worker.lookahead import Lookahead
from awoe.pipeline.worker.watched_inbox import WatchedInbox

log = logging.getLogger(__name__)

REGISTRY_RETRY_SECONDS = 2.0
_FULL_INBOXES = 4  # Many partitions share the room of so many.
_PARTITION_CHECK_SECONDS = 10


class _Source:
    """Holds one partition's fetched messages, of which the first are decoded."""

    def __init__(self, place: Place, offset: int) -> None:
        self.inbox = WatchedInbox(place, offset)
        self.batches: list[Batch] = []
        self.taken = 0  # The last batch had so many.

    @property
    def decoded(self) -> int:
        return sum(map(len, self.batches))

    def drop(self, count: int) -> None:
        self.inbox.take(count)
        self.taken = count
        self.batches = rows_of(self.batches, count, self.decoded)

    def lookahead(self) -> Lookahead:
        inbox, decoded = self.inbox, self.decoded
        settled = bisect_left(inbox.messages, inbox.last_end, hi=decoded, key=offset_of)
        return Lookahead.of(self.batches, inbox.is_current and decoded == len(inbox.messages), settled)


class Intake:
    def __init__(self, cluster: Cluster, partition: Partition, start: Progress) -> None:
        self._cluster, self._partition, (self._topic, first) = cluster, partition, partition.place
        self._sources = [_Source((self._topic, n), at) for n, at in enumerate(start.offsets, first)]
        self._spans_topic, self._partitions_checked = start.spans_topic, time.monotonic()
        self._batch, self._merger = merge.LABELS_AT_ONCE, merge.Merger()
        self._schema_count, self._retry_at = len(partition.decoder.schemas.export()), 0.0
        self._decoder = partition.decoder
        self.outlying_timestamps = 0  # The task counts them, and sets this back.

    @property
    def inboxes(self) -> list[Inbox]:
        return [source.inbox for source in self._sources]

    @property
    def offsets(self) -> list[int]:
        return [inbox.offset for inbox in self.inboxes]

    @property
    def is_held(self) -> bool:
        return bool(self._retry_at)

    @property
    def is_drained(self) -> bool:
        return all(inbox.is_at_end and not inbox.messages for inbox in self.inboxes)

    @property
    def has_undecoded(self) -> bool:
        return any(one.decoded < len(one.inbox.messages) for one in self._sources)

    def ends(self) -> list[int]:
        numbers = [inbox.place[1] for inbox in self.inboxes]
        return offsets_at(self._cluster, self._topic, numbers, LATEST, patience=1)

    def fill(self, reader: Reader, batch: int, room: int) -> None:
        """Prepares a fetch of `batch` messages. An inbox may hold `room`."""
        with suppress(Unavailable):
            self._find_new_partitions()
        self._batch = batch
        share = max(min(room, _FULL_INBOXES * room // len(self._sources)), 4 * lookahead.LOOKAHEAD)
        for source in self._sources:
            reader.fill_up_to(source.inbox, share)
            source.inbox.before_fetch(reader)

    def note_fetch(self, reader: Reader) -> None:
        for source in self._sources:
            source.inbox.after_fetch(reader)

    def stop(self, reader: Reader) -> None:
        for source in self._sources:
            reader.stop(source.inbox)
            source.inbox.before_fetch(reader)

    def take(self, labels: Sequence[Lookahead] = ()) -> tuple[list[Batch], Rows]:
        """Returns the input that can go now with the labels among it, and each message's source.

        The sources count the input's partitions, and then those of `labels`.
        """
        self.decode(has_labels=bool(labels))
        if len(self._sources) == 1 and not labels:  # There is nothing to merge.
            sources = np.zeros(min(self._sources[0].decoded, self._batch), np.int64)
        else:
            inputs, waiting = (
                [one.lookahead() for one in self._sources],
                self._partition.stream.waiting.pending,
            )
            sources, outlying = self._merger.order(inputs, labels, self._batch, waiting)
            self.outlying_timestamps += outlying
        decoded = [*(one.batches for one in self._sources), *(one.batches for one in labels)]
        for source, count in zip(
            self._sources, np.bincount(sources, minlength=len(decoded)).tolist(), strict=False
        ):
            source.drop(count)
        return interleaved(decoded, sources), sources

    def decode(self, has_labels: bool) -> None:
        """Decodes what the next `take` needs of each partition, unless the registry does not answer."""
        if self._decoder is not self._partition.decoder:  # A command has changed how messages are read.
            self._decoder = self._partition.decoder
            self._drop_decoded()
        if time.monotonic() < self._retry_at:
            return
        try:
            self._decode_more(self._wanted(has_labels))
            self._retry_at = 0.0
        except RegistryUnavailable as error:
            if not self.is_held:
                log.warning("%s/%d waits: %s", *self._partition.place, error)
            self._retry_at = time.monotonic() + REGISTRY_RETRY_SECONDS
        finally:
            # A replay will know the new schema, and could read a message that was refused without it.
            if (count := len(self._partition.decoder.schemas.export())) != self._schema_count:
                self._schema_count = count
                self._drop_decoded()

    def _wanted(self, has_labels: bool) -> list[int]:
        """Returns how many messages of each partition to have decoded."""
        if len(self._sources) == 1 and not has_labels:
            return [self._batch]
        busy = sum(len(inbox.messages) > lookahead.LOOKAHEAD for inbox in self.inboxes)
        share = 2 * self._batch // max(busy, 2)
        # The merge sorts all that is decoded and may let little go, so the last batch is the guide.
        return [min(share, 2 * one.taken) + 2 * lookahead.LOOKAHEAD for one in self._sources]

    def _drop_decoded(self) -> None:
        for source in self._sources:
            source.batches = []

    def _decode_more(self, most: list[int]) -> None:
        """One call serves all the partitions, since a few messages take nearly as long as a hundred."""
        new = [one.inbox.messages[one.decoded : end] for one, end in zip(self._sources, most, strict=True)]
        if any(new):
            batches, start = records_of(list(chain(*new)), self._partition.decoder), 0
            batches = list(map(with_shared_texts, batches))
            for source, messages in zip(self._sources, new, strict=True):
                source.batches += rows_of(batches, start, start := start + len(messages))

    def _find_new_partitions(self) -> None:
        if self._spans_topic and time.monotonic() - self._partitions_checked >= _PARTITION_CHECK_SECONDS:
            self._partitions_checked = time.monotonic()
            for found in find_topics(self._cluster, [self._topic]).values():
                added = range(len(self._sources), found.partitions)
                self._sources += [_Source((self._topic, number), 0) for number in added]

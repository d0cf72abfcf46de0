"""A replay brings a snapshot up to the last commit by processing the same input again, with output off."""

from collections.abc import Iterator
from itertools import chain, islice, repeat, zip_longest
from threading import Event

import numpy as np
from confluent_kafka import Message
from msgspec.structs import replace

from awoe.core.errors import UserError
from awoe.core.records.batch import Batch, Rows, interleaved
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.offsets import offset_range
from awoe.pipeline.kafka.reading import Place, read_range
from awoe.pipeline.kafka.topics import find_topics
from awoe.pipeline.partition.partition import Outputs, Partition
from awoe.pipeline.recovery.digest import DIGEST_VERSION, counted
from awoe.pipeline.recovery.messages import labels_of, records_of
from awoe.pipeline.state.records import OWN, Journal, Progress

_BATCH = 2_000  # It is short, because the worker's loop waits for the interpreter meanwhile.


class CannotReplay(UserError):
    """The snapshot is sound, but what was learnt after it cannot be learnt again."""


class Replay:
    def __init__(self, cluster: Cluster, group: str, place: Place, cancel: Event | None = None) -> None:
        self._cluster, self._group, self._place, self._cancel = cluster, group, place, cancel

    def run(self, partition: Partition, start: Progress, end: Progress, journal: Journal) -> None:
        if (start.messages, start.digests) == (end.messages, end.digests):
            return
        records = self._read(self._place, end.topic_id, start.offset, end.offset)
        readers, reached = {OWN: records} | self._read_journalled(start, end), start
        for first in range(start.messages, end.messages, _BATCH):
            size = min(_BATCH, end.messages - first)
            places, others = journal[slice(*np.searchsorted(journal[:, 0], [first, first + size]))].T
            sources = np.full(size, OWN)
            sources[places - first] = others
            own, labels = _next_of(readers, sources[sources < 0]), _next_of(readers, sources[sources >= 0])
            if len(own) + len(labels) < size:  # The check below reports the missing messages.
                reached = replace(reached, messages=reached.messages + len(own) + len(labels))
                break
            decoded = [records_of(own, partition.decoder), [labels_of(labels, partition.decoder)]]
            batches = interleaved(decoded, (sources >= 0).astype(np.int64))
            reached = counted(reached, size, self._take(partition, batches, end.label_topic))
        reached = replace(reached, messages=reached.messages + sum(1 for _ in chain(*readers.values())))
        diverged = f"replaying offsets {start.offset} to {end.offset} diverged"
        if reached.messages != end.messages:
            raise CannotReplay(
                f"{diverged}: it found {reached.messages - start.messages:,} of "
                f"{end.messages - start.messages:,} messages (is the input compacted?)"
            )
        # An older release decided by other rules, so its input is learnt again under today's.
        if start.digest_version == DIGEST_VERSION and reached.digests != end.digests:
            raise CannotReplay(
                f"{diverged} from what was published (did another version of awoe or kind of CPU publish it?)"
            )

    def _read_journalled(self, start: Progress, end: Progress) -> dict[int, Iterator[Message]]:
        """Returns the messages of each source that a journal names."""
        found = {}
        for n, span in islice(enumerate(zip_longest(start.offsets, end.offsets, fillvalue=0)), 1, None):
            found[OWN - n] = list(self._read((self._place[0], n), end.topic_id, *span))
        if start.labels and end.labels:
            for n, span in enumerate(zip_longest(start.labels.offsets, end.labels.offsets, fillvalue=0)):
                found[n] = list(self._read((end.labels.topic, n), end.labels.topic_id, *span))
        return {source: iter(messages) for source, messages in found.items()}

    def _take(self, partition: Partition, batches: list[Batch], label_topic: str | None) -> Outputs:
        return partition.take(batches, label_topic)

    def _read(self, place: Place, topic_id: str, start: int, end: int) -> Iterator[Message]:
        self._require_kept(place, topic_id, start, end)
        return chain.from_iterable(read_range(self._cluster, self._group, place, start, end, self._cancel))

    def _require_kept(self, place: Place, topic_id: str, start: int, end: int) -> None:
        if start < end:
            found = find_topics(self._cluster, [place[0]]).get(place[0])
            exists = found and found.id == topic_id
            first, last = offset_range(self._cluster, *place) if exists else (0, 0)
            if start < first or end > last:
                raise CannotReplay(
                    f"input since its snapshot ({place[0]}/{place[1]}, offsets {start} to {end}) was deleted"
                )


def _next_of(readers: dict[int, Iterator[Message]], sources: Rows) -> list[Message]:
    """Takes a message from each source in turn, until one has run out."""
    return list(map(next, map(readers.get, sources.tolist(), repeat(iter(())))))

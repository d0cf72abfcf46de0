"""This check finds out whether compaction has removed messages from a partition.

A gap in the offsets does not prove it, because aborted messages and transaction markers leave gaps too. So
the range is read again with the aborted messages, and its entries are counted. The client hands out no
markers, and counts them only in its debug log, so the count is taken from there.
"""

import logging
import re
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from threading import Event

from confluent_kafka import Message

from awoe.core.errors import UserError
from awoe.pipeline.kafka.cluster import Cluster, Unavailable
from awoe.pipeline.kafka.offsets import LATEST, offsets_at
from awoe.pipeline.kafka.reading import Cancelled, Inbox, Place, Reader, offset_of
from awoe.pipeline.kafka.topics import topic_config

log = logging.getLogger(__name__)

_FETCH_LINE = re.compile(
    r"Enqueue (?P<entries>\d+) .* on (?P<topic>\S+) \[(?P<partition>\d+)\] fetch queue"
    r" .* v(?P<assignment>\d+), last_offset (?P<last>\d+),"
)
_POLICY_SECONDS = 60
_SILENCE_SECONDS = 30
_LONG_BACKLOG = 1_000_000


class CompactionCheck:
    def __init__(self, cluster: Cluster, group: str, cancel: Event | None = None) -> None:
        self._cluster, self._group, self._cancel = cluster, group, cancel
        self._reader: Reader | None = None
        self._fetches: dict[Place, list[re.Match[str]]] = defaultdict(list)
        self._policies: dict[str, tuple[float, bool]] = {}
        self._has_warned = False

    def backlogs(self, starts: Mapping[Place, int]) -> dict[Place, range]:
        """Returns the offsets from these to the end, in the partitions that may be compacted."""
        spans = {}
        for topic in filter(self._may_be_compacted, sorted({topic for topic, _ in starts})):
            numbers = [number for name, number in starts if name == topic]
            for number, end in zip(numbers, offsets_at(self._cluster, topic, numbers, LATEST), strict=True):
                spans[topic, number] = range(starts[topic, number], end)
        return {place: span for place, span in spans.items() if span}

    def count_gaps(self, ranges: Mapping[Place, range]) -> dict[Place, tuple[int, int]]:
        """Returns how far each range could be read, and how many offsets up to there hold no message.

        It reads as a worker does, so markers and aborted messages count, and an open transaction ends it.
        """
        if not ranges:
            return {}
        if (size := sum(map(len, ranges.values()))) > _LONG_BACKLOG:
            log.info(
                "reading a backlog of %s messages once, to find what compaction has removed", f"{size:,}"
            )
        found = {place: (span.start, 0) for place, span in ranges.items()}
        with closing(Reader(self._cluster, self._group, {"fetch.wait.max.ms": 10})) as reader:
            for inbox, messages in self._read(reader, ranges):
                (start, count), end = found[inbox.place], min(inbox.next_offset, ranges[inbox.place].stop)
                found[inbox.place] = end, count + end - start - bisect_left(messages, end, key=offset_of)
        return found

    def first_loss(self, ranges: Mapping[Place, range]) -> tuple[Place, range] | None:
        """Returns a partition and offsets of which some were removed. They may reach past its range."""
        ranges = {place: span for place, span in ranges.items() if span and self._may_be_compacted(place[0])}
        self._fetches.clear()
        if ranges:
            fixed = {"isolation.level": "read_uncommitted", "debug": "fetch", "log_level": 7, "logger": self}
            self._reader = self._reader or Reader(
                self._cluster, self._group, fixed=fixed | {"fetch.wait.max.ms": 10}
            )
            has_read = sum(len(messages) for _, messages in self._read(self._reader, ranges))
            if has_read and not self._fetches and not self._has_warned:
                self._has_warned = True
                log.warning("cannot check the input for compaction with this version of confluent-kafka")
        for place, span in ranges.items():
            start, fetches = span.start, self._fetches[place]
            # The first lines may be left from an earlier reading of the partition.
            for fetch in (one for one in fetches if one["assignment"] == fetches[-1]["assignment"]):
                fetched = range(start, int(fetch["last"]) + 1)
                if int(fetch["entries"]) < len(fetched):
                    return place, fetched
                start = fetched.stop
        return None

    def log(self, level: int, template: str, *parts: str) -> None:
        """The client takes this object for its logger."""
        if fetch := _FETCH_LINE.search(parts[-1]):
            self._fetches[fetch["topic"], int(fetch["partition"])].append(fetch)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _may_be_compacted(self, topic: str) -> bool:
        """The topic's settings spare the second reading, if this Kafka user may see them."""
        if self._cluster.is_embedded:
            return False
        if topic not in self._policies or time.monotonic() > self._policies[topic][0]:
            try:
                policy = topic_config(self._cluster, topic).get("cleanup.policy") or "compact"
            except UserError:
                policy = "compact"
            self._policies[topic] = time.monotonic() + _POLICY_SECONDS, "compact" in policy
        return self._policies[topic][1]

    def _read(self, reader: Reader, ranges: Mapping[Place, range]) -> Iterator[tuple[Inbox, list[Message]]]:
        unread, heard = [Inbox(place, span.start) for place, span in ranges.items()], time.monotonic()
        try:
            for inbox in unread:
                reader.start(inbox)
            while unread:
                if self._cancel and self._cancel.is_set():
                    raise Cancelled
                reader.fetch(5_000, 0.005)
                for inbox in list(unread):
                    heard = time.monotonic() if inbox.messages else heard
                    yield inbox, inbox.take()
                    if inbox.is_at_end or inbox.next_offset >= ranges[inbox.place].stop:
                        reader.stop(inbox)
                        unread.remove(inbox)
                if time.monotonic() - heard > _SILENCE_SECONDS:
                    raise Unavailable("cannot check the input for compaction: Kafka sends nothing")
        finally:
            for inbox in unread:
                reader.stop(inbox)

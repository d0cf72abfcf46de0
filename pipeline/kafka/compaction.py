"""This check finds out whether compaction has removed messages from a partition.

A gap in the offsets does not prove it, because aborted messages and transaction markers leave gaps too. So
the range is read again with the aborted messages, and its entries are counted. The client hands out no
markers, and counts them only in its debug log, so the count is taken from there.
"""

import re
import time
from collections import defaultdict
from collections.abc import Mapping

from awoe.core.errors import UserError
from awoe.pipeline.kafka.cluster import Cluster, Unavailable
from awoe.pipeline.kafka.reading import Inbox, Place, Reader
from awoe.pipeline.kafka.topics import topic_config

_FETCH_LINE = re.compile(
    r"Enqueue (?P<entries>\d+) .* on (?P<topic>\S+) \[(?P<partition>\d+)\] fetch queue"
    r" .* v(?P<assignment>\d+), last_offset (?P<last>\d+),"
)
_POLICY_SECONDS = 60
_SILENCE_SECONDS = 30


class CompactionCheck:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster, self._group = cluster, group
        self._reader: Reader | None = None
        self._fetches: dict[Place, list[re.Match[str]]] = defaultdict(list)
        self._policies: dict[str, tuple[float, bool]] = {}

    def first_loss(self, ranges: Mapping[Place, range]) -> tuple[Place, range] | None:
        """Returns a partition and offsets of which some were removed. They may reach past its range."""
        ranges = {place: span for place, span in ranges.items() if span and self._may_be_compacted(place[0])}
        self._fetches.clear()
        self._read(ranges)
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

    def _read(self, ranges: Mapping[Place, range]) -> None:
        if not ranges:
            return
        fixed = {"isolation.level": "read_uncommitted", "debug": "fetch", "log_level": 7, "logger": self}
        reader = self._reader = self._reader or Reader(
            self._cluster, self._group, fixed=fixed | {"fetch.wait.max.ms": 10}
        )
        unread, heard = [Inbox(place, span.start) for place, span in ranges.items()], time.monotonic()
        try:
            for inbox in unread:
                reader.start(inbox)
            while unread:
                reader.fetch(5_000, 0.005)
                for inbox in list(unread):
                    heard = time.monotonic() if inbox.take() else heard
                    if inbox.is_at_end or inbox.next_offset >= ranges[inbox.place].stop:
                        reader.stop(inbox)
                        unread.remove(inbox)
                if time.monotonic() - heard > _SILENCE_SECONDS:
                    raise Unavailable("cannot check the input for compaction: Kafka sends nothing")
        finally:
            for inbox in unread:
                reader.stop(inbox)

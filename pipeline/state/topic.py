"""A group's state is in a compacted topic, where an entry's key is `<group>/<topic>/<partition>/<name>`."""

import re
import zlib
from collections.abc import Callable, Iterable
from threading import Event
from typing import NamedTuple
from urllib.parse import quote

from confluent_kafka import Message

from awoe.core.errors import UserError
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.offsets import EARLIEST, LATEST, offsets_at
from awoe.pipeline.kafka.reading import Place, read_range
from awoe.pipeline.kafka.topics import check_topic_name, find_topics, topic_config
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.state.snapshot import CONTROL, MANIFEST, PROGRESS, Entry, Stored

PARTITIONS = 6
CONFIG = {
    "cleanup.policy": "compact",
    # The newest segment is never compacted, and every recovery reads it.
    "segment.bytes": str(64 << 20),
    "segment.ms": "600000",
}


class Write(NamedTuple):
    topic: "StateTopic"
    partition: int
    entries: list[Entry]


class StateTopic:
    def __init__(self, cluster: Cluster, name: str, group: str) -> None:
        found = find_topics(cluster, [name]).get(name)
        if not found:
            raise UserError(f"group {group} has no state: topic {name} does not exist")
        self.cluster, self.name, self.group = cluster, name, group
        self.id, self.partitions = found.id, found.partitions
        self._prefix = f"{quote(group, safe='')}/"
        self._key = re.compile(re.escape(self._prefix) + r"([^/]+)/([0-9]+)/(.+)", re.DOTALL)

    def require_compaction(self) -> None:
        if self.cluster.is_embedded:
            return
        if (policy := topic_config(self.cluster, self.name).get("cleanup.policy")) != "compact":
            raise UserError(
                f"state topic {self.name} has cleanup.policy={policy}, so Kafka would delete the models: set "
                f"it with `kafka-configs.sh --alter --topic {self.name} --add-config cleanup.policy=compact`"
                ", or create the topic as compacted in your provider's console"
            )

    def write(self, sender: Transactions, place: Place, state_partition: int, entries: list[Entry]) -> None:
        keys = [f"{self._prefix}{place[0]}/{place[1]}/{name}".encode() for name, _ in entries]
        sender.send(self.name, keys, [data for _, data in entries], partition=state_partition)

    def home_of(self, place: Place) -> int:
        return (zlib.crc32(place[0].encode()) + place[1]) % self.partitions

    def read(self, place: Place, cancel: Event | None = None) -> Stored:
        """State stays in the partition where it began, even if the state topic has gained some since."""
        home = self.home_of(place)
        for partitions in ([home], set(range(self.partitions)) - {home}):
            if found := self._scan(partitions, lambda owner, _: owner == place, cancel):
                return found[place]
        return Stored(home)

    def entries(self, place: Place, partition: int, prefix: str) -> dict[str, bytes]:
        found = self._scan([partition], lambda owner, name: owner == place and name.startswith(prefix), None)
        return found[place].entries if found else {}

    def summaries(self, cancel: Event | None = None) -> dict[Place, Stored]:
        """Returns every input partition's entries, without its parts and journals."""
        return self._scan(
            range(self.partitions), lambda _, name: name.startswith((PROGRESS, CONTROL, MANIFEST)), cancel
        )

    def served(self) -> dict[Place, Stored]:
        """Returns the summaries that workers keep up. Under --model-per topic, that is partition 0's."""
        found = self.summaries()
        progress = {topic: stored.progress() for (topic, number), stored in found.items() if not number}
        whole = {topic for topic, one in progress.items() if one and one.spans_topic}
        return {place: stored for place, stored in found.items() if not (place[1] and place[0] in whole)}

    def parse_key(self, message: Message) -> tuple[Place, str] | None:
        """Returns the message's input partition and entry name, or None if it is another group's."""
        key = self._key.fullmatch((message.key() or b"").decode(errors="replace"))
        return key and ((key[1], int(key[2])), key[3])

    def _scan(
        self, partitions: Iterable[int], is_wanted: Callable[[Place, str], bool], cancel: Event | None
    ) -> dict[Place, Stored]:
        """Reads to the very end, since an open transaction could otherwise hide a later snapshot."""
        found: dict[Place, Stored] = {}
        if not (partitions := list(partitions)):
            return found
        starts, ends = (offsets_at(self.cluster, self.name, partitions, edge) for edge in (EARLIEST, LATEST))
        for partition, start, end in zip(partitions, starts, ends, strict=True):
            for messages in read_range(self.cluster, self.group, (self.name, partition), start, end, cancel):
                for message in messages:
                    if (key := self.parse_key(message)) and is_wanted(*key):
                        found.setdefault(key[0], Stored(partition)).apply([(key[1], message.value())])
        return {place: stored for place, stored in found.items() if stored.entries}


def open_state(cluster: Cluster, group: str, name: str | None = None) -> StateTopic:
    check_topic_name(name := name or f"{group}.state")
    return StateTopic(cluster, name, group)

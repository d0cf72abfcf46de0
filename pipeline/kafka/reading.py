"""A reader reads a closed range of one partition, or several partitions as they grow.

A reader belongs to no group, and never seeks or pauses: it takes a partition on at an exact offset, and gives
it up. A group's consumer moves its positions by itself during a rebalance, and a late answer to an earlier
look-up can undo a seek; either would skip records without a trace.
"""

import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from itertools import compress, count, groupby
from threading import Event
from typing import Any

from confluent_kafka import KafkaError, Message, TopicPartition

from awoe.pipeline.kafka.cluster import Cluster, Unavailable

Place = tuple[str, int]  # This is a topic and one of its partitions.

FETCH_DEFAULTS = {
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,  # The default idles for a second whenever the queue has been full.
    "fetch.error.backoff.ms": 100,
}
# A worker takes a live stream in batches anyway. Without these, the broker would answer a fetch for every
# write to any partition, which takes a third of its time.
GATHERED_FETCH = {"fetch.min.bytes": 256 << 10, "fetch.wait.max.ms": 20}
_RULES = {
    "auto.offset.reset": "error",  # A reset would hide that records were deleted.
    "enable.partition.eof": True,  # Offsets have gaps, so only this tells where a partition ends.
    "allow.auto.create.topics": False,
}
_SILENCE_SECONDS = 30  # The broker aborts a dead worker's transaction sooner than this.


class Cancelled(Exception):
    """Nobody wants the result any more."""


class Inbox:
    """An inbox holds one partition's messages from their fetch until they are taken, and misses none."""

    def __init__(self, place: Place, offset: int) -> None:
        self.place = place
        self.messages: list[Message] = []
        self.next_offset = offset
        self.is_at_end = False

    @property
    def offset(self) -> int:
        """Everything before this has been taken."""
        return offset_of(self.messages[0]) if self.messages else self.next_offset

    def take(self, most: int | None = None) -> list[Message]:
        taken = self.messages[:most]
        del self.messages[:most]
        return taken


class Reader:
    """A reader fills inboxes with committed messages."""

    def __init__(
        self,
        cluster: Cluster,
        group: str,
        defaults: dict[str, Any] | None = None,
        fixed: dict[str, Any] | None = None,
    ) -> None:
        self._cluster = cluster
        self._consumer = cluster.consumer(group, FETCH_DEFAULTS | (defaults or {}), _RULES | (fixed or {}))
        self._inboxes: dict[Place, Inbox] = {}
        self._places_ever: set[Place] = set()
        self.is_drained = False  # The last fetch left nothing in the client's queue.

    def start(self, inbox: Inbox) -> None:
        if inbox.place not in self._inboxes:
            self._inboxes[inbox.place] = inbox
            self._places_ever.add(inbox.place)
            self._consumer.incremental_assign([TopicPartition(*inbox.place, inbox.next_offset)])

    def stop(self, inbox: Inbox) -> None:
        if self._inboxes.pop(inbox.place, None):
            inbox.is_at_end = False
            self._consumer.incremental_unassign([TopicPartition(*inbox.place)])

    def fill_up_to(self, inbox: Inbox, most: int, held: int = 0) -> None:
        """Stops at `most` messages, with those `held` elsewhere, and starts again when half are gone."""
        if len(inbox.messages) + held >= most:
            self.stop(inbox)
        elif len(inbox.messages) + held <= most // 2:
            self.start(inbox)

    def known_end(self, place: Place) -> int | None:
        """Returns where the partition ended when it was last fetched, if it is being fetched."""
        if place not in self._inboxes:
            return None
        return self._consumer.get_watermark_offsets(TopicPartition(*place), cached=True)[1]

    def fetch(self, most: int, seconds: float) -> None:
        """Waits for `most` messages or `seconds`. If it raises, the inboxes are sound but may get no more."""
        with self._cluster.trying_to("read from Kafka"):
            messages = self._consumer.consume(most, seconds)
        start, failure, self.is_drained = 0, None, len(messages) < most
        # Unbound methods and itertools keep the work on each message out of the interpreter.
        for position in compress(count(), map(Message.error, messages)):
            self._deliver(messages[start:position])
            event, start = messages[position], position + 1
            if (error := event.error()) and error.code() != KafkaError._PARTITION_EOF:
                failure = failure or self._cluster.explain(error, f"read {event.topic() or 'from Kafka'}")
            elif inbox := self._inboxes.get(place_of(event)):
                inbox.next_offset, inbox.is_at_end = max(inbox.next_offset, offset_of(event)), True
        self._deliver(messages[start:])
        if failure:
            raise failure

    def read_up_to(self, inbox: Inbox, end: int, cancel: Event | None = None) -> Iterator[list[Message]]:
        """Takes the messages before offset `end`, and waits for those that are not there yet."""
        self.start(inbox)
        heard = time.monotonic()
        while True:
            if wanted := inbox.take(bisect_left(inbox.messages, end, key=offset_of)):
                yield wanted
            if (position := inbox.next_offset) >= end:
                return
            if cancel and cancel.is_set():
                raise Cancelled
            self.fetch(5_000, 0.02)
            if inbox.next_offset > position:
                heard = time.monotonic()
            elif time.monotonic() - heard > _SILENCE_SECONDS:
                raise Unavailable(
                    f"cannot read topic {inbox.place[0]} past offset {position}: Kafka sends nothing; "
                    "if this lasts, look for a transaction there with `kafka-transactions.sh find-hanging`"
                )

    def close(self) -> None:
        self._consumer.close()

    def _deliver(self, messages: list[Message]) -> None:
        runs = [messages] if messages else []
        for part, part_of in enumerate((Message.topic, Message.partition)):
            if len({place[part] for place in self._places_ever}) > 1:  # Otherwise all are of one place.
                runs = [list(same) for run in runs for _, same in groupby(run, part_of)]
        for run in runs:
            if inbox := self._inboxes.get(place_of(run[0])):
                inbox.messages += run
                inbox.next_offset, inbox.is_at_end = offset_of(run[-1]) + 1, False


def read_range(
    cluster: Cluster, group: str, place: Place, start: int, end: int, cancel: Event | None = None
) -> Iterator[list[Message]]:
    """Yields the committed messages from `start` up to `end`. It waits for any open transaction."""
    if start < end:
        with closing(Reader(cluster, group)) as reader:
            yield from reader.read_up_to(Inbox(place, start), end, cancel)


def place_of(message: Message) -> Place:
    return message.topic() or "", message.partition() or 0


def offset_of(message: Message) -> int:
    return message.offset() or 0

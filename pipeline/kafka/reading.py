"""Reading partitions: a closed range of one, or several as they grow."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import compress, count, groupby
from threading import Event

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from pipeline.kafka.cluster import Cluster, Unavailable

Place = tuple[str, int]  # a topic and one of its partitions

FETCH_DEFAULTS = {
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,  # the default idles for a second whenever the local queue has been full
    "fetch.error.backoff.ms": 100,
}
FETCH_RULES = {
    "auto.offset.reset": "error",  # a reset would hide that records were deleted
    "enable.partition.eof": True,  # offsets have gaps, so only this tells where a partition ends
    "allow.auto.create.topics": False,
}
_SILENCE_SECONDS = 30  # longer than the broker takes to abort a dead worker's transaction


class Cancelled(Exception):
    """Nobody wants the result any more."""


def read_range(
    cluster: Cluster, group: str, place: Place, start: int, end: int, cancel: Event | None = None
) -> Iterator[list[Message]]:
    """The committed messages from offset `start` up to `end`, after any open transaction among them."""
    if start >= end:
        return
    inbox = Inbox(place, start)
    inbox.is_fetching = True
    with cluster.consumer(group, FETCH_DEFAULTS, FETCH_RULES) as consumer:
        consumer.assign([TopicPartition(*place, start)])
        heard = time.monotonic()
        while (position := inbox.next_offset) < end:
            if cancel and cancel.is_set():
                raise Cancelled
            for failure in deliver(consumer.consume(5_000, 0.02), {place: inbox}):
                raise cluster.explain(error_of(failure), f"read topic {place[0]}")
            if wanted := [message for message in inbox.take() if offset_of(message) < end]:
                yield wanted
            if inbox.next_offset > position:
                heard = time.monotonic()
            elif time.monotonic() - heard > _SILENCE_SECONDS:
                raise Unavailable(f"cannot read topic {place[0]} past offset {position}: Kafka sends nothing")


class Inbox:
    """The messages fetched from one partition and not yet taken, with nothing missing before or between them.

    Fetching always resumes by seeking to `next_offset`, so nothing rests on the client's own idea of the
    position after a pause or a rebalance.
    """

    def __init__(self, place: Place, offset: int) -> None:
        self.place = place
        self.messages: list[Message] = []
        self.next_offset = offset
        self.is_at_end = False
        self.is_fetching: bool | None = False  # None: unknown, until it is steered again

    @property
    def offset(self) -> int:
        """Everything before this has been taken."""
        return offset_of(self.messages[0]) if self.messages else self.next_offset

    def add(self, run: list[Message]) -> None:
        if offset_of(run[0]) < self.next_offset:  # the client may fetch some again after its own pauses
            run = [message for message in run if offset_of(message) >= self.next_offset]
        if run:
            self.messages += run
            self.next_offset, self.is_at_end = offset_of(run[-1]) + 1, False

    def take(self, most: int | None = None) -> list[Message]:
        taken = self.messages[:most]
        del self.messages[:most]
        return taken

    def steer(self, consumer: Consumer, fetch: bool) -> None:
        if fetch == self.is_fetching:
            return
        position = TopicPartition(*self.place, self.next_offset)
        with suppress(KafkaException):  # a partition that was just assigned cannot seek yet
            if fetch:
                consumer.seek(position)
            (consumer.resume if fetch else consumer.pause)([position])
            self.is_fetching, self.is_at_end = fetch, False


def assign_paused(consumer: Consumer, places: list[Place]) -> None:
    """Any offset would do but the group's own, which the client would wait for before it let us seek."""
    partitions = [TopicPartition(*place, OFFSET_END) for place in places]
    consumer.incremental_assign(partitions)
    consumer.pause(partitions)


def deliver(messages: list[Message], inboxes: Mapping[Place, Inbox]) -> list[Message]:
    """Puts messages into the inboxes that are fetching, and drops the rest. Returns those that are errors."""
    failures, start = [], 0
    # Unbound methods and itertools keep the work on each message out of the interpreter.
    for position in compress(count(), map(Message.error, messages)):
        _sort_into(inboxes, messages[start:position])
        event, start = messages[position], position + 1
        if error_of(event).code() != KafkaError._PARTITION_EOF:
            failures.append(event)
        elif (inbox := inboxes.get(place_of(event))) and inbox.is_fetching:
            inbox.next_offset, inbox.is_at_end = max(inbox.next_offset, offset_of(event)), True
    _sort_into(inboxes, messages[start:])
    return failures


def _sort_into(inboxes: Mapping[Place, Inbox], messages: list[Message]) -> None:
    for _, same_topic in groupby(messages, Message.topic):
        for _, same_partition in groupby(same_topic, Message.partition):
            run = list(same_partition)
            if (inbox := inboxes.get(place_of(run[0]))) and inbox.is_fetching:
                inbox.add(run)


def place_of(message: Message) -> Place:
    return message.topic() or "", message.partition() or 0


def offset_of(message: Message) -> int:
    return message.offset() or 0


def error_of(failure: Message) -> KafkaError:
    error = failure.error()
    assert error is not None
    return error

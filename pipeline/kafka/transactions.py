"""A transaction writes messages and a group's offsets together."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from awoe.pipeline.background import in_background
from awoe.pipeline.kafka.cluster import Cluster

_DEFAULTS = {
    "transaction.timeout.ms": 10_000,  # A dead worker's transaction holds up its successor for so long.
    "retry.backoff.ms": 5,  # The broker turns a transaction away until it has closed the one before.
    "retry.backoff.max.ms": 200,
    "compression.type": "lz4",
    "message.max.bytes": 1_040_000,  # Event Hubs hangs up on a request of over 1,046,528 bytes.
}
_WAIT_SECONDS, _ATTEMPT_SECONDS = 1.0, 5.0
_MESSAGES_AT_ONCE = 128  # No other thread can run while so many are produced.


class Rejected(Exception):
    """The group has rebalanced. Nothing was written, and the same transaction can be tried again."""


class Transactions:
    """After a `UserError`, only Kafka knows whether the last transaction was committed."""

    def __init__(self, cluster: Cluster, transactional_id: str) -> None:
        self._cluster = cluster
        self._id, self._is_open, self._renewed_at = transactional_id, False, 0.0
        self._first_id = cluster.settings.get("transactional.id", transactional_id)
        self._renew(self._first_id)
        timeout_ms = (_DEFAULTS | cluster.settings)["transaction.timeout.ms"]
        # Each step may take so long.
        self.patience_seconds = float(str(timeout_ms)) / 1000 + _ATTEMPT_SECONDS

    def open(self) -> bool:
        """Tries for a moment to get ready, which also ends whatever this id last left open."""
        if not self._is_open:
            with self._renewing_on_failure("start transactions"):
                self._is_open = _succeeds(self._producer.init_transactions, _WAIT_SECONDS)
            if not self._is_open and time.monotonic() - self._renewed_at > self.patience_seconds:
                self._renew(self._id)  # The client may have lost track of its coordinator.
        return self._is_open

    @contextmanager
    def transaction(self, offsets: list[TopicPartition], membership: Any) -> Iterator[None]:
        """A commit has three steps, and a crash after any of them loses nothing.

        1. Send the offsets. A member of an earlier generation is rejected here, before it writes anything.
           From here on, a successor that asks for these offsets waits for this transaction's outcome.
        2. Produce. After a crash the broker aborts it all, and no `read_committed` reader sees any.
        3. Commit. After a crash the outputs, the state and the offsets all stand, or none do.
        """
        with self._renewing_on_failure("commit a transaction"):
            if not self._is_open:
                self._persist(self._producer.init_transactions)
                self._is_open = True
            self._producer.begin_transaction()
            if offsets:
                self._send_offsets(offsets, membership)
            yield
            self._persist(self._producer.commit_transaction)

    def send(
        self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes | None], **options: Any
    ) -> None:
        assert len(keys) == len(values)
        produce, sent = partial(self._producer.produce, topic, **options), list[None]()
        while len(sent) < len(values):
            some = slice(len(sent), len(sent) + _MESSAGES_AT_ONCE)
            try:
                sent.extend(map(produce, values[some], keys[some]))  # What it adds before a failure stays.
            except BufferError:  # The queue drains, or its messages time out and fail the transaction.
                self._producer.poll(0.005)

    def _send_offsets(self, offsets: list[TopicPartition], membership: Any) -> None:
        try:
            self._persist(partial(self._producer.send_offsets_to_transaction, offsets, membership))
        except KafkaException as failure:
            if failure.args[0].code() not in (KafkaError.ILLEGAL_GENERATION, KafkaError.UNKNOWN_MEMBER_ID):
                raise
            self._persist(self._producer.abort_transaction)
            raise Rejected from None

    def _persist(self, call: Callable[[float], object]) -> None:
        """Repeats a call in another thread, because the client can hang past its timeout if a broker dies."""
        began, attempt = time.monotonic(), None
        while time.monotonic() - began < self.patience_seconds:
            attempt = attempt or in_background(partial(_succeeds, call, _ATTEMPT_SECONDS))
            if wait([attempt], _WAIT_SECONDS).done:
                if attempt.result():
                    return
                attempt = None
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "Kafka does not answer"))

    @contextmanager
    def _renewing_on_failure(self, doing: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            self._producer.purge(blocking=False)
            # If another worker has our id after all, keeping it would have each fence the other for ever.
            is_fenced = error.code() == KafkaError._FENCED
            self._renew(f"{self._first_id}-{uuid.uuid4().hex[:8]}" if is_fenced else self._id)
            raise self._cluster.explain(error, doing) from None

    def _renew(self, transactional_id: str) -> None:
        self._id, self._is_open, self._renewed_at = transactional_id, False, time.monotonic()
        fixed = {"transactional.id": transactional_id, "allow.auto.create.topics": self._cluster.is_embedded}
        self._producer: Producer = self._cluster.producer(_DEFAULTS, fixed)


def _succeeds(call: Callable[[float], object], seconds: float) -> bool:
    """Returns False if the call must be repeated: it goes on in the background, and may yet succeed."""
    try:
        call(seconds)
    except KafkaException as failure:
        if not failure.args[0].retriable():
            raise
        return False
    return True

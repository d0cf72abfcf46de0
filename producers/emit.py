"""This module sends messages to a topic at a chosen rate, and accounts for every one."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka import Message as Sent

from awoe.producers.messages import Message

DEFAULTS = {"linger.ms": 10, "message.timeout.ms": 60_000, "queue.buffering.max.kbytes": 65_536}
PARTING_SECONDS = 5  # After a stop, messages on their way are waited for so long.
MOST_CATCH_UP_SECONDS = 1  # A longer stall is not made up for with a burst.


class Emitter:
    """Sending stops at the first failure, since whatever followed would come after a gap."""

    def __init__(
        self,
        make_producer: Callable[[dict[str, Any], dict[str, Any]], Producer],
        topic: str,
        label_topic: str | None = None,
    ) -> None:
        """`make_producer` takes the settings that a user may change, and those that are fixed."""
        self._topic, self._label_topic = topic, label_topic or topic
        self._is_stopped = False
        self.records = self.messages = self.undelivered = 0
        self.first_failure: KafkaError | None = None
        reports = {"on_delivery": self._report, "delivery.report.only.error": True}
        self._producer = make_producer(DEFAULTS, reports)

    def send(self, messages: Iterable[Message], rate: float | None = None) -> None:
        """`rate` is in records per second; late labels go along with them."""
        due = time.monotonic()
        try:
            for key, value, is_record in messages:
                if rate and is_record:
                    due = self._wait_until(due) + 1 / rate
                if not self._enqueue(self._topic if is_record else self._label_topic, key, value):
                    break
                self.records += is_record
                if self.messages % 1_000 == 0:
                    self._producer.poll(0)
        finally:
            self._drain()

    def stop(self) -> None:
        """A signal handler or another thread may call this."""
        self._is_stopped = True

    def _wait_until(self, due: float) -> float:
        while (now := time.monotonic()) < due and not self._is_stopped:
            self._producer.poll(0)
            time.sleep(min(due - now, 0.1))
        return max(due, now - MOST_CATCH_UP_SECONDS)

    def _enqueue(self, topic: str, key: str | bytes | None, value: bytes) -> bool:
        while not self._is_stopped:
            try:
                self._producer.produce(topic, value, key)
            except BufferError:
                self._producer.flush(0.02)
                continue
            except KafkaException as error:
                self._fail(error.args[0])
            self.messages += 1
            return True
        return False

    def _drain(self) -> None:
        while self._producer.flush(0.1):
            if self._is_stopped and self._producer.flush(PARTING_SECONDS):
                self._producer.purge()  # Each purged message is then reported.

    def _report(self, error: KafkaError | None, message: Sent) -> None:
        if error:
            self._fail(error)

    def _fail(self, error: KafkaError) -> None:
        self.undelivered += 1
        self.first_failure = self.first_failure or error
        self.stop()

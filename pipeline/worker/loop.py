"""The worker's loop: fetch, process, commit; and what it does when partitions come and go.

A partition that the group assigns is paused and *recovering*, then a *task*. A revoked task snapshots and
goes; a lost one only goes. After any failure whose outcome only Kafka knows, every task is recovering again.
No transaction is open while the consumer is polled.
"""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from core.errors import UserError
from pipeline.kafka.cluster import Unavailable
from pipeline.kafka.reading import (
    FETCH_DEFAULTS,
    FETCH_RULES,
    Place,
    assign_paused,
    deliver,
    error_of,
    place_of,
)
from pipeline.kafka.transactions import Rejected
from pipeline.metrics import Metrics
from pipeline.state.topic import StateTopic
from pipeline.worker.gauges import Gauges
from pipeline.worker.job import Job
from pipeline.worker.labels import LabelFeed
from pipeline.worker.publisher import Publisher
from pipeline.worker.recoveries import Recoveries
from pipeline.worker.recovery import Recovered
from pipeline.worker.task import Task

log = logging.getLogger(__name__)

LINGER_SECONDS = 0.04  # how long a batch that is not full waits for more
BATCH_SECONDS = 0.5  # a backlog is taken in batches of about this much work
FIRST_BATCH, LARGEST_BATCH = 500, 50_000
STOP_SECONDS = 5.0
_GROUP_DEFAULTS = FETCH_DEFAULTS | {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1_000,
    "topic.metadata.refresh.interval.ms": 30_000,
}
_GROUP_RULES = FETCH_RULES | {
    "group.protocol": "classic",
    "partition.assignment.strategy": "cooperative-sticky",
}


class Worker:
    def __init__(self, job: Job, state: StateTopic, publisher: Publisher, metrics: Metrics) -> None:
        self._job, self._cluster, self._publisher, self._metrics = job, state.cluster, publisher, metrics
        self._consumer = self._cluster.consumer(job.group, _GROUP_DEFAULTS, _GROUP_RULES)
        self._recoveries = Recoveries(job, state)
        self._gauges = Gauges(self._cluster, self._consumer, metrics)
        self._tasks: dict[Place, Task] = {}
        self._membership: Any = None  # of the generation in which we were last given our partitions
        self._batch = FIRST_BATCH
        self._busy_at = time.monotonic()
        self._is_stopping = False

    def run(self, exit_when_idle: float | None = None) -> None:
        self._consumer.subscribe(list(self._job.inputs), self._on_assign, self._on_revoke, self._on_lost)
        try:
            while not self._is_stopping:
                self._turn()
                if exit_when_idle is not None and self._has_been_idle_for(exit_when_idle):
                    break
        except UserError:
            with suppress(UserError):  # a refusal concerns one partition; the others are saved
                self._save_all()
            raise
        else:
            self._save_all()
        finally:
            self._close()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True
        self._publisher.transactions.patience_seconds = STOP_SECONDS

    def _turn(self) -> None:
        for recovered in self._recoveries.finished():
            self._adopt(recovered)
        try:
            is_open = self._publisher.transactions.open()
            self._fetch()
            if is_open:
                self._work()
        except Unavailable as error:
            self._recover_all(error)
        self._gauges.refresh(self._tasks.values())
        is_held = any(task.is_held for task in self._tasks.values())
        self._metrics.beat(is_ready=self._holds_its_partitions() and not is_held)

    def _fetch(self) -> None:
        for task in self._tasks.values():
            has_room = len(task.inbox.messages) < (2 if task.inbox.is_fetching else 1) * LARGEST_BATCH
            task.inbox.steer(self._consumer, has_room and not task.is_held)
        with self._cluster.trying_to(f"consume as group {self._job.group}"):
            messages = self._consumer.consume(self._batch, LINGER_SECONDS)
        for failure in deliver(messages, {place: task.inbox for place, task in self._tasks.items()}):
            self._on_fetch_error(failure)

    def _work(self) -> None:
        began = time.monotonic()
        count = sum(task.work() for task in self._tasks.values())
        with suppress(Rejected):  # the next poll tells which partitions are still ours
            self._publisher.commit(self._tasks.values(), self._membership)
        if count:
            self._busy_at = time.monotonic()
            fitting = int(count * BATCH_SECONDS / (self._busy_at - began))
            self._batch = max(FIRST_BATCH, min(fitting, 4 * self._batch, LARGEST_BATCH))

    def _adopt(self, recovered: Recovered) -> None:
        place, progress = recovered.place, recovered.progress
        labels = LabelFeed(self._cluster, self._job.group, progress.labels) if progress.labels else None
        is_first = place == (min(self._job.inputs), 0)
        is_alone = is_first and progress.partitions == len(self._job.inputs) == 1
        self._tasks[place] = Task(recovered, labels, reports_labels=is_first)
        self._metrics.of(place).start(recovered.replayed, shares_labels=bool(labels) and not is_alone)
        how = (
            "a new model" if recovered.replayed is None else f"its snapshot and {recovered.replayed} replayed"
        )
        log.info("%s/%d: at offset %d with %s", *place, progress.offset, how)

    def _on_fetch_error(self, failure: Message) -> None:
        error = error_of(failure)
        explained = self._cluster.explain(
            error, f"read {failure.topic() or 'input'} as group {self._job.group}"
        )
        if not isinstance(explained, Unavailable):
            raise explained
        if error.fatal():
            raise UserError(str(explained))
        log.warning("%s", explained)
        place = place_of(failure)
        if error.code() == KafkaError._AUTO_OFFSET_RESET and place in self._tasks:
            self._save([place])
            self._restart([place])  # a recovery finds what was deleted, and says so

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._on_rebalance()
        assign_paused(consumer, _places(partitions))
        for place in _places(partitions):
            self._recoveries.start(place)

    def _on_revoke(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._on_rebalance()
        try:
            self._save(_places(partitions))
        except Unavailable as error:
            self._recover_all(error)
        self._drop(_places(partitions))

    def _on_lost(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        log.warning("the group gave up on this worker; it drops its partitions and joins again")
        self._membership = None
        self._drop(_places(partitions))

    def _on_rebalance(self) -> None:
        self._membership, self._busy_at = self._consumer.consumer_group_metadata(), time.monotonic()
        for task in self._tasks.values():
            task.inbox.is_fetching = None  # the client pauses and resumes them all by itself

    def _save(self, places: Iterable[Place]) -> bool:
        tasks = [self._tasks[place] for place in places if place in self._tasks]
        with suppress(Rejected):
            for task in tasks:  # one at a time, so that only one snapshot is in memory
                task.snapshot()
                self._publisher.commit([task], self._membership)
            return True
        return False

    def _save_all(self) -> None:
        self.stop()
        deadline = time.monotonic() + STOP_SECONDS
        try:
            while not self._save(self._tasks) and time.monotonic() < deadline:
                self._fetch()
        except Unavailable as error:
            log.warning("%s; the next worker will replay from the last snapshot", error)

    def _recover_all(self, error: Unavailable) -> None:
        log.warning("%s; recovering from what Kafka holds", error)
        self._batch = FIRST_BATCH
        self._restart(list(self._tasks))

    def _restart(self, places: list[Place]) -> None:
        self._consumer.pause([TopicPartition(*place) for place in places])
        self._drop(places)
        for place in places:
            self._recoveries.start(place)

    def _drop(self, places: list[Place]) -> None:
        for place in places:
            self._recoveries.cancel(place)
            if task := self._tasks.pop(place, None):
                task.close()
                self._metrics.of(place).stop()

    def _close(self) -> None:
        self._drop(list(self._tasks))
        with suppress(KafkaException):
            self._consumer.close()
        self._recoveries.close()

    def _holds_its_partitions(self) -> bool:
        return self._membership is not None and not self._recoveries

    def _has_been_idle_for(self, seconds: float) -> bool:
        if self._holds_its_partitions() and all(task.is_caught_up for task in self._tasks.values()):
            return time.monotonic() - self._busy_at >= seconds
        self._busy_at = time.monotonic()
        return False


def _places(partitions: list[TopicPartition]) -> list[Place]:
    return [(partition.topic, partition.partition) for partition in partitions]

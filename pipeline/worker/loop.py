"""The worker's loop fetches, processes and commits, and deals with partitions that come and go.

A partition that the group assigns is first *recovering*, then a *task*. A revoked task snapshots and goes; a
lost one only goes. After a failure whose outcome only Kafka knows, every task is recovering again.

One batch is committed in the background while the next is fetched and processed, so at most two are
uncommitted. No transaction is open while the group is polled, nor while a task is dropped. In a backlog the
batch after that is fetched and decoded in the background too, since learning frees the interpreter.

Under --model-per topic, partition 0 stands for the whole topic, and the others get no task.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial

from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.formats.schemas import Schemas
from awoe.pipeline.background import in_background
from awoe.pipeline.control.handler import CommandHandler
from awoe.pipeline.kafka.cluster import Unavailable
from awoe.pipeline.kafka.membership import Membership
from awoe.pipeline.kafka.reading import GATHERED_FETCH, Place, Reader
from awoe.pipeline.kafka.transactions import Rejected
from awoe.pipeline.monitoring.metrics import Metrics
from awoe.pipeline.partition.inputs import Decoder, require_registry
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.recoveries import Recoveries
from awoe.pipeline.recovery.recovery import Recovered
from awoe.pipeline.state.records import LabelProgress
from awoe.pipeline.state.topic import StateTopic
from awoe.pipeline.worker.catch_up import catch_up
from awoe.pipeline.worker.gauges import Gauges
from awoe.pipeline.worker.intake import Intake
from awoe.pipeline.worker.labels import LabelCursor, LabelFeed
from awoe.pipeline.worker.publisher import Publisher
from awoe.pipeline.worker.task import TakenMessages, Task

log = logging.getLogger(__name__)

LINGER_SECONDS = 0.04  # A batch that is not full waits for more until so long after the last.
BATCH_SECONDS = 0.5  # A backlog is taken in batches of about this much work.
LEAST_BATCH, FIRST_BATCH, LARGEST_BATCH = 100, 500, 50_000  # A new key's record takes milliseconds.
SNAPSHOT_BYTES_PER_TURN = 32 << 20
LIVE_SNAPSHOT_SHARE = 1 / 20  # While predictions keep up with their records, they wait behind less of it.
STOP_SECONDS = 5.0


class Worker:
    def __init__(self, job: Job, state: StateTopic, publisher: Publisher, metrics: Metrics) -> None:
        self._job, self._cluster, self._publisher, self._metrics = job, state.cluster, publisher, metrics
        self._membership = Membership(self._cluster, job.group)
        self._reader = Reader(self._cluster, job.group, GATHERED_FETCH)
        self._recoveries = Recoveries(job, state)
        self._commands = CommandHandler(job, state, partial(catch_up, self._cluster, job.group))
        self._gauges = Gauges(self._cluster, self._reader, metrics)
        self._tasks: dict[Place, Task] = {}
        self._feeds: dict[tuple[str, Options], LabelFeed] = {}
        self._batch = self._fetch_size = FIRST_BATCH
        self._has_read_ahead = False  # The next batch is there for every task, with its labels.
        self._busy_at = self._fetched_at = time.monotonic()
        self._is_stopping = False
        self._is_turned_away = False  # Kafka did not take the last steps.

    def run(self, exit_when_idle: float | None = None) -> None:
        self._membership.join(self._job.inputs, self._on_assign, self._on_revoke, self._on_lost)
        try:
            while not self._is_stopping:
                self._turn()
                if exit_when_idle is not None and self._has_been_idle_for(exit_when_idle):
                    break
            self._save_all()
        finally:
            self._close()

    def stop(self) -> None:
        """This is safe to call from a signal handler."""
        self._is_stopping = True
        self._publisher.transactions.patience_seconds = STOP_SECONDS

    def _turn(self) -> None:
        try:
            for recovered in self._recoveries.finished():
                self._adopt(recovered)
        except UserError:  # A refusal concerns one partition, and the others are sound.
            self._save_all()
            raise
        try:
            if self._is_turned_away:  # Working on would pile uncommitted batches up.
                time.sleep(LINGER_SECONDS)
            else:
                if not self._has_read_ahead:
                    with self._saving_on_failure():
                        self._fetch(self._fetched_at + LINGER_SECONDS - time.monotonic())
                self._work()
            self._await_commit()
            self._membership.poll()
            self._gauges.read(self._tasks.values())
            self._begin_commit()
        except Unavailable as error:
            self._recover_all(error)
        is_held = any(task.is_held for task in self._tasks.values())
        self._metrics.beat(is_ready=self._holds_its_partitions() and not is_held)

    @contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Unavailable:
            self._save(self._tasks)  # If input was deleted, no replay could bring the models back.
            raise

    def _fetch(self, seconds: float) -> None:
        for task in self._tasks.values():
            if task.is_held:
                task.intake.stop(self._reader)
            else:
                task.intake.fill(self._reader, self._batch, 2 * LARGEST_BATCH)
        self._reader.fetch(self._fetch_size, max(seconds, 0.001))
        self._fetched_at = time.monotonic()
        for task in self._tasks.values():
            task.intake.note_fetch(self._reader)

    def _fetch_labels(self) -> None:
        for feed in self._feeds.values():
            feed.fetch()

    def _work(self) -> None:
        began = time.monotonic()
        ready = [task for task in self._tasks.values() if self._commands.handle(task)]
        for task in ready:
            self._follow_options(task)
        if not self._has_read_ahead:
            with self._saving_on_failure():
                self._fetch_labels()
        taken = {task: task.take() for task in ready}
        count = sum(len(one.sources) for one in taken.values())
        is_backlog = bool(count) and self._is_behind()
        self._run_models(taken, reads_ahead=is_backlog)
        self._has_read_ahead = is_backlog and self._is_behind()
        self._size_batches(count, began, has_ready_tasks=bool(ready))
        budget = SNAPSHOT_BYTES_PER_TURN * (LIVE_SNAPSHOT_SHARE if count and not is_backlog else 1)
        for task in self._tasks.values():
            budget -= task.save_on(budget)

    def _run_models(self, taken: dict[Task, TakenMessages], reads_ahead: bool) -> None:
        reading = in_background(self._read_ahead) if reads_ahead else None
        try:
            for task, one in taken.items():
                task.run_models(one)
        finally:
            wait([reading] if reading else [])
        for task, one in taken.items():
            task.add_step(one)
        if reading:  # Its failure is raised only now, when the models and the steps agree again.
            with self._saving_on_failure():
                reading.result()

    def _size_batches(self, count: int, began: float, has_ready_tasks: bool) -> None:
        if count:
            self._busy_at = time.monotonic()
            fitting = int(count * BATCH_SECONDS / max(self._busy_at - began, 0.001))
            self._batch = max(LEAST_BATCH, min(fitting, 4 * self._batch, LARGEST_BATCH))
        # A merge cannot begin before every partition is in sight, and Kafka sends a megabyte of each in turn.
        is_merge_waiting = has_ready_tasks and not (count or self._reader.is_drained)
        self._fetch_size = min(4 * self._fetch_size, LARGEST_BATCH) if is_merge_waiting else self._batch

    def _is_behind(self) -> bool:
        return not self._reader.is_drained or any(task.intake.has_undecoded for task in self._tasks.values())

    def _read_ahead(self) -> None:
        self._fetch(0)
        self._fetch_labels()
        for task in self._tasks.values():
            task.intake.decode(has_labels=bool(task.labels))

    def _begin_commit(self) -> None:
        if self._publisher.transactions.open():
            self._publisher.begin(self._tasks.values(), self._membership.proof)
        else:
            self._is_turned_away = True

    def _await_commit(self) -> None:
        try:
            if self._publisher.wait():
                self._is_turned_away = False
                self._gauges.show(self._tasks.values())
        except Rejected:  # The next poll tells which partitions are still ours.
            self._is_turned_away = True

    def _adopt(self, recovered: Recovered) -> None:
        place, progress, self._has_read_ahead = recovered.place, recovered.progress, False
        recovered.partition.prepare(len(self._job.inputs) > 1, has_registry=bool(self._job.lookup))
        labels = self._cursor(recovered.partition, progress.labels) if progress.labels else None
        is_first = place == (min(self._job.inputs), 0)
        is_alone = is_first and len(self._job.inputs) == 1 and progress.partitions == len(progress.offsets)
        intake = Intake(self._cluster, recovered.partition, progress)
        self._tasks[place] = Task(recovered, intake, labels, reports_labels=is_first)
        self._metrics.of(place).start(recovered.replayed, shares_labels=bool(labels) and not is_alone)
        offsets = ", ".join(map(str, progress.offsets))
        log.info("%s: at offset %s with %s", recovered.partition.stream.name, offsets, recovered.origin())

    def _cursor(self, partition: Partition, start: LabelProgress) -> LabelCursor:
        """Partitions that read labels alike share a feed."""
        if (key := (start.topic, partition.decoder.options)) not in self._feeds:
            lookup = self._job.lookup or (require_registry if partition.decoder.schemas.export() else None)
            decoder = Decoder(partition.decoder.options, Schemas(lookup))
            self._feeds[key] = LabelFeed(self._cluster, self._job.group, start.topic, decoder)
        self._feeds[key].decoder.schemas.adopt(partition.decoder.schemas)
        return LabelCursor(self._feeds[key], start)

    def _follow_options(self, task: Task) -> None:
        """A command may have changed how the task's labels are read."""
        if task.labels and task.labels.feed.decoder.options != task.partition.decoder.options:
            task.close()
            self._has_read_ahead = False
            task.labels = self._cursor(task.partition, task.labels.progress())
            self._close_unused_feeds()

    def _close_unused_feeds(self) -> None:
        for key in [key for key, feed in self._feeds.items() if not feed.cursors]:
            self._feeds.pop(key).close()

    def _on_assign(self, places: list[Place]) -> None:
        self._busy_at = time.monotonic()
        for place in places:
            self._recoveries.start(place)

    def _on_revoke(self, places: list[Place]) -> None:
        try:
            self._save(places)
        except Unavailable as error:
            self._recover_all(error)
        self._drop(places)

    def _on_lost(self, places: list[Place]) -> None:
        log.warning("the group gave up on this worker; it drops its partitions and joins again")
        self._drop(places)

    def _save(self, places: Iterable[Place]) -> bool:
        self._await_commit()
        tasks = [self._tasks[place] for place in places if place in self._tasks]
        with suppress(Rejected):
            for task in tasks:  # They go one at a time, so that only one snapshot is in memory.
                task.snapshot()
                self._publisher.commit([task], self._membership.proof)
            return True
        return False

    def _save_all(self) -> None:
        self.stop()
        deadline = time.monotonic() + STOP_SECONDS
        try:
            while not self._save(self._tasks) and time.monotonic() < deadline:
                time.sleep(LINGER_SECONDS)
                self._membership.poll()
        except Unavailable as error:
            log.warning("%s; the next worker will replay from the last snapshot", error)

    def _recover_all(self, error: Unavailable) -> None:
        log.warning("%s; recovering from what Kafka holds", error)
        self._batch = self._fetch_size = FIRST_BATCH
        self._drop(places := list(self._tasks))
        self._on_assign(places)

    def _drop(self, places: list[Place]) -> None:
        # A commit is under way only if every task goes, and then Kafka's state counts.
        with suppress(UserError):
            self._await_commit()
        for place in places:
            self._recoveries.cancel(place)
            if task := self._tasks.pop(place, None):
                task.intake.stop(self._reader)
                task.close()
                self._commands.forget(task)
                self._metrics.of(place).stop()
        self._close_unused_feeds()

    def _close(self) -> None:
        self._drop(list(self._tasks))
        with suppress(UserError):  # This aborts a transaction that failed, which would hold readers up.
            self._publisher.transactions.open()
        self._membership.leave()
        self._reader.close()
        self._recoveries.close()
        self._commands.close()
        self._publisher.close()

    def _holds_its_partitions(self) -> bool:
        return self._membership.proof is not None and not self._recoveries

    def _has_been_idle_for(self, seconds: float) -> bool:
        tasks = self._tasks.values()
        is_done = all(task.is_drained and self._commands.is_done_with(task) for task in tasks)
        if not (self._holds_its_partitions() and is_done):
            self._busy_at = time.monotonic()
            return False
        # An idle task still commits a report every few seconds, which delays the exit but is no work.
        is_committing = any(task.steps or task.is_saving for task in tasks)
        return not is_committing and time.monotonic() - self._busy_at >= seconds

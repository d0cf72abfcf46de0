"""Keeping a task's models now and then, to go back to.

A checkpoint is a committed snapshot, read back by a thread and written to the checkpoint topic a piece on
each turn, so predictions go on. It takes a slot that none uses, and is listed with its last piece.
"""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from threading import Semaphore

from msgspec.structs import replace

from awoe.core.errors import UserError
from awoe.pipeline.background import in_background
from awoe.pipeline.kafka.cluster import Unavailable
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.snapshot import Entry
from awoe.pipeline.state.steering import Checkpoint, Parcel, Restore
from awoe.pipeline.state.topic import StateTopic
from awoe.pipeline.steering import parcels, retention
from awoe.pipeline.steering.topics import open_topic
from awoe.pipeline.steering.words import name_of, point_of
from awoe.pipeline.worker.step import Shipment
from awoe.pipeline.worker.task import Task

log = logging.getLogger(__name__)

RETRY_SECONDS = 60.0
_FIRST_INTERVAL_MS = 600_000
_AT_ONCE = 2  # all partitions are due together, and a copy briefly needs several times its size
_Copy = tuple[StateTopic, Parcel, list[list[Entry]]]


class Checkpoints:
    def __init__(self, job: Job, state: StateTopic) -> None:
        self._job, self._state = job, state
        self._periods: dict[Task, int] = {}  # the last in which each had its chance
        self._retry_at, self._complaint = 0.0, ""
        self._turns = Semaphore(_AT_ONCE)
        if job.checkpoints_kept != 0 and not state.cluster.is_embedded:
            in_background(self._prepare)

    def is_due(self, task: Task) -> bool:
        """Periods are counted from 1970, so that a group's partitions take theirs together."""
        if self._job.checkpoints_kept == 0 or time.monotonic() < self._retry_at:
            return False
        if not (kept := [one for one in task.steering.checkpoints if not one.before]):
            return True
        now, last = _now(), kept[-1]
        period = self._period(now, task.progress)
        self._periods.setdefault(task, min(period, self._period(last.time, last.progress)))
        if task.partition.stream.is_paused:  # A pause must not push the good ones out.
            return False
        if task.partition.labels_seen in (0, last.labels_seen):
            self._periods[task] = max(period, self._periods[task])
            return False
        # A young group takes one whenever its age has doubled, so that its start is not the only one.
        has_doubled = now - last.time >= max(_FIRST_INTERVAL_MS, last.time - kept[0].time)
        return period > self._periods[task] or (has_doubled and self._job.checkpoints_kept is None)

    def take(self, task: Task) -> Iterator[None]:
        try:
            yield from self._take(task)
        except UserError as error:
            self._complain(error)
            self._retry_at = time.monotonic() + RETRY_SECONDS

    def take_before(self, task: Task, command: Restore) -> Iterator[None]:
        """Makes a restore undoable. A worker that died after this step does not repeat it."""
        taken_at, retry_at = command.time or _now(), 0.0
        while self._job.checkpoints_kept != 0 and all(
            one.time != taken_at for one in task.steering.checkpoints
        ):
            yield
            try:
                yield from self._take(task, taken_at, command.parcel) if time.monotonic() >= retry_at else ()
            except Unavailable as error:
                self._complain(error)
                retry_at = time.monotonic() + 1

    def _take(self, task: Task, taken_at: int = 0, restoring: Parcel | None = None) -> Iterator[None]:
        while task.is_saving:
            yield
        task.snapshot(can_wait=True)
        taken_at, progress = taken_at or _now(), task.progress
        task.is_snapshot_kept, alarms = True, task.steering.alarms
        described = retention.description(task.partition)
        try:
            while task.is_saving:
                yield
            steps = task.steps_made
            while task.steps_made - len(task.steps) < steps:
                yield
            copying: Future[_Copy | None] = in_background(partial(self._copy_in_turn, task, progress))
            while not copying.done():
                yield
            if not (copy := copying.result()):
                return
        finally:
            task.is_snapshot_kept = False
        store, parcel, (*earlier, last) = copy
        for piece in earlier:
            task.record(Shipment(store, parcel.partition, piece))
            yield
        old, before = task.steering.checkpoints, "restore" if restoring else ""
        new = Checkpoint(taken_at, progress, parcel, alarms=alarms, before=before, **described)
        # A worker that takes over after a crash at this point must still find the models to restore.
        kept = retention.kept((*old, new), self._job.checkpoints_kept, spared=restoring)
        since = {
            kind: more for kind, all in task.steering.alarms.items() if (more := all - alarms.get(kind, 0))
        }
        task.steering = replace(task.steering, checkpoints=kept, alarms=since)
        dropped = (one.parcel for one in old if one not in kept)
        deletions = (Shipment(store, one.partition, parcels.deletion(one)) for one in dropped)
        task.record(Shipment(store, parcel.partition, last), *deletions)
        if not before:
            self._periods[task] = self._period(taken_at, progress)
        self._complaint = ""
        log.info("%s: kept a checkpoint of %s", name_of(task.place), point_of(progress))

    def forget(self, task: Task) -> None:
        self._periods.pop(task, None)

    def _period(self, milliseconds: int, progress: Progress) -> int:
        every = self._job.checkpoint_every
        assert every
        return (milliseconds if every.is_duration else progress.messages) // every.length

    def _open(self) -> StateTopic:
        job = self._job
        return open_topic(self._state.cluster, job.group, job.checkpoints(), ["Read", "Write"], creates=True)

    def _prepare(self) -> None:
        """So that what is lacking is told at the start, and not hours later."""
        try:
            self._open()
        except UserError as error:
            self._complain(error)

    def _complain(self, error: UserError) -> None:
        if str(error) != self._complaint:
            log.warning("this worker keeps no checkpoints for now: %s", error)
        self._complaint = str(error)

    def _copy_in_turn(self, task: Task, progress: Progress) -> _Copy | None:
        with self._turns:
            return self._copy(task, progress)

    def _copy(self, task: Task, progress: Progress) -> _Copy | None:
        """None if another snapshot has taken this one's place."""
        store, stored = self._open(), self._state.read(task.place)
        if (manifest := stored.manifest()).progress != progress:
            return None
        slot = retention.free_slot(task.steering.checkpoints)
        return store, *parcels.wrap(stored.parts(manifest), task.state_partition % store.partitions, slot)


def _now() -> int:
    return time.time_ns() // 1_000_000

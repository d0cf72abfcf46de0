"""A worker takes checkpoints of each task's models, to which `awoe restore` can go back.

A checkpoint is a committed snapshot. A thread reads it back, and the task writes a part of it to a free slot
of the checkpoint topic on each turn, so that predictions go on. The last write also lists it.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from threading import Semaphore
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from awoe.core.errors import UserError
from awoe.pipeline.background import meanwhile
from awoe.pipeline.control import chunks, retention
from awoe.pipeline.control.formatting import name_of, now, point_of
from awoe.pipeline.control.task import ControlledTask
from awoe.pipeline.control.topics import open_topic
from awoe.pipeline.kafka.cluster import Unavailable
from awoe.pipeline.partition.partition import only_models
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.state.control import Checkpoint, ChunkLocation
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.topic import StateTopic, Write

log = logging.getLogger(__name__)

RETRY_SECONDS = 60.0
_FIRST_INTERVAL_MS = 600_000
_AT_ONCE = 2  # All partitions are due together, and a copy briefly needs several times its size.


class Checkpointer:
    def __init__(self, job: Job, state: StateTopic) -> None:
        self._job, self._state = job, state
        # Each task was last considered in this period.
        self._periods = WeakKeyDictionary[ControlledTask, int]()
        self._retry_at, self._warning = 0.0, ""
        self._turns = Semaphore(_AT_ONCE)

    def is_due(self, task: ControlledTask) -> bool:
        """Periods are counted from 1970, so that a group's partitions take theirs together."""
        if self._job.checkpoints_kept == 0 or time.monotonic() < self._retry_at:
            return False
        if not (kept := [one for one in task.control_state.checkpoints if not one.before]):
            return True
        present, last = now(), kept[-1]
        period = self._period(present, task.progress)
        self._periods.setdefault(task, min(period, self._period(last.time, last.progress)))
        if task.partition.stream.is_paused:  # A pause must not push the good ones out.
            return False
        if task.partition.labels_seen in (0, last.labels_seen):
            self._periods[task] = max(period, self._periods[task])
            return False
        # A young group takes one whenever its age has doubled, so that its start is not the only one.
        has_doubled = present - last.time >= max(_FIRST_INTERVAL_MS, last.time - kept[0].time)
        return period > self._periods[task] or (has_doubled and self._job.checkpoints_kept is None)

    def take(self, task: ControlledTask) -> Iterator[None]:
        try:
            yield from self._take(task)
        except UserError as error:
            self._warn(error)
            self._retry_at = time.monotonic() + RETRY_SECONDS

    def take_before(
        self, task: ControlledTask, command: str, given_at: int, restoring: ChunkLocation | None = None
    ) -> Iterator[None]:
        """Makes a command undoable. The successor of a worker that died after this does not repeat it."""
        taken_at, retry_at = given_at or now(), 0.0
        while self._job.checkpoints_kept != 0 and taken_at not in (
            c.time for c in task.control_state.checkpoints
        ):
            yield
            try:
                if time.monotonic() >= retry_at:
                    yield from self._take(task, taken_at, command, restoring)
            except Unavailable as error:
                self._warn(error)
                retry_at = time.monotonic() + 1

    def _take(
        self,
        task: ControlledTask,
        taken_at: int = 0,
        before: str = "",
        restoring: ChunkLocation | None = None,
    ) -> Iterator[None]:
        while task.is_saving:
            yield
        task.snapshot(can_wait=True)
        taken_at, progress = taken_at or now(), task.progress
        task.is_snapshot_kept, alarms = True, task.control_state.alarms
        described = retention.description(task.partition)
        try:
            while task.is_saving:
                yield
            steps = task.steps_made
            while task.steps_made - len(task.steps) < steps:
                yield
            if not (copy := (yield from meanwhile(partial(self._copy, task, progress)))):
                return
        finally:
            task.is_snapshot_kept = False
        location, (*earlier, last) = copy
        for write in earlier:
            task.record(write)
            yield
        old = task.control_state.checkpoints
        new = Checkpoint(taken_at, progress, location, alarms=alarms, before=before, **described)
        # A worker that takes over after a crash at this point must still find the models to restore.
        kept = retention.kept((*old, new), self._job.checkpoints_kept, spared=restoring)
        since = dict(Counter(task.control_state.alarms) - Counter(alarms))
        task.control_state = replace(task.control_state, checkpoints=kept, alarms=since)
        task.record(last, *(chunks.deletion(last.topic, one.location) for one in old if one not in kept))
        if not before:
            self._periods[task] = self._period(taken_at, progress)
        self._warning = ""
        log.info("%s: kept a checkpoint of %s", name_of(task.place), point_of(progress))

    def _period(self, milliseconds: int, progress: Progress) -> int:
        every = self._job.checkpoint_every
        assert every
        return (milliseconds if every.is_duration else progress.messages) // every.length

    def _warn(self, error: UserError) -> None:
        if str(error) != self._warning:
            log.warning("this worker keeps no checkpoints for now: %s", error)
        self._warning = str(error)

    def _copy(self, task: ControlledTask, progress: Progress) -> tuple[ChunkLocation, list[Write]] | None:
        """Returns None if another snapshot has taken this one's place."""
        job, cluster = self._job, self._state.cluster
        with self._turns:
            topic = open_topic(cluster, job.group, job.checkpoints(), "Read", "Write", creates=True)
            stored = self._state.read(task.place)
            if (manifest := stored.manifest()).progress != progress:
                return None
            slot = retention.free_slot(task.control_state.checkpoints)
            return chunks.plan(topic, only_models(stored.parts(manifest)), task.state_partition, slot)

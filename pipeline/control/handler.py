"""A worker carries out its group's commands between two batches of a task.

A command takes effect with a snapshot that holds its receipt. A replay therefore never crosses one, and a
crash before that snapshot commits leaves the command to the next worker.
"""

import logging
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from awoe.core.config.options import OptionConflict
from awoe.core.errors import UserError
from awoe.pipeline.background import in_background
from awoe.pipeline.control import chunks
from awoe.pipeline.control.checkpointer import Checkpointer
from awoe.pipeline.control.formatting import name_of, now, point_of
from awoe.pipeline.control.listener import EVERY_PLACE, Listener
from awoe.pipeline.control.task import ControlledTask
from awoe.pipeline.control.topics import open_topic
from awoe.pipeline.kafka.cluster import Unavailable
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.state.control import ChunkLocation, Learning, Receipt, Restore
from awoe.pipeline.state.topic import StateTopic

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


class CommandHandler:
    def __init__(self, job: Job, state: StateTopic) -> None:
        self._job, self._cluster = job, state.cluster
        self._listener = None if state.cluster.is_embedded else Listener(state.cluster, job)
        self._checkpoints = Checkpointer(job, state)
        self._work: dict[ControlledTask, Iterator[None]] = {}  # Each does a little on every turn.
        self._restoring: dict[ControlledTask, str] = {}  # The value is the command's id.
        self._started: set[ControlledTask] = set()

    def is_done_with(self, task: ControlledTask) -> bool:
        is_waiting = task not in self._started or task in self._work or self._checkpoints.is_due(task)
        return not (self._listener and is_waiting)

    def handle(self, task: ControlledTask) -> bool:
        """Returns whether the task may work. Commands from before its start go before its first record."""
        if not self._listener:
            return True
        if not self._listener.is_ready:
            return False
        commands, done = self._listener.commands, task.control_state.restore
        learning, restore = commands.get(EVERY_PLACE), commands.get(task.place)
        self._set_learning(task, learning if isinstance(learning, Learning) else None)
        if isinstance(restore, Restore) and restore.id not in (done and done.id, self._restoring.get(task)):
            self._work[task], self._restoring[task] = self._restore(task, restore), restore.id
        if task not in self._work and self._checkpoints.is_due(task):
            self._work[task] = self._checkpoints.take(task)
        if task in self._work and next(self._work[task], True):
            del self._work[task]
            self._restoring.pop(task, None)
        if task not in self._restoring:
            self._started.add(task)
        return task in self._started

    def forget(self, task: ControlledTask) -> None:
        self._work.pop(task, None)
        self._restoring.pop(task, None)
        self._started.discard(task)

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def _set_learning(self, task: ControlledTask, command: Learning | None) -> None:
        stream, done = task.partition.stream, task.control_state.learning
        if command and not (done and done.id == command.id):
            is_repeated = done and done.is_paused == command.is_paused
            done = done if done and is_repeated else _receipt(task, command.id, command.is_paused)
            task.control_state = replace(task.control_state, learning=replace(done, id=command.id))
        elif stream.is_paused == task.control_state.is_paused:  # They differ after a reset.
            return None
        if stream.is_paused == task.control_state.is_paused:
            return task.record()
        stream.is_paused = task.control_state.is_paused
        state = "paused" if stream.is_paused else "resumed"
        log.info("%s: learning is %s from %s", name_of(task.place), state, point_of(task.progress))
        return task.snapshot(is_forced=True)

    def _restore(self, task: ControlledTask, command: Restore) -> Iterator[None]:
        try:
            if task.control_state.reset != command.reset or task.progress.messages < command.messages:
                raise UserError("the group was reset after the restore was asked for")
            loading = in_background(partial(self._load, task, command.location))
            while not loading.done():
                yield
            new = loading.result()
            yield from self._checkpoints.take_before(task, command)
        except UserError as error:
            log.warning("%s is not restored: %s", name_of(task.place), error)
            task.control_state = replace(
                task.control_state, restore=_receipt(task, command.id, refusal=str(error))
            )
            task.record()
            return
        lost = task.take_models(new)
        task.control_state = replace(
            task.control_state, restore=_receipt(task, command.id, lost_records=lost)
        )
        log.info("%s: its models are restored from %s", name_of(task.place), point_of(task.progress))
        task.snapshot(is_forced=True)

    def _load(self, task: ControlledTask, location: ChunkLocation) -> Partition:
        while True:
            try:
                store = open_topic(self._cluster, self._job.group, self._job.checkpoints(), "Read")
                parts = chunks.load(store, task.place, location)
                new = Partition.from_checkpoint(task.place, parts, task.partition.options.flat())
                untrained = [one.location for one in task.control_state.checkpoints if not one.labels_seen]
                if not (new.labels_seen or new.stream.pool.seed or location in untrained):
                    raise UserError("those models were trained under another --model-per")
                new.stream.warm_up()
                return new
            except OptionConflict as error:
                raise UserError(
                    f"{error}. To get such models back, save them with `awoe inspect --at TIME --save FILE`,"
                    " stop the group, and run `awoe reset --from FILE`"
                ) from None
            except Unavailable:
                if task not in self._work:
                    raise
                time.sleep(_RETRY_SECONDS)


def _receipt(task: ControlledTask, command: str, is_paused: bool = False, **outcome: Any) -> Receipt:
    return Receipt(command, now(), task.progress, is_paused, **outcome)

"""A worker carries out its group's commands between two batches of a task.

A command takes effect with a snapshot that holds its receipt. A replay therefore never crosses one, and a
crash before that snapshot commits leaves the command to the next worker.
"""

import logging
import time
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from awoe.core.config.options import OptionConflict, Options
from awoe.core.errors import UserError
from awoe.core.stream.explanations import prepare_to_explain
from awoe.core.stream.forgetting import forget_ignored
from awoe.core.stream.held_labels import settle
from awoe.core.stream.stream import Stream
from awoe.pipeline.background import meanwhile
from awoe.pipeline.control import chunks, set_options
from awoe.pipeline.control.checkpointer import Checkpointer
from awoe.pipeline.control.formatting import changes_between, description_of, name_of, now, point_of
from awoe.pipeline.control.listener import Listener
from awoe.pipeline.control.succession import CatchUp, Successor
from awoe.pipeline.control.task import ControlledTask
from awoe.pipeline.control.topics import open_topic
from awoe.pipeline.kafka.cluster import Unavailable
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.state.control import Learning, Receipt, Restore, SetOptions, version_of
from awoe.pipeline.state.topic import StateTopic

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Generator[None, None, T]  # It does a little on every turn of the worker's loop.

_RETRY_SECONDS = 1.0
_CANCELLED = "the group was reset after the command was given"


class CommandHandler:
    def __init__(self, job: Job, state: StateTopic, catch_up: CatchUp) -> None:
        self._job, self._cluster, self._catch_up = job, state.cluster, catch_up
        self._listener = None if state.cluster.is_embedded else Listener(state.cluster, job)
        self._checkpoints = Checkpointer(job, state)
        self._work: dict[ControlledTask, Iterator[None]] = {}
        self._commands: dict[ControlledTask, str] = {}  # The value is the id of the command in hand.
        self._working: set[ControlledTask] = set()

    def is_done_with(self, task: ControlledTask) -> bool:
        is_busy = task not in self._working or task in self._work or task in self._commands
        return not (self._listener and (is_busy or self._checkpoints.is_due(task)))

    def handle(self, task: ControlledTask) -> bool:
        """Returns whether the task may work. Commands from before its start go before its first record."""
        if not self._listener:
            return True
        if not self._listener.is_ready:
            return False
        commands = self._listener.commands
        self._set_learning(task, commands.learning)
        if due := commands.due(task.place, task.control_state):
            offset, command = due[0]
            if command.id != self._commands.get(task):
                self._work[task] = self._carry_out(task, command, (commands.topic_id, offset + 1))
                self._commands[task] = command.id
        else:
            self._commands.pop(task, None)
            self._working.add(task)
        if task not in self._work and self._checkpoints.is_due(task):
            self._work[task] = self._checkpoints.take(task)
        if task in self._work and next(self._work[task], True):
            del self._work[task]
        return task in self._working

    def forget(self, task: ControlledTask) -> None:
        self._work.pop(task, None)
        self._commands.pop(task, None)
        self._working.discard(task)

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def _set_learning(self, task: ControlledTask, command: Learning | None) -> None:
        stream, done = task.partition.stream, task.control_state.learning
        if command and not (done and done.id == command.id):
            if done and done.is_paused == command.is_paused:
                task.control_state = replace(task.control_state, learning=replace(done, id=command.id))
            else:
                name = "pause" if command.is_paused else "resume"
                receipt = replace(_receipt(task, command.id, name), is_paused=command.is_paused)
                task.control_state = task.control_state.after(receipt, learning=receipt)
        elif stream.is_paused == task.control_state.is_paused:  # They differ after a reset.
            return None
        if stream.is_paused == task.control_state.is_paused:
            return task.record()
        stream.is_paused = task.control_state.is_paused
        state = "paused" if stream.is_paused else "resumed"
        log.info("%s: learning is %s from %s", name_of(task.place), state, point_of(task.progress))
        return task.snapshot(is_forced=True)

    def _carry_out(
        self, task: ControlledTask, command: Restore | SetOptions, next_command: tuple[str, int]
    ) -> Work[None]:
        work = self._restore(task, command) if isinstance(command, Restore) else self._set(task, command)
        name, place = "restore" if isinstance(command, Restore) else "set", name_of(task.place)
        try:
            receipt = replace((yield from work), version=version_of(command.id, command.time or now()))
            done = "its models are restored" if name == "restore" else "its options are set"
            told = f"{point_of(task.progress)}, as version {receipt.version}"
            log.info("%s: %s from %s: %s", place, done, told, description_of(receipt))
        except UserError as error:
            log.warning("%s refuses a %s: %s", place, name, error)
            receipt = _receipt(task, command.id, name, refusal=str(error))
        was = task.control_state
        task.control_state = was.after(
            receipt,
            next_command=next_command,
            restore=receipt if name == "restore" else was.restore,
            changed_options=tuple(dict.fromkeys([*was.changed_options, *receipt.changes])),
        )
        task.partition.follow(task.control_state)
        task.snapshot(is_forced=True)

    def _restore(self, task: ControlledTask, command: Restore) -> Work[Receipt]:
        if task.control_state.reset != command.reset or task.progress.messages < command.messages:
            raise UserError(_CANCELLED)
        new = yield from meanwhile(partial(self._load, task, command))
        task.partition.stream.check_successor(new.options)
        if command.offsets:
            yield from self._meet(task, command, new)
        else:
            yield from self._checkpoints.take_before(task, "restore", command.time, command.location)
        changes = changes_between(task.partition.options.flat(), new.options.flat())
        lost = task.take_models(new)
        return _receipt(
            task, command.id, "restore", lost_records=lost, source=command.source, changes=changes
        )

    def _meet(self, task: ControlledTask, command: Restore, new: Partition) -> Work[None]:
        """Brings a challenger's models and the task to one position. The task rests only at the very end."""
        offsets = {(topic, number): offset for topic, number, offset in command.offsets}
        successor = Successor(task, new, offsets, self._catch_up)
        while successor.is_ahead:
            self._working.add(task)
            yield
        yield from self._checkpoints.take_before(task, "restore", command.time, command.location)
        yield from successor.approach()
        self._working.discard(task)
        yield from successor.approach()
        task.partition.stream.check_successor(new.options)  # Under --task auto, either may have changed.
        settle(task.partition.stream, new.stream)

    def _set(self, task: ControlledTask, command: SetOptions) -> Work[Receipt]:
        if task.control_state.reset not in command.resets:
            raise UserError(_CANCELLED)
        set_options.check(task.partition, command)
        present = _options_of(task)
        wanted = set_options.options_after(present, command)
        if wanted["explain"] and not present["explain"]:
            yield from meanwhile(partial(_compile_explainer, task.partition.options))
        if set(wanted["ignore_field"]) - set(present["ignore_field"]):
            yield from self._checkpoints.take_before(task, "set", command.time)
        warnings = tuple(set_options.unknown_names(task.partition, command))
        changes = changes_between(present, wanted)
        explaining = {name: wanted[name] for name in task.control_state.explain_options}
        if others := {name: wanted[name] for name in changes if name not in explaining}:
            task.change_options(others)
        task.control_state = replace(task.control_state, **explaining)
        return _receipt(task, command.id, "set", changes=changes, warnings=warnings)

    def _load(self, task: ControlledTask, command: Restore) -> Partition:
        location, given = command.location, task.partition.options.flat() | command.options
        while True:
            try:
                store = open_topic(self._cluster, self._job.group, self._job.checkpoints(), "Read")
                new = Partition.restore(
                    *task.place, chunks.load(store, task.place, location), given, None, True
                )
                was_trained = any(
                    c.labels_seen for c in task.control_state.checkpoints if c.location == location
                )
                if was_trained and not (new.labels_seen or new.stream.pool.seed):
                    raise UserError("those models were trained under another --model-per")
                forget_ignored(new.stream)
                new.stream.warm_up()
                if task.control_state.explain:
                    _compile_explainer(new.options)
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


def _compile_explainer(options: Options) -> None:
    prepare_to_explain(Stream(options).pool.some_model())


def _options_of(task: ControlledTask) -> dict[str, Any]:
    return task.partition.options.flat() | task.control_state.explain_options


def _receipt(task: ControlledTask, id_: str, command: str, **outcome: Any) -> Receipt:
    state = task.control_state
    return Receipt(
        id_, now(), task.progress, state.is_paused, command=command, version=state.version, **outcome
    )

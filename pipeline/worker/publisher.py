"""The publisher commits the tasks' outputs, state and offsets together, and only then counts them."""

import logging
import re
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

from confluent_kafka import TopicPartition

from awoe.core.config.fields import Fields
from awoe.core.config.limits import quoted
from awoe.core.errors import UserError
from awoe.core.monitors.incidents import FIRING
from awoe.pipeline.kafka.compaction import CompactionCheck
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.monitoring.metrics import Metrics
from awoe.pipeline.partition.partition import Outputs
from awoe.pipeline.recovery.job import Job, OutputTopics
from awoe.pipeline.recovery.positions import positions, unchecked
from awoe.pipeline.state.records import Progress, seal
from awoe.pipeline.state.snapshot import PROGRESS, TRANSACTION_BYTES
from awoe.pipeline.state.topic import StateTopic
from awoe.pipeline.worker.step import Step
from awoe.pipeline.worker.task import Task

log = logging.getLogger(__name__)

_DEAD_LETTER_LOG_SECONDS = 60
_MOST_LOGGED_FIELDS = 10_000
_QUOTED = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1).)*+(?:\1(?:\.\.\.)?|$)""")


class Publisher:
    def __init__(
        self, job: Job, transactions: Transactions, state: StateTopic, topics: OutputTopics, metrics: Metrics
    ) -> None:
        self._job, self._compaction = job, CompactionCheck(state.cluster, job.group)
        self._committed = WeakKeyDictionary[Task, Progress]()
        self.transactions = transactions
        self._state, self._topics, self._metrics = state, topics, metrics
        self._log_dead_letters_at = 0.0
        self._logged_fields: set[tuple[Place, str]] = set()  # Every key's model takes a new field up.
        self._thread = ThreadPoolExecutor(1, "publisher")
        self._begun: Future[None] | None = None

    def commit(self, tasks: Iterable[Task], membership: Any) -> None:
        """Commits every step of the tasks. Those of a transaction that raises stay where they were."""
        self.begin(tasks, membership)
        self.wait()

    def begin(self, tasks: Iterable[Task], membership: Any) -> None:
        """Commits in the background. Until `wait`, a task may only gain steps, which are left for later."""
        assert self._begun is None
        counts = Counter({task: len(task.steps) for task in tasks})
        self._begun = self._thread.submit(self._commit, counts, membership)

    def wait(self) -> bool:
        """Ends the commit that was begun, and raises what it raised. Returns whether there was one."""
        begun, self._begun = self._begun, None
        if begun:
            begun.result()
        return begun is not None

    def close(self) -> None:
        self._thread.shutdown(wait=False)
        self._compaction.close()

    def _commit(self, counts: Counter[Task], membership: Any) -> None:
        while due := _next_transaction(+counts):
            counts.subtract({task: len(steps) for task, steps in due.items()})
            self._refuse_compacted_input(list(due))
            offsets = [
                TopicPartition(task.place[0], number, offset)
                for task in due
                for number, offset in enumerate(task.steps[0].progress.offsets, task.place[1])
            ]
            with self.transactions.transaction(offsets, membership):
                for task, steps in due.items():
                    for step in steps:
                        self._send(task, step)
            for task, steps in due.items():
                self._committed[task] = steps[0].progress
                for _ in steps:
                    self._report(task, task.steps.popleft())

    def _refuse_compacted_input(self, tasks: list[Task]) -> None:
        """Only a step that passes more offsets than messages is checked. A task's first step passes none."""
        suspects: dict[Place, range] = {}
        for task in tasks:
            now = task.steps[0].progress
            was = self._committed.get(task, now)
            starts, stops = positions(task.place, was), positions(task.place, now)
            for gaps in (one for one in now.known_gaps if one.count < 0):
                raise self._loss(gaps.place, f"below offset {stops[gaps.place]}")
            if sum(stops.values()) - sum(starts.values()) != now.messages - was.messages:
                for place, span in unchecked(was.known_gaps, starts, stops).items():
                    other = suspects.get(place, span)
                    suspects[place] = range(min(span.start, other.start), max(span.stop, other.stop))
        if loss := self._compaction.first_loss(suspects):
            raise self._loss(loss[0], f"between offsets {loss[1].start} and {loss[1].stop - 1}")

    def _loss(self, place: Place, where: str) -> UserError:
        reset = self._job.reset_command(place[0] if place[0] in self._job.inputs else None, "--keep-model")
        return UserError(
            f"cannot go on with {place[0]}/{place[1]}: compaction removed messages {where} before they were"
            f" processed. Run {reset} to go on with what is left, and raise the topic's"
            " min.compaction.lag.ms."
        )

    def _send(self, task: Task, step: Step) -> None:
        entries = [*step.entries, (PROGRESS, seal(step.progress))]
        self._state.write(self.transactions, task.place, task.state_partition, entries)
        for topic, partition, chunks in step.writes:
            topic.write(self.transactions, task.place, partition, chunks)
        if outputs := step.outputs:
            send = self.transactions.send
            for key, value in outputs.alarms:
                send(self._topics.drift, [key], [value])
            for key, value, headers in outputs.dead_letters:
                send(self._topics.dead_letters, [key], [value], headers=headers)
            send(self._topics.predictions, outputs.prediction_keys, outputs.prediction_values)

    def _report(self, task: Task, step: Step) -> None:
        metrics = self._metrics.of(task.place)
        if step.snapshot_seconds is not None:
            metrics.count_snapshot(step.snapshot_seconds)
        if outputs := step.outputs:
            metrics.count_batch(outputs, step.timestamps, time.monotonic() - step.began)
            self._log(task, outputs)

    def _log(self, task: Task, outputs: Outputs) -> None:
        fields = task.partition.options.fields
        for warning in outputs.outcome.warnings:
            log.warning("%s/%d: %s", *task.place, warning)
        self._log_new_fields(task, outputs.outcome.new_fields)
        for drift in outputs.outcome.drifts:
            change = f"{drift.error_before:.1%} to {drift.error_after:.1%}"
            log.info(
                "%s: drift after %d labels, the error went from %s", drift.model, drift.labels_seen, change
            )
        for alarm in outputs.outcome.incidents:
            level, found = logging.WARNING if alarm.state == FIRING else logging.INFO, alarm.finding
            summary = _redacted(found.summary, fields) if found.kind == "labels" else found.summary
            log.log(level, "%s: %s alarm %s: %r", alarm.model, found.kind, alarm.state, summary)
        if outputs.dead_letters and time.monotonic() >= self._log_dead_letters_at:
            self._log_dead_letters_at = time.monotonic() + _DEAD_LETTER_LOG_SECONDS
            cause = dict(outputs.dead_letters[0][2])["awoe.error"].decode()
            log.warning(
                "%s/%d: dead letters go to %s. One cause is: %s",
                *task.place,
                self._topics.dead_letters,
                _redacted(cause, fields),
            )

    def _log_new_fields(self, task: Task, names: list[str]) -> None:
        new = [name for name in dict.fromkeys(names) if (task.place, name) not in self._logged_fields]
        for name in new[: max(_MOST_LOGGED_FIELDS - len(self._logged_fields), 0)]:
            self._logged_fields.add((task.place, name))
            log.info(
                "%s: the new field %s is learnt from now on. If it is not known in time, or must not be used,"
                " run `awoe set --ignore-field`",
                task.partition.stream.name,
                quoted(name),
            )


def _redacted(text: str, fields: Fields) -> str:
    """Hides what a text quotes from a message. Even a field's name may be data, unless an option has it."""
    named = {quoted(name) for _, name in fields.named()}
    return _QUOTED.sub(lambda found: found[0] if found[0] in named else "(hidden)", text)


def _next_transaction(counts: Counter[Task]) -> dict[Task, list[Step]]:
    """Returns the first steps that fit one transaction, which must end well within its timeout.

    A piece of a snapshot joins the batch before it, since its own transaction would delay the next batch.
    """
    due, size = dict[Task, list[Step]](), 0
    for task, count in counts.items():
        if size < TRANSACTION_BYTES:
            steps = [task.steps[at] for at in range(min(count, 2))]
            ends_in_snapshot = bool(steps[0].outputs) and steps[-1].progress == steps[0].progress
            fits = sum(one.state_bytes for one in steps) < TRANSACTION_BYTES
            due[task] = steps if ends_in_snapshot and fits else steps[:1]
            size += sum(one.state_bytes for one in due[task])
    return due

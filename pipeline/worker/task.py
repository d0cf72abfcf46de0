"""A task turns the fetched messages of one input partition, or of a whole topic, into steps to commit.

Invariant: the models stand at the last step. Steps are committed in order, or the whole task is thrown away
and recovered from Kafka; so nothing is ever rolled back. Another thread commits the first steps, and takes
them away, while the task works on: so a step shares nothing with the models that they would change.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

import numpy as np
from msgspec.structs import replace

from awoe.core.config.options import Given
from awoe.core.monitors.incidents import FIRING
from awoe.core.records.batch import Batch, Rows
from awoe.pipeline.partition.partition import Outputs, Partition
from awoe.pipeline.recovery.digest import DIGEST_VERSION, counted
from awoe.pipeline.recovery.positions import gaps_left
from awoe.pipeline.recovery.recovery import Recovered
from awoe.pipeline.recovery.saving import plan_snapshot
from awoe.pipeline.state.records import OWN, Progress, journal_of, seal
from awoe.pipeline.state.snapshot import CONTROL, REPORT, Entry, size_of
from awoe.pipeline.state.topic import Write
from awoe.pipeline.worker.intake import Intake
from awoe.pipeline.worker.labels import LabelCursor
from awoe.pipeline.worker.reports import Reports
from awoe.pipeline.worker.step import Step

log = logging.getLogger(__name__)

REPLAY_SECONDS = 2.0  # A snapshot is due after this much work, which a recovery would have to repeat.
SNAPSHOT_SECONDS = 60.0  # It is also due at this age, so that it never outlasts the input's retention.
WORK_PER_SNAPSHOT_COST = 20  # Large snapshots come more seldom, so as to take at most 5% of the time.
CROWDED_REPLAY_SECONDS = 8.0  # With many keys, a recovery would take minutes without this bound.
SMALL_SNAPSHOT_BYTES = 4 << 20  # A larger one is written between the batches that follow it.
_REPLAY_SECONDS_PER_LABEL = 4e-6  # The feed reads and decodes a label for a task, but not for a replay.
_STATE_BYTES_PER_SECOND = 100e6  # A snapshot's cost is estimated at this rate.

OUTLYING_TIMESTAMPS = (
    "some records or labels are stamped far ahead of those behind them, and are merged by their neighbours'"
    " time: check the producers' clocks"
)


@dataclass
class TakenMessages:
    """These messages have left the intake, and have no step yet."""

    batches: list[Batch]
    sources: Rows
    progress: Progress
    began: float
    seconds: float  # The task has worked on them for so long.
    outputs: Outputs | None = None


class Task:
    def __init__(
        self, recovered: Recovered, intake: Intake, labels: LabelCursor | None, reports_labels: bool
    ) -> None:
        self.place, self.partition = recovered.place, recovered.partition
        self.state_partition = recovered.state_partition
        self.intake = intake
        self.steps: deque[Step] = deque()
        self.steps_made = 0
        self.progress = recovered.progress
        self.control_state = self._recorded = recovered.control_state  # A change goes with the next step.
        self.is_snapshot_kept = False  # No new one is taken while a checkpoint copies it.
        self._writer, self.labels, self._reports_labels = recovered.writer, labels, reports_labels
        self._work_seconds = self._snapshot_cost = self._snapshot_at = self._label_seconds = 0.0
        self._snapshot_progress: Progress | None = None
        self._saving: Iterator[list[Entry]] = iter(())
        self._saving_seconds = 0.0
        self._reports, self._was_held = Reports(self.partition), False
        self.partition.follow(self.control_state)
        self.snapshot(can_wait=True)

    @property
    def is_held(self) -> bool:
        return bool(self.intake.is_held or (self.labels and self.labels.feed.is_held))

    @property
    def is_drained(self) -> bool:
        return self.intake.is_drained and (not self.labels or self.labels.is_drained)

    @property
    def is_saving(self) -> bool:
        return self._writer.is_midway

    def take(self) -> TakenMessages:
        """Takes the messages that can go now. `run_models` and `add_step` must follow."""
        began, intake, labels = time.monotonic(), self.intake, self.labels
        batches, sources = labels.merge(intake, self.partition.decoder.schemas) if labels else intake.take()
        progress = replace(self.progress.at(intake.offsets), labels=labels.progress() if labels else None)
        gaps = gaps_left(self.place, self.progress, progress, batches, sources)
        return TakenMessages(
            batches, sources, replace(progress, known_gaps=gaps), began, time.monotonic() - began
        )

    def run_models(self, taken: TakenMessages) -> None:
        """Another thread may use the intake and the labels meanwhile."""
        if len(taken.sources):
            began = time.monotonic()
            taken.outputs = self.partition.take(
                taken.batches, taken.progress.label_topic, self._reports_labels
            )
            taken.seconds += time.monotonic() - began

    def add_step(self, taken: TakenMessages) -> None:
        step, self._was_held = self._step_of(taken), self.is_held
        if step.outputs:
            self._work_seconds += taken.seconds
            inputs = len(step.progress.offsets)
            self._label_seconds += np.count_nonzero(taken.sources >= inputs) * _REPLAY_SECONDS_PER_LABEL
        # A new schema is saved with the first outputs that rest on it, so that no replay asks the registry.
        if self.partition.needs_snapshot:
            self._snapshot_with(step)
        elif not (self.is_saving or self.is_snapshot_kept) and self._is_snapshot_due():
            self._snapshot_with(step, can_wait=True)
        elif step.progress != self.progress or self._reports.is_due(step.progress):
            self._append_with_journal(step)

    def snapshot(self, is_forced: bool = False, can_wait: bool = False) -> None:
        """Saves what was processed since the last. If it `can_wait`, `save_on` may have to follow."""
        self.save_on(inf)
        if is_forced or self.progress != self._snapshot_progress:
            self._snapshot_with(Step(self.progress), can_wait)

    def save_on(self, most_bytes: float) -> int:
        """Goes on with a large snapshot, and returns how many of its bytes that dealt with."""
        before = self._writer.bytes_left
        while self.is_saving and (rest := most_bytes - before + self._writer.bytes_left) > 0:
            self._save_next(Step(self.progress), rest)
        return before - self._writer.bytes_left

    def record(self, *writes: Write) -> None:
        """Adds a step that processes nothing."""
        self._append(self._with_small_entries(Step(self.progress, writes=writes)))

    def take_models(self, new_models: Partition) -> int:
        """A snapshot must come next. Returns how many waiting records are lost."""
        self._writer.is_new = True
        return self.partition.take_models(new_models)

    def change_options(self, given: Given) -> None:
        """A snapshot must come next, even if this raises."""
        self._writer.is_new = True
        self.partition.change_options(given)

    def close(self) -> None:
        if self.labels:
            self.labels.feed.cursors.remove(self.labels)

    def _step_of(self, taken: TakenMessages) -> Step:
        progress, sources, outputs = taken.progress, taken.sources, taken.outputs
        if outputs is None:  # The offset may still have moved, past a transaction's marker.
            return Step(progress)
        if outlying := self.intake.outlying_timestamps:
            outputs.outcome.counts["wild_timestamps"], self.intake.outlying_timestamps = outlying, 0
            if OUTLYING_TIMESTAMPS not in self.partition.stream.warned:
                self.partition.stream.warned.add(OUTLYING_TIMESTAMPS)
                outputs.outcome.warnings.append(OUTLYING_TIMESTAMPS)
        self._count_alarms(outputs)
        timestamps = np.concatenate([np.asarray(batch.timestamps) for batch in taken.batches])
        inputs = len(progress.offsets)
        journal = journal_of(progress.messages, np.where(sources < inputs, OWN - sources, sources - inputs))
        progress = counted(progress, len(timestamps), outputs)
        return Step(progress, [], outputs, timestamps, journal, taken.began)

    def _count_alarms(self, outputs: Outputs) -> None:
        """The list of checkpoints shows these counts beside the next one."""
        fired = [alarm.finding.kind for alarm in outputs.outcome.incidents if alarm.state == FIRING]
        if fired := fired + ["error"] * len(outputs.outcome.drifts):
            self.control_state = replace(
                self.control_state, alarms=dict(Counter(self.control_state.alarms) + Counter(fired))
            )

    def _with_small_entries(self, step: Step, is_snapshot: bool = False) -> Step:
        """A report repeats the control state, so that `awoe status` finds both near the topic's end."""
        has_alarm = step.outputs and step.outputs.outcome.incidents
        if is_reporting := is_snapshot or has_alarm or self._reports.is_due(step.progress):
            report = self._reports.make(step.progress, self._was_held, has_new_models=is_snapshot)
            step.entries = [*step.entries, (REPORT, seal(report))]
        if is_reporting or self.control_state is not self._recorded:
            step.entries = [*step.entries, (CONTROL, seal(self.control_state))]
            self._recorded = self.control_state
        return step

    def _is_snapshot_due(self) -> bool:
        worth = WORK_PER_SNAPSHOT_COST * self._snapshot_cost
        if self.partition.has_evicted_models:
            worth = min(worth, max(CROWDED_REPLAY_SECONDS, 2 * self._snapshot_cost))
        age = time.monotonic() - self._snapshot_at
        is_replay_long = self._work_seconds + self._label_seconds > REPLAY_SECONDS
        return (is_replay_long and self._work_seconds > worth) or age > max(SNAPSHOT_SECONDS, 5 * worth)

    def _snapshot_with(self, step: Step, can_wait: bool = False) -> None:
        self.save_on(inf)
        began, writer = time.monotonic(), self._writer
        can_wait = can_wait and writer.has_base and not self.partition.needs_snapshot
        self._snapshot_progress = step.progress = replace(
            step.progress, has_snapshot=True, digest_version=DIGEST_VERSION
        )
        self._saving = plan_snapshot(self.partition, writer, step.progress)
        self._snapshot_at, self._work_seconds, self._label_seconds = time.monotonic(), 0.0, 0.0
        self._snapshot_cost = self._saving_seconds = self._snapshot_at - began
        if can_wait and writer.bytes_left > SMALL_SNAPSHOT_BYTES:
            self._append_with_journal(step, is_snapshot=True)
        else:
            step = self._with_small_entries(step, is_snapshot=True)
            while self.is_saving:
                self._save_next(step)

    def _save_next(self, last: Step, most_bytes: float = inf) -> None:
        """Plans one step of the snapshot. The one that completes it goes with `last`."""
        self._writer.step_bytes = most_bytes
        began, entries = time.monotonic(), next(self._saving)
        self._saving_seconds += (seconds := time.monotonic() - began)
        self._snapshot_cost += seconds + size_of(entries) / _STATE_BYTES_PER_SECOND
        if not self.is_saving:
            last.entries, last.snapshot_seconds = entries + last.entries, self._saving_seconds
            self._append(last)
        elif entries:
            self._append(Step(self.progress, entries))

    def _append_with_journal(self, step: Step, is_snapshot: bool = False) -> None:
        step.entries = [] if step.journal is None else [self._writer.journal(step.journal)]
        self._append(self._with_small_entries(step, is_snapshot))

    def _append(self, step: Step) -> None:
        self.steps.append(step)
        self.progress, self.steps_made = step.progress, self.steps_made + 1

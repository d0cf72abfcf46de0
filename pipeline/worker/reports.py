"""A task reports on itself with one of its steps every few seconds. `awoe status` reads the latest."""

import time

from msgspec.structs import replace

from awoe.pipeline.control.formatting import now
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.report import FiringAlarm, Report

BUSY_SECONDS, IDLE_SECONDS = 1.0, 5.0
_SHARE_OF_TIME = 0.01  # Scoring a thousand keyed models takes a while.
_MOST_ALARMS = 50


class Reports:
    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._last: Report | None = None
        self._progress: Progress | None = None  # The last report was made here.
        self._made_at, self._busy_seconds = 0.0, BUSY_SECONDS

    def is_due(self, progress: Progress) -> bool:
        seconds = IDLE_SECONDS if progress == self._progress else self._busy_seconds
        return time.monotonic() - self._made_at >= seconds

    def make(self, progress: Progress, is_held: bool, has_new_models: bool) -> Report:
        began, last, before = time.monotonic(), self._last, self._progress
        moved_at = last.moved_at if last and before and before.offsets == progress.offsets else now()
        if last and progress == before and not has_new_models:
            self._last = replace(last, time=now(), is_held=is_held)
        else:
            self._last = self._describe(moved_at, is_held)
            seconds = (time.monotonic() - began) / _SHARE_OF_TIME
            self._busy_seconds = min(max(BUSY_SECONDS, seconds), IDLE_SECONDS)
        self._progress, self._made_at = progress, began
        return self._last

    def _describe(self, moved_at: int, is_held: bool) -> Report:
        partition, stream = self._partition, self._partition.stream
        firing = [(stream.name, one) for one in stream.waiting.monitor.incidents.firing()]
        firing += [(model.name, one) for model in stream.pool.by_key.values() for one in model.firing]
        alarms = [
            FiringAlarm(model, one.kind, one.subject if one.kind == "input" else None, one.problem, one.text)
            for model, one in firing[:_MOST_ALARMS]
        ]
        return Report(
            time=now(),
            moved_at=moved_at,
            is_held=is_held,
            learner=partition.options.settings.learner,
            labels_seen=partition.labels_seen,
            waiting_records=partition.pending_records,
            scores=partition.recent_scores(),
            alarms=alarms,
            unlisted_alarms=len(firing) - len(alarms),
        )

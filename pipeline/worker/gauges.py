"""Copies the tasks' gauges now and then, so that a scrape never touches a model, and watches their lag."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from weakref import WeakKeyDictionary

from awoe.pipeline.kafka.cluster import Cluster, Unavailable
from awoe.pipeline.kafka.offsets import LATEST, offsets_at
from awoe.pipeline.kafka.reading import Place, Reader
from awoe.pipeline.monitoring.metrics import Metrics
from awoe.pipeline.worker import lag
from awoe.pipeline.worker.task import Task

REFRESH_SECONDS = 0.25
_SHARE_OF_TIME = 0.02  # Scoring a thousand keyed models takes a while.


class Gauges:
    def __init__(self, cluster: Cluster, reader: Reader, metrics: Metrics) -> None:
        self._cluster, self._reader, self._metrics = cluster, reader, metrics
        self._due_at = self._sample_due_at = 0.0
        self._lags: dict[Place, dict[int, int]] = {}
        self._watches = WeakKeyDictionary[Task, lag.LagWatch]()

    def read(self, tasks: Collection[Task]) -> None:
        if (began := time.monotonic()) < self._due_at:
            return
        if is_sample_due := began >= self._sample_due_at:
            self._sample_due_at = began + lag.SAMPLE_SECONDS
        for task in tasks:
            metrics = self._metrics.of(task.place)
            metrics.read(task.partition, task.progress.messages)
            with suppress(Unavailable):
                # The client's own idea of the end grows stale while its queue is full.
                is_behind = is_sample_due and any(metrics.lags.values())
                self._lags[task.place] = self._lags_of(task, asks_broker=is_behind)
                if is_sample_due:
                    self._watch(task, len(tasks))
        self._due_at = began + max(REFRESH_SECONDS, min(5, (time.monotonic() - began) / _SHARE_OF_TIME))

    def show(self, tasks: Iterable[Task]) -> None:
        """Call this once all that the tasks had processed at the last reading is committed."""
        for task in tasks:
            metrics = self._metrics.of(task.place)
            metrics.show_reading()
            metrics.lags = self._lags.get(task.place, metrics.lags)
        self._lags.clear()

    def _lags_of(self, task: Task, asks_broker: bool) -> dict[int, int]:
        topic, offsets = task.place[0], dict(enumerate(task.progress.offsets, task.place[1]))
        ends = {n: end for n in offsets if (end := self._reader.known_end((topic, n))) is not None}
        if asked := sorted(offsets if asks_broker else offsets.keys() - ends):
            ends |= zip(asked, offsets_at(self._cluster, topic, asked, LATEST, patience=0.5), strict=True)
        return {number: max(0, ends[number] - offset) for number, offset in offsets.items()}

    def _watch(self, task: Task, tasks: int) -> None:
        lags, offsets = self._lags[task.place], task.progress.offsets
        sample = lag.LagSample(time.monotonic(), sum(lags.values()), sum(offsets), self._metrics.busy_seconds)
        watch = self._watches.setdefault(task, lag.LagWatch(task.partition.stream.name))
        watch.add(sample, lag.advice_for(task.partition.options.model_per, len(offsets), tasks))

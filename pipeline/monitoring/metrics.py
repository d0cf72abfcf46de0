"""The worker's Prometheus metrics. docs/metrics.md says what each means.

The loop writes plain numbers, a batch at a time, and a scrape reads them from another thread.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from math import isnan
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from prometheus_client import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from awoe.core.monitors.incidents import FIRING, KINDS

if TYPE_CHECKING:
    from awoe.core.stream.health import Health
    from awoe.pipeline.partition.partition import Outputs, Partition

STALLED_SECONDS = 120  # The loop gives up on any one call long before this.
COUNTERS = {
    "records": "Records predicted or learnt from; late labels and dead letters are not records.",
    "scored": "Predictions that were compared with a label.",
    "correct": "Predicted classes that matched their label, and intervals that held it.",
    "drift_alarms": "Alarms of the kind `error` published.",
    "dead_letters": "Dead letters published.",
    "recoveries": "Times that the partition was restored from a snapshot.",
    "replayed_records": "Messages that recoveries processed again, with output off.",
    "snapshots": "Snapshots committed.",
    "snapshot_seconds": "Time spent on building snapshots.",
    "tombstones": "Messages with a null value and changes that teach nothing, which are passed over.",
    "unparsed_values": "Texts in numeric features that were taken as missing.",
    "wild_values": "Outliers, far beyond all other numbers of their field, which were taken as missing.",
    "held_back_values": "Values of new fields that were taken as missing, since the fields had yet to recur.",
    "healed_fields": "Fields that gained a second type, because their first values misled.",
    "retired_fields": "Fields dropped from a model, having long been unseen.",
    "retired_classes": "Classes dropped from a model, having long been unseen.",
    "clock_corrections": "Times that the clock of the timeouts held back a leap, or went back.",
    "wild_timestamps": "Messages stamped far ahead, which were merged by their neighbours' time.",
    "retired_models": "Keyed models retired by --key-timeout.",
}
LABEL_OUTCOMES = (
    *("inline", "learn_only", "matched", "unknown", "repeated", "too_late", "held_back"),
    *("early", "corrected", "defaulted", "expired", "forgotten", "replaced"),
)
SCORES = {
    "accuracy": "Accuracy over the recent labels.",
    "kappa": "Cohen's kappa over the recent labels.",
    "no_change_accuracy": "Accuracy of repeating the previous label, over the recent labels.",
    "balanced_accuracy": "Mean recall of the classes among the recent labels.",
}
NUMBER_SCORES = {
    "mae": "Mean absolute error of predicted numbers, over the recent labels.",
    "rmse": "Root mean squared error of predicted numbers, over the recent labels.",
    "r2": "Share of the recent labels' variance that the predicted numbers explain.",
    "interval_coverage": "Share of the recent labels that fell in their published intervals.",
}
CLASS_SCORES = {
    "precision": "Precision of a class over the recent labels.",
    "recall": "Recall of a class over the recent labels.",
}
LIVE_SCORES = {
    "roc_auc": "ROC AUC over the recent labels, for two classes.",
    "average_precision": "Average precision of the rarer of two classes, over the recent labels.",
    "log_loss": "Log loss over the recent labels.",
    "base_rate_log_loss": "Log loss of always predicting the class rate, over the same labels.",
}
GAUGES = {
    **LIVE_SCORES,
    "predicted_share": "A class's share of the recent predictions.",
    "alarms_firing": "Alarms that have fired and not yet resolved, by kind.",
    "field_alarms_firing": "The alarms of the kind `input` that are firing, by field and problem.",
    "label_alarms_firing": "The alarms of the kind `labels` that are firing, by problem.",
    **SCORES,
    **NUMBER_SCORES,
    **CLASS_SCORES,
    "model_bytes": "Size of the partition's models, counted from their contents.",
    "pending_records": "Records waiting for a label.",
    "learning_paused": "1 while `awoe pause` keeps the partition's models from learning, else 0.",
    "consumer_lag": "Offsets between the last commit and the end of the partition.",
    "snapshot_age_seconds": "Time since the last snapshot was committed.",
    "loop_age_seconds": "Time since the worker's loop last came round.",
}
_SHORT = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10)
HISTOGRAMS = {
    "latency_seconds": ("Time from an input's timestamp to its commit.", (*_SHORT, 30, 60, 300, 3_600)),
    "batch_seconds": ("Time to process and commit a batch.", _SHORT),
    "label_delay_seconds": (
        "Time from a record's timestamp to its late label's.",
        (0.1, 1, 5, 15, 60, 300, 900, 3_600, 21_600, 86_400, 604_800, 2_592_000, 7_776_000),
    ),
}
Sample = tuple[str, str, dict[str, str], float]  # It has a family, a suffix, further labels and a value.


class Histogram:
    """The client library's histogram takes one value a call, which would cost more than a prediction."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = np.array([*bounds, np.inf])
        self._state = np.zeros(len(self._bounds), np.int64), 0.0

    def observe(self, values: ArrayLike) -> None:
        seconds = np.maximum(np.asarray(values, np.float64), 0)
        added = np.bincount(np.searchsorted(self._bounds, seconds), minlength=len(self._bounds))
        self._state = self._state[0] + added, self._state[1] + float(seconds.sum())

    def samples(self, name: str) -> Iterator[Sample]:
        counts, total = self._state
        for bound, count in zip(self._bounds, np.cumsum(counts), strict=True):
            yield name, "_bucket", {"le": floatToGoString(bound)}, count  # type: ignore[no-untyped-call]
        yield name, "_count", {}, counts.sum()
        yield name, "_sum", {}, total


class PartitionMetrics:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self.busy_seconds = 0.0
        self._labels = Counter(dict.fromkeys(LABEL_OUTCOMES, 0))
        self._alarms = Counter(dict.fromkeys(("error", *KINDS), 0))
        self._histograms = {name: Histogram(bounds) for name, (_, bounds) in HISTOGRAMS.items()}
        self._shares_labels = False
        self.stop()

    def start(self, replayed: int | None, shares_labels: bool) -> None:
        self._shares_labels = shares_labels
        self._counts.update(recoveries=int(replayed is not None), replayed_records=replayed or 0)

    def stop(self) -> None:
        """The gauges go with the partition. The counters stay, so that no increase is missed."""
        self.lags: dict[int, int] = {}  # Each input partition has one, and a topic's model reads several.
        self._snapshot_at: float | None = None
        self._shown: list[Sample] = []
        self._reading: list[Sample] = []
        self._read_at: object = None

    def count_batch(self, outputs: "Outputs", timestamps_ms: ArrayLike, seconds: float) -> None:
        outcome = outputs.outcome
        self.busy_seconds += seconds
        self._counts.update(outcome.counts)
        self._counts.update(drift_alarms=len(outcome.drifts), dead_letters=len(outputs.dead_letters))
        self._alarms.update(error=len(outcome.drifts))
        self._alarms.update(alarm.finding.kind for alarm in outcome.incidents if alarm.state == FIRING)
        for name, count in outcome.labels.items():
            # One partition cannot tell a label without a record from a label for another partition's.
            self._labels["unknown_here" if name == "unknown" and self._shares_labels else name] += count
        stamped = np.asarray(timestamps_ms, np.int64)
        self._histograms["latency_seconds"].observe(time.time() - stamped[stamped >= 0] / 1000)
        self._histograms["batch_seconds"].observe([seconds])
        self._histograms["label_delay_seconds"].observe(np.divide(outcome.label_delays_ms, 1000))

    def count_snapshot(self, seconds: float) -> None:
        self._counts.update(snapshots=1, snapshot_seconds=seconds)  # type: ignore[call-overload]
        self._snapshot_at = time.monotonic()

    def show_reading(self) -> None:
        self._shown = self._reading

    def read(self, partition: "Partition", messages: int) -> None:
        if (point := (messages, partition.stream.is_paused, id(partition.stream.pool))) == self._read_at:
            return
        scores = partition.scores()
        shown: list[Sample] = [(name, "", {}, getattr(scores, name)) for name in SCORES]
        numbers = scores.numbers._asdict() | {"interval_coverage": scores.numbers.coverage}
        shown += [(name, "", {}, numbers[name]) for name in NUMBER_SCORES]
        for name in CLASS_SCORES:
            shown += [(name, "", {"class": text}, value) for text, value in getattr(scores, name).items()]
        shown += [(name, "", {}, getattr(partition, name)) for name in ("model_bytes", "pending_records")]
        shown.append(("learning_paused", "", {}, partition.stream.is_paused))
        shown += _samples_of(partition.health())
        self._reading, self._read_at = [sample for sample in shown if not isnan(sample[3])], point

    def samples(self, loop_age: float) -> Iterator[Sample]:
        yield from ((name, "_total", {}, self._counts[name]) for name in COUNTERS)
        yield from (("labels", "_total", {"outcome": name}, n) for name, n in list(self._labels.items()))
        yield from (("alarms", "_total", {"kind": kind}, n) for kind, n in list(self._alarms.items()))
        for name, histogram in self._histograms.items():
            yield from histogram.samples(name)
        yield from self._shown
        yield from (("consumer_lag", "", {"partition": str(n)}, lag) for n, lag in self.lags.items())
        if (snapshot_at := self._snapshot_at) is not None:
            yield "snapshot_age_seconds", "", {}, time.monotonic() - snapshot_at
            yield "loop_age_seconds", "", {}, loop_age


def _samples_of(health: "Health") -> Iterator[Sample]:
    yield from ((name, "", {}, getattr(health, name)) for name in LIVE_SCORES)
    yield from (("predicted_share", "", {"class": text}, one) for text, one in health.predicted_share.items())
    for kind in KINDS:
        yield "alarms_firing", "", {"kind": kind}, sum(found.kind == kind for found in health.firing)
    fields = Counter((found.subject, found.problem) for found in health.firing if found.kind == "input")
    for (name, problem), count in fields.items():
        yield "field_alarms_firing", "", {"field": str(name), "problem": str(problem)}, count
    for problem, count in Counter(found.problem for found in health.firing if found.kind == "labels").items():
        yield "label_alarms_firing", "", {"problem": str(problem)}, count


class Metrics(Collector):
    def __init__(self, group: str) -> None:
        self._group = group
        self._partitions: dict[tuple[str, int], PartitionMetrics] = {}
        self.beat(is_ready=False)

    def of(self, place: tuple[str, int]) -> PartitionMetrics:
        if place not in self._partitions:
            self._partitions[place] = PartitionMetrics()
        return self._partitions[place]

    @property
    def busy_seconds(self) -> float:
        return sum(one.busy_seconds for one in list(self._partitions.values()))

    def beat(self, is_ready: bool) -> None:
        self._beat_at, self._was_ready = time.monotonic(), is_ready

    def is_healthy(self) -> bool:
        return time.monotonic() - self._beat_at < STALLED_SECONDS

    def is_ready(self) -> bool:
        return self._was_ready and self.is_healthy()

    def collect(self) -> list[Metric]:
        described = {
            "counter": COUNTERS
            | {"labels": "Labels that came, and records that stopped waiting without one, by outcome."}
            | {"alarms": "Alarms that fired, by kind."},
            "gauge": GAUGES,
            "histogram": {name: meaning for name, (meaning, _) in HISTOGRAMS.items()},
        }
        families = {
            name: Metric(f"awoe_{name}", meaning, kind)
            for kind, meanings in described.items()
            for name, meaning in meanings.items()
        }
        for (topic, partition), metrics in list(self._partitions.items()):
            common = {"group": self._group, "topic": topic, "partition": str(partition)}
            for name, suffix, labels, value in metrics.samples(time.monotonic() - self._beat_at):
                families[name].add_sample(f"awoe_{name}{suffix}", common | labels, float(value))
        return list(families.values())

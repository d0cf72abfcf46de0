"""What a stream returns for the records it is given. A position is an index into those records."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from awoe.core.model.contents import Classes
from awoe.core.monitors.incidents import Finding
from awoe.core.records.batch import objects
from awoe.core.records.values import Key, Label, Value

# What the compiled loop counts: those before `inline` go to `Outcome.counts`, the others to `Outcome.labels`.
COUNTS = (
    *("records", "scored", "correct", "unparsed_values", "wild_values", "held_back_values"),
    *("inline", "learn_only", "matched", "unknown", "repeated", "too_late", "held_back"),  # labels that came
    *("early", "corrected"),
    *("defaulted", "expired", "forgotten", "replaced"),  # waits that ended without one
)
RECORDS, SCORED, CORRECT, UNPARSED, OUTLIERS, HELD_BACK_VALUES = range(6)
INLINE, LEARN_ONLY, MATCHED, UNKNOWN, REPEATED, TOO_LATE, HELD_BACK_LABELS = range(6, 13)
EARLY, CORRECTED, DEFAULTED, EXPIRED, FORGOTTEN, REPLACED = range(13, 19)


class Reason(TypedDict):
    feature: str
    value: Value
    effect: float  # in log odds, for the predicted class


class Predictions(NamedTuple):
    """In record order."""

    positions: NDArray[np.int64]
    classes: Sequence[Classes]  # of the models that predicted, as they were then
    owners: NDArray[np.int32]  # indexes `classes`
    codes: NDArray[np.int32]  # -1 until the model has seen a label
    probabilities: NDArray[np.float64]  # (predictions, class codes)
    labels_seen: NDArray[np.int64]
    explanations: Mapping[int, list[Reason]]  # by position, of those that were explained

    def labels(self) -> list[Label | None]:
        choices = [label for classes in self.classes for label in (None, *classes.labels)]
        starts = np.cumsum([1, *(len(classes.labels) + 1 for classes in self.classes)])
        return list(objects(choices)[starts[self.owners] + self.codes].tolist())


class Scored(NamedTuple):
    """Published predictions beside their labels, in the order of scoring. Both index `Model.classes_ever`."""

    labels: NDArray[np.int32]
    published: NDArray[np.int32]  # -1 for a null prediction
    second_class_probability: NDArray[np.float64]  # as published; NaN for a null prediction
    models: NDArray[np.int64]  # their addresses
    offsets: NDArray[np.int64]  # of the records


class Origin(NamedTuple):
    """Of a record's message."""

    key: bytes | None
    offset: int
    timestamp: int


class Drift(NamedTuple):
    position: int  # of the message on whose arrival the detector fired
    model: str
    labels_seen: int
    error_before: float
    error_after: float
    window_before: int
    window_after: int
    moved: list[tuple[str, float]]  # features and how far their distribution moved, most first
    origin: Origin | None  # of the record whose label decided, if it waited; else that is at `position`

    def fields(self, detector: str) -> dict[str, object]:
        """Of its message, without what says where in a topic it arose."""
        details = {name: one for name, one in self._asdict().items() if name not in ("position", "origin")}
        details["features"] = [{"name": name, "shift": shift} for name, shift in details.pop("moved")]
        return {"kind": "error", "detector": detector, **details}


class Alarm(NamedTuple):
    """Of the monitors."""

    position: int  # as a drift's
    model: str
    key: Key  # the model's
    records_seen: int
    scored: int  # how many of the outcome's scores came before it
    state: str
    finding: Finding
    origin: Origin | None

    def fields(self) -> dict[str, object]:
        """Of its message, without what says where in a topic it arose."""
        found = self.finding
        about = {
            "input": {"field": found.subject, "problem": found.problem},
            "prediction": {"class": found.subject},
            "labels": {"problem": found.problem},
        }
        return {
            **{"kind": found.kind, "state": self.state, "model": self.model, **about.get(found.kind, {})},
            **{"before": float(f"{found.before:.4g}"), "after": float(f"{found.after:.4g}")},
            **{"summary": found.text, "records_seen": self.records_seen},
        }


@dataclass
class Outcome:
    predictions: list[Predictions] = field(default_factory=list)
    scored: list[Scored] = field(default_factory=list)
    alarms: list[Drift | Alarm] = field(default_factory=list)  # those to publish, in order
    detections: list[int] = field(
        default_factory=list
    )  # `labels_seen` at each of the detector's, merged or not
    refusals: list[tuple[int, str]] = field(default_factory=list)  # position and cause
    warnings: list[str] = field(default_factory=list)  # one line each, with users' text quoted
    label_delays_ms: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    labels: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)  # also of what happens at the stops, and tombstones

    @property
    def drifts(self) -> list[Drift]:
        return [alarm for alarm in self.alarms if isinstance(alarm, Drift)]

    @property
    def incidents(self) -> list[Alarm]:
        return [alarm for alarm in self.alarms if isinstance(alarm, Alarm)]

    def add(self, later: "Outcome") -> None:
        for name in ("predictions", "scored", "alarms", "detections", "refusals", "warnings"):
            getattr(self, name).extend(getattr(later, name))
        self.label_delays_ms = np.concatenate([self.label_delays_ms, later.label_delays_ms])
        self.labels += later.labels
        self.counts += later.counts

    def add_counts(self, counts: list[int]) -> None:
        for at, count in enumerate(counts):
            if count:
                (self.counts if at < INLINE else self.labels)[COUNTS[at]] += count

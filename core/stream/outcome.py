"""An outcome is what a stream returns for some records. A position is an index into those records."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.monitors.incidents import Finding
from awoe.core.records.values import Key
from awoe.core.tasks.classification import ClassPredictions, ScoredClasses
from awoe.core.tasks.regression import NumberPredictions, ScoredNumbers

# The loop counts these. The first row goes to `Outcome.counts`. The next two are what became of labels, and
# the last is how waits ended without one; they go to `Outcome.labels`.
COUNTS = (
    *("records", "scored", "correct", "unparsed_values", "wild_values", "held_back_values"),
    *("inline", "learn_only", "matched", "unknown", "repeated", "too_late", "held_back"),
    *("early", "corrected"),
    *("defaulted", "expired", "forgotten", "replaced"),
)
RECORDS, SCORED, CORRECT, UNPARSED, OUTLIERS, HELD_BACK_VALUES = range(6)
INLINE, LEARN_ONLY, MATCHED, UNKNOWN, REPEATED, TOO_LATE, HELD_BACK_LABELS = range(6, 13)
EARLY, CORRECTED, DEFAULTED, EXPIRED, FORGOTTEN, REPLACED = range(13, 19)


class Origin(NamedTuple):
    """This says where a record's message stood."""

    key: bytes | None
    offset: int
    timestamp: int


class Drift(NamedTuple):
    position: int  # The detector fired when this message arrived.
    model: str
    labels_seen: int
    error_before: float
    error_after: float
    window_before: int
    window_after: int
    moved: list[tuple[str, float]]  # These features' distributions moved so far, the furthest first.
    origin: Origin | None  # It is that of the record whose label decided, if that waited.

    def fields(self, detector: str) -> dict[str, object]:
        """Returns its message's fields, but for those that say where in a topic it arose."""
        details = {name: one for name, one in self._asdict().items() if name not in ("position", "origin")}
        details["features"] = [{"name": name, "shift": shift} for name, shift in details.pop("moved")]
        return {"kind": "error", "detector": detector, **details}


class Alarm(NamedTuple):
    """The monitors raised or resolved this."""

    position: int
    model: str
    key: Key  # This is the model's.
    records_seen: int
    scored: int  # So many of the outcome's scores came before it.
    state: str
    finding: Finding
    origin: Origin | None

    def fields(self) -> dict[str, object]:
        """Returns its message's fields, but for those that say where in a topic it arose."""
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


class Retired(NamedTuple):
    """A key's model has gone, and another may get its address."""

    scored: int  # So many of the batch's scores came before.
    address: int
    classes: tuple[str, ...]  # Those scores index these.


@dataclass
class Outcome:
    predictions: list[ClassPredictions | NumberPredictions] = field(default_factory=list)
    scored: list[ScoredClasses | ScoredNumbers] = field(default_factory=list)
    alarms: list[Drift | Alarm] = field(default_factory=list)  # They are to be published in this order.
    # This has `labels_seen` at each of the detector's alarms, published or not.
    detections: list[int] = field(default_factory=list)
    refusals: list[tuple[int, str]] = field(default_factory=list)  # Each has a position and a cause.
    warnings: list[str] = field(default_factory=list)  # Each is one line, with users' text quoted.
    new_fields: list[str] = field(default_factory=list)  # Models took these up after their first record.
    retired: list[Retired] = field(default_factory=list)
    label_delays_ms: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    labels: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)  # Python adds counts of its own.

    @property
    def drifts(self) -> list[Drift]:
        return [alarm for alarm in self.alarms if isinstance(alarm, Drift)]

    @property
    def incidents(self) -> list[Alarm]:
        return [alarm for alarm in self.alarms if isinstance(alarm, Alarm)]

    def add(self, later: "Outcome") -> None:
        for name in ("predictions", "scored", "alarms", "detections", "refusals", "warnings", "new_fields"):
            getattr(self, name).extend(getattr(later, name))
        self.retired += later.retired
        self.label_delays_ms = np.concatenate([self.label_delays_ms, later.label_delays_ms])
        self.labels += later.labels
        self.counts += later.counts

    def add_counts(self, counts: list[int]) -> None:
        for at, count in enumerate(counts):
            if count:
                (self.counts if at < INLINE else self.labels)[COUNTS[at]] += count

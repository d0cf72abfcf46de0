"""Keeps a classifier's prequential scores, in total and over the most recent labels."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from awoe.core.checks import FLAG, Count, Counts, Index
from awoe.core.compiled.jit import inlined
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Longs, Records, State, array, integer

OUTCOME = np.dtype([("label", np.int32), ("prediction", np.int32), ("is_repeat", np.int32)])
_OUTCOME_RANGES = {"label": Index("classes"), "prediction": Index("classes", least=-1), "is_repeat": FLAG}


class Scores(NamedTuple):
    """What is undefined, such as the precision of a class that was never predicted, is NaN."""

    scored: int
    correct: int
    accuracy: float
    kappa: float  # This is accuracy's gain over guessing by the two class distributions.
    kappa_temporal: float  # This is its gain over repeating the previous label.
    no_change_accuracy: float
    balanced_accuracy: float  # This is the mean recall of the classes that occurred.
    precision: list[float]  # These two have a score for each class.
    recall: list[float]


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def summarise(labelled: list[int], predicted: list[int], hits: list[int], repeats: int) -> Scores:
    """Takes counts by class, and the number of labels that equalled the one before."""
    scored, correct = sum(labelled), sum(hits)
    chance = sum(labels * predictions for labels, predictions in zip(labelled, predicted, strict=True))
    recall = list(map(_ratio, hits, labelled))
    known = [share for share in recall if not math.isnan(share)]
    return Scores(
        scored=scored,
        correct=correct,
        accuracy=_ratio(correct, scored),
        kappa=_ratio(correct * scored - chance, scored * scored - chance),
        kappa_temporal=_ratio(correct - repeats, scored - repeats),
        no_change_accuracy=_ratio(repeats, scored),
        balanced_accuracy=_ratio(sum(known), len(known)),
        precision=list(map(_ratio, hits, predicted)),
        recall=recall,
    )


class Scoreboard(State):
    scored: Count = integer("scored")
    repeats: Count = integer("repeats")
    previous_label: int = integer("previous_label", holds="classes")
    labelled: Counts[Longs] = array(np.int64, "classes", saved="labelled")
    predicted: Counts[Longs] = array(np.int64, "classes", saved="predicted")
    hits: Counts[Longs] = array(np.int64, "classes", saved="hits")
    outcomes: Annotated[Records, _OUTCOME_RANGES] = array(OUTCOME, "recent_labels", saved="outcomes")

    @inlined
    def add(self, label: int, prediction: int) -> None:
        """A prediction of -1 is none, and counts as wrong."""
        is_repeat = self.scored > 0 and label == self.previous_label
        outcome = self.outcomes[self.scored % len(self.outcomes)]
        outcome["label"], outcome["prediction"], outcome["is_repeat"] = label, prediction, is_repeat
        self.scored += 1
        self.repeats += is_repeat
        self.previous_label = label
        self.labelled[label] += 1
        self.hits[label] += label == prediction
        if prediction >= 0:
            self.predicted[prediction] += 1

    def free(self, kept: Kept) -> None:
        """Among the recent outcomes, copies of the others replace those whose label is dropped."""
        super().free(kept)
        codes, outcomes = kept.codes("classes"), self.outcomes[: self.scored]
        is_dropped = codes[outcomes["label"]] < 0
        outcomes[is_dropped] = np.resize(outcomes[~is_dropped], is_dropped.sum())
        outcomes["label"] = kept.renumbered("classes", outcomes["label"])
        outcomes["prediction"] = codes[outcomes["prediction"]]

    def total(self, classes: int) -> Scores:
        labelled, predicted, hits = (n[:classes].tolist() for n in (self.labelled, self.predicted, self.hits))
        return summarise(labelled, predicted, hits, self.repeats)

    def recent(self, classes: int) -> Scores:
        outcomes = self.outcomes[: self.scored]
        labels, predictions = outcomes["label"], outcomes["prediction"]
        labelled, predicted, hits = (
            np.bincount(codes, minlength=classes).tolist()
            for codes in (labels, predictions[predictions >= 0], labels[labels == predictions])
        )
        return summarise(labelled, predicted, hits, int(outcomes["is_repeat"].sum()))

"""A history keeps a few numbers of each record, so that two runs can be compared record by record."""

from typing import NamedTuple

import numpy as np

from awoe.core.compiled.state import Floats
from awoe.core.records.batch import LABEL, Batch, Rows
from awoe.core.tasks.classification import ClassPredictions
from awoe.pipeline.evaluate.evaluation import Evaluation, Result, Scored


class KeptRecords(NamedTuple):
    """Each array has a place for every record, with NaN if it was not predicted or not scored.

    `outputs` are estimates, probabilities of the rarer of two classes, or predicted classes. `labels` are
    numbers, 1 for the rarer class and else 0, or classes.
    """

    labels: Floats
    outputs: Floats
    confidences: Floats  # These are the predicted classes' probabilities.
    lows: Floats
    highs: Floats
    times: Rows | None


class RecordKeeper:
    def __init__(self, evaluation: Evaluation, most_records: int | None = None) -> None:
        self._evaluation, self._most_records = evaluation, most_records
        self._scored: list[Scored] = []
        self._confidences: list[tuple[Rows, Floats]] = []
        self._times: list[Rows] = []

    @property
    def is_whole(self) -> bool:
        return self._most_records is None or self._evaluation.numbered <= self._most_records

    def add(self, batch: Batch) -> None:
        """The evaluation must have taken this batch."""
        if not self.is_whole:
            self._scored, self._confidences, self._times = [], [], []
            return
        self._scored += self._evaluation.last_scored
        if batch.times is not None:
            self._times.append(batch.times[batch.all_kinds() != LABEL])
        for made in self._evaluation.last_predictions:
            if isinstance(made, ClassPredictions) and len(rows := np.flatnonzero(made.codes >= 0)):
                numbers = self._evaluation.last_numbers[made.positions[rows]]
                self._confidences.append((numbers, made.probabilities[rows, made.codes[rows]]))

    def finish(self, result: Result) -> KeptRecords:
        labels, outputs, confidences, lows, highs = np.full((5, self._evaluation.numbered), np.nan)
        for part in self._scored + self._evaluation.last_scored:
            if part.are_numbers != bool(result.numbers):  # A regressor has replaced this classifier.
                continue
            rows = part.numbers - 1
            labels[rows], outputs[rows] = part.labels, part.predictions
            lows[rows], highs[rows] = part.lows, part.highs
            if ranking := result.ranking:
                labels[rows] = part.labels == ranking.positive
                outputs[rows] = part.probabilities[:, ranking.positive]
        outputs[: result.left_out] = np.nan
        labels[np.isnan(outputs)] = np.nan
        for numbers, probabilities in self._confidences:
            confidences[numbers - 1] = probabilities
        times = np.concatenate(self._times) if self._times else None
        return KeptRecords(labels, outputs, confidences, lows, highs, times)

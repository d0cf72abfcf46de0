"""An evaluation is one learner's prequential run, through the same `Stream` that a worker uses."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.state import Floats
from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.model.saved import SavedModels
from awoe.core.records.batch import LABEL, Batch, Rows
from awoe.core.records.values import number_of
from awoe.core.scores.ranks import real_pair
from awoe.core.scores.scoreboard import Scores, summarise
from awoe.core.stream.explanations import Explaining, prepare_to_explain
from awoe.core.stream.outcome import Outcome
from awoe.core.stream.stream import Stream
from awoe.core.tasks.classification import ClassPredictions, ScoredClasses
from awoe.core.tasks.regression import NumberPredictions, ScoredNumbers
from awoe.pipeline.compiling import compile_on_two_cores, compile_progress
from awoe.pipeline.evaluate.alarms import AlarmLog
from awoe.pipeline.evaluate.classes import RunClasses
from awoe.pipeline.evaluate.curve import Curve
from awoe.pipeline.evaluate.numbers import NumberScorer
from awoe.pipeline.evaluate.ranking import Ranking, RankingScores, ThresholdScores
from awoe.pipeline.evaluate.warm_up import NO_WARM_UP, WarmUp

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """The scores are those of this run alone, whatever an initial model scored before it."""

    learner: str
    records: int
    scores: Scores
    classes: tuple[str, ...]  # They are in order of code.
    class_counts: list[int]
    ranking: RankingScores | None  # It and the thresholds need two classes, but for strays.
    log_loss: float  # Null predictions are left out of it.
    labels: Counter[str]  # This counts what became of labels and of pending records, as in `Outcome`.
    drifts: list[int]  # So many of the run's labels had been scored at each alarm.
    detections: list[int]  # These are the same counts for the detector, before close ones were merged.
    seconds: float  # This is the processor time of test-then-train alone.
    model_bytes: int
    curve: Curve
    no_change_curve: Curve
    thresholds: list[ThresholdScores]
    calibration_error: float
    left_out: int  # The warm-up had so many records.
    met: int  # So many records met a label, in the warm-up too.
    unpredicted: int  # So many scored records came before their model's first label.
    alarms: AlarmLog
    numbers: NumberScorer | None  # A regressor has this, and its scores of classes mean nothing.

    @property
    def scored(self) -> int:
        return self.numbers.sums.labels if self.numbers else self.scores.scored

    @property
    def records_per_second(self) -> float:
        return self.records / max(self.seconds, 1e-9)


class Scored(NamedTuple):
    """These records met their labels. What was null, or is the other task's, is NaN."""

    are_numbers: bool
    numbers: Rows  # These count the records from 1.
    labels: Floats  # A class has the run's code, here and in `predictions`.
    predictions: Floats
    probabilities: Floats  # It has a column for each of the run's first three classes.
    lows: Floats
    highs: Floats

    @classmethod
    def of(cls, scored: ScoredClasses | ScoredNumbers) -> "Scored":
        """It copies them, since they are views of a far larger array."""
        numbers = scored.offsets.copy()
        labels = scored.labels.astype(np.float64)
        none = np.full(len(scored.labels), np.nan)
        if isinstance(scored, ScoredNumbers):
            estimates, lows, highs = np.array([scored.estimates, scored.lows, scored.highs])
            return cls(True, numbers, labels, estimates, none, lows, highs)
        published = np.where(scored.published < 0, np.nan, scored.published)
        return cls(False, numbers, labels, published, scored.probabilities, none, none)


class Evaluation:
    def __init__(
        self,
        options: Options,
        initial: SavedModels | None = None,
        warm_up: WarmUp = NO_WARM_UP,
        keeps_labels: bool = False,
        explaining: Explaining | None = None,
    ) -> None:
        self._learner, self._options, self._initial = options.settings.learner, options, initial
        self.stream = Stream(options, initial=initial)
        if not self.stream.is_compiled():
            log.info("compiling %s; this happens once", self._learner)
        self.explaining = explaining or Explaining()
        with compile_progress():
            compile_on_two_cores(self.stream)
            self.stream.warm_up()
            if self.explaining.count:  # Compiling must not be timed.
                prepare_to_explain(self.stream.pool.some_model())
        self._models = self.stream.pool.by_address  # They stay here for one batch if regressors replace them.
        self._labels_before = self.stream.pool.some_model().engine.labels_seen
        self.classes, self._warm_up, self._left_out = RunClasses(), warm_up, warm_up.records
        self.numbered = self._met = self._unpredicted = 0
        self._keeps_labels, self.numbers = keeps_labels, NumberScorer(keeps_labels)
        self._kept: list[tuple[Rows, NDArray[np.int32], NDArray[np.bool_]]] = []
        self.last_numbers: Rows = np.zeros(0, np.int64)  # This numbers the last batch's records, from 1.
        self.last_predictions: list[ClassPredictions | NumberPredictions] = []
        self.last_scored: list[Scored] = []  # The last batch scored these, or else `finish` did.
        self._counts = np.zeros((3, 0), np.int64)  # The rows count labels, predictions and hits by class.
        self._last_label = -1
        self._repeats = self._losses = self.records = 0
        self._seconds = self._loss = 0.0
        self._labels: Counter[str] = Counter()
        self._drifts: list[int] = []
        self._detections: list[int] = []
        self._alarms = AlarmLog(options.settings.detector, self.stream.pool.is_keyed)
        self._curve, self._no_change_curve = Curve(), Curve()
        # Each ranks one of the first three classes against the rest, since any of them may prove a stray.
        self._rankings = [Ranking() for _ in range(3)]

    def without_timeout(self) -> "Evaluation":
        """Returns a new evaluation like this one, in which no label comes too late."""
        return Evaluation(replace(self._options, label_timeout=None), self._initial, self._warm_up)

    def add(self, batch: Batch, place: Callable[[int], str] = "record {}".format) -> list[str]:
        """Returns the model's warnings. A record that a worker would refuse ends the run."""
        is_record = batch.all_kinds() != LABEL
        self.last_numbers = self.numbered + np.cumsum(is_record)
        self.numbered += int(np.count_nonzero(is_record))
        self._left_out += self._warm_up.early_records(batch)
        start, self._models = time.process_time(), self.stream.pool.by_address
        outcome = self.stream.process(
            replace(batch, offsets=self.last_numbers), self.explaining.count, self.explaining.label
        )
        self._seconds += time.process_time() - start
        if outcome.refusals:
            position, cause = min(outcome.refusals)
            raise UserError(
                f"{place(position + 1 if batch.offsets is None else batch.offsets[position])}: {cause}"
            )
        self.last_predictions = outcome.predictions
        self._count(outcome, batch.times)
        return outcome.warnings

    def labels_met(self, only_ranked: bool = False) -> NDArray[np.int32]:
        """Returns each record's class, or -1. It needs `keeps_labels`."""
        assert self._keeps_labels
        met = np.full(self.numbered, -1, np.int32)
        for numbers, labels, is_ranked in self._kept:
            met[numbers - 1] = np.where(is_ranked | (not only_ranked), labels, -1)
        return met

    def finish(self) -> Result:
        start = time.process_time()
        outcome = self.stream.finish()
        self._seconds += time.process_time() - start
        self._count(outcome)
        self.classes.include(models := self.stream.models.values())
        classes = self.classes.texts
        numbers = self.numbers if self.stream.options.settings.regresses else None
        self._make_room(len(classes))
        labelled, predicted, hits = self._counts.tolist()
        ranking, thresholds, calibration_error = self._ranked([] if numbers else labelled)
        return Result(
            self._learner,
            self.records,
            summarise(labelled, predicted, hits, self._repeats),
            classes,
            labelled,
            ranking,
            self._loss / self._losses if self._losses else np.nan,
            self._labels,
            self._drifts,
            self._detections,
            self._seconds,
            sum(model.size for model in models),
            numbers.curve if numbers else self._curve,
            numbers.no_change_curve if numbers else self._no_change_curve,
            thresholds,
            calibration_error,
            min(self._left_out, self.numbered),
            self._met,
            numbers.unpredicted if numbers else self._unpredicted,
            self._alarms,
            numbers,
        )

    def _ranked(self, labelled: list[int]) -> tuple[RankingScores | None, list[ThresholdScores], float]:
        """Returns the scores of two classes, among which a stray label counts with the commoner."""
        pair = real_pair(labelled)
        if not pair or pair[1] >= len(self._rankings):
            return None, [], np.nan
        ranking = self._rankings[pair[1]]
        if not (scores := ranking.scores()):
            return None, [], np.nan
        thresholds = ranking.thresholds(scores.positive)
        return scores._replace(positive=pair[scores.positive]), thresholds, ranking.calibration_error()

    def _count(self, outcome: Outcome, times: Rows | None = None) -> None:
        self._alarms.add(outcome, times, np.append(self.last_numbers, self.numbered), self._met)
        self.records += outcome.counts["records"]
        self._labels += outcome.labels
        self._drifts += [drift.labels_seen - self._labels_before for drift in outcome.drifts]
        self._detections += [seen - self._labels_before for seen in outcome.detections]
        self.last_scored = []
        for scored in outcome.scored:
            if isinstance(scored, ScoredNumbers):
                self.numbers.add(scored, self._left_out)
                self._met += len(scored.labels)
            else:
                self._score(scored := self.classes.recode(scored, self._models))
            self.last_scored.append(Scored.of(scored))

    def numbers_met(self, only_scored: bool = False) -> Floats:
        """Returns each record's label as a number, or NaN. It needs `keeps_labels`."""
        met = self.numbers.labels_met(self.numbered, self._left_out if only_scored else None)
        as_classes = np.array([*map(number_of, self.classes.texts), np.nan])[self.labels_met()]
        return met if only_scored else np.where(np.isnan(met), as_classes, met)

    def _score(self, scored: ScoredClasses) -> None:
        labels, published, is_counted = scored.labels, scored.published, scored.offsets > self._left_out
        is_hit, is_repeat = labels == published, np.diff(labels, prepend=self._last_label) == 0
        self._last_label, self._met = int(labels[-1]), self._met + len(labels)
        self._curve.add(is_hit)
        self._no_change_curve.add(is_repeat)
        if self._keeps_labels:
            self._kept.append((scored.offsets, labels, is_counted & (published >= 0)))
        labels, published, is_hit = labels[is_counted], published[is_counted], is_hit[is_counted]
        self._make_room(len(self.classes.texts))
        for counts, codes in zip(
            self._counts, (labels, published[published >= 0], labels[is_hit]), strict=True
        ):
            counts += np.bincount(codes, minlength=len(counts))
        self._repeats += int(is_repeat[is_counted].sum())
        self._unpredicted += int(np.count_nonzero(published < 0))
        losses = scored.losses[is_counted & ~np.isnan(scored.losses)]
        self._loss, self._losses = self._loss + float(losses.sum()), self._losses + len(losses)
        for code, ranking in enumerate(self._rankings):
            ranking.add((labels == code).astype(np.int32), scored.probabilities[is_counted, code])

    def _make_room(self, classes: int) -> None:
        self._counts = np.pad(self._counts, ((0, 0), (0, max(0, classes - self._counts.shape[1]))))

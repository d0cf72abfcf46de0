"""This module scores another model's output on the records that the first learner was scored on."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.state import Floats
from awoe.core.config.limits import quoted
from awoe.core.errors import UserError
from awoe.core.records.batch import LABEL, Batch
from awoe.core.records.values import is_missing, number_of, text_of
from awoe.core.scores.numbers import NumberScores
from awoe.core.scores.ranks import areas
from awoe.pipeline.evaluate.evaluation import Evaluation, Result
from awoe.pipeline.evaluate.numbers import point_sums
from awoe.pipeline.evaluate.ranking import Ranking, RankingScores, ThresholdScores

log = logging.getLogger(__name__)


class BaselineResult(NamedTuple):
    """For a score that is no probability, the figures that need one are NaN or empty."""

    scored: int
    ranking: RankingScores | None = None  # It needs two classes, and the accuracy needs more.
    calibration_error: float = np.nan
    thresholds: Sequence[ThresholdScores] = ()
    accuracy: float = np.nan
    learner: str = "baseline"


class Baseline:
    """It holds numbers, scores for the rarer of two classes, or the names of more classes."""

    def __init__(self, field: str, place: Callable[[int], str]) -> None:
        self.field, self._place = field, place
        self._given: list[NDArray[Any]] = []
        self._not_a_number: UserError | None = None

    def add(self, batch: Batch) -> None:
        assert batch.baselines is not None and batch.offsets is not None
        is_record = batch.all_kinds() != LABEL
        self._given.append(given := batch.baselines[is_record])
        if given.dtype != object or self._not_a_number:
            return
        if rows := [row for row, one in enumerate(given) if isinstance(one, str | bool)]:
            place, text = self._place(batch.offsets[is_record][rows[0]]), quoted(text_of(given[rows[0]]))
            cause = f"{text} in the --baseline-field {self.field!r} is not a number"
            self._not_a_number = UserError(f"{place}: {cause}")
            if any(isinstance(one, float) and one % 1 > 0 for one in given):  # Then these are no classes.
                raise self._not_a_number

    def outputs(self, result: Result) -> Floats:
        """Returns each record's number, score or class's code. NaN is none, and -1 an unknown class."""
        given = np.concatenate(self._given)
        if result.numbers or result.ranking or len(result.classes) <= 2:
            if self._not_a_number:
                raise self._not_a_number
            return given.astype(np.float64)
        codes: dict[object, int] = {number_of(text): code for code, text in enumerate(result.classes)}
        codes |= {text: code for code, text in enumerate(result.classes)}
        keys = (text_of(one) if isinstance(one, bool) else one for one in given.tolist())
        return np.array([np.nan if is_missing(key) else codes.get(key, -1) for key in keys], np.float64)

    def finish(self, evaluation: Evaluation, result: Result) -> BaselineResult | NumberScores:
        outputs = self.outputs(result)
        if result.numbers:
            return point_sums(*_where_both(evaluation.numbers_met(only_scored=True), outputs)).scores()
        codes = evaluation.labels_met(only_ranked=True)
        labels, outputs = _where_both(np.where(codes < 0, np.nan, codes), outputs)
        if codes.max(initial=-1) < 0:
            raise UserError(
                "--baseline-field has nothing to be compared with: every record came before a label"
            )
        if len(result.classes) > 2 and not result.ranking:
            if not (outputs >= 0).any():
                raise UserError(
                    f"of more than two classes, the --baseline-field {self.field!r} must name one"
                )
            return BaselineResult(len(labels), accuracy=float(np.mean(labels == outputs)))
        if result.ranking is None or len(np.unique(labels == result.ranking.positive)) < 2:
            raise UserError("--baseline-field needs scores for records of both classes")
        positive = result.ranking.positive
        return _ranked(labels == positive, outputs, positive, result.classes[positive])


def _where_both(labels: Floats, outputs: Floats) -> tuple[Floats, Floats]:
    is_scored, is_given = ~np.isnan(labels), np.isfinite(outputs)
    if lacking := int(np.count_nonzero(is_scored & ~is_given)):
        log.warning(f"{lacking:,} scored records have no baseline, so it is scored on the others alone")
    return labels[is_scored & is_given], outputs[is_scored & is_given]


def _ranked(is_positive: NDArray[np.bool_], scores: Floats, positive: int, name: str) -> BaselineResult:
    distinct, places = np.unique(-scores, return_inverse=True)
    counts = [np.bincount(places[rows], minlength=len(distinct)) for rows in (~is_positive, is_positive)]
    roc_auc, average_precision = areas(*counts)
    if roc_auc < 0.5:
        log.warning("the baseline does worse than chance: it must score %r", name)
    if len(distinct) == 2:
        log.warning("the baseline holds decisions, so its ROC AUC is lower than that of its scores would be")
    ranked = RankingScores(positive, roc_auc, average_precision, np.nan)
    if scores.min() < 0 or scores.max() > 1:
        return BaselineResult(len(scores), ranked)
    ranking = Ranking()
    ranking.add(is_positive.astype(np.int32), scores)
    ranked = ranked._replace(log_loss=ranking.log_loss())
    return BaselineResult(len(scores), ranked, ranking.calibration_error(), ranking.thresholds(1))

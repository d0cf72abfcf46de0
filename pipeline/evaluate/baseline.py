"""This module scores another model's output on the records that the first learner was scored on."""

import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.errors import UserError
from awoe.core.records.batch import LABEL, Batch
from awoe.core.scores.numbers import NumberScores
from awoe.core.scores.ranks import areas
from awoe.pipeline.evaluate.evaluation import Evaluation, Result
from awoe.pipeline.evaluate.numbers import point_sums
from awoe.pipeline.evaluate.ranking import Ranking, RankingScores, ThresholdScores

_LACKING = "{:,} scored records have no baseline, so it is scored on the others alone"

log = logging.getLogger(__name__)


class BaselineResult(NamedTuple):
    """For a score that is no probability, the figures that need one are NaN or empty."""

    scored: int
    ranking: RankingScores
    calibration_error: float
    thresholds: list[ThresholdScores]
    learner: str = "baseline"


class Baseline:
    def __init__(self) -> None:
        self._scores: list[NDArray[np.float64]] = []

    def add(self, batch: Batch) -> None:
        assert batch.baselines is not None
        self._scores.append(batch.baselines[batch.all_kinds() != LABEL])

    def finish(self, evaluation: Evaluation, result: Result) -> BaselineResult | NumberScores:
        if result.numbers:
            met, given = evaluation.numbers_met(only_scored=True), np.concatenate(self._scores)
            if lacking := int(np.count_nonzero(~np.isnan(met) & ~np.isfinite(given))):
                log.warning(_LACKING.format(lacking))
            return point_sums(*(one[np.isfinite(met + given)] for one in (met, given))).scores()
        if result.ranking is None:
            raise UserError("--baseline-field needs exactly two classes, and labels of both to score")
        positive, labels = result.ranking.positive, evaluation.labels_met(only_ranked=True)
        scores, labels = np.concatenate(self._scores)[labels >= 0], labels[labels >= 0]
        if lacking := int(np.count_nonzero(~(is_given := np.isfinite(scores)))):
            log.warning(_LACKING.format(lacking))
        scores, labels = scores[is_given], labels[is_given]
        if len(set(np.unique(labels))) < 2:
            raise UserError("the --baseline-field has no scores for one of the two classes")
        distinct, places = np.unique(-scores, return_inverse=True)
        counts = [
            np.bincount(places[labels == code], minlength=len(distinct)) for code in (1 - positive, positive)
        ]
        roc_auc, average_precision = areas(*counts)
        if roc_auc < 0.5:
            log.warning("the baseline does worse than chance: it must score %r", result.classes[positive])
        ranked = RankingScores(positive, roc_auc, average_precision, np.nan)
        if scores.min() < 0 or scores.max() > 1:
            return BaselineResult(len(scores), ranked, np.nan, [])
        ranking = Ranking()
        ranking.add((labels == positive).astype(np.int32), scores)
        ranked = ranked._replace(log_loss=ranking.log_loss())
        return BaselineResult(len(scores), ranked, ranking.calibration_error(), ranking.thresholds(1))

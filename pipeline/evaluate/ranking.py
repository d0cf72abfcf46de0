"""This module scores how well the probabilities of two classes rank and fit, in fixed memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.scores.ranks import LEAST_PROBABILITY, rank_scores

BINS_PER_LOGIT = 1_000
_MIDDLE_BIN = int(-np.log(LEAST_PROBABILITY) * BINS_PER_LOGIT) + 2
THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
CALIBRATION_BINS = 10


class RankingScores(NamedTuple):
    positive: int  # This is the code of the rarer class, which average precision is about.
    roc_auc: float
    average_precision: float
    log_loss: float


class ThresholdScores(NamedTuple):
    """These scores are for flagging each record whose probability of the rarer class reaches `threshold`."""

    threshold: float
    precision: float  # It is NaN if no record is flagged.
    recall: float
    flagged: float  # This share of all records is flagged.


class Ranking:
    """Counts each class by the log odds it was given. Odds within 0.1% of each other count as a tie."""

    def __init__(self) -> None:
        self._counts = np.zeros((2, 2 * _MIDDLE_BIN + 1), np.int64)
        self._loss = 0.0
        # The axes are the flagged class, the threshold and the label.
        self._flagged = np.zeros((2, len(THRESHOLDS), 2), np.int64)

    def add(self, labels: NDArray[np.int32], second_class_probability: NDArray[np.float64]) -> None:
        """A null prediction has no probability, and is left out."""
        known = ~np.isnan(second_class_probability)
        labels = labels[known]
        second = np.clip(second_class_probability[known], LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        bins = np.rint(np.log(second / (1 - second)) * BINS_PER_LOGIT).astype(np.intp) + _MIDDLE_BIN
        np.add.at(self._counts, (labels, bins), 1)
        self._loss -= float(np.log(np.where(labels == 1, second, 1 - second)).sum())
        for code, probability in enumerate((1 - second, second)):
            reached = np.searchsorted(THRESHOLDS, probability + LEAST_PROBABILITY, side="right")
            counts = np.bincount(2 * reached + labels, minlength=2 * len(THRESHOLDS) + 2).reshape(-1, 2)
            self._flagged[code] += np.cumsum(counts[::-1], axis=0)[-2::-1]

    def scores(self) -> RankingScores | None:
        """Returns None until both classes have been scored."""
        if not self._counts.sum(axis=1).all():
            return None
        return RankingScores(*rank_scores(self._counts), self.log_loss())

    def log_loss(self) -> float:
        return self._loss / int(self._counts.sum())

    def thresholds(self, positive: int) -> list[ThresholdScores]:
        totals, table = self._counts.sum(axis=1).tolist(), []
        for threshold, counts in zip(THRESHOLDS, self._flagged[positive].tolist(), strict=True):
            hits, flagged = counts[positive], sum(counts)
            precision = hits / flagged if flagged else np.nan
            table.append(
                ThresholdScores(threshold, precision, hits / totals[positive], flagged / sum(totals))
            )
        return table

    def calibration_error(self) -> float:
        """Returns the mean gap between probability and outcome over bins of equal count, which share ties."""
        used = np.flatnonzero(totals := self._counts.sum(axis=0))
        probabilities = 1 / (1 + np.exp((_MIDDLE_BIN - used) / BINS_PER_LOGIT))
        gaps = np.append(0, np.cumsum(totals[used] * probabilities - self._counts[1, used]))
        so_far = np.append(0, np.cumsum(totals[used]))
        at_edges = np.interp(np.linspace(0, so_far[-1], CALIBRATION_BINS + 1), so_far, gaps)
        return float(np.abs(np.diff(at_edges)).sum() / so_far[-1])

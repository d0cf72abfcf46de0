"""A measure is the one score by which a task's models are compared.

Each is worked out from sums over blocks of records, so that any resampling of the blocks costs little.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from awoe.core.compiled.state import Floats
from awoe.core.records.batch import Rows
from awoe.pipeline.evaluate.evaluation import Result

# It takes the labels, the outputs, each record's block and rows of the blocks' weights. It scores each row.
Weighted = Callable[[Floats, Floats, Rows, Floats], Floats]


class Measure(NamedTuple):
    name: str
    key: str  # This is its field in `--json`.
    form: str
    sign: int  # It is -1 if less is better.
    weighted: Weighted

    def of(self, labels: Floats, outputs: Floats) -> float:
        return float(self.weighted(labels, outputs, np.zeros(len(labels), np.int64), np.ones((1, 1)))[0])

    def shown(self, score: float) -> str:
        return shown(score, self.form)


def shown(score: float, form: str) -> str:
    """With the form "amount", a number has four digits or all of its whole part."""
    if np.isnan(score):
        return "-"
    if form == "amount":
        form = ",.0f" if 1_000 <= abs(score) < 1e15 else ".4g"
    return format(score, form)


def _roc_auc(labels: Floats, scores: Floats, blocks: Rows, weights: Floats) -> Floats:
    count, is_rare = weights.shape[1], labels == 1
    rare, rare_blocks = scores[is_rare], blocks[is_rare]
    wins = np.empty((count, count))  # Each counts the pairs of two blocks that are in the right order.
    for block in range(count):
        common = np.sort(scores[~is_rare & (blocks == block)])
        below = (np.searchsorted(common, rare, "left") + np.searchsorted(common, rare, "right")) / 2
        wins[:, block] = np.bincount(rare_blocks, below, count)
    rares, commons = (weights @ np.bincount(blocks[rows], minlength=count) for rows in (is_rare, ~is_rare))
    return _ratio(((weights @ wins) * weights).sum(axis=1), rares * commons)


def _accuracy(labels: Floats, classes: Floats, blocks: Rows, weights: Floats) -> Floats:
    return _mean(1.0 * (labels == classes), blocks, weights)


def _mean_absolute_error(labels: Floats, estimates: Floats, blocks: Rows, weights: Floats) -> Floats:
    return _mean(abs(labels - estimates), blocks, weights)


def _root_mean_squared_error(labels: Floats, estimates: Floats, blocks: Rows, weights: Floats) -> Floats:
    return np.sqrt(_mean((labels - estimates) ** 2, blocks, weights))


def _mean(values: Floats, blocks: Rows, weights: Floats) -> Floats:
    return _ratio(*(weights @ np.bincount(blocks, each, weights.shape[1]) for each in (values, None)))


def _ratio(parts: Floats, wholes: Floats) -> Floats:
    return parts / np.where(wholes > 0, wholes, np.nan)


ROC_AUC = Measure("ROC AUC", "roc_auc", ".3f", 1, _roc_auc)
ACCURACY = Measure("accuracy", "accuracy", ".1%", 1, _accuracy)
MAE = Measure("mean absolute error", "mae", "amount", -1, _mean_absolute_error)
RMSE = Measure("root mean squared error", "rmse", "amount", -1, _root_mean_squared_error)


def measure_of(result: Result) -> Measure:
    return MAE if result.numbers else ROC_AUC if result.ranking else ACCURACY


def evidence_in(labels: Floats, measure: Measure) -> int:
    """Counts the labels that tell models apart: those outside the commonest class, or all numbers."""
    commonest = 0 if measure in (MAE, RMSE) else np.bincount(labels.astype(np.intp)).max(initial=0)
    return len(labels) - int(commonest)

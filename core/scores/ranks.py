"""Works out ROC AUC and average precision from two classes' counts by rank."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAST_PROBABILITY = 1e-15  # This keeps the log loss of a certain mistake finite.
_STRAY_SHARES = (
    0.01,
    0.2,
)  # Stray classes have at most these shares of all labels, and of the rarer class's.


def real_pair(counts: Sequence[float]) -> tuple[int, int] | None:
    """Returns the commoner and the rarer of two classes, if the labels of any others are mere strays."""
    if len(counts) < 2:
        return None
    commoner, rarer, *others = sorted(range(len(counts)), key=lambda code: -counts[code])
    strays, (of_all, of_rarer) = sum(counts[code] for code in others), _STRAY_SHARES
    return (
        (commoner, rarer) if strays <= min(max(1, of_all * sum(counts)), of_rarer * counts[rarer]) else None
    )


def rank_scores(counts: NDArray[Any]) -> tuple[int, float, float]:
    """Returns the rarer class, ROC AUC, and that class's average precision. Both classes must have a count.

    `counts` is (2, bins), from the bin that speaks most for the first class to the one for the second.
    """
    totals = counts.sum(axis=1)
    positive = int(totals[1] <= totals[0])
    return positive, *areas(*(counts[:, ::-1] if positive else counts[::-1]))


def areas(misses: NDArray[Any], hits: NDArray[Any]) -> tuple[float, float]:
    """Returns ROC AUC and average precision, from each class's counts at falling scores."""
    misses, hits = misses.astype(np.float64), hits.astype(np.float64)
    hits_so_far, flagged = np.cumsum(hits), np.cumsum(hits + misses)
    roc_auc = (misses * (hits_so_far - hits / 2)).sum() / (hits.sum() * misses.sum())
    average_precision = (hits * hits_so_far / np.where(flagged > 0, flagged, 1)).sum() / hits.sum()
    return float(roc_auc), float(average_precision)

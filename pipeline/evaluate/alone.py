"""This module scores what one field says of the label by itself, whatever a learner made of it.

The field's values are put in groups. Each tenth of the records is then predicted from its groups' labels in
the other nine. The tenths are stretches of the stream, so a field gains little by standing for the time.
"""

from collections.abc import Sequence

import numpy as np

from awoe.core.compiled.state import Floats
from awoe.core.records.batch import Batch, Rows, distinct_of
from awoe.core.records.values import Value, is_missing
from awoe.pipeline.evaluate.measures import ACCURACY, MAE, ROC_AUC, Measure, evidence_in
from awoe.pipeline.evaluate.numbers import point_sums

FOLDS = 10
LEAST_BINS, MOST_BINS, MOST_CATEGORIES = 4, 256, 1_000


def score_alone(batch: Batch, name: str, labels: Floats, measure: Measure) -> float:
    """Returns the ROC AUC of two classes, the accuracy of more, or the R² of numbers."""
    bins = int(np.clip(2 * np.sqrt(evidence_in(labels, measure)), LEAST_BINS, MOST_BINS))
    if name in batch.categories:
        groups = _groups_of(batch.categories[name], bins)
    else:
        groups = _bins_of(batch.numbers[:, batch.numeric_names.index(name)], bins)
    predict, outputs = _commonest_classes if measure is ACCURACY else _mean_labels, np.empty(len(labels))
    for fold in np.array_split(np.arange(len(labels)), FOLDS):
        by_group = predict(np.delete(groups, fold), np.delete(labels, fold), int(groups.max()) + 1)
        # Otherwise a tenth with many rare labels ranks low, since the other nine have few.
        outputs[fold] = by_group[groups[fold]] - (measure is ROC_AUC) * np.delete(labels, fold).mean()
    if measure is MAE:
        return point_sums(labels, outputs).scores().r2
    return measure.of(labels, outputs)


def _mean_labels(groups: Rows, labels: Floats, count: int) -> Floats:
    """Each group gets one more label, the mean of all, so that a small group says little."""
    sums: Floats = np.bincount(groups, labels, count) + labels.mean()
    return sums / (np.bincount(groups, minlength=count) + 1)


def _commonest_classes(groups: Rows, labels: Floats, count: int) -> Floats:
    shares = np.bincount(classes := labels.astype(np.intp)) / len(labels)
    counts = np.bincount(groups * len(shares) + classes, minlength=count * len(shares))
    return np.array(np.argmax(counts.reshape(count, -1) + shares, axis=1), np.float64)


def _bins_of(numbers: Floats, bins: int) -> Rows:
    """A missing value has a bin of its own, as has one so common that it is several of the edges."""
    if not len(known := numbers[np.isfinite(numbers)]):
        return np.zeros(len(numbers), np.int64)
    edges = np.quantile(known, np.linspace(0, 1, bins + 1)[1:-1], method="lower")
    distinct, counts = np.unique(edges, return_counts=True)
    places = np.searchsorted(distinct, numbers) + np.searchsorted(distinct[counts > 1], numbers, "right")
    return np.where(np.isfinite(numbers), places + 1, 0)


def _groups_of(values: Sequence[Value], bins: int) -> Rows:
    """Numbers among the texts are put in bins, and the rarest categories share a group."""
    is_number = np.array([type(one) is float and not is_missing(one) for one in values])
    numbers = np.array([one if known else np.nan for one, known in zip(values, is_number, strict=True)])
    _, codes = distinct_of([None if type(one) is float else one for one in values])
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    categories = np.minimum(ranks[codes], MOST_CATEGORIES)
    return np.where(is_number, categories.max() + _bins_of(numbers, bins), categories)

"""Pools what the monitors of a partition's models show at one moment."""

from collections import Counter
from collections.abc import Iterable
from math import nan
from typing import NamedTuple

import numpy as np

from awoe.core.model.cache import CachedModel
from awoe.core.monitors.incidents import Finding
from awoe.core.monitors.quality import base_rate_loss
from awoe.core.monitors.watch import BINS
from awoe.core.scores.ranks import rank_scores


class Health(NamedTuple):
    """The scores are NaN unless the models have two classes in all, and labels of both."""

    firing: list[Finding]
    predicted_share: dict[str, float]
    roc_auc: float = nan
    average_precision: float = nan
    log_loss: float = nan
    base_rate_log_loss: float = nan


def health_of(models: Iterable[CachedModel]) -> Health:
    """The alarms cover all the models. The shares and scores cover those that are loaded."""
    firing, predicted = list[Finding](), Counter[str]()
    ranks, loss = np.zeros((2, BINS)), 0.0
    for cached in models:
        firing += cached.firing
        if not (model := cached.loaded):
            continue
        monitors, texts = model.monitors, model.classes.texts
        predicted.update(dict(zip(texts, monitors.predicted(len(texts)), strict=False)))
        if texts:
            labelled = monitors.labelled()
            # Models number their classes in the order in which they met them.
            ranks += labelled.ranks if texts[0] == next(iter(predicted)) else labelled.ranks[::-1, ::-1]
            loss += labelled.loss
    total, counts = predicted.total(), ranks.sum(axis=1).tolist()
    shares = {text: count / total for text, count in predicted.items() if total}
    if len(predicted) != 2 or not all(counts):
        return Health(firing, shares)
    losses = loss / sum(counts), base_rate_loss(*counts) / sum(counts)
    return Health(firing, shares, *rank_scores(ranks)[1:], *losses)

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
from awoe.core.scores.ranks import rank_scores, real_pair


class Health(NamedTuple):
    """The losses are NaN until two classes have had labels. The ranking scores need two, but for strays."""

    firing: list[Finding]
    predicted_share: dict[str, float]
    roc_auc: float = nan
    average_precision: float = nan
    log_loss: float = nan
    base_rate_log_loss: float = nan


def health_of(models: Iterable[CachedModel]) -> Health:
    """The alarms cover all the models. The shares and scores cover those that are loaded."""
    firing, predicted, labels = list[Finding](), Counter[str](), Counter[str]()
    ranks, loss = np.zeros((2, BINS)), 0.0
    for cached in models:
        firing += cached.firing
        if not ((model := cached.loaded) and (texts := model.classes.texts)):
            continue
        predicted.update(dict(zip(texts, model.monitors.predicted(len(texts)), strict=False)))
        labelled = model.monitors.labelled()
        labels.update(dict(zip(texts, labelled.counts, strict=False)))
        # Models number their classes in the order in which they met them.
        ranks += labelled.ranks if texts[0] == next(iter(predicted)) else labelled.ranks[::-1, ::-1]
        loss += labelled.loss
    total, count = predicted.total(), labels.total()
    shares = {text: times / total for text, times in predicted.items() if total}
    if len(+labels) < 2:
        return Health(firing, shares)
    is_pair = real_pair([labels[text] for text in predicted]) in ((0, 1), (1, 0))  # Only these have ranks.
    areas = rank_scores(ranks)[1:] if is_pair and ranks.any(axis=1).all() else (nan, nan)
    return Health(firing, shares, *areas, loss / count, base_rate_loss(*labels.values()) / count)

"""Averages the recent scores of a partition's models, by class name."""

from collections import defaultdict
from collections.abc import Iterable
from math import isnan, nan
from typing import NamedTuple

from awoe.core.model.cache import CachedModel
from awoe.core.scores.numbers import NumberScores, NumberSums

_Weighted = list[tuple[float, int]]


class Summary(NamedTuple):
    """Each score is NaN where it is undefined."""

    accuracy: float
    kappa: float
    no_change_accuracy: float
    balanced_accuracy: float
    precision: dict[str, float]
    recall: dict[str, float]
    numbers: NumberScores


def summarise(models: Iterable[CachedModel]) -> Summary:
    """Each loaded model counts by the labels in its window. Evicted models are left out."""
    overall: dict[str, _Weighted] = {name: [] for name in Summary._fields[:4]}
    precision: dict[str, _Weighted] = defaultdict(list)
    recall: dict[str, _Weighted] = defaultdict(list)
    sums = NumberSums()
    for model in (one.loaded for one in models if one.loaded):
        if model.engine.settings.regresses:
            sums = sums.joined(model.engine.number_sums())
            continue
        scores = model.engine.scores(recent=True)
        for name, values in overall.items():
            values.append((getattr(scores, name), scores.scored))
        for code, text in enumerate(model.classes.texts):
            precision[text].append((scores.precision[code], scores.scored))
            recall[text].append((scores.recall[code], scores.scored))
    return Summary(
        **{name: _mean(values) for name, values in overall.items()},
        precision={text: _mean(values) for text, values in precision.items()},
        recall={text: _mean(values) for text, values in recall.items()},
        numbers=sums.scores(),
    )


def _mean(values: _Weighted) -> float:
    defined = [(value, weight) for value, weight in values if weight and not isnan(value)]
    total = sum(weight for _, weight in defined)
    return sum(value * (weight / total) for value, weight in defined) if total else nan

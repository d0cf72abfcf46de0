"""Ranks a model's features by the mean size of their effects in its explanations.

A model keeps no records, so some are drawn from what it remembers of each feature's recent values.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from awoe.core.engine.inspection import drawn_records, drawn_times
from awoe.core.features.row import FieldKind
from awoe.core.model.model import Model
from awoe.core.model.saved import SavedModels
from awoe.core.records.batch import QUESTION, Batch
from awoe.core.stream.explanations import MOST_REASONS
from awoe.core.stream.stream import Stream
from awoe.pipeline.compiling import compile_progress

MOST_DRAWS, LEAST_DRAWS = 2_000, 20
_MOST_WORK = 20_000_000  # This bounds draws times features squared, as each feature costs a prediction.


def shares_of(saved: SavedModels, name: str, among: int = 1) -> dict[str, float]:
    """They sum to 1, unless no feature has any effect. Each of many models gets fewer draws."""
    alone = replace(saved, models={name: saved.models[name]}).single()
    stream = Stream(alone.options, initial=alone)
    width = max(len(stream.model.features), 1)
    draws = max(min(MOST_DRAWS, _MOST_WORK // width**2) // among, LEAST_DRAWS)
    sums = defaultdict[str, float](float)
    with compile_progress():
        outcome = stream.process(_questions(stream.model, draws), MOST_REASONS)
    for made in outcome.predictions:
        for reasons in made.explanations.values():
            for reason in reasons:
                sums[reason["feature"]] += abs(reason["effect"])
    whole = sum(sums.values())
    return {feature: effect / whole for feature, effect in sums.items()}


def _questions(model: Model, count: int) -> Batch:
    values = drawn_records(model.engine.learner, count)
    numeric = [feature for feature in model.features if feature.kind is FieldKind.NUMBER]
    categories = {}
    for feature in model.features:
        if feature.categories is not None:
            texts = {code: text for text, code in feature.categories.items()}
            categories[feature.name] = list(map(texts.get, values[:, feature.column].tolist()))
    return Batch(
        tuple(feature.name for feature in numeric),
        values[:, [feature.column for feature in numeric]],
        [None] * count,
        dict(categories),
        kinds=np.full(count, QUESTION, np.uint8),
        timestamps=drawn_times(model.engine.learner, count),
    )

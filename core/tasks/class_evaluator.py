"""A classifier's outputs are the classes' probabilities, and its loss is the log loss."""

from typing import Any

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.kept import Mask
from awoe.core.compiled.maths import first_greatest, log_of
from awoe.core.compiled.state import part
from awoe.core.config.settings import Settings
from awoe.core.features.row import NO_OUTPUT, Row
from awoe.core.scores.ranks import LEAST_PROBABILITY
from awoe.core.scores.scoreboard import Scoreboard
from awoe.core.tasks.evaluator import Evaluator


@inlined
def _apply_threshold(row: Row) -> None:
    likeliest, chosen, probabilities = row.prediction, row.threshold_class, row.outputs
    if probabilities[chosen] < row.threshold:
        if likeliest != chosen:
            return
        for label in range(row.classes):
            if label != likeliest and (chosen == likeliest or probabilities[label] > probabilities[chosen]):
                chosen = label
    row.prediction = chosen


class ClassEvaluator(Evaluator):
    scoreboard: Scoreboard = part(Scoreboard, "scoreboard")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.scoreboard = Scoreboard(recent_labels=settings.recent_labels)

    def commonest_among(self, is_kept: Mask) -> int:
        labelled = self.scoreboard.labelled[: len(is_kept)][is_kept]
        return int(labelled.argmax()) if len(labelled) else 0

    @inlined
    def publish(self, row: Row) -> None:
        classes, support, whole = row.classes, row.support, 0.0
        for label in range(classes):
            whole += support[label]
        for label in range(classes):
            row.outputs[label] = support[label] = support[label] / whole if whole > 0 else 1 / classes
        row.prediction, row.output_count = first_greatest(support, classes), classes
        if row.threshold_class != NO_OUTPUT:
            _apply_threshold(row)
        row.band = row.prediction

    @inlined
    def score(self, learner: Any) -> bool:
        row = learner.row
        label, likeliest, row.loss = int(row.target), row.published, np.nan
        self.scoreboard.add(label, row.published)
        row.is_correct = label == row.published
        if row.published == NO_OUTPUT:  # A null prediction says nothing of drift.
            return False
        if row.output_count:
            chance = row.outputs[label] if label < row.output_count else 0.0
            second = row.outputs[1] if row.output_count > 1 else 0.0
            second = min(max(LEAST_PROBABILITY, second), 1 - LEAST_PROBABILITY)  # NaN is clamped too.
            row.loss, row.log_odds = -log_of(max(chance, LEAST_PROBABILITY)), log_of(second / (1 - second))
            likeliest = first_greatest(row.outputs, row.output_count)  # A threshold changes nothing learnt.
        return self.detector.add(likeliest != label)

    @inlined
    def teach(self, learner: Any, has_drifted: bool) -> None:
        learner.row.label = int(learner.row.target)
        learner.learn(learner.row.label, has_drifted)

"""A regressor's outputs are an estimate and its interval, and its loss is the absolute error.

The drift detector takes a label outside its published interval as an error. A rise counts only if it passes
the share that the intervals are meant to miss, since a young model's are too wide.
"""

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import inlined
from awoe.core.compiled.state import Floats, array, integer
from awoe.core.config.settings import Settings
from awoe.core.features.row import LEAST_OUTPUTS, Row
from awoe.core.learners.regression.intervals import ESTIMATE, HIGH, LOW
from awoe.core.learners.regression.regressor import Regressor
from awoe.core.scores.numbers import NumberSums
from awoe.core.tasks.evaluator import Evaluator


class NumberEvaluator(Evaluator):
    scored: Count = integer("scored")
    # Each of the latest labels has a row, and is followed by its published outputs.
    outcomes: Floats = array(np.float64, "recent_labels", 1 + LEAST_OUTPUTS, saved="outcomes")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.grow({"recent_labels": settings.recent_labels})

    def recent(self) -> NumberSums:
        return NumberSums.of(*self.outcomes[: self.scored].T)

    @inlined
    def publish(self, row: Row) -> None:
        """The regressor has written the outputs itself."""
        row.prediction, row.output_count = ESTIMATE, LEAST_OUTPUTS

    @inlined
    def score(self, learner: Regressor) -> bool:
        row, outputs = learner.row, learner.row.outputs
        row.loss, row.is_correct = np.nan, False
        if not row.output_count:
            return False
        outcome = self.outcomes[self.scored % len(self.outcomes)]
        outcome[0] = row.target
        for at in range(LEAST_OUTPUTS):
            outcome[1 + at] = outputs[at]
        self.scored += 1
        if np.isnan(outputs[LOW]):
            return False
        label = learner.stats.clipped(row.target)  # One outlier is no incident.
        row.loss, row.base_loss = abs(label - outputs[ESTIMATE]), abs(label - learner.stats.centre)
        row.is_correct = outputs[LOW] <= row.target <= outputs[HIGH]
        detector = self.detector
        has_risen = detector.add(not row.is_correct)
        return has_risen and detector.errors_after > (1 - row.coverage) * detector.records_after

    @inlined
    def teach(self, learner: Regressor, has_drifted: bool) -> None:
        learner.learn(learner.row.label, has_drifted)

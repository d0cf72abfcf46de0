"""Predicts the trees' error from a record's words and tags, by a linear model over their hashes."""

import numpy as np

from awoe.core.checks import require
from awoe.core.compiled.jit import kernel
from awoe.core.compiled.state import Floats, Sizes, link, part, real, scratch
from awoe.core.features.stage import Stage
from awoe.core.features.text import TextTerms
from awoe.core.learners.regression.label_stats import LabelStats
from awoe.core.learners.regression.linear import LinearModels
from awoe.core.learners.sparse_linear import SparseLinear

SCALE = 0.1  # A score of 1 is so many of the labels' units. With more, squared loss would overshoot.
MOST_MISS = 4.0


class WordCorrection(Stage):
    stats: LabelStats = link(LabelStats)
    models: LinearModels = link(LinearModels)
    terms: TextTerms = link(TextTerms)
    linear: SparseLinear = part(SparseLinear, "linear")
    correction: float = real(saved=False)
    scores: Floats = scratch(np.float64, 1)

    def __init__(self, models: LinearModels, terms: TextTerms) -> None:
        super().__init__(terms.row)
        self.stats, self.models, self.terms, self.linear = models.stats, models, terms, SparseLinear(terms)

    def lengths(self, schema: Sizes) -> Sizes:
        return {}  # Only a part that declares its axes is asked to make room.

    def check(self) -> None:
        require(self.linear.outputs <= 1, "its terms have too many weights")

    def allow(self, max_bytes: int) -> None:
        self.linear.max_bytes = max_bytes

    def make_room(self, spare_bytes: int) -> Sizes:
        self.linear.make_room_for(1, spare_bytes)
        return {}

    @kernel
    def has_room(self) -> bool:
        return self.linear.has_room(1)

    @kernel
    def predict(self) -> None:
        self.correction = 0.0
        if self.terms.texts:
            self.linear.score(self.scores)
            self.correction = SCALE * self.stats.unit * self.scores[0]

    @kernel
    def learn(self) -> None:
        stats = self.stats
        if self.terms.texts and stats.is_ready and stats.unit > 0:
            miss = (stats.label - self.models.base - self.correction) / stats.unit
            self.scores[0] = min(max(miss, -MOST_MISS), MOST_MISS)
            self.linear.step(self.scores)

"""Most parts of the regressor keep a few numbers with a record while it waits for its label."""

from typing import Self

import numpy as np

from awoe.core.compiled.jit import kernel
from awoe.core.compiled.state import Floats, Sizes, link, scratch
from awoe.core.features.stage import Stage
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation
from awoe.core.learners.regression.label_stats import LabelStats


class CachingStage(Stage):
    """`predict` fills `cached`, unless the record is late. What it has not filled is NaN."""

    stats: LabelStats = link(LabelStats)
    cached: Floats = scratch(np.float64, "own_cached")

    def __init__(self, stats: LabelStats, count: int) -> None:
        super().__init__(stats.row, own_cached=count)
        self.stats = stats
        stats.dependants.append(self.restart)

    def restart(self) -> None:
        """Forgets what it has learnt from labels of another scale."""

    def lengths(self, schema: Sizes) -> Sizes:
        return {"cached_features": len(self.cached)}

    def check_cached(self, reader: CachedReader) -> None:
        for _ in self.cached:
            reader.next_cached()

    def translate_cached(self, old: Self, reader: CachedReader, translation: Translation) -> CachedFeatures:
        return CachedFeatures.whole(np.column_stack([reader.next_cached() for _ in self.cached]))

    @kernel
    def read(self) -> None:
        for at in range(len(self.cached)):
            self.cached[at] = self.row.next_cached() if self.row.is_late else np.nan

    @kernel
    def arrive(self) -> None:
        for at in range(len(self.cached) if self.row.will_wait else 0):
            self.row.cache_feature(self.cached[at])

"""Runs the boosted trees of both views, and judges how fair a sample the latest labels are.

Where a label's size delays it, the latest labels lean most. So all that follows them is trusted the less.
"""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from awoe.core.checks import Count, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH
from awoe.core.compiled.state import Floats, integer, link, part, real, scratch
from awoe.core.features.entity_store import EntityStore
from awoe.core.features.inputs import InputVector
from awoe.core.features.translation import Translation
from awoe.core.learners.plus.refit.booster import ALL_INPUTS, DRAFT, OWN_FIELDS
from awoe.core.learners.regression.booster import NumberBooster
from awoe.core.learners.regression.caching import CachingStage
from awoe.core.learners.regression.label_stats import LASTING, LabelStats
from awoe.core.learners.workspace import Workspaces

NUMBER, VERSION, SCORES = range(3)  # A record waits with these. Each view has a score.
DELAY_HORIZON, MOST_SURPRISE = 5_000, 4.0
MOST_RARE_SURPRISE = 100.0  # Among zeros, every other label lies many units away.
LAG_AT_HALF_TRUST, LEAST_PACE, EARLY_WEIGHT = 100.0, 0.05, 4


class NumberRefit(CachingStage):
    inputs: InputVector = link(InputVector)
    booster: NumberBooster = part(NumberBooster, "")
    version: Count = integer("version")  # It changes whenever the trees do.
    restarted_at: Count = integer("restarted_at")  # So many records had come by then.
    first_labelled_at: Count = integer("first_labelled_at")  # So many records came before the first label.
    mean_delay: float = real("mean_delay")
    lag: float = real("lag")  # This is the covariance of a label's delay in records with its size in units.
    trust: float = real("trust")  # From 0 to 1, it says how fair a sample the latest labels are.

    is_scored: int = integer(saved=False)  # The trees still hold the current record's leaves.
    delay: float = real(saved=False)  # The current label came after so many records.
    weight: float = real(saved=False)  # It stands for so many labels.
    scores: Floats = scratch(np.float64, WIDTH)  # Each view has one, which is NaN while neither has trees.

    def __init__(
        self, stats: LabelStats, entity_store: EntityStore, efforts: Callable[[], Sequence[float]]
    ) -> None:
        super().__init__(stats, SCORES + 2)
        self.inputs, self.booster, self.trust = stats.inputs, NumberBooster(stats, entity_store, efforts), 1.0

    def check(self) -> None:
        require(
            self.booster.window.held <= self.stats.labels
            and all(trees.outputs <= 1 for trees in self.booster.all_trees),
            "its boosted trees do not match its labels",
        )

    def equip(self, workspaces: Workspaces) -> None:
        self.booster.equip(workspaces)

    def allow(self, max_bytes: int) -> None:
        self.booster.allow(max_bytes)

    def restart(self) -> None:
        self.booster.restart()
        self.version, self.restarted_at = self.version + 1, self.inputs.records

    def take_over(self, old: Self, translation: Translation, spare_bytes: int) -> None:
        """Another model's scores and errors, which the waiting records carry, say nothing of this one's."""
        if (old.stats.labels, old.stats.origin) != (self.stats.labels, self.stats.origin):
            self.version, self.restarted_at = max(self.version, old.version) + 1, self.inputs.records

    @kernel
    def has_room(self) -> bool:
        return self.booster.has_room()

    @kernel
    def predict(self) -> None:
        """A late record is scored again only if the trees have changed since it came."""
        cached = self.cached
        if not self.row.is_late:
            cached[NUMBER] = self.inputs.records
        self.is_scored = cached[VERSION] != self.version
        if self.is_scored:
            cached[VERSION] = self.version
            self.booster.window.gather()
            for view in (OWN_FIELDS, ALL_INPUTS):
                cached[SCORES + view] = self.booster.estimate(view)
        own, rich = cached[SCORES + OWN_FIELDS], cached[SCORES + ALL_INPUTS]
        self.scores[OWN_FIELDS] = own = rich if np.isnan(own) else own
        self.scores[ALL_INPUTS] = own if np.isnan(rich) else own + self.trust * (rich - own)

    @inlined
    def lasting_mean(self) -> float:
        """The trees' own is weighted for delays."""
        booster = self.booster
        has_trees = booster.trees(OWN_FIELDS).count > 0
        return float(booster.means[booster.slots[OWN_FIELDS]] if has_trees else self.stats.means[LASTING])

    @inlined
    def is_outdated(self) -> bool:
        """Says whether the record was predicted by trees that have since been given up."""
        return bool(self.cached[NUMBER] < self.restarted_at)

    @inlined
    def pace(self) -> float:
        """Returns how fast the intervals may follow the labels. A burst of long durations says nothing."""
        return max(self.trust, LEAST_PACE)

    @inlined
    def _note_delay(self, delay: float) -> None:
        stats = self.stats
        surprise = (stats.label - stats.means[LASTING]) / stats.unit if stats.unit > 0 else 0.0
        most = MOST_RARE_SURPRISE if stats.are_mostly_equal else MOST_SURPRISE
        count, surprise = min(stats.taught, DELAY_HORIZON), min(max(surprise, -most), most)
        self.mean_delay += (delay - self.mean_delay) / count
        self.lag += ((delay - self.mean_delay) * surprise - self.lag) / count
        self.trust = 1 / (1 + (self.lag / LAG_AT_HALF_TRUST) * (self.lag / LAG_AT_HALF_TRUST))

    @kernel
    def learn(self) -> None:
        booster, number, records = self.booster, self.cached[NUMBER], self.inputs.records
        if self.stats.labels == 1:
            self.first_labelled_at = records
        if not self.stats.is_ready:
            return
        if np.isnan(number):  # It came before the first label, and such labels come roughly in order.
            number = min(self.stats.labels, self.first_labelled_at)
        self.delay = delay = max(records - number, 0.0)
        self._note_delay(delay)
        # The last `delay` records cannot yet have had such a label, so the first ones stand in for them.
        self.weight = 1 + (1 - self.trust) * EARLY_WEIGHT * (EARLY_WEIGHT * number < delay)
        booster.window.add(self.row.target - self.stats.origin, delay)
        for view in (OWN_FIELDS, ALL_INPUTS):
            if booster.needs_judging(view) and self.stats.unit > 0:
                estimate = self.cached[SCORES + view] if self.is_scored else booster.estimate(view)
                booster.judge_by(view, estimate, self.stats.label, self.stats.unit)
        draft = booster.slots[DRAFT]
        booster.advance()
        self.version += booster.slots[DRAFT] != draft

"""Refits the boosted trees by squared loss, to labels that are clipped and weighted for their delays.

Where long durations are known later than short ones, a window of labels holds too many short ones. A label
that took d records could only have come from a record at least d old, so its row weighs as many more as there
are younger records: these are inverse probability of censoring weights. The latest labels lean most, so all
that follows them is trusted less the more that a label's size delays it.
"""

from collections.abc import Callable

import numpy as np

from awoe.core.checks import Count, Flag, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, four, store
from awoe.core.compiled.state import Floats, Longs, State, integer, link, part, real, scratch
from awoe.core.features.entity_store import EntityStore
from awoe.core.features.inputs import InputVector
from awoe.core.learners.plus.refit.booster import ALL_INPUTS, DRAFT, OWN_FIELDS, Booster
from awoe.core.learners.plus.refit.fit import Fit
from awoe.core.learners.plus.refit.trees import Singles
from awoe.core.learners.regression.caching import CachingStage
from awoe.core.learners.regression.label_stats import LASTING, MARGIN, LabelStats
from awoe.core.learners.workspace import Workspaces

NUMBER, VERSION, SCORES = range(3)  # A record waits with these. Each view has a score.
ROW_HESSIAN = 0.5  # The grower's penalties are set for the log loss, whose rows have less than 1.
MOST_WEIGHT = 8
RICH_EFFORT = 0.5  # The trees on all inputs have several times the columns.
ROWS_PER_OUTLIER = 10_000
DELAY_HORIZON, MOST_SURPRISE = 5_000, 4.0
LAG_AT_HALF_TRUST = 100.0


class SquaredLoss(State):
    scale: float = real("scale")  # The grower wants gradients of about 1.

    def baseline(self, targets: Singles, weights: Singles) -> Floats:
        return np.zeros(1)  # `NumberBooster` sets it, once it has weighed the rows.

    @kernel
    def differentiate(self, fit: Fit) -> None:
        for row in range(fit.rows):
            gradient = (fit.targets[row] - fit.scores[row]) / self.scale
            store(four(gradient, 0, 0, 1) * fit.weights[row], fit.grower.sums, row, 0)

    @kernel
    def fit_leaf(self, fit: Fit, leaf: int, values: Singles) -> None:
        values[0] = fit.rate * self.scale * fit.grower.newton_step(leaf)


class NumberBooster(Booster):
    """In place of a weight, the window keeps each label's delay in records."""

    loss: SquaredLoss = part(SquaredLoss, "loss")

    def __init__(
        self, stats: LabelStats, entity_store: EntityStore, efforts: Callable[[], list[float]]
    ) -> None:
        super().__init__(stats.inputs, entity_store, loss := SquaredLoss(), efforts)
        self.loss, self._stats = loss, stats

    def restart(self) -> None:
        self._end_fit()
        self.window.keep_rows(self.window.latest(0))
        for trees in self.all_trees:
            trees.clear()
        self.labels = self.review_at = self.fitted_at[:] = 0

    def _prepare(self, places: Longs, columns: Longs, count: int, leaves: int) -> None:
        super()._prepare(places, columns, count, leaves)
        if not (rows := self.fit.rows):
            return
        targets, delays = (
            one[places].astype(np.float64) for one in (self.window.targets, self.window.weights)
        )
        ends = 2 + rows // ROWS_PER_OUTLIER
        low, high = np.sort(targets)[[ends, -1 - ends]]
        targets = targets.clip(low - MARGIN * (high - low), high + MARGIN * (high - low))
        records = self.window.inputs.records
        span = max(records * rows / self._stats.labels, 1)  # The rows' labels came during so many records.
        weights = span / np.clip(records - delays, span / MOST_WEIGHT, span)
        weights /= weights.mean()
        mean = self.all_trees[self.slots[DRAFT]].baseline[0] = self.fit.scores[:rows] = (
            weights * targets
        ).mean()
        self.fit.targets[:rows], self.fit.weights[:rows] = targets, ROW_HESSIAN * weights
        self.loss.scale = abs(targets - mean).mean() or 1.0


class NumberRefit(CachingStage):
    inputs: InputVector = link(InputVector)
    booster: NumberBooster = part(NumberBooster, "")
    version: Count = integer("version")  # It changes whenever the trees do.
    first_labelled_at: Count = integer("first_labelled_at")  # So many records came before the first label.
    mean_delay: float = real("mean_delay")
    lag: float = real("lag")  # This is the covariance of a label's delay in records with its size in units.
    trust: float = real("trust")  # From 0 to 1, it says how fair a sample the latest labels are.
    is_stale: Flag = integer("is_stale")  # The stream has changed so much that the window must start anew.

    scores: Floats = scratch(np.float64, WIDTH)  # Each view has one, which is NaN while it has no trees.
    score: Floats = scratch(np.float64, WIDTH)

    def __init__(self, stats: LabelStats, entity_store: EntityStore) -> None:
        super().__init__(stats, SCORES + 2)
        self.trust = 1.0
        self.inputs, self.booster = stats.inputs, NumberBooster(stats, entity_store, self._efforts)

    def check(self) -> None:
        require(
            self.booster.window.held <= self.stats.labels
            and all(trees.outputs <= 1 for trees in self.booster.all_trees),
            "its boosted trees do not match its labels",
        )

    def _efforts(self) -> list[float]:
        return [1.0, RICH_EFFORT * self.trust]

    def equip(self, workspaces: Workspaces) -> None:
        self.booster.equip(workspaces)

    def allow(self, max_bytes: int) -> None:
        self.booster.allow(max_bytes)

    def restart(self) -> None:
        self.booster.restart()
        self.version, self.is_stale = self.version + 1, False

    def make_room(self, spare_bytes: int) -> dict[str, int]:
        if self.is_stale:
            self.restart()
        return {}

    @kernel
    def has_room(self) -> bool:
        return not self.is_stale and self.booster.has_room()

    @kernel
    def predict(self) -> None:
        """A late record is scored again only if the trees have changed since it came."""
        cached = self.cached
        if not self.row.is_late:
            cached[NUMBER] = self.inputs.records
        if cached[VERSION] != self.version:
            cached[VERSION] = self.version
            self.booster.window.gather()
            for view in (OWN_FIELDS, ALL_INPUTS):
                cached[SCORES + view] = self.score[0] if self.booster.score(view, self.score) else np.nan
        own, rich = cached[SCORES + OWN_FIELDS], cached[SCORES + ALL_INPUTS]
        self.scores[OWN_FIELDS] = rich if np.isnan(own) else own
        own = self.scores[OWN_FIELDS]
        self.scores[ALL_INPUTS] = own if np.isnan(rich) else own + self.trust * (rich - own)

    @inlined
    def lasting_mean(self) -> float:
        """The trees' own is weighted for delays."""
        trees = self.booster.trees(OWN_FIELDS)
        return float(trees.baseline[0] if trees.count else self.stats.means[LASTING])

    @inlined
    def _note_delay(self, delay: float) -> None:
        stats = self.stats
        surprise = (stats.label - stats.means[LASTING]) / stats.unit if stats.unit > 0 else 0.0
        count, surprise = min(stats.taught, DELAY_HORIZON), min(max(surprise, -MOST_SURPRISE), MOST_SURPRISE)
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
        delay = max(records - number, 0.0)
        self._note_delay(delay)
        booster.window.add(self.row.target - self.stats.origin, delay)
        draft = booster.slots[DRAFT]
        booster.advance(booster.loss)
        self.version += booster.slots[DRAFT] != draft

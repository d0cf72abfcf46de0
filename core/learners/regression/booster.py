"""Fits the boosted trees to numbers, which are clipped, and weighted for their delays.

Labels of one sign that vary widely, as prices, counts and durations do, are fitted by Tweedie's loss with a
logarithmic link. Effects then multiply, and the estimate is still the mean. Others get the squared loss.

Where long durations are known later than short ones, a window of labels holds too many short ones. A label
that took d records could only have come from a record at least d old, so its row weighs as many more as there
are younger records. These are inverse probability of censoring weights.
"""

from collections.abc import Callable, Sequence

import numpy as np

from awoe.core.checks import Flag, Flags
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, four, lanes, store, total
from awoe.core.compiled.maths import exp
from awoe.core.compiled.state import Floats, Ints, Longs, State, array, integer, part, scratch
from awoe.core.features.entity_store import EntityStore
from awoe.core.learners.plus.refit.booster import DRAFT, Booster
from awoe.core.learners.plus.refit.fit import Fit
from awoe.core.learners.plus.refit.trees import Singles
from awoe.core.learners.regression.label_stats import MARGIN, LabelStats

ROW_HESSIAN = 0.5  # The grower's penalties are set for the log loss, whose rows have less than 1.
MOST_WEIGHT, MOST_LOSS = 8, 25.0
ROWS_PER_OUTLIER = 10_000
LEAST_VARIATION = 0.2  # The link is logarithmic if labels lie so far from their mean, as a share of it.


class NumberLoss(State):
    """Targets are distances from their mean, in a unit. For the logarithmic link that unit is the mean."""

    is_logarithmic: Flag = integer("is_logarithmic")

    def baseline(self, targets: Singles, weights: Singles) -> Floats:
        return np.zeros(1)

    @kernel
    def differentiate(self, fit: Fit) -> None:
        for row in range(fit.rows):
            if self.is_logarithmic:  # The variance is taken to grow as the mean to the power of 1.5.
                root = exp(lanes(fit.scores[row] / 2))
                sums = (1 + fit.targets[row]) / root * four(1, 0, 0, 0.5) + root * four(-1, 0, 0, 0.5)
            else:
                sums = four(fit.targets[row] - fit.scores[row], 0, 0, 1)
            store(sums * fit.weights[row], fit.grower.sums, row, 0)

    @kernel
    def fit_leaf(self, fit: Fit, leaf: int, values: Singles) -> None:
        values[0] = fit.rate * fit.grower.newton_step(leaf)


class NumberBooster(Booster):
    """In place of a weight, the window keeps each label's delay in records."""

    loss: NumberLoss = part(NumberLoss, "loss")
    # Each slot's trees have these three.
    means: Floats = array(np.float64, DRAFT + 1, saved="means")
    units: Floats = array(np.float64, DRAFT + 1, saved="units")
    are_logarithmic: Flags[Ints] = array(np.int32, DRAFT + 1, saved="are_logarithmic")
    scores: Floats = scratch(np.float64, WIDTH)

    def __init__(
        self, stats: LabelStats, entity_store: EntityStore, efforts: Callable[[], Sequence[float]]
    ) -> None:
        super().__init__(stats.inputs, entity_store, loss := NumberLoss(), efforts)
        self.loss, self._stats = loss, stats

    def restart(self) -> None:
        self._end_fit()
        self.window.keep_rows(self.window.latest(0))
        for trees in self.all_trees:
            trees.clear()
        self.labels = self.review_at = self.fitted_at[:] = self.verdicts[:] = 0

    def _prepare(self, places: Longs, columns: Longs, count: int, leaves: int) -> None:
        super()._prepare(places, columns, count, leaves)
        if not (rows := self.fit.rows):
            return
        origin, weights = self._stats.origin, self._censoring_weights(places)
        labels = self._clipped_labels(places)
        mean = (weights * labels).mean()
        spread, lowest, highest = abs(labels - mean).mean(), labels.min() + origin, labels.max() + origin
        has_one_sign = min(-lowest, highest) <= 1e-6 * spread  # The window's float32 may round 0 either way.
        is_logarithmic = bool(has_one_sign and spread > LEAST_VARIATION * abs(mean + origin) > 0)
        unit, slot = mean + origin if is_logarithmic else spread or 1.0, self.slots[DRAFT]
        self.means[slot], self.units[slot] = mean, unit
        self.are_logarithmic[slot] = self.loss.is_logarithmic = is_logarithmic
        self.fit.targets[:rows] = np.maximum((labels - mean) / unit, -1 if is_logarithmic else -np.inf)
        self.fit.weights[:rows] = ROW_HESSIAN * weights

    def _clipped_labels(self, places: Longs) -> Floats:
        """A label also keeps to the sign that nearly all have."""
        labels, zero = self.window.targets[places].astype(np.float64), -self._stats.origin
        outliers = 2 + len(labels) // ROWS_PER_OUTLIER
        low, high = np.sort(labels)[[outliers, -1 - outliers]]
        margin = MARGIN * (high - low)
        floor, ceiling = low - margin, high + margin
        if low >= np.float32(zero):
            floor = max(floor, zero)
        elif high <= np.float32(zero):
            ceiling = min(ceiling, zero)
        return np.clip(labels, floor, ceiling)

    def _censoring_weights(self, places: Longs) -> Floats:
        records = self.window.inputs.records
        span = max(records * len(places) / self._stats.labels, 1)  # The labels came during so many records.
        old_enough = records - self.window.weights[places].astype(np.float64)
        weights = span / np.clip(old_enough, span / MOST_WEIGHT, span)
        return weights / float(weights.mean())

    @inlined
    def estimate(self, view: int) -> float:
        """Returns the label of the record that `window.gather` took, less the origin. It may be NaN."""
        return self._label_of_score(view) if self.score(view, self.scores) else np.nan

    @kernel
    def _label_of_score(self, view: int) -> float:
        slot, score = self.slots[view], self.scores[0]
        distance = total(exp(lanes(score))) / WIDTH - 1 if self.are_logarithmic[slot] else score
        return float(self.means[slot] + self.units[slot] * distance)

    @kernel
    def judge_by(self, view: int, label: float, unit: float) -> None:
        """The loss is the squared error in the unit, up to a bound. The record is `window.gather`'s."""
        error, trees = (label - self.estimate(view)) / unit, self.trees(view)
        trees.sum_leaves(2 * trees.count // 3, self.scores)
        earlier = (label - self._label_of_score(view)) / unit
        self.judge(view, min(error * error, MOST_LOSS), min(earlier * earlier, MOST_LOSS))

"""Fits the boosted trees to numbers, which are clipped, and weighted for their delays.

Labels of one sign that vary widely, as prices, counts and durations do, are fitted by Tweedie's loss with a
logarithmic link. Effects then multiply, and the estimate is still the mean. Others get the squared loss.

Where long durations are known later than short ones, a window of labels holds too many short ones. A label
that took d records could only have come from a record at least d old, so its row weighs as many more as there
are younger records. These are inverse probability of censoring weights.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from awoe.core.checks import Flag, Flags
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Mask
from awoe.core.compiled.lanes import WIDTH, lanes, total
from awoe.core.compiled.maths import exp
from awoe.core.compiled.state import Floats, Ints, Longs, State, array, integer, part, scratch
from awoe.core.features.entity_store import EntityStore
from awoe.core.learners.plus.refit.booster import DRAFT, OWN_FIELDS, Booster
from awoe.core.learners.plus.refit.fit import Fit, four_from
from awoe.core.learners.plus.refit.grower import MOST_LEAVES
from awoe.core.learners.plus.refit.trees import Singles
from awoe.core.learners.regression.label_stats import MARGIN, LabelStats

ROW_HESSIAN = 0.5  # The grower's penalties are set for the log loss, whose rows have less than 1.
MOST_WEIGHT, MOST_LOSS = 8, 25.0
# A label is telling unless it is the median, as the zeros among rare amounts are.
LABELS_PER_OUTLIER, TELLING_PER_TREE = 10_000, 6  # These count telling labels.
FULL_TELLING = 1 / 8  # Where fewer are telling, the rows weigh less and the trees are smaller.
CHANCE_LIFT = 4.0  # Chance may gather them so many times more densely in some bins.
MOST_RATE = 0.4
FULL_LABELS, LEAST_MATURITY = 40_000, 0.5
RICH_SIZE = 2.0  # The trees on all inputs have so many times the leaves that they have for classes.
DRAWN_FIELDS, LEAST_CHANCE = 10, 0.5  # Of many columns a tree draws about so many, but at least this share.
LEAST_VARIATION = 0.2  # The link is logarithmic if labels lie so far from their mean, as a share of it.


class NumberLoss(State):
    """Targets are distances from their mean, in a unit. For the logarithmic link that unit is the mean."""

    is_logarithmic: Flag = integer("is_logarithmic")

    def baseline(self, targets: Singles, weights: Singles) -> Floats:
        return np.zeros(1)

    @kernel
    def differentiate(self, fit: Fit) -> None:
        for at in range(0, fit.rows, WIDTH):
            scores, targets = four_from(fit.scores, at), four_from(fit.targets, at)
            gradients, hessians = targets - scores, lanes(1.0)
            if self.is_logarithmic:  # The variance is taken to grow as the mean to the power of 1.5.
                roots = exp(scores / 2)
                ratios = (1 + targets) / roots
                gradients, hessians = ratios - roots, ratios * 0.5 + roots * 0.5
            fit.note_sums(at, gradients, hessians)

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

    def maturity(self) -> float:
        return min(max(self.labels / FULL_LABELS, LEAST_MATURITY), 1.0)

    def _start_fit(self, effort: float, spare_bytes: int) -> None:
        """A small window is soon outgrown, so its fits gain more from being frequent than from many trees."""
        self._least_rate = 0.0
        super()._start_fit(effort * math.sqrt(self.maturity()), spare_bytes)
        self.fit.rate = max(self.fit.rate, self._least_rate)

    def _prepare(self, places: Longs, columns: Longs, count: int, leaves: int) -> None:
        rows, targets = len(places), self.window.targets[places]
        is_telling = targets != np.partition(targets, rows // 2)[rows // 2]
        telling = int(np.count_nonzero(is_telling))
        evidence = self._plan_trees(places, columns, count, leaves, telling)
        if not self.fit.rows:
            return
        if evidence < 1 and (lift := self._lift(is_telling)) > CHANCE_LIFT:
            evidence = self._plan_trees(places, columns, count, leaves, int(telling * lift / CHANCE_LIFT))
            self._reach_for(lift)
        else:
            chance = max(DRAWN_FIELDS / self.fit.columns, LEAST_CHANCE)
            self.fit.most_chance = min(self.fit.most_chance, chance)
        origin, weights = self._stats.origin, self._censoring_weights(places)
        labels = self._clipped_labels(targets.astype(np.float64), 2 + telling // LABELS_PER_OUTLIER)
        mean = (weights * labels).mean()
        spread, lowest, highest = abs(labels - mean).mean(), labels.min() + origin, labels.max() + origin
        has_one_sign = min(-lowest, highest) <= 1e-6 * spread  # The window's float32 may round 0 either way.
        is_logarithmic = bool(has_one_sign and spread > LEAST_VARIATION * abs(mean + origin) > 0)
        unit, slot = mean + origin if is_logarithmic else spread or 1.0, self.slots[DRAFT]
        self.means[slot], self.units[slot] = mean, unit
        self.are_logarithmic[slot] = self.loss.is_logarithmic = is_logarithmic
        self.fit.targets[:rows] = np.maximum((labels - mean) / unit, -1 if is_logarithmic else -np.inf)
        self.fit.weights[:rows] = ROW_HESSIAN * evidence * weights

    def _plan_trees(self, places: Longs, columns: Longs, count: int, leaves: int, telling: int) -> float:
        """Plans as many trees and leaves as so many telling labels support. Returns a row's evidence."""
        evidence = min(telling / (FULL_TELLING * len(places)), 1)
        size = math.sqrt(evidence) * (math.sqrt(self.maturity()) if self.view == OWN_FIELDS else RICH_SIZE)
        leaves = min(max(int(leaves * size), 2), MOST_LEAVES)
        super()._prepare(places, columns, min(count, 1 + telling // TELLING_PER_TREE), leaves)
        return evidence

    def _lift(self, is_telling: Mask) -> float:
        """Returns how many times commoner telling labels are in their own bins, in the best column.

        Where a field picks them out they are not rare, and the trees must be many to part them from the rest.
        Two in a bin may be chance, and do not count.
        """
        rows, most = self.fit.rows, 0.0
        for bins in self.fit.bins[: self.fit.columns * rows].reshape(-1, rows):
            hits = np.bincount(bins[is_telling])
            sizes = np.maximum(np.bincount(bins)[: len(hits)], 1)
            most = max(most, float((hits * np.maximum(hits - 2, 0) / sizes).sum()))
        return most * rows / max(int(np.count_nonzero(is_telling)), 1) ** 2

    def _reach_for(self, lift: float) -> None:
        """Lets the trees rise so many times above the mean, and split on the column that leads there."""
        fit = self.fit
        self._least_rate = min(int(lift).bit_length() / self.all_trees[self.slots[DRAFT]].planned, MOST_RATE)
        fit.most_chance = 1.0  # A tree without that column would pick the labels out by chance values.
        if 2 * fit.spare_draws >= fit.columns:  # The grower has room for all columns.
            fit.least_chance = 1.0

    def _clipped_labels(self, labels: Floats, outliers: int) -> Floats:
        """Each end's margin goes by its own tail. A label also keeps to the sign that nearly all have."""
        zero = -self._stats.origin
        low, median, high = np.sort(labels)[[outliers, len(labels) // 2, -1 - outliers]]
        floor, ceiling = low - MARGIN * (median - low), high + MARGIN * (high - median)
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
    def judge_by(self, view: int, estimate: float, label: float, unit: float) -> None:
        """The loss is the squared error in the unit, up to a bound. The view last gave `estimate`."""
        error, trees = (label - estimate) / unit, self.trees(view)
        trees.sum_leaves(2 * trees.count // 3, self.scores)
        earlier = (label - self._label_of_score(view)) / unit
        self.judge(view, min(error * error, MOST_LOSS), min(earlier * earlier, MOST_LOSS))

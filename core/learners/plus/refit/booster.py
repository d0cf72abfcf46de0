"""Refits boosted trees to a window of labelled rows, for any loss.

There are two *views* of the window, each with its own trees. One has the record's own fields, with splits on
sets of categories. The other has all inputs, where a category is known by its statistics. Each fails on some
tables: the first cannot follow a stream, and the second overfits days whose labels are alike.

Python starts a fit, one at a time, and a second thread grows its trees. A view's old trees predict for a
fixed count of labels more, so no prediction depends on a clock. One waits only if labels outrun the thread.

Noisy labels call for small trees and clean ones for large trees, so each view has a *capacity*. It rises if
the last third of the view's trees lowered the loss on labels that came after their fit, and otherwise falls.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from awoe.core.checks import Checked, Count, Counts, Index, Range, require
from awoe.core.compiled.jit import inlined, kernel, specialise
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import padded
from awoe.core.compiled.state import Floats, Ints, Longs, Sizes, State, array, integer, part
from awoe.core.features.entity_store import EntityStore
from awoe.core.features.inputs import InputVector
from awoe.core.learners.plus.refit.binning import choose_bins, choose_edges, fill_bins, sampled
from awoe.core.learners.plus.refit.fit import Fit, Loss
from awoe.core.learners.plus.refit.grower import MOST_CANDIDATES, MOST_CELLS, MOST_LEAVES, MOST_ROWS, Grower
from awoe.core.learners.plus.refit.growing import Growing, grow_trees
from awoe.core.learners.plus.refit.schedule import LEAST_PERIOD, MOST_PERIOD, due, spread
from awoe.core.learners.plus.refit.trees import GONE, MOST_BINS, SET, Trees
from awoe.core.learners.plus.refit.window import Window
from awoe.core.learners.workspace import Workspaces


class View(NamedTuple):
    rate: float
    column_share: float
    leaf_share: float  # A tree has this many leaves for each unit of the square root of the rows.
    usual_leaves: float  # It has no more than this, unless its capacity says so.


OWN_FIELDS, ALL_INPUTS, DRAFT = range(3)
VIEWS = View(0.15, 0.8, 1 / 5, math.inf), View(0.1, 0.5, 1 / 12, 16)
TREES, ROWS_PER_TREE, LEAST_ROWS = 100, 8, 32
MOST_SCORES, MOST_VALUES = 1 << 21, 1 << 24  # So many classes or columns get fewer rows.
PENALTY = 30.0
LEAST_CAPACITY, MOST_CAPACITY = -0.5, 2.0
WANTED_GAIN, GAIN_PER_CAPACITY = 0.004, 0.04  # These are shares of the loss that the last third saves.
JUDGING_ROWS, IMAGINED_LOSS = 4_096, 50.0
ROWS, LOSS, GAIN = range(3)
LEAST_EFFORT = 1 / 16
LEAST_THREAD_ROWS = 1_024  # A smaller fit is quick, and among many keys its copy would only take memory.
NEVER = 1 << 62


class Booster(State):
    window: Window = part(Window, "window")
    fit: Fit = part(Fit, "fit")
    first: Trees = part(Trees, "trees_0")
    second: Trees = part(Trees, "trees_1")
    third: Trees = part(Trees, "trees_2")
    # They say which of the three sets of trees each view has, and which is the draft that is being fitted.
    slots: Checked[Ints] = array(np.int32, 3, saved="slots")
    labels: Count = integer("labels")
    # The view's last fit began then.
    fitted_at: Counts[Longs] = array(np.int64, len(VIEWS), saved="fitted_at")
    view: Annotated[int, Index(len(VIEWS))] = integer("view")  # It is being fitted, if `fit` has rows.
    review_at: Annotated[int, Range(0, NEVER)] = integer("review_at")
    spread: Count = integer("spread")  # The new trees take over so many labels after the fit began.
    tend_at: int = integer(saved=False)  # The fit needs Python again at this count of labels.
    capacities: Floats = array(np.float64, len(VIEWS), saved="capacities")
    verdicts: Floats = array(np.float64, len(VIEWS), 3, saved="verdicts")  # These sum what `judge` was told.

    def __init__(
        self,
        inputs: InputVector,
        entity_store: EntityStore,
        loss: Loss,
        efforts: Callable[[], Sequence[float]],
    ) -> None:
        """`efforts` gives each view's, from 0 to 1, and must depend on saved state alone.

        With less effort a view is fitted less often, to fewer rows, and with fewer trees.
        """
        super().__init__()
        self.window, self.fit, self._loss, self._efforts = Window(inputs, entity_store), Fit(), loss, efforts
        self.first, self.second, self.third = self.all_trees = Trees(), Trees(), Trees()
        self.slots[:], self.review_at = range(3), LEAST_PERIOD
        self._growing: Growing | None = None

    def kernels(self) -> list[tuple[Any, ...]]:
        """Returns the kernels that it calls from Python, each with examples of its arguments."""
        return [
            (grow_trees, self.fit, self.first, self._loss),
            (fill_bins, self.fit, self.first, self.window),
            (choose_edges, np.zeros(1, np.float32), np.zeros(1), np.zeros(1, np.float32)),
        ]

    def equip(self, workspaces: Workspaces) -> None:
        self._grower = workspaces.get(Grower)
        for entry in self.kernels():  # So the first fit waits for no compiler.
            specialise(*entry)

    def allow(self, max_bytes: int) -> None:
        self.window.max_bytes = max_bytes

    def lengths(self, schema: Sizes) -> Sizes:
        first, second, third = (trees.sizes() for trees in self.all_trees)
        return {axis: max(size, second[axis], third[axis]) for axis, size in first.items()}

    def check(self) -> None:
        require(sorted(self.slots) == [0, 1, 2], "its views share their trees")
        require(Range(LEAST_CAPACITY, MOST_CAPACITY).covers(self.capacities), "its trees have no such size")
        fit, draft = self.fit, self.all_trees[self.slots[DRAFT]]
        if self.review_at != NEVER:
            return require(fit.rows or not draft.columns, "it has new trees, and no fit")
        bins = fit.bins[: fit.columns * fit.rows].reshape(fit.columns, fit.rows)
        return require(
            fit.rows
            and draft.planned
            and draft.most_leaves <= MOST_LEAVES
            and (fit.columns, fit.outputs) == (draft.columns, draft.outputs)
            and (bins.max(axis=1) < draft.bins[: fit.columns]).all()
            and (fit.outputs == 1 or Index(fit.outputs).covers(fit.targets[: fit.rows])),
            "its fit does not match its new trees",
        )

    def free(self, kept: Kept) -> None:
        """The trees take a dropped column as missing, which it already was if its field had stopped."""
        for trees in self.all_trees:
            sources = trees.sources[: trees.columns]
            sources[:] = np.where(sources == GONE, GONE, kept.codes("window_columns")[sources])
        if self.window.has_lost_values:
            self.start_over()

    def start_over(self) -> None:
        """Gives up the fit in progress, and makes both views due at once."""
        self._end_fit()
        self.fitted_at[:], self.review_at = 0, self.labels

    def make_room(self, spare_bytes: int) -> Sizes:
        if self.labels >= self.review_at:
            self._review(spare_bytes)
        self._tend_fit()
        return self.lengths({})

    def _review(self, spare_bytes: int) -> None:
        """Clears up after a fit, and starts the next if one is due."""
        self._end_fit()
        efforts = np.clip(np.nan_to_num(self._efforts()), LEAST_EFFORT, 1)
        self.window.most_rows = int(MOST_ROWS * efforts.max())
        due_at = np.array([due(view, int(at), efforts[view]) for view, at in enumerate(self.fitted_at)])
        self.view = int(due_at.argmin())
        self.review_at = min(
            int(due_at[self.view]), self.labels + min(max(self.labels // 2, LEAST_PERIOD), MOST_PERIOD // 4)
        )
        if self.review_at <= self.labels:
            self.fitted_at[self.view] = self.labels
            self._adapt_capacity()
            self._start_fit(float(efforts[self.view]), spare_bytes)
            self.spread = spread(self.labels, self.fit.rows)
            self.review_at = NEVER if self.fit.rows else self.labels + 1

    def _tend_fit(self) -> None:
        """The trees are fetched before the fit's last label, so that a question just after it gets them."""
        draft, self.tend_at = self.all_trees[self.slots[DRAFT]], NEVER
        if self.review_at != NEVER or draft.count == draft.planned:
            return
        parts, due_at = (self.fit, draft, self._loss), int(self.fitted_at[self.view]) + self.spread - 1
        if self.labels < due_at:
            self.tend_at = due_at
            if not self._growing and self.fit.rows >= LEAST_THREAD_ROWS:
                self._growing = Growing(*parts)
                self._growing.start()
            return
        growing = self._growing if self._growing and self._growing.is_for(*parts) else Growing(*parts)
        growing.finish(self._grower)
        growing.copy_to(draft)

    def _adapt_capacity(self) -> None:
        _, loss, gain = self.verdicts[self.view].tolist()
        surplus = (gain - WANTED_GAIN * loss) / (abs(loss) + IMAGINED_LOSS)
        capacity = self.capacities[self.view] + np.clip(np.nan_to_num(surplus / GAIN_PER_CAPACITY), -0.5, 1)
        self.capacities[self.view] = np.clip(capacity, LEAST_CAPACITY, MOST_CAPACITY)

    def _end_fit(self) -> None:
        self._growing = None
        if self.fit.rows:
            self.fit.rows = self.fit.columns = 0
            self.all_trees[self.slots[DRAFT]].clear()

    def _start_fit(self, effort: float, spare_bytes: int) -> None:
        """Leaves `fit` without rows if there are too few, or if no column tells them apart."""
        window, view = self.window, VIEWS[self.view]
        is_seen = window.is_field[: window.columns] if self.view == OWN_FIELDS else ~window.is_category()
        columns = np.flatnonzero(is_seen)
        places = window.latest(min(window.held, int(MOST_ROWS * effort)))
        outputs = (
            len(self._loss.baseline(window.targets[places], window.weights[places])) if len(places) else 1
        )
        places = places[-min(MOST_SCORES // outputs, MOST_VALUES // max(len(columns), 1)) :]
        capacity = float(self.capacities[self.view])
        size = 1 + capacity * (0.45 + capacity / 8)  # It is about 1.5 to that power, alike on every machine.
        while len(places) >= LEAST_ROWS:
            count = min(round(TREES * math.sqrt(effort)), len(places) // ROWS_PER_TREE)
            usual = min(math.sqrt(len(places)) * view.leaf_share, view.usual_leaves)
            leaves = min(max(int(usual * size), 2), MOST_LEAVES)
            sizes = count, leaves, outputs, len(columns), min(len(places), MOST_BINS)
            if 2 * self._added_bytes(len(places), *sizes) <= spare_bytes:
                self._prepare(places, columns, count, leaves)
                self.fit.rate = view.rate * (1 + capacity / 6) / math.sqrt(math.sqrt(effort))
                self.fit.penalty = PENALTY / (size * size)
                return
            places = places[len(places) // 4 :]

    def _added_bytes(self, rows: int, count: int, leaves: int, outputs: int, columns: int, bins: int) -> int:
        """Returns no less than a fit of these sizes would add to the model."""

        def of_trees(sizes: Sequence[int]) -> int:
            count, leaves, node, outputs, columns, bins = sizes
            return 3 * (count * leaves * (2 * node + 4 * outputs) + columns * (4 * bins + 9) + 8 * outputs)

        old = list(self.lengths({}).values())
        new = list(map(max, old, (count, leaves, SET + MOST_BINS // 16, outputs, columns, bins)))
        return of_trees(new) - of_trees(old) + rows * (columns + 4 * outputs + 8) + 16 * columns

    def _prepare(self, places: Longs, columns: Longs, count: int, leaves: int) -> None:
        window, fit, trees = self.window, self.fit, self.all_trees[self.slots[DRAFT]]
        sample, is_category = sampled(places, len(columns)), window.is_category()[columns]
        values = window.read(sample, columns)
        edges, bins = choose_bins(values, is_category, window.targets[sample])
        used = np.flatnonzero((bins > 2) | (bins == 2) & (is_category | np.isnan(values).any(axis=1)))
        if not len(used):
            return
        targets, weights = window.targets[places], window.weights[places]
        baseline = self._loss.baseline(targets, weights)
        trees.planned, trees.most_leaves, trees.most_bins = count, leaves, edges.shape[1]
        fit.rows, fit.seed = len(places), self.view
        trees.columns, trees.outputs = fit.columns, fit.outputs = len(used), len(baseline)
        for state, sizes in ((trees, trees.sizes()), (fit, fit.lengths({}))):
            state.grow({axis: padded(size) for axis, size in sizes.items()})
        trees.sources[: len(used)], trees.is_category[: len(used)] = columns[used], is_category[used]
        trees.bins[: len(used)], trees.edges[: len(used), : edges.shape[1]] = bins[used], edges[used]
        trees.baseline[: len(baseline)] = baseline
        fit.salts[: len(used)] = window.salts()[columns[used]]
        fit.targets[: fit.rows], fit.weights[: fit.rows] = targets, weights
        fill_bins(fit, trees, window)
        room = 0.9 * min(MOST_CANDIDATES / len(used), MOST_CELLS / bins[used].sum())
        fit.most_chance = VIEWS[self.view].column_share
        fit.least_chance = fit.most_chance if room >= fit.most_chance else room / 2
        fit.spare_draws = room / 2 * len(used)

    @inlined
    def trees(self, view: int) -> Trees:
        slot = self.slots[view]
        return self.first if slot == 0 else self.second if slot == 1 else self.third

    @inlined
    def has_room(self) -> bool:
        window, is_quiet = self.window, self.labels < min(self.review_at, self.tend_at)
        return is_quiet and window.head < window.size and not window.needs_columns

    @inlined
    def score(self, view: int, scores: Floats) -> int:
        """Scores the record that `window.gather` took. Returns the number of outputs, or 0 without trees."""
        trees = self.trees(view)
        trees.score(self.window.values, scores)
        return trees.outputs

    @inlined
    def needs_judging(self, view: int) -> bool:
        return bool(self.trees(view).count > 0 and self.verdicts[view, ROWS] < JUDGING_ROWS)

    @inlined
    def judge(self, view: int, loss: float, earlier_loss: float) -> None:
        """Takes a new label's loss by all of a view's trees, and by the first two thirds of them."""
        self.verdicts[view, ROWS] += 1
        self.verdicts[view, LOSS] += loss
        self.verdicts[view, GAIN] += earlier_loss - loss

    @kernel
    def advance(self) -> None:
        """Counts a label, whether the window took its row or not, and puts finished trees to use."""
        self.labels += 1
        if self.review_at == NEVER and self.trees(DRAFT).count == self.trees(DRAFT).planned:
            self.slots[self.view], self.slots[DRAFT] = self.slots[DRAFT], self.slots[self.view]
            self.review_at = self.labels
            for measure in (ROWS, LOSS, GAIN):
                self.verdicts[self.view, measure] = 0

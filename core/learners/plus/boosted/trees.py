"""Boosted trees stand in a ring. Now and then the oldest few are refitted to what the rest miss.

They are fitted to a sample of the latest rows. A row that was predicted well is seldom kept, and weighs the
more for it, so that a rare class is well represented and an easy stream costs little.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import WIDTH, greatest, least, load, store
from awoe.core.compiled.maths import TINY, log, scramble, softmax
from awoe.core.compiled.state import Floats, Ints, Sizes, array, integer, link, scratch
from awoe.core.features.inputs import InputVector
from awoe.core.learners.plus.boosted.grower import CANDIDATES, DEPTH, LEAVES, Grower
from awoe.core.learners.plus.boosted.sample import MOST_ROWS, MOST_SCORES, Singles
from awoe.core.learners.plus.expert import Expert, ExpertOutput
from awoe.core.learners.workspace import Workspaces

FIRST_KEPT, MOST_KEPT, MOST_KEPT_BYTES = 32, 32_768, 8 << 20
MOST_TREES, KEPT_PER_TREE = 64, 16
LARGEST = 1e38  # A float32 holds this. A missing value lies below all others.
LEAST_KEPT_SHARE, KEPT_PER_MISS = 0.05, 8
LEAN = 0.5  # The newest rows are drawn up to four times as often as the oldest.
GROUP = 4  # This many trees are fitted to one sample.
LEAST_PERIOD, MOST_PERIOD, GROWTH_PER_PERIOD = 64, 800, 1 / 8  # These count rows that were kept.
MOST_PERIOD_IN_LABELS = 4_000
# Where the stack does most of the work, the periods are up to so many times as long.
MOST_EASE, BUSY_STACK_SHARE, IDLE_STACK_SHARE = 8, 0.3, 0.6
RATE, MOST_STEP = 0.15, 4.0
PENALTY = 100  # Each leaf imagines this many rows, in a sample of at least `PENALISED_ROWS`.
PENALISED_ROWS = 1_024
LATEST_ROWS = 256  # These rows tell how records fall on either side of a test whose input is dropped.


class BoostedTrees(Expert):
    inputs: InputVector = link(InputVector)
    grower: Grower = link(Grower)

    labels: int = integer("labels")
    size: int = integer("size")  # The ring holds this many rows.
    head: int = integer("head")
    held: int = integer("held")
    kept: int = integer("kept")  # This counts all rows that were ever kept.
    rows: Singles = array(np.float32, "kept_rows", "inputs", fill=-2 * LARGEST, saved="rows")
    row_labels: Ints = array(np.int32, "kept_rows", saved="row_labels", holds="classes")
    row_weights: Singles = array(np.float32, "kept_rows", saved="row_weights")

    fitted_at_kept: int = integer("fitted_at_kept")
    fitted_at_label: int = integer("fitted_at_label")
    planted: int = integer("planted")
    oldest: int = integer("oldest")
    priors: Floats = array(np.float64, "classes", saved="priors")
    columns: Ints = array(np.int32, "boosted_trees", DEPTH, saved="columns", holds="inputs")
    edges: Singles = array(np.float32, "boosted_trees", DEPTH, saved="edges")
    outputs: Floats = array(np.float64, "boosted_trees", LEAVES, "classes", saved="outputs")

    values: Singles = scratch(np.float32, "inputs")
    leaves: np.ndarray = scratch(np.uint32, "boosted_trees")
    scores: Floats = scratch(np.float64, "classes")

    def __init__(self, learner: Any) -> None:
        super().__init__(learner, ExpertOutput("boosted trees", 0.25, False))
        self.inputs, self.size = learner.inputs, FIRST_KEPT
        self.doubling_bytes = 0

    def _axes(self, size: int) -> Sizes:
        return {"kept_rows": size, "boosted_trees": min(size // KEPT_PER_TREE, MOST_TREES)}

    def lengths(self, schema: Sizes) -> Sizes:
        return self._axes(self.size)

    def equip(self, workspaces: Workspaces) -> None:
        self.grower = workspaces.get(Grower)

    def price(self, bytes_with: Callable[[Sizes], int]) -> None:
        self.doubling_bytes = bytes_with(self._axes(2 * self.size)) - bytes_with({})

    def make_room(self, spare_bytes: int) -> Sizes:
        """At the end of the ring, it doubles or starts over."""
        if self.head == self.size:
            row_bytes = self.rows.itemsize * (self.inputs.count + 2)
            may_double = 2 * self.size <= min(MOST_KEPT, MOST_KEPT_BYTES // row_bytes)
            if may_double and 3 * self.doubling_bytes <= spare_bytes:
                self.size *= 2
            else:
                self.head = 0
        return self._axes(self.size)

    def free(self, kept: Kept) -> None:
        """A test of a dropped input gives way to the mean of its two sides, as the latest rows fell."""
        latest = np.arange(self.head - min(self.held, LATEST_ROWS), self.head) % max(self.held, 1)
        weights = self.row_weights[latest].astype(float) + TINY
        for tree, level in np.argwhere(~kept["inputs"][self.columns[: self.planted]]).tolist():
            goes_right = self.rows[latest, self.columns[tree, level]] > self.edges[tree, level]
            share = np.average(goes_right, weights=weights)
            sides = self.outputs[tree].reshape(LEAVES >> level + 1, 2, -1)
            sides[:, 0] = (1 - share) * sides[:, 0] + share * sides[:, 1]
            self.edges[tree, level] = np.inf
        self.row_weights[: self.held] *= kept["classes"][self.row_labels[: self.held]]
        super().free(kept)
        np.maximum(self.columns, 0, out=self.columns)
        if not kept["inputs"].any():
            self.planted = self.oldest = 0

    @kernel
    def has_room(self) -> bool:
        return self.head < self.size

    @kernel
    def score(self) -> None:
        """Scores from the inputs as they stand."""
        values, columns, edges, leaves = self.values, self.columns, self.edges, self.leaves
        for at in range(self.inputs.count):
            value = self.inputs.values[at]
            values[at] = -2 * LARGEST if np.isnan(value) else min(max(value, -LARGEST), LARGEST)
        for tree in range(self.planted):
            leaf = 0
            for level in range(DEPTH):
                leaf |= int(values[np.uint32(columns[tree, level])] > edges[tree, level]) << level
            leaves[tree] = leaf
        for at in range(0, self.inputs.classes, WIDTH):
            scores = load(self.priors, at)
            for tree in range(self.planted):
                scores += load(self.outputs, tree, leaves[tree], at)
            store(scores, self.scores, at)

    @kernel
    def read(self) -> None:
        self.score()

    @kernel
    def predict(self) -> None:
        for label in range(self.inputs.classes):
            self.set_output(0, label, self.scores[label])

    @kernel
    def learn(self) -> None:
        self.labels += 1
        if not self.inputs.can_teach():
            return
        softmax(self.scores, self.inputs.classes)
        chance = min(LEAST_KEPT_SHARE + KEPT_PER_MISS * (1 - self.scores[self.row.label]), 1.0)
        if scramble(self.labels) * 2.0**-53 >= chance:
            return
        for at in range(self.inputs.count):
            self.rows[self.head, at] = self.values[at]
        self.row_labels[self.head], self.row_weights[self.head] = self.row.label, 1 / chance
        self.head += 1
        self.kept += 1
        self.held = max(self.held, self.head)
        idleness = (self.expert_outputs.stack_share - BUSY_STACK_SHARE) / (
            IDLE_STACK_SHARE - BUSY_STACK_SHARE
        )
        ease = 1 + (MOST_EASE - 1) * min(max(idleness, 0.0), 1.0)
        period = min(max(self.fitted_at_kept * GROWTH_PER_PERIOD, LEAST_PERIOD), MOST_PERIOD)
        is_due = self.kept - self.fitted_at_kept >= ease * period
        is_due |= self.labels - self.fitted_at_label >= ease * MOST_PERIOD_IN_LABELS
        if is_due and self.inputs.count and 2 <= self.inputs.classes <= MOST_SCORES // LEAST_PERIOD:
            self.fitted_at_kept, self.fitted_at_label = self.kept, self.labels
            self._refit()

    @kernel
    def _draw_sample(self) -> None:
        """Draws evenly over the rows, with a lean to the newest."""
        sample, classes = self.grower.sample, self.inputs.classes
        sample.draws, sample.classes, sample.width = self.labels << 20, classes, -(-classes // WIDTH) * WIDTH
        sample.rows = min(self.held, MOST_ROWS, MOST_SCORES // sample.width)
        lean = LEAN * (1 - sample.rows / self.held)
        for label in range(classes):
            self.priors[label] = 1
        for each in range(sample.rows):
            share = (each + (sample.draw(1024) + 0.5) / 1024) / sample.rows
            at = self.head - 1 - int(self.held * share * (1 - lean + lean * share * share))
            at += self.held * (at < 0)
            sample.labels[each], sample.weights[each] = self.row_labels[at], self.row_weights[at]
            self.priors[self.row_labels[at]] += self.row_weights[at]
            for column in range(self.inputs.count):
                sample.values[column, each] = self.rows[at, column]
        for column in range(self.inputs.count):
            sample.is_binned[column] = False
        for at in range(0, classes, WIDTH):
            store(log(greatest(load(self.priors, at), 1)), self.priors, at)
            for each in range(sample.rows):
                store(load(self.priors, at), sample.scores, each * sample.width + at)

    @kernel
    def _refit(self) -> None:
        sample, ring = self.grower.sample, min(self.size // KEPT_PER_TREE, MOST_TREES)
        group = min(GROUP, ring)
        self._draw_sample()
        first = self.planted if self.planted < ring else self.oldest
        for tree in range(self.planted):
            if not first <= tree < first + group:
                for level in range(DEPTH):
                    sample.split(level, self.columns[tree, level], self.edges[tree, level])
                sample.add(self.outputs[tree])
        for tree in range(first, min(first + group, ring)):
            self._fit(tree)
            self.planted = max(self.planted, tree + 1)
        self.oldest = first + group if first + group < ring else 0

    @inlined
    def _nominate(self) -> None:
        """Nominates some inputs that other trees have found useful, and some at random."""
        grower, sample = self.grower, self.grower.sample
        grower.count = 0
        for _ in range(CANDIDATES // 2 if self.planted else 0):
            grower.nominate(self.columns[sample.draw(self.planted), sample.draw(DEPTH - 2)])
        for _ in range(4 * CANDIDATES):
            if grower.count < CANDIDATES:
                grower.nominate(sample.draw(self.inputs.count))

    @kernel
    def _fit(self, tree: int) -> None:
        """The tests suit one class, drawn by its share of the rows. The leaves speak of all."""
        grower, sample, outputs = self.grower, self.grower.sample, self.outputs[tree]
        sample.differentiate()
        self._nominate()
        label, curvature, depth = sample.labels[sample.draw(sample.rows)], 0.0, 1
        for row in range(sample.rows):
            curvature += sample.curvatures[row * sample.width + label]
        grower.penalty = PENALTY * curvature / max(sample.rows, PENALISED_ROWS)
        while depth < DEPTH and 32 << depth <= sample.rows:
            depth += 1
        grower.grow_tree(label, depth, self.columns[tree], self.edges[tree])
        rate, sums = RATE * (1 - 1 / sample.classes), grower.leaf_sums
        for at in range(0, sample.width, WIDTH):
            for leaf in range(LEAVES):
                store(0.0, sums, leaf, 0)
                store(0.0, sums, leaf, WIDTH)
            for row in range(sample.rows):
                leaf, cell = sample.leaves[row], row * sample.width + at
                store(load(sums, leaf, 0) + load(sample.misses, cell), sums, leaf, 0)
                store(load(sums, leaf, WIDTH) + load(sample.curvatures, cell), sums, leaf, WIDTH)
            for leaf in range(LEAVES):
                step = load(sums, leaf, 0) / (load(sums, leaf, WIDTH) + grower.penalty)
                store(rate * least(greatest(step, -MOST_STEP), MOST_STEP), outputs, leaf, at)
        sample.add(outputs)

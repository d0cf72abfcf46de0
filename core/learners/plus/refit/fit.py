"""Holds a fit in progress: its rows in their bins, and their scores so far.

What it began with is saved, so after a restore it gives exactly the trees that it would have.
"""

from typing import Annotated, Any, Protocol

import numpy as np

from awoe.core.checks import AnyValue, Checked, Count, Range
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, Lanes, four, store
from awoe.core.compiled.maths import TINY, scramble
from awoe.core.compiled.state import Floats, Longs, Sizes, State, array, integer, link, real, scratch
from awoe.core.learners.plus.refit.grower import MOST_ROWS, Grower
from awoe.core.learners.plus.refit.trees import COLUMN, Bytes, Singles, Trees


@inlined
def four_from(values: Singles, at: int) -> Lanes:
    return four(values[at], values[at + 1], values[at + 2], values[at + 3])


class Loss(Protocol):
    """A loss is a `State`. Its last two methods are kernels, and run on a copy of its saved fields."""

    def baseline(self, targets: Singles, weights: Singles) -> Floats:
        """Returns the scores from which the trees start, one for each output."""

    def differentiate(self, fit: "Fit") -> None:
        """Fills `fit.grower.sums` for each row, with minus the gradient and the hessian, both weighted."""

    def fit_leaf(self, fit: "Fit", leaf: int, values: Singles) -> None:
        """Writes a leaf's values, times `fit.rate`. `fit.grower.newton_step` gives that of one output."""


class Fit(State):
    grower: Grower = link(Grower)
    rows: Annotated[int, Range(0, MOST_ROWS)] = integer("rows")
    columns: Count = integer("columns")
    outputs: Count = integer("outputs")
    seed: AnyValue[int] = integer("seed")
    rate: float = real("rate")
    penalty: float = real("penalty")
    # A tree draws the columns that it may split on. Those that have gained most share the spare draws.
    least_chance: float = real("least_chance")
    most_chance: float = real("most_chance")
    spare_draws: float = real("spare_draws")
    # They decide which columns a tree draws.
    salts: AnyValue[Longs] = array(np.int64, "fit_columns", saved="salts")
    bins: Checked[Bytes] = array(np.uint8, "fit_bins", saved="bins")  # They go by column and row.
    targets: Singles = array(np.float32, "fit_rows", saved="targets")
    weights: Singles = array(np.float32, "fit_rows", saved="weights")

    # These change with each tree.
    tree_seed: int = integer(saved=False)
    gain: float = real(saved=False)
    gains: Floats = scratch(np.float64, "fit_columns")
    scores: Singles = scratch(np.float32, "fit_scores")  # They go by row and output.
    derivatives: Floats = scratch(np.float64, 2, WIDTH)

    def lengths(self, schema: Sizes) -> Sizes:
        return {"fit_rows": self.rows, "fit_columns": self.columns, "fit_bins": self.columns * self.rows}

    @inlined
    def draw(self, salt: int) -> float:
        """Returns a number from 0 to 1 that depends only on the salt and the tree."""
        return scramble(self.tree_seed ^ salt) * 2.0**-53

    @inlined
    def note_sums(self, first: int, gradients: Lanes, hessians: Lanes) -> None:
        """Weighs four rows' derivatives by their one output, and hands them to the grower."""
        own, weights = self.derivatives, four_from(self.weights, first)
        store(gradients * weights, own, 0, 0)
        store(hessians * weights, own, 1, 0)
        for lane in range(WIDTH):
            store(four(own[0, lane], 0, 0, own[1, lane]), self.grower.sums, first + lane, 0)

    @kernel
    def add_tree(self, trees: Trees, loss: Any) -> None:
        grower, outputs, values = self.grower, self.outputs, trees.values[trees.count]
        self.tree_seed = scramble(self.tree_seed + 1)
        grower.begin(self.rows, self.penalty)
        for column in range(self.columns):
            chance = self.least_chance + self.spare_draws * self.gains[column] / (self.gain + TINY)
            if self.draw(self.salts[column]) < min(chance, self.most_chance):
                grower.nominate(column, trees.bins[column], trees.is_category[column])
        loss.differentiate(self)
        leaves = grower.grow_tree(self.bins, trees.most_leaves, trees.nodes[trees.count])
        for node in range(leaves - 1):
            self.gains[trees.nodes[trees.count, node, COLUMN]] += grower.gains[node]
            self.gain += grower.gains[node]
        for leaf in range(leaves):
            loss.fit_leaf(self, leaf, values[leaf])
            start, stop = grower.leaves[leaf]["start"], grower.leaves[leaf]["stop"]
            for at in range(start, stop):
                first = grower.order[at] * outputs
                self.scores[first] += values[leaf, 0]  # Most losses have one output, and skip the loop.
                for output in range(1, outputs):
                    self.scores[first + output] += values[leaf, output]
        trees.count += 1

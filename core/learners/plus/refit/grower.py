"""Grows one tree leaf by leaf, from histograms of gradients and hessians. It knows no loss.

Each row has four sums: three gradients and a hessian. A loss with one output leaves two gradients at zero,
and one with many gives a sketch of theirs (Iosipoi and Vakhrushev, SketchBoost, 2022).
"""

import math

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, Lanes, any_of, four, lanes, load, store, total
from awoe.core.compiled.state import Floats, Ints, integer, real, scratch
from awoe.core.learners.plus.refit.trees import (
    CHILDREN,
    COLUMN,
    LEAF,
    MISSING,
    MOST_BINS,
    SET,
    Bytes,
    Nodes,
    is_in_set,
)
from awoe.core.learners.workspace import Workspace

MOST_ROWS = 1 << 17
MOST_LEAVES = 64
MOST_CANDIDATES, MOST_CELLS = 48, 5_000  # A tree chooses among so many columns, with so many bins in all.
HESSIAN = WIDTH - 1
CATEGORY_PENALTY = 10.0  # A split on a set of categories pays this much more.
LEAST_EVIDENCE = 3.0  # A category with less hessian and gradient than this stays with the missing values.
TIED = 1 + 1e-9  # A split must beat another by this factor, so that rounding decides nothing.
BLOCK = 1_024  # The sums of so many rows stay in the processor's cache.
CANDIDATE = np.dtype(
    [("column", np.int64), ("first_cell", np.int64), ("bins", np.int64), ("is_category", np.int64)]
)
TIP = np.dtype(
    [
        ("start", np.int64),  # Its rows are `order[start:stop]`.
        ("stop", np.int64),
        ("histogram", np.int64),
        ("parent", np.int64),
        ("side", np.int64),
        ("gain", np.float64),  # This is what its best split would gain.
    ]
)


class Grower(Workspace):
    """`bins` is always a matrix by column and row, laid out flat."""

    rows: int = integer(saved=False)  # Each column of `bins` has this many.
    penalty: float = real(saved=False)  # This is the L2 penalty on a leaf's value, in units of the hessian.
    sums: Floats = scratch(np.float64, MOST_ROWS, WIDTH)
    order: NDArray[np.uint32] = scratch(np.uint32, MOST_ROWS)
    spare: NDArray[np.uint32] = scratch(np.uint32, MOST_ROWS)
    count: int = integer(saved=False)
    cells: int = integer(saved=False)
    candidates: np.ndarray = scratch(CANDIDATE, MOST_CANDIDATES)
    histograms: Floats = scratch(np.float64, MOST_LEAVES, MOST_CELLS, WIDTH)
    leaves: np.ndarray = scratch(TIP, MOST_LEAVES)
    splits: Nodes = scratch(np.uint16, MOST_LEAVES, SET + MOST_BINS // 16)  # Each is a leaf's best.
    gains: Floats = scratch(np.float64, MOST_LEAVES)  # Each is what a node's split gained.
    ranked: Ints = scratch(np.int32, MOST_BINS)
    whole: Floats = scratch(np.float64, WIDTH)  # These are the sums of the leaf that is being searched.
    runs: Floats = scratch(np.float64, MOST_BINS, WIDTH)  # Each has the sums of so many ranked bins.
    weighed: Floats = scratch(np.float64, 3, WIDTH)  # It has four runs' merits, and their sides' hessians.
    ratios: Floats = scratch(np.float64, MOST_BINS)
    sides: Bytes = scratch(np.uint8, MOST_BINS)

    @inlined
    def begin(self, rows: int, penalty: float) -> None:
        """Starts on a tree. The caller then nominates its columns, and fills `sums`."""
        self.rows, self.penalty, self.count, self.cells = rows, penalty, 0, 0

    @kernel
    def nominate(self, column: int, bins: int, is_category: bool) -> None:
        """Lets the next tree split on this column, if there is room."""
        if self.count < MOST_CANDIDATES and self.cells + bins <= MOST_CELLS:
            candidate = self.candidates[self.count]
            candidate["column"], candidate["first_cell"] = column, self.cells
            candidate["bins"], candidate["is_category"] = bins, is_category
            self.count += 1
            self.cells += bins

    @kernel
    def grow_tree(self, bins: Bytes, most_leaves: int, nodes: Nodes) -> int:
        """Fills in `nodes`, and returns the number of `leaves`. Without a split, the root has one child."""
        leaves, count = self.leaves, 1
        for row in range(self.rows):
            self.order[row] = row
        leaves[0]["start"], leaves[0]["stop"], leaves[0]["histogram"] = 0, self.rows, 0
        nodes[0, CHILDREN] = nodes[0, CHILDREN + 1] = LEAF
        self._tally(bins, 0)
        self._search(0)
        while count < most_leaves:
            best = 0
            for leaf in range(count):
                if leaves[leaf]["gain"] > leaves[best]["gain"]:
                    best = leaf
            if leaves[best]["gain"] <= 0:
                break
            node, old, new = count - 1, leaves[best], leaves[count]
            self.gains[node] = old["gain"]
            for at in range(nodes.shape[1]):
                nodes[node, at] = self.splits[best, at] if at < self.splits.shape[1] else 0
            nodes[node, CHILDREN], nodes[node, CHILDREN + 1] = LEAF + best, LEAF + count
            if node:
                nodes[old["parent"], CHILDREN + old["side"]] = node
            old["parent"], old["side"], new["parent"], new["side"] = node, 0, node, 1
            self._divide(bins, nodes, node, best, count)
            if count + 1 < most_leaves:
                self._tally_children(bins, best, count)
            count += 1
        return count

    @kernel
    def newton_step(self, leaf: int) -> float:
        """Returns the value that suits a leaf's first gradient."""
        sums = lanes(0.0)
        for at in range(self.leaves[leaf]["start"], self.leaves[leaf]["stop"]):
            sums += load(self.sums, self.order[at], 0)
        return total(sums * four(1, 0, 0, 0)) / (_hessian(sums) + self.penalty)

    @kernel
    def _divide(self, bins: Bytes, nodes: Nodes, node: int, old: int, new: int) -> None:
        """Moves the old leaf's rows that are in the node's set to the new leaf, keeping their order."""
        order, spare, sides, first = self.order, self.spare, self.sides, nodes[node, COLUMN] * self.rows
        start, stop = self.leaves[old]["start"], self.leaves[old]["stop"]
        for at in range(min(16 * (nodes.shape[1] - SET), MOST_BINS)):
            sides[at] = is_in_set(nodes, node, at)
        kept, moved = start, 0
        for at in range(start, stop):
            row = order[at]
            side = int(sides[bins[first + row]])
            order[kept] = spare[moved] = row
            kept, moved = kept + 1 - side, moved + side
        for at in range(moved):
            order[kept + at] = spare[at]
        self.leaves[old]["stop"], self.leaves[new]["start"], self.leaves[new]["stop"] = kept, kept, stop

    @inlined
    def _tally_children(self, bins: Bytes, old: int, new: int) -> None:
        """Only the smaller leaf is tallied. The other's histogram is their parent's less that."""
        one, other = self.leaves[old], self.leaves[new]
        small, large = (
            (old, new) if one["stop"] - one["start"] < other["stop"] - other["start"] else (new, old)
        )
        whole = one["histogram"]
        self.leaves[large]["histogram"], self.leaves[small]["histogram"] = whole, new
        self._tally(bins, small)
        for cell in range(self.cells):
            rest = load(self.histograms, whole, cell, 0) - load(self.histograms, new, cell, 0)
            store(rest, self.histograms, whole, cell, 0)
        self._search(old)
        self._search(new)

    @inlined
    def _starts_of(self, each: int) -> tuple[int, int]:
        """Returns where a candidate's bins and its cells begin. The last stands for any that would follow."""
        candidate = self.candidates[min(each, self.count - 1)]
        return candidate["column"] * self.rows, candidate["first_cell"]

    @kernel
    def _tally(self, bins: Bytes, leaf: int) -> None:
        """Four columns are tallied at a time, so that they share the reading of each row."""
        histogram, order, sums = self.histograms[self.leaves[leaf]["histogram"]], self.order, self.sums
        start, stop = self.leaves[leaf]["start"], self.leaves[leaf]["stop"]
        for cell in range(self.cells):
            store(0.0, histogram, cell, 0)
        for first in range(start, stop, BLOCK):
            for each in range(0, self.count, 4):
                (a_bins, a_cells), (b_bins, b_cells) = self._starts_of(each), self._starts_of(each + 1)
                (c_bins, c_cells), (d_bins, d_cells) = self._starts_of(each + 2), self._starts_of(each + 3)
                for at in range(first, min(first + BLOCK, stop)):
                    row = order[at]
                    a, b = a_cells + bins[a_bins + row], b_cells + bins[b_bins + row]
                    c, d = c_cells + bins[c_bins + row], d_cells + bins[d_bins + row]
                    # All are read before any is written, so one column may stand for several.
                    own = load(sums, row, 0)
                    a_sums, b_sums = load(histogram, a, 0) + own, load(histogram, b, 0) + own
                    c_sums, d_sums = load(histogram, c, 0) + own, load(histogram, d, 0) + own
                    store(a_sums, histogram, a, 0)
                    store(b_sums, histogram, b, 0)
                    store(c_sums, histogram, c, 0)
                    store(d_sums, histogram, d, 0)

    @kernel
    def _search(self, leaf: int) -> None:
        """Finds a leaf's best split. Its set is a run of ranked bins from either end of the ranking."""
        tip, whole = self.leaves[leaf], lanes(0.0)
        histogram, tip["gain"] = self.histograms[tip["histogram"]], 0.0
        for cell in range(self.candidates[0]["bins"] if self.count else 0):
            whole += load(histogram, cell, 0)
        unsplit = _squares(whole) / (_hessian(whole) + self.penalty)
        best, weighed = unsplit * TIED + 1e-12, self.weighed
        store(whole, self.whole, 0)
        for each in range(self.count):
            candidate = self.candidates[each]
            first, count, penalty = candidate["first_cell"], candidate["bins"] - 1, self.penalty
            if candidate["is_category"]:
                count, penalty = self._rank_categories(histogram, first, count), penalty + CATEGORY_PENALTY
            else:
                for at in range(count):
                    self.ranked[at] = at + 1
            has_rest = candidate["is_category"] != 0 or histogram[first + MISSING, HESSIAN] > 1e-9
            for is_reversed in range(1 + has_rest):
                chosen, length, is_larger = lanes(0.0), 0, False
                for at in range(count):
                    chosen += load(histogram, first + self.ranked[count - 1 - at if is_reversed else at], 0)
                    store(chosen, self.runs, at, 0)
                for start in range(0, count, WIDTH):
                    if self._may_beat(best, start, penalty):
                        for at in range(min(WIDTH, count - start)):
                            merit, inside, outside = weighed[0, at], weighed[1, at], weighed[2, at]
                            if merit > best * inside * outside:
                                best = merit / (inside * outside) * TIED
                                length, is_larger = start + at + 1, inside > outside
                if length:
                    tip["gain"] = best - unsplit
                    self._note_split(leaf, candidate["column"], (count - length) * is_reversed, length)
                    # Where no value was missing, one that is will go with most rows.
                    self.splits[leaf, SET] |= is_larger and not has_rest

    @inlined
    def _across(self, start: int, lane: int) -> Lanes:
        runs = self.runs
        return four(runs[start, lane], runs[start + 1, lane], runs[start + 2, lane], runs[start + 3, lane])

    @inlined
    def _may_beat(self, best: float, start: int, penalty: float) -> bool:
        """Fills `weighed` for four runs at once, and says whether any has more merit than `best`."""
        whole, hessian = self.whole, self._across(start, HESSIAN)
        inside, outside = hessian + penalty, whole[HESSIAN] - hessian + penalty
        a, b, c = self._across(start, 0), self._across(start, 1), self._across(start, 2)
        x, y, z = whole[0] - a, whole[1] - b, whole[2] - c
        merit = (a * a + c * c + b * b) * outside + (x * x + z * z + y * y) * inside
        store(merit, self.weighed, 0, 0)
        store(inside, self.weighed, 1, 0)
        store(outside, self.weighed, 2, 0)
        return any_of(merit > best * inside * outside)

    @inlined
    def _note_split(self, leaf: int, column: int, start: int, length: int) -> None:
        split = self.splits[leaf]
        for at in range(len(split)):
            split[at] = 0
        split[COLUMN] = column
        for at in range(start, start + length):
            split[SET + (self.ranked[at] >> 4)] |= 1 << (self.ranked[at] & 15)

    @kernel
    def _rank_categories(self, histogram: Floats, first: int, categories: int) -> int:
        """Ranks them by their mean gradient along that of the strongest, and returns how many have a rank."""
        direction, strongest, count = lanes(0.0), 0.0, 0
        for at in range(1, 1 + categories):
            sums = load(histogram, first + at, 0)
            strength = _squares(sums) / (_hessian(sums) + CATEGORY_PENALTY)
            if strength > strongest:
                direction, strongest = sums * four(1, 1, 1, 0), strength
        for at in range(1, 1 + categories):
            sums, place = load(histogram, first + at, 0), count
            if _hessian(sums) + math.sqrt(_squares(sums)) >= LEAST_EVIDENCE:
                ratio = total(sums * direction) / (_hessian(sums) + CATEGORY_PENALTY)
                while place and self.ratios[place - 1] > ratio:
                    self.ratios[place], self.ranked[place] = self.ratios[place - 1], self.ranked[place - 1]
                    place -= 1
                self.ratios[place], self.ranked[place] = ratio, at
                count += 1
        return count


@inlined
def _squares(sums: Lanes) -> float:
    return total(sums * sums * four(1, 1, 1, 0))


@inlined
def _hessian(sums: Lanes) -> float:
    return total(sums * four(0, 0, 0, 1))

"""Chooses the tests of an oblivious tree: one that asks the same question across each level."""

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, load, store
from awoe.core.compiled.state import Floats, Ints, integer, part, real, scratch
from awoe.core.learners.plus.boosted.sample import BINS, MOST_ROWS, TrainingSample
from awoe.core.learners.workspace import Workspace

DEPTH = 5
LEAVES = 1 << DEPTH
CANDIDATES = 16  # One tree chooses among this many inputs.
MISS, CURVATURE = range(2)


class Grower(Workspace):
    """A histogram is cumulative, so a bin holds the left side of its edge."""

    sample: TrainingSample = part(TrainingSample)
    penalty: float = real(saved=False)
    count: int = integer(saved=False)
    candidates: Ints = scratch(np.int32, CANDIDATES)
    histograms: Floats = scratch(np.float64, CANDIDATES, LEAVES // 2, 2, BINS)
    gains: Floats = scratch(np.float64, BINS)
    leaf_sums: Floats = scratch(np.float64, LEAVES, 2 * WIDTH)

    # These rows are on the smaller side of the last test. The other side's histograms follow by subtraction.
    listed: int = integer(saved=False)
    rows: np.ndarray = scratch(np.uint32, MOST_ROWS + 1)
    starts: np.ndarray = scratch(np.uint32, MOST_ROWS)
    pairs: Floats = scratch(np.float64, MOST_ROWS, 2)
    sums: Floats = scratch(np.float64, LEAVES // 4 * BINS, 2)

    def __init__(self) -> None:
        super().__init__()
        self.sample = TrainingSample()

    @kernel
    def nominate(self, column: int) -> None:
        for each in range(self.count):
            if self.candidates[each] == column:
                return
        if self.sample.varies(column):
            self.sample.bin(column)
            self.candidates[self.count] = column
            self.count += 1

    @kernel
    def _list_smaller_side(self, half: int, label: int) -> int:
        """`half` is the last test's bit in a leaf's number, or 0. Returns that bit on the smaller side."""
        sample, right, listed = self.sample, 0, np.uint64(0)
        for row in range(sample.rows):
            right += sample.leaves[row] & half
        side = half if 2 * right < half * sample.rows else 0
        for row in range(sample.rows):
            self.rows[listed] = row
            listed += np.uint64(sample.leaves[row] & half == side)
        self.listed, mask = int(listed), max(half - 1, 0)
        for each in range(self.listed):
            row = self.rows[each]
            cell = np.uint64(row * sample.width + label)
            self.starts[each] = (sample.leaves[row] & mask) * BINS
            self.pairs[each, MISS], self.pairs[each, CURVATURE] = sample.misses[cell], sample.curvatures[cell]
        return side

    @kernel
    def _tally(self, candidate: int, half: int, side: int) -> None:
        sums, pairs, bins = self.sums, self.pairs, self.sample.bins[self.candidates[candidate]]
        for at in range(max(half, 1) * BINS):
            sums[at, MISS] = sums[at, CURVATURE] = 0
        for each in range(self.listed):
            cell = self.starts[each] + bins[self.rows[each]]
            miss, curvature = (
                sums[cell, MISS] + pairs[each, MISS],
                sums[cell, CURVATURE] + pairs[each, CURVATURE],
            )
            sums[cell, MISS], sums[cell, CURVATURE] = miss, curvature
        for parent in range(max(half, 1)):
            whole = self.histograms[candidate, parent]
            own, other = (
                self.histograms[candidate, parent + side],
                self.histograms[candidate, parent + half - side],
            )
            miss = curvature = 0.0
            for at in range(BINS):
                miss += sums[parent * BINS + at, MISS]
                curvature += sums[parent * BINS + at, CURVATURE]
                other[MISS, at], other[CURVATURE, at] = (
                    whole[MISS, at] - miss,
                    whole[CURVATURE, at] - curvature,
                )
                # At the root this overwrites the line above.
                own[MISS, at], own[CURVATURE, at] = miss, curvature

    @inlined
    def _find_gains(self, candidate: int, leaves: int) -> None:
        for at in range(0, BINS, WIDTH):
            store(0.0, self.gains, at)
        for leaf in range(leaves):
            histogram = self.histograms[candidate, leaf]
            miss, curvature = histogram[MISS, BINS - 1], histogram[CURVATURE, BINS - 1] + 2 * self.penalty
            for at in range(0, BINS, WIDTH):
                left, left_size = load(histogram, MISS, at), load(histogram, CURVATURE, at) + self.penalty
                right, right_size = miss - left, curvature - left_size
                gain = (left * left * right_size + right * right * left_size) / (left_size * right_size)
                store(load(self.gains, at) + gain, self.gains, at)

    @kernel
    def grow_tree(self, label: int, depth: int, columns: Ints, edges: np.ndarray) -> None:
        """Fills in the tests that best fit one class's misses, and takes the rows to their leaves."""
        sample = self.sample
        for level in range(DEPTH):
            columns[level], edges[level] = 0, np.inf
            if level < depth and self.count:
                half, best = (1 << level) >> 1, -1.0
                side = self._list_smaller_side(half, label)
                for candidate in range(self.count):
                    self._tally(candidate, half, side)
                    self._find_gains(candidate, 1 << level)
                    for at in range(BINS):
                        if self.gains[at] > best:
                            best, columns[level] = self.gains[at], self.candidates[candidate]
                            edges[level] = sample.edges[columns[level], at]
            sample.split(level, columns[level], edges[level])

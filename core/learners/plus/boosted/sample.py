"""Holds the rows that trees are being fitted to, by column, with their scores so far."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, greatest, lanes, load, store, total, where
from awoe.core.compiled.maths import exp, scramble
from awoe.core.compiled.state import Floats, Ints, State, integer, scratch
from awoe.core.features.inputs import MOST_INPUTS

MOST_ROWS = 4_096
MOST_SCORES = 16 * MOST_ROWS  # With many classes there are fewer rows.
BINS = 32
_STRIDE = MOST_ROWS + 16  # Columns a power of two apart would share their places in the CPU's cache.
_LANE = np.arange(float(WIDTH))

Singles = NDArray[np.float32]
Bytes = NDArray[np.uint8]


class TrainingSample(State):
    draws: int = integer(saved=False)
    rows: int = integer(saved=False)
    classes: int = integer(saved=False)
    width: int = integer(saved=False)  # This counts the classes in whole lanes.
    labels: Ints = scratch(np.int32, MOST_ROWS)
    weights: Floats = scratch(np.float64, MOST_ROWS)
    values: Singles = scratch(np.float32, MOST_INPUTS, _STRIDE)
    scores: Floats = scratch(np.float64, MOST_SCORES)  # This and the next two go by row and class.
    misses: Floats = scratch(np.float64, MOST_SCORES)  # These are minus the weighted gradients.
    curvatures: Floats = scratch(np.float64, MOST_SCORES)
    leaves: Bytes = scratch(np.uint8, MOST_ROWS)
    is_binned: Bytes = scratch(np.uint8, MOST_INPUTS)
    edges: Singles = scratch(np.float32, MOST_INPUTS, BINS)
    bins: Bytes = scratch(np.uint8, MOST_INPUTS, _STRIDE)  # Each counts the edges below its value.
    drawn: Singles = scratch(np.float32, 2 * BINS)

    @inlined
    def draw(self, below: int) -> int:
        self.draws += 1
        return (scramble(self.draws) >> 21) * below >> 32

    @kernel
    def varies(self, column: int) -> bool:
        values = self.values[column]
        for row in range(self.rows):  # noqa: SIM110
            if values[row] != values[0]:
                return True
        return False

    @kernel
    def bin(self, column: int) -> None:
        """The edges are rough quantiles, drawn anew for each fitting, so that the trees' cuts differ."""
        values, edges, bins, drawn = self.values[column], self.edges[column], self.bins[column], self.drawn
        if self.is_binned[column]:
            return
        self.is_binned[column] = True
        for count in range(len(drawn)):
            value, at = values[self.draw(self.rows)], count
            while at > 0 and drawn[at - 1] > value:
                drawn[at] = drawn[at - 1]
                at -= 1
            drawn[at] = value
        count = 0
        for at in range(self.draw(2) * 3, len(drawn), 2):
            if count < BINS - 1 and (count == 0 or drawn[at] > edges[count - 1]):
                edges[count] = drawn[at]
                count += 1
        for at in range(count, BINS):
            edges[at] = np.inf
        for row in range(self.rows):
            bins[row] = 0
        for at in range(0, count, 4):
            a, b, c, d = edges[at], edges[at + 1], edges[at + 2], edges[at + 3]
            for row in range(self.rows):
                value = values[row]
                bins[row] += (
                    np.uint8(value > a) + np.uint8(value > b) + np.uint8(value > c) + np.uint8(value > d)
                )

    @kernel
    def split(self, level: int, column: int, edge: float) -> None:
        """Takes every row one level down a tree."""
        leaves, values, bit, kept = (
            self.leaves,
            self.values[column],
            np.uint8(1 << level),
            np.uint8(level > 0),
        )
        for row in range(self.rows):
            leaves[row] = leaves[row] * kept + (bit if values[row] > edge else np.uint8(0))

    @kernel
    def add(self, outputs: Floats) -> None:
        """Adds what a tree says, by leaf and class, once the rows have reached its leaves."""
        scores, width = self.scores, np.uint64(self.width)
        for at in range(0, self.width, WIDTH):
            cell: Any = np.uint64(at)  # It is unsigned, so no index is tested for counting from the end.
            for row in range(self.rows):
                store(load(scores, cell) + load(outputs, self.leaves[row], at), scores, cell)
                cell += width

    @kernel
    def differentiate(self) -> None:
        misses, width = self.misses, self.width
        for at in range(0, width, WIDTH):
            is_class = load(_LANE, 0) + at < self.classes
            for cell in range(at, self.rows * width, width):
                store(where(is_class, exp(load(self.scores, cell)), 0), misses, cell)
        for row in range(self.rows):
            sums = lanes(0.0)
            for at in range(0, width, WIDTH):
                sums += load(misses, row * width + at)
            scale, weight = 1 / total(sums), self.weights[row]
            for at in range(0, width, WIDTH):
                chance = load(misses, row * width + at) * scale
                truth = where(load(_LANE, 0) + at == self.labels[row], 1, 0)
                store(weight * (truth - chance), misses, row * width + at)
                store(weight * greatest(chance * (1 - chance), 1e-9), self.curvatures, row * width + at)

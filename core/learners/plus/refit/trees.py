"""Holds the trees of one fit, with the bins in which they see each column."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from awoe.core.checks import Checked, Count, Flags, Index, Range, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, choose, four, load, store
from awoe.core.compiled.state import Floats, Ints, Sizes, State, array, integer, scratch

MOST_BINS = 256
MISSING = 0  # This bin also holds the categories that have none of their own.
# A node has a column, two children and a set of bins, with a bit for each. The set goes to the second child.
COLUMN, CHILDREN, SET = 0, 1, 3
LEAF = 1 << 15  # A child from this number on is a leaf.
NODE_BITS, NODE_MASK = 16, 0xFFFF
GONE = -1

Singles = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Nodes = NDArray[np.uint16]


@inlined
def is_in_set(nodes: Nodes, node: int, bin_: int) -> int:
    return int(nodes[node, SET + (bin_ >> 4)]) >> (bin_ & 15) & 1


class Trees(State):
    """Several of these share their axes, so their owner declares the greatest of their `sizes`."""

    count: Count = integer("count")
    # There will be this many trees when the fit is done.
    planned: Annotated[int, Range(0, LEAF)] = integer("planned")
    most_leaves: Annotated[int, Range(0, LEAF)] = integer("most_leaves")
    outputs: Count = integer("outputs")
    columns: Count = integer("columns")
    most_bins: Annotated[int, Range(0, MOST_BINS)] = integer("most_bins")
    # Each is the window's column, or GONE.
    sources: Annotated[Ints, Index("window_columns", least=GONE)] = array(
        np.int32, "refit_columns", saved="sources"
    )
    is_category: Flags[Bytes] = array(np.uint8, "refit_columns", saved="is_category")
    bins: Checked[Ints] = array(np.int32, "refit_columns", saved="bins")
    # Each bin but MISSING has its least number here, or its category.
    edges: Singles = array(np.float32, "refit_columns", "refit_bins", saved="edges")
    baseline: Floats = array(np.float64, "refit_outputs", saved="baseline")
    nodes: Checked[Nodes] = array(np.uint16, "refit_trees", "refit_leaves", "refit_node", saved="nodes")
    values: Singles = array(np.float32, "refit_trees", "refit_leaves", "refit_outputs", saved="values")

    binned: Bytes = scratch(np.uint8, "refit_columns")
    descending: Ints = scratch(np.int32, "refit_trees")  # Each is a tree above the bits of its node.
    reached: Ints = scratch(np.int32, "refit_trees")

    def sizes(self) -> Sizes:
        return {
            "refit_trees": self.planned,
            "refit_leaves": self.most_leaves,
            "refit_node": SET + -(-self.most_bins // 16),
            "refit_outputs": self.outputs,
            "refit_columns": self.columns,
            "refit_bins": self.most_bins,
        }

    def check(self) -> None:
        require(
            self.count <= self.planned
            and (not self.planned or min(self.most_leaves, self.outputs, self.columns) > 0)
            and Range(2, self.most_bins).covers(self.bins[: self.columns])
            and Index(self.columns).covers(self.nodes[..., COLUMN])
            and (not self.count or self._lead_to_leaves()),
            "its boosted trees are linked wrongly",
        )

    def _lead_to_leaves(self) -> bool:
        """A node's children come after it, so no descent can meet a cycle. An unused node is blank."""
        children = self.nodes[: self.count, : self.most_leaves, CHILDREN:SET].astype(np.int64)
        if (children % LEAF >= self.most_leaves).any():
            return False
        is_used, trees = np.zeros(children.shape[:2], bool), np.arange(self.count)[:, None, None]
        is_used[:, 0] = is_used[trees, np.where(children < LEAF, children, 0)] = True
        return bool((children > np.arange(self.most_leaves)[:, None])[is_used].all())

    def clear(self) -> None:
        self.count = self.planned = self.most_leaves = self.outputs = self.columns = self.most_bins = 0
        for name in ("sources", "is_category", "bins", "edges", "baseline", "nodes", "values"):
            getattr(self, name).fill(0)

    @inlined
    def bin_of(self, column: int, value: float) -> int:
        found, span = 1, self.bins[column] - 1
        while span > 1:
            half = span >> 1
            found = choose(value >= self.edges[column, found + half], found + half, found)
            span -= half
        is_known = value == (self.edges[column, found] if self.is_category[column] else value)
        return found if is_known else MISSING

    @kernel
    def score(self, values: Singles, scores: Floats) -> None:
        """All trees take a step before any takes its next, so that the processor can overlap their reads."""
        descending, reached, count = self.descending, self.reached, self.count
        for column in range(self.columns):
            source = self.sources[column]
            self.binned[column] = MISSING if source == GONE else self.bin_of(column, values[source])
        for tree in range(count):
            descending[tree] = tree << NODE_BITS
        while count:
            for at in range(count):
                tree, node = descending[at] >> NODE_BITS, descending[at] & NODE_MASK
                nodes = self.nodes[tree]
                child = nodes[node, CHILDREN + is_in_set(nodes, node, int(self.binned[nodes[node, COLUMN]]))]
                descending[at] = tree << NODE_BITS | child
            # In the loop above, each read would wait until it is known where the last tree was written.
            earlier, count = count, 0
            for at in range(earlier):
                place = descending[at]
                reached[place >> NODE_BITS], descending[count] = place & NODE_MASK, place
                count += (place & LEAF) == 0
        self.sum_leaves(self.count, scores)

    @kernel
    def sum_leaves(self, count: int, scores: Floats) -> None:
        """Gives the last scored record's scores by the first `count` trees."""
        for output in range(0, self.outputs, WIDTH):
            sums = load(self.baseline, output)
            for tree in range(count):
                own = self.values[tree, self.reached[tree] - LEAF]
                sums += four(own[output], own[output + 1], own[output + 2], own[output + 3])
            store(sums, scores, output)

"""Nodes give trees their shape. Tree t has node t as its root, and other nodes come in pairs of siblings."""

from typing import Annotated

import numpy as np

from awoe.core.checks import ANY, Checked, Count, Index, Range, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Floats, Ints, Records, Sizes, State, array, integer
from awoe.core.learners.summaries import STREAM_SUMMARIES, Summaries

# A record goes to `left` if `low <= x <= high`, else to the node after it. No record passes a leaf's test,
# and the node after its `left` is the leaf itself, so that descending needs no branch.
TEST = np.dtype([("low", np.float64), ("high", np.float64), ("column", np.uint32), ("left", np.int32)])
PROGRESS = np.dtype(
    [
        ("unexamined", np.float64),  # This is the weight learnt since the last search for a split.
        # This is the weight that naive Bayes got right, less what the majority class did.
        ("bayes_lead", np.float64),
        ("merit", np.float64),  # An inner node has its gain in bits, times the weight that it was found on.
    ]
)
NO_SUMMARY = -1


class Nodes(State):
    allocated: Count = integer("issued")
    free_count: Annotated[int, Range(0, "nodes")] = integer("free_count")
    # It lists the first node of each unused pair.
    unused: Checked[Ints] = array(np.int32, "nodes", saved="free")
    tests: Annotated[Records, {"column": Index("columns"), "left": ANY}] = array(TEST, "nodes", saved="tests")
    progress: Records = array(PROGRESS, "nodes", saved="progress")
    # The counts start from the parent's estimate.
    counts: Floats = array(np.float64, "nodes", "classes", saved="counts")
    summary_ids: Annotated[Ints, Index("summaries", least=NO_SUMMARY)] = array(
        np.int32, "nodes", "classes", fill=NO_SUMMARY, saved="summary_ids"
    )

    def __init__(self, trees: int) -> None:
        super().__init__(nodes=trees)
        self.allocated = self._trees = trees
        self.tests["low"], self.tests["left"] = np.inf, np.arange(trees) - 1

    def lengths(self, schema: Sizes) -> Sizes:
        return {"nodes": self.allocated}

    def gaps(self) -> Sizes:
        return {"nodes": 2 * self.free_count}

    def check(self) -> None:
        """If each pair is either unused or has one parent, no descent can meet a cycle."""
        tests, unused = self.tests[: self.allocated], self.unused[: self.free_count]
        is_used, is_leaf = np.ones(self.allocated, bool), tests["low"] == np.inf
        is_used[unused] = is_used[unused + 1] = False
        pairs = np.sort(np.concatenate([unused, tests["left"][is_used & ~is_leaf]]))
        require(
            self.allocated == self._trees + 2 * len(pairs)
            and np.array_equal(pairs, np.arange(self._trees, self.allocated, 2))
            and np.array_equal(tests["left"][is_used & is_leaf], np.flatnonzero(is_used & is_leaf) - 1),
            "its trees are linked wrongly",
        )
        ids = np.append(self.summary_ids[self.summary_ids != NO_SUMMARY], range(STREAM_SUMMARIES))
        require(np.bincount(ids).max() == 1, "two of its leaves share a summary")

    def free(self, kept: Kept) -> None:
        """A node that tests a dropped column gives way to the child that a record without it would reach."""
        low, column, left = (self.tests[name] for name in ("low", "column", "left"))
        reached = list(range(self._trees))
        for node in reached:
            while low[node] != np.inf and not kept["columns"][column[node]]:
                pair = int(left[node])
                for values in (self.tests, self.progress, self.counts, self.summary_ids):
                    values[node] = values[pair + 1]
                low[pair + 1] = np.inf
                self._free_branches(pair)
            if low[node] == np.inf:
                left[node] = node - 1
            else:
                reached += [left[node], left[node] + 1]
        column[:] = np.maximum(kept.renumbered("columns", column), 0)
        super().free(kept)

    def _free_branches(self, first_pair: int) -> None:
        """Their summaries are left out when the model is next exported."""
        for pair in (pairs := [first_pair]):
            self.unused[self.free_count], self.summary_ids[pair : pair + 2] = pair, NO_SUMMARY
            self.free_count += 1
            tests = self.tests[pair : pair + 2]
            pairs += tests["left"][tests["low"] != np.inf].tolist()

    @inlined
    def is_leaf(self, node: int) -> bool:
        return bool(self.tests[node]["low"] == np.inf)

    @inlined
    def _next(self, node: int, values: Floats) -> int:
        test = self.tests[node]
        value = values[test["column"]]
        # One comparison does for both ends. `max` keeps a NaN that comes first, so a missing value fails.
        return int(test["left"] + (not min(test["high"], value) >= max(value, test["low"])))

    @inlined
    def descend(self, values: Floats, trees: int, reached: np.ndarray) -> None:
        """All trees take their steps together, so that their waits for memory overlap."""
        for tree in range(trees):
            reached[tree] = tree
        moves = len(values)
        while moves:
            moves = 0
            for tree in range(trees):
                node = reached[tree]
                reached[tree] = self._next(node, values)
                moves |= reached[tree] ^ node

    @kernel
    def _make_leaf(self, node: int) -> None:
        test, progress = self.tests[node], self.progress[node]
        test["low"], test["high"], test["column"], test["left"] = np.inf, 0.0, 0, node - 1
        progress["unexamined"], progress["bayes_lead"], progress["merit"] = 0.0, 0.0, 0.0
        for label in range(self.counts.shape[1]):
            self.counts[node, label] = 0

    @kernel
    def release_summaries(self, node: int, summaries: Summaries) -> None:
        for label in range(self.summary_ids.shape[1]):
            if self.summary_ids[node, label] != NO_SUMMARY:
                summaries.release(self.summary_ids[node, label])
                self.summary_ids[node, label] = NO_SUMMARY

    @kernel
    def add_leaves(self) -> int:
        """Makes two empty sibling leaves, and returns the left one."""
        if self.free_count:
            self.free_count -= 1
            left = int(self.unused[self.free_count])
        else:
            left = self.allocated
            self.allocated += 2
        self._make_leaf(left)
        self._make_leaf(left + 1)
        return left

    @kernel
    def _release(self, node: int, summaries: Summaries) -> None:
        if self.is_leaf(node):
            self.release_summaries(node, summaries)
        else:
            self.unused[self.free_count] = self.tests[node]["left"]
            self.free_count += 1

    @kernel
    def clear(self, tree: int, summaries: Summaries) -> None:
        """Makes the tree an empty leaf. The list of unused pairs doubles as the queue of pairs to visit."""
        visited = self.free_count
        self._release(tree, summaries)
        while visited < self.free_count:
            left = int(self.unused[visited])
            self._release(left, summaries)
            self._release(left + 1, summaries)
            visited += 1
        self._make_leaf(tree)

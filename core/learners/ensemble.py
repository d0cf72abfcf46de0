"""An ensemble is a learner with a forest of Hoeffding trees, and a weight for each tree's vote."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import ROUNDING, inlined, kernel
from awoe.core.compiled.lanes import padded
from awoe.core.compiled.maths import dot
from awoe.core.compiled.state import Floats, Sizes, array, integer, part
from awoe.core.config.settings import Settings
from awoe.core.learners.base import Learner
from awoe.core.learners.summaries import COUNT, MEAN, SQUARES, STREAM_SUMMARIES
from awoe.core.learners.tree.forest import Forest
from awoe.core.learners.tree.nodes import NO_SUMMARY

LEAST_SEPARATION = (
    0.02  # This share of a numeric's variance must lie between classes for its sizes to matter.
)
UNKNOWN_TREE = "it names a tree that it does not have"


class Ensemble(Learner):
    forest: Forest = part(Forest, "")
    members: int = integer(saved=False)
    buffer_size: int = integer(saved=False)
    weights: Floats = array(np.float64, "tree_lanes", saved="weights")
    _fixed_bytes = 0  # This counts all that is neither node nor summary.

    def __init__(self, settings: Settings, trees: int = 1, **sizes: int) -> None:
        super().__init__(settings, trees=trees, tree_lanes=padded(trees), **sizes)
        self.forest = Forest(settings, trees, self.row, self.summaries)
        self.members, self.buffer_size = settings.members, settings.buffer_size

    @inlined
    def has_room(self) -> bool:
        return self.forest.has_room()

    @inlined
    def read(self) -> None:
        self.forest.vote()

    @inlined
    def predict(self) -> None:
        for label in range(self.row.classes):
            self.row.support[label] = dot(self.forest.votes, label, self.weights)

    def price(self, bytes_with: Callable[[Sizes], int]) -> None:
        self._fixed_bytes = bytes_with({"nodes": 0, "summaries": 0})
        self.forest.node_bytes = bytes_with({"nodes": 1, "summaries": 0}) - self._fixed_bytes
        self.forest.summary_bytes = bytes_with({"nodes": 0, "summaries": 1}) - self._fixed_bytes

    def allow(self, max_bytes: int) -> None:
        self.forest.spare_bytes = max_bytes - self._fixed_bytes

    def do_sizes_matter(self, numeric: int) -> bool | None:
        ids = self.forest.nodes.summary_ids[: self.forest.nodes.allocated]
        labels, leaves = np.nonzero(ids >= 0)[1], self.summaries.gaussians[ids[ids >= 0], :, numeric]
        counts, means = leaves[:, COUNT], leaves[:, MEAN]
        if not counts.any():
            return None
        gaps = means - np.average(means, weights=counts)
        between = (np.bincount(labels, counts * gaps) ** 2 / np.maximum(np.bincount(labels, counts), 1)).sum()
        return bool(between >= LEAST_SEPARATION * (leaves[:, SQUARES] + counts * gaps**2).sum())

    def compacted(self, saved: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Returns the summaries that are in use, numbered afresh."""
        ids = saved["nodes.summary_ids"].copy()
        in_use = ids != NO_SUMMARY
        kept = np.concatenate([np.arange(STREAM_SUMMARIES), ids[in_use]])
        ids[in_use] = np.arange(STREAM_SUMMARIES, len(kept))
        names = ("summaries.weights", "summaries.tallies", "summaries.gaussians")
        renumbered = {"nodes.summary_ids": ids, "summaries.issued": np.array([len(kept)])}
        return renumbered | {name: saved[name][kept] for name in names}


@kernel
def weakest(weights: Floats, trees: int, spared: int) -> int:
    """Returns the first of the lightest trees, other than `spared`."""
    found = -1
    for tree in range(trees):
        if tree != spared and (found < 0 or weights[tree] < weights[found] - ROUNDING * abs(weights[found])):
            found = tree
    return found

"""A forest is a fixed number of Hoeffding trees with adaptive naive Bayes leaves.

`vote` takes the record down every tree once. To learn it, `select` some trees and `train` them, which reuses
the leaves and predictions that `vote` found.
"""

import math

import numpy as np

from awoe.core.compiled.jit import ROUNDING, inlined, kernel
from awoe.core.compiled.lanes import WIDTH, greatest, lanes, load, padded, store, where
from awoe.core.compiled.maths import LN_2, TINY, log_of
from awoe.core.compiled.state import Floats, Sizes, State, integer, link, part, real, scratch
from awoe.core.config.settings import Settings
from awoe.core.features.row import Row
from awoe.core.learners.summaries import Summaries
from awoe.core.learners.tree.likelihoods import Likelihoods
from awoe.core.learners.tree.nodes import NO_SUMMARY, Nodes
from awoe.core.learners.tree.splits import SplitSearch

SPLIT_MEMORY_SHARE = 0.75  # Splitting stops here, which leaves room for the leaves and for new trees.


class Forest(State):
    row: Row = link(Row)
    nodes: Nodes = part(Nodes, "nodes")
    summaries: Summaries = link(Summaries)
    likelihoods: Likelihoods = part(Likelihoods, "likelihoods")
    search: SplitSearch = part(SplitSearch, "search")

    trees: int = integer(saved=False)
    burst: int = integer(saved=False)  # One step trains a tree on at most this many records.
    grace_period: int = integer(saved=False)
    tie_threshold: float = real(saved=False)
    split_confidence: float = real(saved=False)
    spare_bytes: int = integer(saved=False)  # Nodes and summaries may take this much together.
    node_bytes: int = integer(saved=False)
    summary_bytes: int = integer(saved=False)

    leaves: np.ndarray = scratch(np.uint32, "tree_lanes")
    votes: Floats = scratch(np.float64, "classes", "tree_lanes")  # An empty tree votes zeros.
    bayes: Floats = scratch(np.float64, "classes", "tree_lanes")  # It is in proportion to the posterior.
    counts: Floats = scratch(np.float64, "classes", "tree_lanes")
    bayes_leads: Floats = scratch(np.float64, "tree_lanes")
    bayes_wins: Floats = scratch(np.float64, "tree_lanes")  # The current record adds this to the lead.
    top_bayes: Floats = scratch(np.float64, "tree_lanes")
    top_counts: Floats = scratch(np.float64, "tree_lanes")
    record_weights: Floats = scratch(np.float64, "trees")  # A tree that is not selected has 0.

    def __init__(self, settings: Settings, trees: int, row: Row, summaries: Summaries) -> None:
        super().__init__(trees=trees, tree_lanes=padded(trees))
        self.row, self.nodes, self.summaries = row, Nodes(trees), summaries
        self.likelihoods, self.search = Likelihoods(trees=trees), SplitSearch()
        self.trees, self.burst = trees, 1
        self.grace_period = settings.grace_period
        self.tie_threshold = settings.tie_threshold
        self.split_confidence = settings.split_confidence

    def lengths(self, schema: Sizes) -> Sizes:
        return {"votes": self.trees * padded(schema["classes"])}

    def make_room(self, spare_bytes: int) -> Sizes:
        """Asks for a few more steps of learning, or for all that the allowance can pay for."""
        trained = 2 * self.trees * self.burst
        nodes = (self.nodes.allocated - 2 * self.nodes.free_count) * 3 // 2 + 2 * trained
        summaries = (self.summaries.allocated - self.summaries.free_count) * 3 // 2 + trained
        return {
            "nodes": min(nodes, self.spare_bytes // self.node_bytes + 1),
            "summaries": min(summaries, self.spare_bytes // self.summary_bytes + 1),
        }

    @inlined
    def has_room(self) -> bool:
        nodes, summaries, trained = self.nodes, self.summaries, self.trees * self.burst
        spare_nodes = len(nodes.tests) - nodes.allocated + 2 * nodes.free_count
        spare_summaries = len(summaries.weights) - summaries.allocated + summaries.free_count
        return (spare_nodes >= 2 * trained or len(nodes.tests) * self.node_bytes > self.spare_bytes) and (
            spare_summaries >= trained or len(summaries.weights) * self.summary_bytes > self.spare_bytes
        )

    @inlined
    def _consult_leaves(self) -> None:
        nodes, likelihoods, counts, bayes = self.nodes, self.likelihoods, self.counts, self.bayes
        ids, trees, labels = likelihoods.summary_ids, likelihoods.trees, likelihoods.labels
        classes, listed = self.row.classes, np.uint64(0)
        for tree in range(self.trees):
            leaf, first = self.leaves[tree], listed
            self.bayes_leads[tree] = nodes.progress[leaf]["bayes_lead"]
            for label in range(classes):
                summary, count = nodes.summary_ids[leaf, label], nodes.counts[leaf, label]
                counts[label, tree], bayes[label, tree] = count, count * (summary != NO_SUMMARY)
                ids[listed], trees[listed], labels[listed] = summary, tree, label
                listed += np.uint64(summary != NO_SUMMARY)
            listed -= np.uint64(listed - first == 1)  # A lone class has nothing to be weighed against.
            likelihoods.ends[tree] = listed
        likelihoods.count = int(listed)
        likelihoods.compute(self.summaries, self.row)
        for each in range(likelihoods.count):
            bayes[labels[each], trees[each]] = counts[labels[each], trees[each]] * likelihoods.factors[each]

    @inlined
    def _normalise(self, at: int) -> None:
        """Finds four trees' votes by naive Bayes, unless the leaf's majority class has done better."""
        classes = self.row.classes
        bayes_sum = top_bayes = count_sum = top_count = lanes(0.0)
        for label in range(classes):
            bayes = load(self.bayes, label, at)
            bayes_sum, top_bayes = bayes_sum + bayes, greatest(bayes, top_bayes)
            count = load(self.counts, label, at)
            count_sum, top_count = count_sum + count, greatest(count, top_count)
        store(greatest(top_bayes * (1 - ROUNDING), TINY), self.top_bayes, at)
        store(greatest(top_count * (1 - ROUNDING), TINY), self.top_counts, at)
        is_bayes = (load(self.bayes_leads, at) >= 0) & (bayes_sum > 0)
        scale = 1 / greatest(where(is_bayes, bayes_sum, count_sum), TINY)
        for label in range(classes):
            chosen = where(is_bayes, load(self.bayes, label, at), load(self.counts, label, at))
            store(chosen * scale, self.votes, label, at)

    @kernel
    def vote(self) -> None:
        self.nodes.descend(self.row.clean, self.trees, self.leaves)
        self._consult_leaves()
        for at in range(0, self.trees, WIDTH):
            self._normalise(at)

    @inlined
    def choice(self, tree: int) -> int:
        """Returns the class that this tree voted for most, or -1 if it is empty."""
        best, top = -1, 0.0
        for label in range(self.row.classes):
            if self.votes[label, tree] > top + ROUNDING:
                best, top = label, self.votes[label, tree]
        return best

    @inlined
    def used_bytes(self) -> int:
        nodes = self.nodes.allocated - 2 * self.nodes.free_count
        summaries = self.summaries.allocated - self.summaries.free_count
        return nodes * self.node_bytes + summaries * self.summary_bytes

    @inlined
    def select(self, tree: int, weight: float) -> None:
        self.record_weights[tree] = weight

    @kernel
    def train(self, label: int) -> None:
        nodes, record_weights, is_any_due = self.nodes, self.record_weights, False
        for at in range(0, self.trees, WIDTH):
            bayes_right = where(load(self.bayes, label, at) >= load(self.top_bayes, at), 1, 0)
            majority_right = where(load(self.counts, label, at) >= load(self.top_counts, at), 1, 0)
            store(bayes_right - majority_right, self.bayes_wins, at)
        for tree in range(self.trees):
            if record_weights[tree]:
                is_any_due |= self._count_at_leaf(tree, label, record_weights[tree])
                record_weights[tree] = 0
        self.summaries.add(self.row)
        for tree in range(self.trees if is_any_due else 0):
            progress = nodes.progress[self.leaves[tree]]
            if progress["unexamined"] >= self.grace_period:
                progress["unexamined"] = 0
                if self.used_bytes() + 2 * self.node_bytes <= SPLIT_MEMORY_SHARE * self.spare_bytes:
                    self._try_split(self.leaves[tree])

    @inlined
    def _count_at_leaf(self, tree: int, label: int, weight: float) -> bool:
        """Selects the class's summary, and returns whether a search for a split is due."""
        nodes, leaf = self.nodes, self.leaves[tree]
        progress = nodes.progress[leaf]
        progress["bayes_lead"] += weight * self.bayes_wins[tree]
        nodes.counts[leaf, label] += weight
        if nodes.summary_ids[leaf, label] == NO_SUMMARY:
            if self.used_bytes() + self.summary_bytes > self.spare_bytes:
                return False
            nodes.summary_ids[leaf, label] = self.summaries.allocate()
        self.summaries.select(nodes.summary_ids[leaf, label], weight)
        progress["unexamined"] += weight
        return bool(progress["unexamined"] >= self.grace_period)

    @kernel
    def _try_split(self, leaf: int) -> None:
        """Splits when the Hoeffding bound (equation 2) separates the two best columns, or calls them tied."""
        nodes, search = self.nodes, self.search
        search.begin()
        weight = 0.0  # As in MOA, what the leaf inherited counts towards the bound.
        for label in range(self.row.classes):
            weight += nodes.counts[leaf, label]
            if nodes.summary_ids[leaf, label] != NO_SUMMARY:
                summary = nodes.summary_ids[leaf, label]
                search.include(summary, self.summaries.weights[summary])
        if search.classes < 2 or self.row.columns == 0:
            return
        column, runner_up = search.run(self.summaries, self.row)
        gain, gain_range = search.gains[column], log_of(search.classes) / LN_2
        bound = gain_range * math.sqrt(-log_of(self.split_confidence) / (2 * weight))
        if gain > ROUNDING and (gain - runner_up > bound or bound < self.tie_threshold):
            self._split(leaf, column)

    @kernel
    def _split(self, leaf: int, column: int) -> None:
        nodes, search = self.nodes, self.search
        lane, cut = search.divide(self.summaries, column), search.cuts[column]
        left = nodes.add_leaves()
        each = 0
        for label in range(self.row.classes):
            if nodes.summary_ids[leaf, label] != NO_SUMMARY:
                nodes.counts[left, label] = search.left[0, each, lane]
                nodes.counts[left + 1, label] = max(
                    search.class_weights[each] - search.left[0, each, lane], 0.0
                )
                each += 1
        nodes.progress[leaf]["merit"] = search.gains[column] * search.weight
        test = nodes.tests[leaf]
        test["low"] = cut if search.positions[column] < 0 else -np.inf
        test["high"], test["column"], test["left"] = cut, column, left
        nodes.release_summaries(leaf, self.summaries)

    @kernel
    def reset(self, tree: int) -> None:
        """Starts the tree afresh. It may still be trained on the current record."""
        self.nodes.clear(tree, self.summaries)
        self.leaves[tree] = tree
        for label in range(self.row.classes):
            self.votes[label, tree] = self.bayes[label, tree] = self.counts[label, tree] = 0.0

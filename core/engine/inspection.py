"""Reads a learner's arrays for people: its members and their trees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from awoe.core.learners.base import Learner
from awoe.core.learners.ensemble import Ensemble
from awoe.core.learners.summaries import COUNT, HIGH, LOW, MEAN, RECENT, SQUARES
from awoe.core.learners.tree.forest import Forest

DAY_MS = 86_400_000


@dataclass(frozen=True)
class Node:
    """It is a leaf if `left` is None. Records with `x <= cut`, or `x == cut` for a category, go left."""

    counts: list[float]  # There is one for each class.
    column: int | None = None
    cut: float = 0.0
    is_category: bool = False
    left: int | None = None  # This is a position in `Member.nodes`. The right child follows the left.


@dataclass(frozen=True)
class Member:
    weight: float  # This is its share of the trees' vote.
    nodes: list[Node]  # The root comes first.


def describe_members(learner: Learner) -> list[Member]:
    """Returns the trees that have learnt anything, the heaviest first."""
    if not isinstance(learner, Ensemble):
        return []
    forest = learner.forest
    trees = [tree for tree in range(forest.trees) if forest.nodes.counts[tree].any()]
    weights = learner.weights / (learner.weights[trees].sum() or 1)
    return [_member(forest, tree, float(weights[tree])) for tree in sorted(trees, key=lambda t: -weights[t])]


def _member(forest: Forest, tree: int, weight: float) -> Member:
    nodes, queue = [], [tree]
    for node in queue:
        low, high, column, left = forest.nodes.tests[node].tolist()
        counts = forest.nodes.counts[node, : forest.row.classes].tolist()
        if low == np.inf:
            nodes.append(Node(counts))
            continue
        nodes.append(Node(counts, column, high, is_category=low == high, left=len(queue)))
        queue += [left, left + 1]
    return Member(weight, nodes)


def drawn_records(learner: Learner, count: int) -> NDArray[np.float64]:
    """Draws records that are like the recent ones in each feature alone, and the same ones every time."""
    row, summaries, rng = learner.row, learner.summaries, np.random.default_rng(0)
    values, whole = np.full((count, row.columns), np.nan), max(summaries.weights[RECENT], 1)
    for numeric, column in enumerate(row.column_of_numeric[: row.numerics]):
        recent = summaries.gaussians[RECENT, :, numeric]
        drawn = rng.normal(recent[MEAN], np.sqrt(recent[SQUARES] / (recent[COUNT] or 1)), count)
        if not summaries.is_real[numeric]:
            drawn = 1.0 * (rng.random(count) < recent[MEAN])
        is_present = rng.random(count) * whole < recent[COUNT]
        values[is_present, column] = drawn[is_present].clip(recent[LOW], recent[HIGH])
    for categorical, column in enumerate(row.column_of_categorical[: row.categoricals]):
        slots = np.flatnonzero(row.categorical_of_slot[: row.slots] == categorical)
        places = np.searchsorted(np.cumsum(summaries.tallies[RECENT, slots]), rng.random(count) * whole)
        values[:, column] = np.append(row.code_of_slot[slots], np.nan)[places]
        if len(slots) < (known := row.category_counts[categorical]):  # The later ones have no tallies.
            values[:, column] = np.where(
                places < len(slots), values[:, column], rng.integers(len(slots), known, count)
            )
    return values


def drawn_times(learner: Learner, count: int) -> NDArray[np.int64]:
    """Spreads times through the day after the latest record that it remembers, or returns -1 for each."""
    if not ((store := learner.entity_store) and store.used):
        return np.full(count, -1)
    latest = np.median(np.sort(store.entries["seen_at"][: store.used])[-5:])  # One time may be wrong.
    return np.linspace(1000 * latest, 1000 * latest + DAY_MS, count).astype(np.int64)

"""Turns a tree into a few rules that cover every record once, in the user's own names."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

from awoe.core.engine.inspection import Node
from awoe.core.features.row import FieldKind
from awoe.core.model.features import Feature
from awoe.pipeline.terminal import printable

MOST_EXCLUDED = 6  # One condition spells out this many categories.


class Turn(NamedTuple):
    node: Node
    goes_left: bool


class Rule(NamedTuple):
    conditions: list[str]  # Each feature has one, and all hold.
    counts: list[float]  # These count labels by class.
    leaves: int  # It stands for this many.


class _Branch(NamedTuple):
    counts: list[float]
    leaves: int
    leaf_bits: float  # This much entropy is left in its leaves.


def rules_of(nodes: Sequence[Node], features: Sequence[Feature], most: int) -> list[Rule]:
    """Opens the branch that tells most about the class, until there are `most`.

    Those in which the commonest class is rarest come first: they are the exceptions that people look for.
    """
    branches = _branches(nodes)

    def entry(at: int, path: list[Turn]) -> tuple[float, int, list[Turn]]:
        told = _bits(branches[at].counts) - branches[at].leaf_bits
        return math.inf if nodes[at].left is None else -told, at, path

    ends = [entry(0, [])]
    while len(ends) < most and (left := nodes[ends[0][1]].left) is not None:
        _, at, path = heapq.heappop(ends)
        for child in (left, left + 1):
            heapq.heappush(ends, entry(child, [*path, Turn(nodes[at], child == left)]))
    rules = (Rule(_conditions(path, features), *branches[at][:2]) for _, at, path in ends)
    usual = branches[0].counts.index(max(branches[0].counts))
    return sorted(
        rules, key=lambda rule: rule.counts[usual] / sum(rule.counts) if any(rule.counts) else math.inf
    )


def _branches(nodes: Sequence[Node]) -> dict[int, _Branch]:
    """Sums from the leaves, because a node stops counting when it splits."""
    branches: dict[int, _Branch] = {}
    for at, node in reversed(list(enumerate(nodes))):
        if node.left is None:
            branches[at] = _Branch(node.counts, 1, _bits(node.counts))
            continue
        left, right = branches[node.left], branches[node.left + 1]
        counts = [one + other for one, other in zip(left.counts, right.counts, strict=True)]
        branches[at] = _Branch(counts, left.leaves + right.leaves, left.leaf_bits + right.leaf_bits)
    return branches


def _bits(counts: Sequence[float]) -> float:
    total = sum(counts)
    return sum(count * (math.log2(total) - math.log2(count)) for count in counts if count > 0)


def _conditions(path: Sequence[Turn], features: Sequence[Feature]) -> list[str]:
    by_column: dict[int, list[Turn]] = {}
    for step in path:
        assert step.node.column is not None
        by_column.setdefault(step.node.column, []).append(step)
    return [
        (_range if features[column].kind is FieldKind.NUMBER else _membership)(features[column], steps)
        for column, steps in by_column.items()
    ]


def _range(feature: Feature, steps: Sequence[Turn]) -> str:
    low = max((node.cut for node, goes_left in steps if not goes_left), default=None)
    high = min((node.cut for node, goes_left in steps if goes_left), default=None)
    name = printable(feature.name)
    if high is None:
        return f"{name} > {_number(low or 0)}"
    return ("" if low is None else f"{_number(low)} < ") + f"{name} <= {_number(high)}"


def _number(cut: float) -> str:
    """Writes six figures, or the whole number if it has more, so that a time in ms keeps its meaning."""
    return f"{cut:.0f}" if 1e5 <= abs(cut) < 1e16 else f"{cut:.6g}"


def _membership(feature: Feature, steps: Sequence[Turn]) -> str:
    texts = {code: repr(text) for text, code in (feature.categories or {}).items()}
    values = [texts.get(int(node.cut), "a value past the limits") for node, _ in steps]
    name = printable(feature.name)
    if matched := [value for value, step in zip(values, steps, strict=True) if step.goes_left]:
        return f"{name} is {matched[0]}"
    if len(values) > MOST_EXCLUDED:
        values[MOST_EXCLUDED - 1 :] = [f"{len(values) - MOST_EXCLUDED + 1:,} more"]
    return f"{name} is not {' or '.join(values)}"

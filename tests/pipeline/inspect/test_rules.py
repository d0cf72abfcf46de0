import random

import pytest

from awoe.core.config.options import Options
from awoe.core.engine.inspection import Node
from awoe.core.features.row import FieldKind
from awoe.core.model.features import Feature
from awoe.core.stream.stream import Stream
from awoe.pipeline.inspect.rules import rules_of
from tests.support.records import batch_of

FEATURES = [
    Feature("amount", 0, None, FieldKind.NUMBER),
    Feature("shop", 1, {"a": 0, "b": 1}, FieldKind.CATEGORY, bucket=2),
]
STALE = [1e9, 0]  # an inner node's own counts must not be used
TREE = [
    Node(STALE, 0, 100.0, left=1),
    Node(STALE, 0, 0.25, left=3),
    Node(STALE, 1, 0, is_category=True, left=5),
    Node([400, 0]),
    Node([400, 1]),
    Node([1, 9]),
    Node(STALE, 1, 2, is_category=True, left=7),
    Node([0, 0]),
    Node([80, 20]),
]


def test_conditions_on_a_feature_are_joined_and_exceptions_come_first():
    assert [rule[:2] for rule in rules_of(TREE, FEATURES, 12)] == [
        (["amount > 100", "shop is 'a'"], [1, 9]),
        (["amount > 100", "shop is not 'a' or a value past the limits"], [80, 20]),
        (["0.25 < amount <= 100"], [400, 1]),
        (["amount <= 0.25"], [400, 0]),
        (["amount > 100", "shop is a value past the limits"], [0, 0]),
    ]


def test_the_branches_that_tell_least_are_merged():
    assert rules_of(TREE, FEATURES, 3) == [
        (["amount > 100", "shop is 'a'"], [1, 9], 1),
        (["amount > 100", "shop is not 'a'"], [80, 20], 2),
        (["amount <= 100"], [800, 1], 2),
    ]
    assert rules_of(TREE, FEATURES, 1) == [([], [881, 30], 5)]


def test_a_deep_chain_of_categories_makes_short_rules():
    depth = 2_000
    nodes = []
    for n in range(depth):
        nodes += [Node(STALE, 0, n, is_category=True, left=2 * n + 1), Node([n % 2, 1 - n % 2])]
    features = [Feature("shop", 0, {f"s{n}": n for n in range(depth)}, FieldKind.CATEGORY)]
    rules = rules_of([*nodes, Node([1, 1])], features, 100)
    (rest,) = (rule for rule in rules if rule.leaves > 1)
    assert rest.conditions == ["shop is not 's0' or 's1' or 's2' or 's3' or 's4' or 94 more"]


def test_a_time_in_milliseconds_keeps_its_digits():
    nodes = [Node(STALE, 0, 1_790_000_012_345.0, left=1), Node([0, 1]), Node([2, 0])]
    assert rules_of(nodes, FEATURES, 2)[0].conditions == ["amount <= 1790000012345"]


@pytest.mark.parametrize("most", [2, 5, 1_000])
def test_each_record_meets_one_rule_and_it_is_that_of_its_leaf(most):
    rng = random.Random(1)
    rows = [{"x": rng.random(), "y": rng.random(), "shop": rng.choice("abcd")} for _ in range(30_000)]
    labels = [(row["x"] + row["y"] > 1) ^ (row["shop"] == "c") for row in rows]
    stream = Stream(Options.of({"learner": "hoeffding-tree"}))
    stream.process(batch_of(rows, labels))
    rules = rules_of(stream.model.engine.members()[0].nodes, stream.model.features, most)
    assert len(rules) == min(most, sum(rule.leaves for rule in rules)) > 1

    def holds(condition, row):
        name, _, values = condition.partition(" is ")
        if values:
            return (repr(row[name]) in values) != values.startswith("not ")
        return eval(condition, {}, row)

    right = 0
    for row, label in zip(rows[:500], labels, strict=False):
        (rule,) = (rule for rule in rules if all(holds(one, row) for one in rule.conditions))
        right += stream.model.classes.labels[rule.counts.index(max(rule.counts))] == label
    assert most < 1_000 or right > 450

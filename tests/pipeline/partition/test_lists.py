"""Lists of texts are sets of tags, lists of objects are summed up, and lists of numbers are vectors."""

import random
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from awoe import AWOE
from awoe.core.config.options import Options
from awoe.core.formats.documents import read_records
from awoe.core.formats.tables import MemoryTable
from awoe.core.model.texts import MOST_FLAGS
from awoe.core.records.tags import tags_in
from awoe.core.records.values import is_missing
from tests.producers.files.reading import read
from tests.support.records import Driver
from tests.support.texts import accuracy, tagged

LEARNERS = pytest.mark.parametrize("learner", ["awoe", "awoe-plus"])
ITEMS = [{"sku": "b", "price": 1.5, "box": {"is_gift": True}}, {"sku": "a", "price": 2.0, "box": None}]
ROWS = [
    {"tags": ["b", "a", None, "b"], "items": ITEMS, "v": [3, 4], "x": 1},
    {"tags": [], "items": [], "v": [], "x": 1},
    {"tags": None, "items": None, "v": None, "x": 1},
]
EXPECTED = [
    {"tags": '["a","b"]', "v.0": 3, "v.1": 4, "x": 1}
    | {"items.length": 2, "items.price.sum": 3.5, "items.box.is_gift.sum": 1, "items.sku": '["a","b"]'},
    {"tags.length": 0, "items.length": 0, "v.length": 0, "x": 1},
    {"x": 1},
]


def features_of(batch):
    return [{name: one for name, one in row.items() if not is_missing(one)} for row in batch.features()]


def from_messages(rows, **given):
    return features_of(next(read_records(rows, Options.of(given))))


def from_parquet(rows, path, **given):
    parquet.write_table(pa.Table.from_pylist([row | {"label": "a"} for row in rows]), path / "lists.parquet")
    return [features for features, _, _ in read(path / "lists.parquet", **given)]


def test_messages_files_and_tables_give_the_same_fields(tmp_path):
    assert from_messages(ROWS) == from_parquet(ROWS, tmp_path) == EXPECTED
    for table in (pa.Table.from_pylist(ROWS), pa.Table.from_pylist(ROWS).to_pandas(), pd.DataFrame(ROWS)):
        assert features_of(MemoryTable(table).batch(Options(), (), ())) == EXPECTED


@pytest.mark.parametrize(
    ("given", "row", "expected"),
    [
        ({"ignore_field": ["l.a"]}, [{"a": 1, "b": 2}], {"l.length": 1, "l.b.sum": 2}),
        ({"feature_field": ["l.a"]}, [{"a": 1, "b": 2}], {"l.a.sum": 1}),
        ({"category_field": ["l.a"]}, [{"a": 7}, {"a": 3}], {"l.length": 2, "l.a": '["3","7"]'}),
        ({"numeric_field": ["l.a"]}, [{"a": "1.5"}, {"a": "?"}], {"l.length": 2, "l.a.sum": 1.5}),
        ({}, ["1.5", "2"], {"l.0": "1.5", "l.1": "2"}),
        ({}, ["2", "1"], {"l": '["1","2"]'}),
        ({"ignore_field": ["l.0"]}, ["secret", "b"], {"l.1": "b"}),
        ({}, [{"a": 0.1}, {"a": 1e17}, {"a": -1e17}], {"l.length": 3, "l.a.sum": 0.1}),
    ],
)
def test_options_reach_inside_lists(tmp_path, given, row, expected):
    assert from_messages([{"l": row}], **given) == from_parquet([{"l": row}], tmp_path, **given) == [expected]


def test_decimals_in_a_files_objects_are_summed(tmp_path):
    rows = [{"l": [{"a": Decimal("1.25")}, {"a": Decimal("2.00")}]}]
    assert from_parquet(rows, tmp_path) == [{"l.length": 2, "l.a.sum": 3.25}]


def test_mixed_lists_and_the_features_themselves_go_by_position():
    assert from_messages([{"features": ["a", "b"], "l": ["a", 1]}]) == [
        {"0": "a", "1": "b", "l.0": "a", "l.1": 1}
    ]


def test_a_label_inside_a_list_is_no_tag():
    assert from_messages([{"l": ["yes", "b"]}], label_field="l.0") == [{"l.1": "b"}]


def test_a_list_that_is_too_wide_or_deep_is_refused():
    rows = [{"l": [{f"f{at}": 1 for at in range(30)}]}, {"l": [{"a": {"b": {"c": 1}}}]}, {"l": ["a"] * 99}]
    (batch,) = read_records(rows, Options.of({"features": 20, "nesting": 4}))
    assert ["features=" in batch.faults[0], "nesting=" in batch.faults[1], len(batch.faults)] == [
        True,
        True,
        2,
    ]


def test_a_cell_may_spell_its_tags():
    assert tags_in('["b", "a"]') == tags_in("['b', 'a']") == ["a", "b"]
    assert not any(map(tags_in, ['["a", 1]', '["a"', "[draft] a title", '["a",' + "[" * 100_000 + "]"]))


@LEARNERS
def test_tags_teach_whatever_their_order(learner):
    documents, rng = tagged(800), random.Random(1)
    shuffled = [one | {"features": {"tags": rng.sample(one["features"]["tags"], 4)}} for one in documents]
    driver, other = Driver(learner=learner).send(documents), Driver(learner=learner).send(shuffled[:30], 1)
    assert accuracy(driver, documents) > 0.98
    assert other.restart().send(shuffled[30:]).values == driver.values
    model = AWOE(learner=learner)
    for one in documents[:-1]:
        model.learn_one(one["features"], one["label"])
    assert model.predict_proba_one(documents[-1]["features"]) == driver.predictions[-1]["probabilities"]


@LEARNERS
def test_many_tags_flood_nothing(learner):
    documents, rng = tagged(800, junk=20), random.Random(1)
    for one in documents[100:]:
        one["features"]["tags"] += [f"common{rng.randrange(300)}" for _ in range(3)]
    documents[50]["features"]["tags"] += [f"z{at}" for at in range(5_000)]
    driver = Driver(learner=learner).send(documents)
    assert len(driver.model.features) == MOST_FLAGS + 1 and not (driver.letters or driver.warnings)
    assert accuracy(driver, documents) > 0.9
    assert driver.model.feature_names == ["tags"]


def test_a_model_that_learnt_positions_goes_on_with_tags():
    documents = tagged(900)
    by_position = [
        one | {"features": {"tags": dict(enumerate(one["features"]["tags"]))}} for one in documents
    ]
    driver = Driver().send(by_position[:300]).restart().send(documents[300:])
    assert accuracy(driver, documents) > 0.98 and not driver.letters

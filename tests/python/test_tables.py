import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from awoe import AWOE

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
RNG = np.random.default_rng(1)
COLUMNS = {
    "amount": RNG.uniform(0, 100, 600).tolist(),
    "age": RNG.integers(18, 80, 600).tolist(),
    "shop": RNG.choice(["web", "till"], 600).tolist(),
}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
Y = ["fraud" if row["amount"] > 60 and row["shop"] == "web" else "ok" for row in ROWS]


def stored(model):
    return model.__getstate__()[0]


def by_dicts(rows, labels, **options):
    model = AWOE(**options)
    for row, label in zip(rows, labels, strict=True):
        model.learn_one(row, label)
    return model


@pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)
def test_columns_go_by_name_and_give_what_dicts_give(make):
    model, expected, reordered = AWOE(), by_dicts(ROWS, Y), make(dict(reversed(COLUMNS.items())))
    model.learn_many(make(COLUMNS), make({"y": Y})["y"])
    assert stored(model) == stored(expected)
    predictions, probabilities = model.predict_many(reordered), model.predict_proba_many(reordered)
    assert type(probabilities) is type(reordered)
    assert np.asarray(predictions).tolist() == list(map(expected.predict_one, ROWS))
    assert np.asarray(probabilities["fraud"]).tolist() == [
        expected.predict_proba_one(row)["fraud"] for row in ROWS
    ]
    assert stored(model) == stored(expected)
    assert model.test_then_train(reordered, Y).tolist() == expected.test_then_train(make(COLUMNS), Y).tolist()


AT = datetime(2026, 3, 1, 12, 30, tzinfo=UTC)
TYPED = {  # a column, and what a message would hold
    "flag": (pa.array([True, None, False]), [True, None, False]),
    "count": (pa.array([1, None, 3]), [1, None, 3]),
    "huge": (pa.array([2**60 + 1, None, 3]), [2**60 + 1, None, 3]),
    "price": (pa.array([Decimal("1.50"), None, Decimal("2.25")]), [1.5, None, 2.25]),
    "shop": (pa.array(["web", None, "till"]).dictionary_encode(), ["web", None, "till"]),
    "at": (pa.array([AT, None, AT], pa.timestamp("ns", "UTC")), [AT.isoformat(), None, AT.isoformat()]),
    "day": (pa.array([date(2026, 3, 1), None, None]), ["2026-03-01", None, None]),
    "took": (pa.array([timedelta(minutes=1), None, timedelta(0)]), [60, None, 0]),
    "card": (pa.array([{"age": 3}, None, {"age": 4}]), [{"age": 3}, None, {"age": 4}]),
    "vector": (pa.array([[1.0, 2.5], [], None]), [[1.0, 2.5], [], None]),
}
ARROW = pa.table({name: column for name, (column, _) in TYPED.items()})
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


@pytest.mark.filterwarnings("ignore:.*looks like a timestamp")
@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        pl.from_arrow,
        lambda table: table.to_pandas(types_mapper=NULLABLE.get),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    ],
    ids=["arrow", "polars", "nullable pandas", "pandas on arrow"],
)
def test_every_type_is_what_a_message_would_hold(convert):
    messages = [{name: values[row] for name, (_, values) in TYPED.items()} for row in range(3)]
    model, table, expected = AWOE(), convert(ARROW), stored(by_dicts(messages, "aba"))
    model.learn_many(table, list("aba"))
    assert stored(model) == expected
    rows = (row for _, row in table.iterrows()) if isinstance(table, pd.DataFrame) else ARROW.to_pylist()
    assert stored(by_dicts(rows, "aba")) == expected


def test_a_categorical_of_numbers_holds_categories():
    codes = RNG.integers(3, size=200)
    by_texts = by_dicts([{"code": str(code)} for code in codes], codes == 1)
    by_texts._stream.model.features[0].is_fixed = True  # a declared type never heals
    expected = stored(by_texts)
    for column, listed in ((pd.Categorical(codes), ()), (codes, ["code"]), (codes, [0])):
        model = AWOE()
        model.learn_many(pd.DataFrame({"code": column}), codes == 1, categorical=listed)
        assert stored(model) == expected


def test_pandas_keeps_its_index_and_a_missing_label_is_not_learnt():
    model, table = AWOE(), pd.DataFrame({"a": [1.0, 2.0]}, index=["x", "y"])
    assert model.predict_many(table).to_dict() == {"x": None, "y": None}
    model.learn_many(table, pd.Series([7, pd.NA], dtype="Int64"))
    assert model.predict_proba_many(table).to_dict() == {7: {"x": 1.0, "y": 1.0}}


def test_arrays_go_by_position_with_the_types_that_the_model_knows():
    rows = [[row["amount"] > 60, row["shop"]] for row in ROWS]
    model = AWOE()
    model.learn_many(rows, Y, categorical=[1])
    assert model.predict_many(rows).tolist() == Y
    assert np.take(model.classes, model.predict_proba_many(rows).argmax(axis=1)).tolist() == Y
    assert model.predict_proba_many([]).shape == (0, 2)


def test_a_model_of_numbered_columns_still_takes_a_frame_by_position():
    table, model = pd.DataFrame(COLUMNS | {"is_old": [age > 50 for age in COLUMNS["age"]]}), AWOE()
    model.test_then_train(table.to_numpy(), Y, categorical=[2])
    twin = pickle.loads(pickle.dumps(model))
    with pytest.warns(UserWarning, match="by position"):
        model.test_then_train(table, Y, categorical=[2])
    twin.test_then_train(table.to_numpy(), Y, categorical=[2])
    assert stored(model) == stored(twin)


@pytest.mark.parametrize("key", [str, int])
def test_a_dict_of_positions_has_the_columns_of_the_last_frame_learnt(key):
    table, model, by_names = pd.DataFrame(COLUMNS), AWOE(), AWOE()
    rows = [{key(at): value for at, value in enumerate(row)} for row in table.to_numpy().tolist()]
    assert model.predict_one(rows[0]) is None
    model.test_then_train(table, Y, categorical=[2])
    by_names.test_then_train(table, Y, categorical=[2])
    model = model if key is str else pickle.loads(pickle.dumps(model))
    for row, label in zip(rows[:100], Y, strict=False):
        named = dict(zip(table, row.values(), strict=True))
        assert model.predict_proba_one(row) == by_names.predict_proba_one(named)
        model.learn_one(row, label)
        by_names.learn_one(named, label)


def test_an_array_has_the_columns_of_the_last_frame_learnt(tmp_path):
    table, model = pd.DataFrame(COLUMNS), AWOE()
    model.learn_many(table, Y)
    model.save(tmp_path / "model.awoe")
    for copy in (pickle.loads(pickle.dumps(model)), AWOE.load(tmp_path / "model.awoe")):
        assert copy.predict_many(table.to_numpy()).tolist() == model.predict_many(table).tolist()


def test_absent_columns_are_never_passed_over_in_silence():
    model = by_dicts(ROWS[:20], Y[:20])
    with pytest.warns(UserWarning, match="lacks 'age'"):
        model.predict_many(pd.DataFrame(COLUMNS).drop(columns="age"))
    with pytest.raises(ValueError, match="none of the model's features"):
        model.predict_many(np.zeros((2, 3)))
    with pytest.warns(UserWarning, match="none of the model's features"):
        model.learn_many(np.zeros((2, 3)), Y[:2])


def test_field_options_choose_among_columns_and_nested_fields():
    rows = [{"card": {"age": n, "name": "x"}, "blob": b"\0", "n": n} for n in range(5)]
    options = {"feature_field": ["card.age", "n"], "category_field": "n"}
    expected = stored(by_dicts([{"card.age": n, "n": str(n)} for n in range(5)], "ababa", **options))
    model = AWOE(**options)
    model.learn_many(pa.Table.from_pylist(rows), list("ababa"))
    assert stored(model) == stored(by_dicts(rows, "ababa", **options)) == expected


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "same name"),
        (pd.DataFrame({"a": [b"x"]}), "column 'a'.*not bytes"),
        (pd.DataFrame({"a.b": [1], "a": [{"b": 2}]}), "both named"),
        (pd.DataFrame(np.zeros((1, 3))), "too many columns"),
        (pd.DataFrame({"a": [1, 2]}), "one row for each label"),
        (pd.Series([1]), "must be a table"),
    ],
)
def test_a_bad_table_is_named_and_changes_nothing(table, words):
    model = AWOE(features=2)
    with pytest.raises(ValueError, match=words):
        model.learn_many(table, [1])
    assert pickle.dumps(model) == pickle.dumps(AWOE(features=2))

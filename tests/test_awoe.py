import pickle
from enum import Enum
from types import SimpleNamespace

import numpy as np
import pytest

from awoe import AWOE
from tests.support.records import Driver, simple_records

DOCUMENTS = simple_records(1_500, flip_at=1_000)
X = np.array([list(one["features"].values()) for one in DOCUMENTS])
Y = [one["label"] for one in DOCUMENTS]


def test_dicts_and_arrays_predict_as_the_worker_does():
    model, published = AWOE(members=4), Driver(members=4).send(DOCUMENTS).predictions
    for document, expected in zip(DOCUMENTS[1:], published[1:], strict=True):
        if expected["labels_seen"] == 1:
            model.learn_one(DOCUMENTS[0]["features"], Y[0])
        assert model.predict_one(document["features"]) == expected["prediction"]
        assert model.predict_proba_one(document["features"]) == expected["probabilities"]
        model.learn_one(document["features"], document["label"])
    assert AWOE(members=4).test_then_train(X, Y).tolist() == [one["prediction"] for one in published]


def test_before_the_first_label_there_is_no_prediction():
    assert (AWOE().predict_one({"a": 1}), AWOE().predict_proba_one({"a": 1})) == (None, {})


def test_predicting_leaves_no_trace():
    model = AWOE()
    model.test_then_train(X, Y)
    before = pickle.dumps(model)
    assert model.predict_one({"0": 0.1, "1": 0.1, "unseen": "x"}) == "high"
    assert pickle.dumps(model) == before


def test_nested_values_numpy_scalars_and_whole_number_keys_are_features():
    plain, odd = AWOE(), AWOE()
    for (a, b), label in zip(X[:300].tolist(), Y, strict=False):
        flat, nested = {"0": a, "v.0": b, "c": "x"}, {0: np.float64(a), "v": np.array([b]), "c": np.str_("x")}
        plain.learn_one(flat, label)
        odd.learn_one(nested, np.str_(label))
        assert odd.predict_proba_one(nested) == plain.predict_proba_one(flat)


@pytest.mark.parametrize("names", [[0, 1, 2], ["x", "y", "z"]])
def test_categorical_columns_are_not_ordered(names):
    codes = np.random.default_rng(1).integers(3, size=300)
    rows = [[names[code], None if code else 0.5] for code in codes]
    predictions = AWOE().test_then_train(rows, codes == 1, categorical=[0])
    assert predictions[50:].tolist() == (codes == 1)[50:].tolist()


def test_a_row_without_a_label_is_only_predicted():
    assert AWOE().test_then_train([[1], [1], [1]], [np.nan, 2.0, None]).tolist() == [None, None, 2]


def test_a_pickled_model_goes_on_as_the_original_does():
    model = AWOE(learner="hoeffding-tree")
    model.test_then_train(X[:700], Y[:700])
    copy = pickle.loads(pickle.dumps(model))
    assert copy.test_then_train(X[700:], Y[700:]).tolist() == model.test_then_train(X[700:], Y[700:]).tolist()


def test_an_enum_of_strings_is_its_values_before_and_after_pickling():
    Colour = Enum("Colour", {"RED": "red"}, type=str)
    plain, odd = AWOE(), AWOE()
    for _ in range(2):
        plain.learn_one({"colour": "red"}, "red")
        odd.learn_one({"colour": Colour.RED}, Colour.RED)
        odd = pickle.loads(pickle.dumps(odd))
    assert pickle.dumps(odd) == pickle.dumps(plain)


def test_a_record_needs_only_items_as_a_data_frames_row_has():
    model = AWOE()
    model.learn_one(SimpleNamespace(items={"a": 1.5}.items), "x")
    assert model.predict_one(SimpleNamespace(items={"b": 1.5}.items)) == "x"


def test_a_doubtful_field_is_warned_of():
    with pytest.warns(UserWarning, match="'at' looks like a timestamp"):
        AWOE(learner="awoe").learn_one({"at": "2026-01-01T10:00:00Z"}, 1)


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda model: model.learn_one({"a": 1}, None), "needs a label"),
        (lambda model: model.learn_one({"a": 1}, [1]), "the label is not"),
        (lambda model: model.learn_one({"a": object()}, 1), "not object"),
        (lambda model: model.learn_one({"a": 1, "b": 1, "c": 1}, 1), "too many features"),
        (lambda model: model.test_then_train([[1], [2]], [1]), "one row for each label"),
        (lambda model: model.test_then_train([["x"]], [1]), "`categorical`"),
        (lambda model: model.test_then_train([[1]], [1], categorical=[1]), "from 0 to 0"),
        (lambda model: model.test_then_train([[1, 2]], [1], categorical=[False, True]), "column indices"),
        (lambda model: model.test_then_train([[1, 2]], [1], categorical=[1.0]), "column indices"),
        (lambda model: AWOE(members=0), "members must be"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(misuse, words):
    model = AWOE(features=2)
    with pytest.raises(ValueError, match=words):
        misuse(model)
    assert pickle.dumps(model) == pickle.dumps(AWOE(features=2))

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_friedman1
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import awoe.river
import awoe.sklearn
from tests.support.processes import awoe_environment

LEARNERS = ["awoe-plus", pytest.param("awoe", marks=pytest.mark.slow)]


@pytest.mark.filterwarnings("ignore:the table lacks")
@pytest.mark.parametrize("learner", LEARNERS)
def test_rivers_checks_pass(learner):
    model = awoe.river.AWOEClassifier(learner=learner)
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_river_counts_the_models_memory_alone():
    model = awoe.river.AWOEClassifier()
    sizes = [
        step["Memory"]
        for step in evaluate.iter_progressive_val_score(
            datasets.Phishing(), model, metrics.Accuracy(), step=500, measure_memory=True
        )
    ]
    assert 10_000 < sizes[0] < sizes[-1] < 1_000_000


def test_rivers_delayed_labels_teach_as_observed_records_do():
    """Labels come in long runs, so the latest would tell the next one if it came in time."""
    rng = np.random.default_rng(1)
    labels = np.repeat(rng.random(150) < 0.5, 20).tolist()
    records = [({"hint": float(rng.normal(label))}, label) for label in labels]
    river_loss = evaluate.progressive_val_score(
        records, awoe.river.AWOEClassifier(), metrics.LogLoss(), delay=100
    )
    model, loss = awoe.AWOE(), metrics.LogLoss()
    for n, (x, y) in enumerate(records):
        if n >= 100:
            model.label_one(n - 100, labels[n - 100])
        if probabilities := model.observe_one(x, n):
            loss.update(y, probabilities)
    assert river_loss.get() < 1.05 * loss.get()


def test_rivers_predictions_leave_no_trace_while_labels_are_prompt():
    estimator, model = awoe.river.AWOEClassifier(), awoe.AWOE(task="classify")
    for x, y in datasets.Phishing().take(300):
        assert estimator.predict_proba_one(x) == model.predict_proba_one(x)
        estimator.learn_one(x, y)
        model.learn_one(x, y)
    assert pickle.dumps(estimator.model) == pickle.dumps(model)


def test_river_scores_a_pipeline():
    pipeline = preprocessing.StandardScaler() | awoe.river.AWOEClassifier(members=3)
    assert evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.ROCAUC()).get() > 0.9


@pytest.mark.parametrize("learner", LEARNERS)
def test_scikit_learns_checks_pass(learner):
    results = check_estimator(awoe.sklearn.AWOEClassifier(learner=learner), on_skip=None)
    assert {one["check_name"] for one in results if one["status"] != "passed"} <= {"check_array_api_input"}


def test_scikit_learn_clones_and_scores_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), awoe.sklearn.AWOEClassifier(threshold={1: 0.4}))
    assert clone(pipeline)[-1].threshold == {1: 0.4}
    assert cross_val_score(pipeline, *load_breast_cancer(return_X_y=True), scoring="roc_auc").min() > 0.9


def test_the_default_learner_is_awoe_plus():
    assert awoe.river.AWOEClassifier().learner == awoe.sklearn.AWOEClassifier().learner == "awoe-plus"
    rows, labels = load_breast_cancer(return_X_y=True)
    assert np.array_equal(
        awoe.AWOE().test_then_train(rows, labels),
        awoe.AWOE(learner="awoe-plus").test_then_train(rows, labels),
    )


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize("form", ["array", "pandas", "polars", "arrow"])
def test_a_table_that_is_sorted_by_class_is_learnt_as_well_as_a_shuffled_one(load, form):
    X, y = load(return_X_y=True, as_frame=True)
    make = {"array": np.asarray, "pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.table}[form]
    assert awoe.sklearn.AWOEClassifier().fit(make(X), y).score(make(X), y) > 0.93


def test_scikit_learn_takes_a_frame_by_name_and_in_parts():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"shop": rng.choice(["web", "till"], 400), "noise": rng.random(400)})
    y = np.where(table["shop"] == "web", "b", "a")
    whole, parts = awoe.sklearn.AWOEClassifier().fit(table, y), awoe.sklearn.AWOEClassifier()
    parts.partial_fit(table[:1], y[:1]).partial_fit(table[1:][["noise", "shop"]], y[1:])
    assert whole.predict(table[["noise", "shop"]]).tolist() == y.tolist()
    assert np.array_equal(whole.predict_proba(table), parts.predict_proba(table))
    assert np.array_equal(whole.classes_[whole.predict_proba(table).argmax(axis=1)], y)


def test_scikit_learn_predicts_every_class_that_it_lists():
    y = np.tile(["", "1", "1.0", "N/A", "true"], 60)
    X = np.arange(len(y))[:, None] % 5.0
    model = awoe.sklearn.AWOEClassifier().partial_fit(X[2:3], y[2:3]).partial_fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    assert model.predict(X[:5]).tolist() == model.classes_.tolist() == y[:5].tolist()
    assert model.predict_proba(X[:5]).argmax(axis=1).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.filterwarnings("ignore:the table lacks")
def test_rivers_checks_pass_for_numbers():
    model = awoe.river.AWOERegressor()
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_scikit_learns_checks_pass_for_numbers():
    results = check_estimator(awoe.sklearn.AWOERegressor(), on_skip=None)
    assert {one["check_name"] for one in results if one["status"] != "passed"} <= {"check_array_api_input"}


def test_scikit_learn_gives_intervals_for_a_table_that_is_sorted_by_its_labels():
    X, y = make_friedman1(3_000, 5, noise=1, random_state=1)
    order = np.argsort(y[:2_000])
    model = awoe.sklearn.AWOERegressor(coverage=0.8).fit(X[order], y[order])
    lows, highs = model.predict_interval(X[2_000:]).T
    assert model.score(X[2_000:], y[2_000:]) > 0.85
    assert 0.75 < np.mean((lows <= y[2_000:]) & (y[2_000:] <= highs)) < 0.87


def test_the_model_needs_none_of_these_libraries():
    hidden = "import sys; sys.modules.update(dict.fromkeys(['river', 'sklearn', 'pandas', 'polars']))"
    program = f"{hidden}; import awoe; print(awoe.AWOE().test_then_train([[1], [2]], [7, 7])[1])"
    assert subprocess.check_output([sys.executable, "-c", program], env=awoe_environment()) == b"7\n"

import math
import pickle
import random

import numpy as np
import pytest

from awoe import AWOE
from awoe.core.errors import UserError
from awoe.core.stream.explanations import Explaining
from tests.support.records import Driver, Message, simple_records, unlabelled

RULE = {"x3", "x11", "shop"}


def planted(count, seed=1):
    """3 of 20 features decide, for 6% of the records."""
    rng = random.Random(seed)
    for n in range(count):
        x = {f"x{at}": rng.random() for at in range(18)}
        x |= {"shop": rng.choice(["web", "till"]), "city": rng.choice("abcde")}
        is_fraud = x["x3"] > 0.6 and x["x11"] < 0.3 and x["shop"] == "web"
        yield {"id": n, "features": x, "label": "fraud" if is_fraud else "ok"}


DOCUMENTS = list(planted(6_000))


def explaining(count, label=None, **given):
    driver = Driver(**given)
    driver.partition.explaining = Explaining(count, label)
    return driver


@pytest.mark.parametrize("learner", ["awoe", "awoe-plus"])
def test_the_top_feature_is_the_rules_and_removing_it_matters_most(learner):
    model, rng = AWOE(learner=learner), random.Random(2)
    for one in DOCUMENTS:
        model.learn_one(one["features"], one["label"])
    before = pickle.dumps(model)
    flagged = [one["features"] for one in planted(2_000, 2) if model.predict_one(one["features"]) == "fraud"]
    tops = [model.explain_one(x)[0]["feature"] for x in flagged]

    def moved(x, name):
        without = model.predict_proba_one({other: x[other] for other in x if other != name})
        return abs(model.predict_proba_one(x)["fraud"] - without["fraud"])

    assert len(flagged) > 50
    assert np.mean([top in RULE for top in tops]) >= 0.9
    assert sum(map(moved, flagged, tops)) > 2 * sum(moved(x, rng.choice(list(x))) for x in flagged)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("learner", ["awoe", "awoe-plus"])
def test_explaining_changes_nothing_and_is_of_the_model_before_it_learns(learner):
    messages = [unlabelled(one) if one["id"] % 7 == 6 else one for one in DOCUMENTS[:1_500]]
    plain, driver = Driver(learner=learner).send(messages), explaining(2, learner=learner).send(messages, 97)
    published, model = driver.predictions, AWOE(learner=learner)
    explanations = [one.pop("explanation", None) for one in published]
    assert published == plain.predictions
    assert driver.snapshot() == plain.snapshot()
    assert explanations[0] is None
    for at, message in enumerate(messages):
        if at > 100 and at % 5 == 0:  # by when every category is known
            assert model.explain_one(message["features"], 2) == explanations[at]
        if "label" in message:
            model.learn_one(message["features"], message["label"])
        else:
            model.observe_one(message["features"], message["id"])


def test_only_the_class_that_is_asked_for_is_explained_as_the_threshold_decides_it():
    published = explaining(3, "fraud", threshold="fraud=0.1").send(DOCUMENTS[:3_000]).predictions
    assert all(("explanation" in one) == (one["prediction"] == "fraud") for one in published)
    unlikely = [one for one in published[1_000:] if 0.1 <= one["probabilities"]["fraud"] < 0.5]
    assert len(unlikely) > 10
    for one in unlikely:
        effects = [abs(reason["effect"]) for reason in one["explanation"]]
        assert effects == sorted(effects, reverse=True) and len(effects) <= 3
        features = DOCUMENTS[one["id"]]["features"]
        assert all(features[reason["feature"]] == reason["value"] for reason in one["explanation"])


def test_an_effect_is_the_fall_in_log_odds_at_the_features_mean():
    documents, model = simple_records(100), AWOE()  # too few for the mean to have begun to forget
    for one in documents:
        model.learn_one(one["features"], one["label"])
    x, mean = {"a": 0.9, "b": 0.4}, np.mean([one["features"]["a"] for one in documents])
    own, typical = (model.predict_proba_one(one) for one in (x, x | {"a": mean}))
    effect = math.log(own["high"] / own["low"]) - math.log(typical["high"] / typical["low"])
    assert model.explain_one(x, 1) == [{"feature": "a", "value": 0.9, "effect": pytest.approx(effect)}]
    assert AWOE().explain_one(x) == []


def test_a_value_that_is_seldom_missing_can_be_the_reason_by_its_absence():
    rng, model = random.Random(1), AWOE()
    for _ in range(2_000):
        zip_code = rng.choice("ab") if rng.random() < 0.9 else None
        model.learn_one({"zip": zip_code, "noise": rng.random()}, "ok" if zip_code else "fraud")
    model_says, (reason,) = model.predict_one({"noise": 0.5}), model.explain_one({"noise": 0.5}, 1)
    assert (model_says, reason["feature"], reason["value"]) == ("fraud", "zip", None)


def test_each_keys_model_names_its_own_features_even_once_it_is_retired():
    messages = [
        Message({"features": {key: one["features"]["a"]}, "label": one["features"]["a"] > 0.5}, key.encode())
        for key in ("first", "second")
        for one in simple_records(200)
    ]
    driver = explaining(1, model_per="key", key_timeout="50").send(messages)
    assert driver.counts["retired_models"] == 1
    named = {
        (one["model"], why["feature"]) for one in driver.predictions for why in one.get("explanation", ())
    }
    derived = "share of true in the last 64 labels"
    assert {one for one in named if one[1] != derived} == {("t/0/first", "first"), ("t/0/second", "second")}


@pytest.mark.parametrize(("count", "label"), [(-1, None), (101, None), (1.5, None), (0, "fraud")])
def test_a_bad_count_is_refused(count, label):
    with pytest.raises(UserError, match="features"):
        Explaining(count, label)


def test_what_is_derived_from_an_entitys_past_is_named_in_the_users_terms():
    rng, model = random.Random(1), AWOE(learner="awoe-plus", entity_field="customer", time_field="at")
    usual, tops = [10 ** rng.uniform(0, 3) for _ in range(200)], []
    for n in range(200):  # a field that heals has two columns, and later fields stand behind both
        model.learn_one({"age": rng.random() if n else "pending", "at": 1.79e9 - 200 + n}, False)
    for n in range(8_000):
        customer, is_fraud = rng.randrange(len(usual)), rng.random() < 0.05
        amount = usual[customer] * rng.uniform(0.8, 1.2) * (5 if is_fraud else 1)
        x = {"customer": f"c{customer}", "amount": amount, "noise": rng.random(), "at": 1.79e9 + 60 * n}
        if n > 7_000 and model.predict_one(x) is True:
            tops.append({reason["feature"]: reason["value"] for reason in model.explain_one(x, 2)})
        model.learn_one(x, is_fraud)
    multiples = [top.get("amount vs customer's usual", 0) for top in tops]
    assert len(tops) > 30
    assert np.mean([2 < multiple < 8 for multiple in multiples]) >= 0.9


@pytest.mark.parametrize("label", ["true", "1"])
def test_the_class_to_explain_may_be_spelt_otherwise_than_its_labels(label):
    documents = [one | {"label": str(one["label"] == "high")} for one in simple_records(1_200)]
    exact, other = (
        explaining(1, one, learner="awoe", threshold=f"{one}=0.4").send(documents) for one in ("True", label)
    )
    assert sum(bool(one.get("explanation")) for one in exact.predictions) > 300
    assert other.predictions == exact.predictions
    assert other.warnings == []


def test_a_class_that_only_timeouts_give_is_explained():
    documents = [one if one["label"] == "high" else unlabelled(one) for one in simple_records(1_200)]
    driver = explaining(1, "low", learner="awoe", default_label="low", label_timeout="10").send(documents)
    explanations = [one["explanation"] for one in driver.predictions[600:] if one["prediction"] == "low"]
    assert len(explanations) > 200
    assert all(explanations)

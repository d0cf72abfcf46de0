"""A partition predicts numbers with all that it does for classes."""

import json
import random

import numpy as np
import pytest

from awoe.core.errors import UserError
from awoe.core.model import cache
from awoe.core.stream.explanations import Explaining
from awoe.core.stream.forgetting import forget
from awoe.pipeline.control.retention import description
from awoe.pipeline.monitoring.metrics import Metrics
from tests.pipeline.monitoring.test_metrics import scrape
from tests.pipeline.partition.test_steering import pause, restore
from tests.pipeline.partition.test_text import stored
from tests.support.messy import messy_messages
from tests.support.numbers import SHOPS, answers, delayed, labels_of, mean_error, sales
from tests.support.records import Driver, Message, label_for, unlabelled
from tests.support.texts import CUES, tagged, tickets

SALES = sales(1_500)


def relabelled(documents, label):
    return [one | {"label": label(one)} for one in documents]


def kinds_of_alarm(driver):
    return {(one["kind"], one.get("problem")) for one in (json.loads(value) for _, value in driver.alarms)}


def test_a_prediction_has_an_interval_in_place_of_probabilities():
    made = Driver(task="regress").send(SALES[:400]).predictions
    assert [(one["prediction"], one["interval"]) for one in made[:2]] == [
        (None, None),
        (SALES[0]["label"], None),
    ]
    low, high = made[-1]["interval"]
    assert low < made[-1]["prediction"] < high and made[-1]["label"] == SALES[399]["label"]
    assert "probabilities" not in made[-1]


@pytest.mark.parametrize("given", [{}, {"entity_field": ["shop"]}, {"model_per": "key"}])
def test_a_first_label_with_a_fraction_gives_what_the_option_does(given):
    guessed, told = (Driver(**given, **task).send(delayed(SALES[:700])) for task in ({}, {"task": "regress"}))
    assert np.array_equal(answers(guessed), answers(told), equal_nan=True) and not guessed.warnings
    assert mean_error(guessed, SALES[:700]) < 1.2
    assert guessed.restart().partition.options.settings.task == "regress"


@pytest.mark.parametrize(
    ("whole", "regresses"),
    [
        ([3, 4] * 5, True),
        ([0] * 1_200, True),
        ([1, 2, 7] * 50, True),
        ([0, 1] * 50, False),
        ([1, 2, 7] * 400, False),
        (["a", "a"], False),
        (["a", "b"], False),
        (["#DIV/0!"], True),
        (["NA", "-", "NA", 3], True),
        (["NA", "EU"] * 5, False),
    ],
)
def test_a_later_fraction_starts_regression_unless_the_labels_are_surely_classes(whole, regresses):
    driver = Driver().send(one | {"label": label} for one, label in zip(SALES, [*whole, 2.5], strict=False))
    assert driver.partition.options.settings.regresses == regresses
    assert ["--task regress" in cause for cause in driver.causes] == [True] * (not regresses)
    assert any("now predicts numbers" in one for one in driver.warnings) == regresses


def test_whole_quantities_raise_the_labels_alarm_unless_the_task_is_given():
    whole = relabelled(SALES, lambda one: round(3 * one["label"]))
    assert ("labels", "refused") in kinds_of_alarm(Driver().send(whole[:600]))
    told = Driver(task="regress").send(whole)
    assert not told.alarms and mean_error(told, whole) < 3


def test_a_label_may_be_quoted_and_one_that_is_no_number_is_a_dead_letter():
    driver = Driver(task="regress").send(relabelled(SALES[:100], lambda one: str(one["label"])))
    assert np.array_equal(answers(driver), answers(Driver().send(SALES[:100])), equal_nan=True)
    driver.send([SALES[100] | {"label": label} for label in ("late", True, 1e31, 10**400, [1.5])])
    assert len(driver.letters) == 5 and driver.model.engine.labels_seen == 100


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"learner": "awoe"}, "awoe predicts only classes"),
        ({"threshold": "a=0.1"}, "--threshold is about classes"),
        ({"declared_classes": ["a"]}, "--class is about classes"),
        ({"members": 3}, "members is for the trees that predict classes"),
        ({"default_label": "ok", "label_timeout": "5"}, "'ok' is not a number"),
        ({"coverage": 90.0}, "--coverage takes a share"),
        ({"coverage": 0.8, "task": "classify"}, "a class has none"),
    ],
)
def test_an_option_that_means_nothing_for_the_task_is_refused(given, reason):
    with pytest.raises(UserError, match=reason):
        Driver(**{"task": "regress"} | given)


def test_a_record_whose_label_never_comes_gets_the_default():
    driver = Driver(task="regress", label_timeout="20", default_label="0")
    for one in SALES[:800]:
        driver.send([unlabelled(one), *[label_for(one)] * (one["features"]["shop"] == "c")])
    due = relabelled(SALES[:800], lambda one: one["label"] * (one["features"]["shop"] == "c"))
    assert mean_error(driver, due) < 1.5


@pytest.mark.parametrize("given", [{}, {"model_per": "key", "task": "regress", "label_timeout": "30"}])
def test_batches_and_restarts_change_no_byte_of_a_messy_stream(given):
    rng = random.Random(1)
    messages = [
        one._replace(value=one.value | {"label": rng.random()})
        if isinstance(one.value, dict) and one.value.get("label") in ("low", "high", 1)
        else one
        for one in messy_messages(rng, 700, 0.2)
    ]
    whole, pieces = Driver(**given).send(messages), Driver(**given)
    while pieces.offset < len(messages):
        pieces.send(messages[pieces.offset :][: rng.choice([3, 40, 150])], 7).restart()
    assert (pieces.values, pieces.causes, pieces.alarms) == (whole.values, whole.causes, whole.alarms)
    assert whole.predictions[-1]["interval"]


def test_restarts_change_nothing_while_trees_are_fitted_and_given_up():
    messages = delayed([*sales(2_000), *relabelled(sales(1_500, 2), lambda one: 600 / one["label"])])
    whole, pieces = Driver().send(messages), Driver()
    for start in range(0, len(messages), 530):
        pieces.send(messages[start : start + 530], 200).restart()
    assert pieces.values == whole.values
    assert whole.model.engine.learner.by_name["number_refit"].restarted_at > 2_000


def test_restarts_change_nothing_while_long_durations_are_made_up_for():
    rng = random.Random(1)
    documents = relabelled(SALES, lambda one: one["label"] * rng.expovariate(0.05))
    timed = [(at, unlabelled(one)) for at, one in enumerate(documents)]
    timed += [(at + one["label"], label_for(one)) for at, one in enumerate(documents)]
    messages = [one for time, one in sorted(timed, key=lambda pair: pair[0]) if time < len(documents)]
    whole, pieces = Driver().send(messages), Driver()
    for start in range(0, len(messages), 530):
        pieces.send(messages[start : start + 530], 70).restart()
    assert pieces.values == whole.values
    assert whole.model.engine.learner.by_name["censoring"].shortfall > 0.1


def test_eviction_changes_nothing(monkeypatch):
    messages = [
        Message(one, one["id"][-1:].encode().translate(b"01" * 128)) for one in delayed(SALES[:400], 10)
    ]
    expected = Driver(model_per="key").send(messages).values
    monkeypatch.setattr(cache, "LARGEST_EVICTED", 1 << 30)
    monkeypatch.setattr(cache, "MOST_LOADED", 1)
    assert Driver(model_per="key").send(messages, 100).values == expected


def test_a_pause_and_a_restore_each_keep_bad_labels_from_the_model():
    bad, probes = relabelled(sales(400, 2), lambda one: -one["label"]), sales(100, 3)
    paused, restored = Driver().send(SALES), Driver().send(SALES)
    checkpoint, spoilt = restored.snapshot(), Driver().send([*SALES, *bad, *map(unlabelled, probes)])
    pause(paused).send([*bad, *map(unlabelled, probes)])
    restore(restored.send([*bad, *map(unlabelled, SALES[:50])]), checkpoint)
    restored.send([*map(label_for, SALES[:50]), *map(unlabelled, probes)])
    assert (
        max(mean_error(one, probes, 100) for one in (paused, restored))
        < 1
        < 20
        < mean_error(spoilt, probes, 100)
    )
    assert restored.model.engine.labels_seen == len(SALES) + 50


def test_a_field_can_be_forgotten_while_records_wait():
    driver, later = Driver().send(delayed(SALES)), sales(600, 2)
    forget(driver.partition.stream, ["idle"], [])
    for one in later:
        del one["features"]["idle"]
    driver.restart().send([*map(label_for, SALES[-40:]), *delayed(later)])
    assert mean_error(driver, later, 600) < 0.9 and not driver.letters


def test_effects_are_in_the_labels_unit():
    driver = Driver().send(SALES)
    driver.partition.explaining = Explaining(3)
    (reasons,) = [
        one["explanation"] for one in driver.send([{"size": 0.9, "idle": 0.9, "shop": "b"}]).predictions[-1:]
    ]
    assert reasons[0] == {"feature": "size", "value": 0.9, "effect": pytest.approx(20 * 0.4, abs=1.5)}
    assert all(abs(one["effect"]) < (SHOPS["b"] if one["feature"] == "shop" else 1) for one in reasons[1:])
    plain = Driver().send([*SALES, {"size": 0.9, "idle": 0.9, "shop": "b"}, *sales(50, 2)])
    assert np.array_equal(answers(driver.send(sales(50, 2))), answers(plain), equal_nan=True)


@pytest.mark.parametrize(
    "script",
    [
        {},
        {
            "cues": {"billing": "退款", "b": "密码"},
            "letters": list(map(chr, range(0x4E00, 0x5000))),
            "gap": "",
        },
    ],
    ids=["latin", "chinese"],
)
def test_words_teach_numbers_are_named_and_are_not_kept(script):
    def hours(one):
        return 40.5 * (one["label"] == "billing") + 10 * one["features"]["size"]

    documents, cue = relabelled(tickets(1_500, **script), hours), script.get("cues", CUES)["billing"]
    driver = Driver().send(delayed(documents[:-100]))
    driver.partition.explaining = Explaining(1)
    made = driver.send(map(unlabelled, documents[-100:])).predictions[-100:]
    assert mean_error(driver, documents, 100) < 5
    tops = [one["explanation"][0] for one in made if one["prediction"] > 30]
    assert len(tops) > 20 and {(top["feature"], top["value"]) for top in tops} == {("subject", cue)}
    assert cue.encode() not in stored(driver)


def test_tags_and_lists_of_objects_teach_numbers():
    rng, documents = random.Random(1), relabelled(tagged(1_500), lambda one: 20.5 * (one["label"] == "fraud"))
    for one in documents:
        one["features"]["items"] = items = [{"price": 10 * rng.random()} for _ in range(rng.randrange(1, 5))]
        one["label"] += sum(item["price"] for item in items)
    assert mean_error(Driver().send(documents), documents) < 1


def test_gauges_and_checkpoints_score_what_was_published():
    driver, metrics = Driver().send(SALES), Metrics("g")
    metrics.of(("t", 0)).read(driver.partition, 0)
    metrics.of(("t", 0)).show_reading()
    shown = {sample.name: sample.value for sample in scrape(metrics)}
    labels, (estimates, lows, highs) = labels_of(SALES)[-1_000:], answers(driver)[-1_000:].T
    squared = np.square(labels - estimates).mean()
    expected = {
        "awoe_mae": abs(labels - estimates).mean(),
        "awoe_rmse": squared**0.5,
        "awoe_r2": 1 - squared / labels.var(),
        "awoe_interval_coverage": np.mean((lows <= labels) & (labels <= highs)),
    }
    assert {name: shown[name] for name in expected} == pytest.approx(expected)
    assert "awoe_accuracy" not in shown
    assert description(driver.partition)["scores"]["mae"] == shown["awoe_mae"]


def test_a_steady_stream_raises_no_alarm_and_labels_that_lose_their_meaning_do():
    driver, rng = Driver().send(sales(9_000)), random.Random(1)
    assert not driver.alarms
    driver.send(relabelled(sales(5_000, 2), lambda _: rng.gauss(25, 7)))
    assert {"error", "quality"} <= {kind for kind, _ in kinds_of_alarm(driver)}

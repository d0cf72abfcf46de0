"""Labels of one class that come sooner than the others."""

import msgspec
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.quick_labels import DAY, payments, sooner
from tests.support.records import Driver


def chances(driver):
    return np.array([msgspec.json.decode(one)["probabilities"].get("fraud", 0) for one in driver.values])


def holding_of(driver):
    return driver.partition.stream.waiting.pending.holding


CASES = {
    "cold": ({}, {}),
    "rare": ({"rate": 0.05}, {}),
    "warm": ({"history": 3_000}, {}),
    "half-labelled": ({"labelled": 0.5}, {}),
    "overflowing": ({}, {"waiting_records": 1_000}),
    "warm-overflowing": ({"history": 3_000}, {"waiting_records": 1_000}),
    "declared-classes": ({}, {"declared_classes": ["ok", "fraud"]}),
    "scattered": ({"delay_of": lambda rng, is_fraud: 20 if is_fraud else rng.randint(DAY, 2 * DAY)}, {}),
}


@pytest.mark.parametrize(("stream", "options"), CASES.values(), ids=CASES)
def test_a_class_that_is_known_sooner_does_not_seem_commoner(stream, options):
    messages, frauds = payments(4 * DAY, **stream)
    published = chances(Driver(**options).send(messages))
    assert np.mean((published > 0.5)[:DAY] & ~frauds[:DAY]) < 0.01
    for day in (slice(DAY, 2 * DAY), slice(2 * DAY, 3 * DAY), slice(3 * DAY, None)):
        assert 1 / 1.5 < published[day].mean() / frauds[day].mean() < 1.5
    assert roc_auc_score(frauds[2 * DAY :], published[2 * DAY :]) > 0.62


def test_a_mistyped_label_does_not_pass_for_the_slow_class():
    messages, frauds = payments(2 * DAY)
    [one for one in messages if "label" in one][50]["label"] = "fruad"
    published = chances(Driver().send(messages))
    assert np.mean((published > 0.5)[:DAY] & ~frauds[:DAY]) < 0.01
    assert 1 / 1.5 < published[DAY:].mean() / frauds[DAY:].mean() < 1.5


def test_a_long_wait_that_overflows_teaches_the_default_learner_fairly():
    messages, frauds = payments(50_000, lambda rng, is_fraud: rng.randint(50, 500) if is_fraud else 10_000)
    published = chances(Driver(waiting_records=1_000).send(messages, 10_000))[30_000:]
    assert published.mean() == pytest.approx(0.2, abs=0.03)
    assert roc_auc_score(frauds[30_000:], published) > 0.66


def test_a_rare_class_that_is_known_later_does_not_seem_rarer():
    messages, frauds = payments(3 * DAY, lambda rng, is_fraud: sooner(rng, not is_fraud), history=3_000)
    for published, day in zip(
        np.split(chances(Driver().send(messages)), 3), np.split(frauds, 3), strict=True
    ):
        assert published.mean() == pytest.approx(day.mean(), abs=0.04)


@pytest.mark.parametrize("labelled", [1.0, 0.1])
def test_labels_with_like_delays_are_learnt_as_they_come(labelled):
    messages, _ = payments(3 * DAY, lambda rng, _: rng.randint(1, DAY), labelled=labelled)
    driver = Driver().send(messages)
    come = np.cumsum(["label" in one for one in messages])[["label" not in one for one in messages]]
    assert [one["labels_seen"] for one in driver.predictions[DAY:]] == come[DAY:].tolist()


@pytest.mark.parametrize("labelled", [1.0, 0.5])
def test_each_record_is_learnt_once_and_only_real_labels_are_scored(labelled):
    messages, frauds = payments(2 * DAY, labelled=labelled)
    driver = Driver().send(messages)
    assert holding_of(driver).is_presuming == (labelled == 1)
    labels, scored = sum("label" in one for one in messages), driver.counts["scored"]
    assert driver.labels["matched"] == labels
    assert scored + driver.partition.stream.finish().counts["scored"] == labels
    learnt = driver.model.engine.labels_seen
    assert len(frauds) - 100 < learnt <= len(frauds) if labelled == 1 else learnt == labels


def test_nothing_is_presumed_while_no_labels_come():
    driver = Driver().send(payments(2 * DAY)[0])
    driver.send([{"id": f"unlabelled{at}", "a": 0.5, "b": 0.5} for at in range(1_000)])
    assert holding_of(driver).is_presuming
    assert driver.predictions[-900]["labels_seen"] == driver.predictions[-1]["labels_seen"]


@pytest.mark.parametrize(("labelled", "options"), [(1.0, {}), (0.5, {"waiting_records": 1_000})])
def test_restarts_and_batch_sizes_change_nothing(labelled, options):
    messages, _ = payments(2 * DAY, labelled=labelled)
    restarted = Driver(**options)
    for start in range(0, len(messages), 1_100):
        restarted.send(messages[start : start + 1_100], 97).restart()
    assert restarted.values == Driver(**options).send(messages).values


def test_labels_of_one_class_alone_get_a_warning():
    messages, _ = payments(2 * DAY, lambda rng, is_fraud: 20 if is_fraud else 10 * DAY)
    driver = Driver().send(messages)
    assert driver.predictions[-1]["prediction"] is None
    assert any("--default-label" in warning for warning in driver.warnings)

"""A partition takes other options, or a challenger's models, between two records."""

import json
import random

import numpy as np
import pytest

from awoe.core.errors import UserError
from awoe.core.model import cache
from awoe.core.stream.held_labels import settle
from awoe.core.stream.waiting import spans
from awoe.pipeline.partition import score_log
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.regrouping import carry_over, merge_waiting, split_waiting
from tests.support.quick_labels import DAY, payments
from tests.support.records import START_MS, Driver, Message, label_for, simple_records, unlabelled

GOOD = simple_records(1_200)
MORE = [one | {"id": f"m{one['id']}"} for one in simple_records(600, seed=2)]
HOUR = 3_600_000


def change(driver, **given):
    driver.partition.change_options(given)
    driver.parts = driver.partition.export(everything=True).changed
    return driver


def promote(driver, challenger):
    new = Partition.restore("t", 0, challenger.snapshot(), {})
    driver.partition.stream.check_successor(new.options)
    settle(driver.partition.stream, new.stream)
    assert driver.partition.take_models(new) == 0
    driver.parts = driver.partition.export(everything=True).changed
    return driver


def keyed(documents, keys=5):
    return [Message(one, b"k%d" % (int(one["id"].lstrip("mr")) % keys)) for one in documents]


def as_numbers(documents):
    return [one | {"label": one["features"]["a"] + random.Random(one["id"]).random()} for one in documents]


def test_a_threshold_reaches_the_evicted_models_and_can_be_taken_back(monkeypatch):
    monkeypatch.setattr(cache, "MOST_LOADED", 2)
    driver = Driver(learner="awoe", model_per="key").send(keyed(GOOD))
    assert driver.partition.has_evicted_models
    for threshold, least in (("high=0.9", 0.9), ("none", 0.5)):
        made = change(driver, threshold=threshold).send(keyed(MORE)).predictions[-len(MORE) :]
        assert [one["prediction"] == "high" for one in made] == [
            one["probabilities"]["high"] >= least for one in made
        ]
        assert any(0.5 < one["probabilities"]["high"] < 0.9 for one in made)


def test_the_interval_follows_a_new_coverage():
    documents = as_numbers(simple_records(5_000))
    driver = change(Driver(task="regress").send(documents[:2_000]), coverage=0.5).send(documents[2_000:])
    covered = [one["interval"][0] <= one["label"] <= one["interval"][1] for one in driver.predictions[2_000:]]
    assert np.mean(covered) == pytest.approx(0.5, abs=0.05)


def test_waits_keep_their_age_under_a_longer_timeout():
    def at(hours, documents):
        return [Message(unlabelled(one), None, START_MS + hours * HOUR) for one in documents]

    driver = Driver(label_timeout="3h", default_label="low").send(at(0, GOOD[:200]) + at(2, GOOD[200:400]))
    assert change(driver, label_timeout="5h").send(at(4, GOOD[400:600])).labels["defaulted"] == 0
    assert driver.send(at(6, GOOD[600:800])).labels["defaulted"] == 200


def test_an_ignored_field_is_forgotten_and_its_alarm_resolves():
    documents = [
        {"id": one["id"], "A": 1, **one["features"], "label": one["label"]} for one in simple_records(9_500)
    ]
    driver = Driver(learner="hoeffding-tree").send(documents[:8_500])
    driver.send(one | {"b": None} for one in documents[8_500:]).send([{"id": "waits", "a": 1, "b": 1}])
    change(driver, ignore_field=["B"]).send([*documents[:1_500], {"id": "waits", "label": "high"}])
    assert (driver.model.feature_names, driver.labels["matched"]) == (["A", "a"], 1)
    alarms = [json.loads(value) for _, value in driver.alarms]
    assert [one["state"] for one in alarms if one.get("field") == "b"] == ["firing", "resolved"]


@pytest.mark.parametrize("limit", [{"models": 4}, {"model_bytes": 1_000}, {"partition_bytes": 20_000}])
def test_a_limit_that_the_models_exceed_is_refused_and_changes_nothing(limit):
    driver, twin = (Driver(learner="awoe", model_per="key").send(keyed(GOOD[:300])) for _ in range(2))
    with pytest.raises(UserError, match=f"--limit {next(iter(limit))}="):
        change(driver, **limit)
    assert driver.send(keyed(MORE[:50])).values == twin.send(keyed(MORE[:50])).values


def test_a_higher_limit_gives_the_model_its_room():
    driver = change(Driver(model_bytes=2 << 20).send(GOOD[:50]), model_bytes=8 << 20)
    assert driver.model.allowance == driver.restart().model.allowance == 8 << 20


def features_of(driver):
    records = driver.partition.stream.waiting.packed()
    rows = np.split(records.values, np.cumsum(spans(records.columns)[0])[:-1])
    return [
        row[: one["width"] + one["cached"]].tobytes() for row, one in zip(rows, records.columns, strict=True)
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"learner": "awoe", "ignore_field": ["b"]}, {}),
        ({}, {"learner": "awoe"}),
        ({}, {"members": 4, "entity_field": ["shop"]}),
        ({"task": "regress"}, {"task": "regress", "entity_field": ["shop"]}),
    ],
)
def test_waiting_records_teach_a_promoted_model_what_it_derived_for_them(old, new):
    documents = [one | {"shop": f"s{n % 7}"} for n, one in enumerate(GOOD + MORE)]
    documents = as_numbers(documents) if "task" in old else documents
    learnt, waiting, later = documents[:1_200], documents[1_200:1_600], documents[1_600:]
    driver, challenger = (Driver(**given).send([*learnt, *map(unlabelled, waiting)]) for given in (old, new))
    own, before = features_of(challenger), driver.send(map(unlabelled, later)).counts["correct"]
    published = driver.predictions[1_200:]
    assert features_of(promote(driver, challenger))[:400] == own
    assert driver.partition.options == challenger.partition.options
    twin = Driver()
    twin.partition, twin.offset = Partition.restore("t", 0, driver.parts, {}), driver.offset
    for one in (driver, twin):
        one.send([*map(label_for, waiting + later), *learnt[:50]])
    assert driver.values[-50:] == twin.values and twin.predictions[0]["labels_seen"] == 1_800
    if "task" not in old:
        said = [one["prediction"] for one in published + twin.predictions]
        right = sum(one == truth["label"] for one, truth in zip(said, waiting + later + learnt, strict=False))
        assert driver.counts["correct"] - before == right


@pytest.mark.parametrize("younger", ["group", "challenger", "neither"])
def test_a_promoted_model_learns_held_and_presumed_labels_once(younger):
    """The younger one has seen no slow label yet, so it holds the quick labels and presumes nothing."""
    messages, _ = payments(3 * DAY)
    records = np.flatnonzero(["label" not in one for one in messages])
    start, swap = records[3 * DAY // 2], records[2 * DAY]
    drivers = {name: Driver() for name in ("group", "challenger")}
    for name, one in drivers.items():
        one.offset = start if name == younger else 0
        one.send(messages[one.offset : swap])
    group, challenger = drivers.values()
    promote(group, challenger).restart().send(messages[swap:])
    assert group.partition.labels_seen == challenger.send(messages[swap:]).partition.labels_seen > DAY


def test_waits_begin_anew_if_the_promoted_model_goes_by_another_clock():
    documents = [unlabelled(one) | {"at": START_MS + 24 * HOUR} for one in MORE]
    driver = Driver(label_timeout="2h").send(documents[:300])
    promote(driver, Driver(label_timeout="2h", time_field="at").send(GOOD[:50])).send(documents[300:])
    assert driver.partition.pending_records == 600


def test_models_of_numbers_cannot_follow_those_of_classes():
    with pytest.raises(UserError, match="predict numbers, and the present ones classes"):
        promote(Driver().send(GOOD[:50]), Driver(task="regress"))


@pytest.mark.parametrize(
    ("old", "new", "move"),
    [
        ("key", "partition", carry_over),
        ("partition", "key", carry_over),
        ("topic", "key", lambda old, new: split_waiting(old, {0: new})),
        ("key", "topic", lambda old, new: merge_waiting({0: old}, new)),
    ],
)
def test_waiting_records_follow_a_change_to_or_from_a_model_per_key(old, new, move):
    before = Driver(model_per=old).send(keyed([*GOOD[:200], *map(unlabelled, MORE)], 3))
    after = Driver(model_per=new)
    assert move(before.partition, after.partition) == 0
    after.restart().send(keyed(map(label_for, MORE), 3)).send(keyed(map(unlabelled, GOOD[:300]), 3))
    assert {one["labels_seen"] for one in after.predictions} == {200 if new == "key" else 600}
    assert (
        sum(one["prediction"] == own["label"] for one, own in zip(after.predictions, GOOD, strict=False))
        > 260
    )


def test_the_score_log_keeps_the_latest_labels_and_writes_only_what_is_new(monkeypatch):
    monkeypatch.setattr(score_log, "MOST_LABELS", 400)
    monkeypatch.setattr(score_log, "_SEGMENT_LABELS", 100)
    driver = Driver(learner="awoe", model_per="key").send(keyed(GOOD[:1_050])).restart()
    driver.send(keyed(GOOD[1_050:1_120]))
    assert [name for name in driver.partition.export().changed if "scored" in name] == [
        "scored/2",
        "scored/3",
    ]
    rows, made = driver.partition.score_log.rows(), driver.predictions[-400:]
    assert rows["offset"].tolist() == [*range(720, 1_120)]
    for name, field in (("label", "label"), ("published", "prediction")):
        assert rows[name].tolist() == [score_log.class_token(one[field]) for one in made]
    assert np.exp(-rows["loss"]) == pytest.approx([one["probabilities"][one["label"]] for one in made], 1e-5)


def test_late_labels_get_no_advice_to_check_the_label_field():
    records = [{"id": n, "a": 1} for n in range(10_000)]
    assert Driver(learner="awoe", label_timeout="30d").send(records).warnings == []
    (warning,) = Driver(learner="awoe").send(records).warnings
    assert "right if labels come late" in warning and "check" not in warning

"""Pausing a partition and replacing its models, without a broker."""

import json
import random

import pytest

from awoe.core.config.options import OptionConflict
from awoe.pipeline.partition.partition import Partition, only_models
from tests.support.records import Driver, Message, label_for, simple_records, unlabelled

GOOD, MORE, PROBES = (
    [one | {"id": f"{seed}{one['id']}"} for one in simple_records(count, seed)]
    for seed, count in enumerate((1_500, 1_500, 300))
)
INVERTED = [one | {"label": {"high": "low", "low": "high"}[one["label"]]} for one in MORE]
LEARNERS = pytest.mark.parametrize("learner", ["awoe", "awoe-plus"])


def pause(driver, is_paused=True):
    driver.partition.stream.is_paused = is_paused
    return driver


def restore(driver, parts):
    new_models = Partition.from_checkpoint(("t", 0), only_models(parts), driver.partition.options.flat())
    new_models.stream.warm_up()  # as a worker does
    lost = driver.partition.take_models(new_models)
    driver.parts = driver.partition.export(everything=True).changed
    return lost


def probe(driver, key=None):
    driver.send([Message({"features": one["features"]}, key) for one in PROBES])
    return [one[2:] for one in driver.verdicts[-len(PROBES) :]]


def late(documents):
    return [*map(unlabelled, documents), *map(label_for, documents)]


@LEARNERS
@pytest.mark.parametrize("spell", [list, late], ids=["inline", "late"])
def test_a_pause_scores_labels_and_learns_none(learner, spell):
    driver, twin = (pause(Driver(learner=learner).send(GOOD)) for _ in range(2))
    before = driver.counts.copy()
    driver.send(spell(INVERTED)[:700]).restart().send(spell(INVERTED)[700:])
    twin.send(spell(MORE))
    assert (driver.counts - before)["scored"] == len(MORE)
    assert (driver.counts - before)["correct"] < 0.1 * len(MORE)
    assert any(json.loads(value)["kind"] == "error" for _, value in driver.alarms)
    assert probe(driver) == probe(twin)
    assert driver.model.engine.labels_seen == len(GOOD)
    assert pause(driver, False).send(MORE).model.engine.labels_seen == len(GOOD) + len(MORE)


def test_a_pause_lets_no_new_class_in():
    driver = pause(Driver().send(GOOD))
    junk = [one | {"label": "junk"} for one in MORE[:30]]
    driver.send([*junk[:10], *late(junk[10:20]), *(one | {"learn_only": True} for one in junk[20:])])
    assert sorted(driver.model.classes.texts) == ["high", "low"]
    assert driver.labels["held_back"] == 30


def test_a_label_of_the_pause_is_not_learnt_when_its_record_times_out_later():
    driver = Driver(label_timeout="100", default_label="low").send(GOOD[:200])
    driver.send(map(unlabelled, MORE[:40]))
    pause(driver).send(map(label_for, MORE[:30])).restart()
    pause(driver, False).send(map(unlabelled, MORE[100:201]))
    assert driver.counts["scored"] == 240
    assert driver.model.engine.labels_seen == 210


@LEARNERS
def test_restored_models_predict_as_they_did(learner):
    driver = Driver(learner=learner).send(GOOD)
    parts, before = driver.snapshot(), probe(driver)
    assert probe(driver.send(INVERTED)) != before
    restore(driver, parts)
    assert probe(driver) == before


def shop_records(count, seed, shops, names=("shop", "size")):
    rng = random.Random(seed)
    for n in range(count):
        features = {"shop": shops[n % len(shops)], "size": rng.random(), "added": rng.choice("xy")}
        label = "high" if features["shop"] in "ad" else "low"
        yield {"id": f"{seed}-{n}", "features": {name: features[name] for name in names}, "label": label}


@pytest.mark.parametrize("given", [{}, {"label_timeout": "700", "default_label": "low"}])
def test_waiting_records_are_learnt_by_name(given):
    """The two models number columns, categories and classes differently, and one lacks some."""
    earlier = [*shop_records(300, 1, "ba", ("size",)), *shop_records(900, 2, "ba")]
    waiting = list(shop_records(600, 3, "dcab", ("shop", "size", "added")))
    parts = Driver(**given).send(earlier).snapshot()
    driver, twin = Driver(**given).send(shop_records(50, 4, "acb")), Driver(**given)
    driver.send(map(unlabelled, waiting))
    published = [one["prediction"] for one in driver.predictions[-len(waiting) :]]
    assert restore(driver, parts) == 0
    restore(twin, parts)
    twin.send(map(unlabelled, waiting))

    def rows_of(one):
        waits, model = one.partition.stream.waiting.pending, one.model
        for wait in waits.columns[waits.queue.places()][-len(waiting) :]:
            cells = zip(model.features, waits.values[wait["start"] :][: wait["width"]], strict=False)
            yield {f.name: list(f.categories)[int(cell)] if f.categories else cell for f, cell in cells}

    assert list(rows_of(driver.restart())) == list(rows_of(twin)) == [one["features"] for one in waiting]
    before = driver.counts.copy()
    driver.send(map(label_for, waiting))
    assert driver.labels["matched"] == len(waiting)
    if not given:
        right = sum(said == one["label"] for said, one in zip(published, waiting, strict=True))
        assert (driver.counts - before)["correct"] == right
    driver.send(shop_records(1_400, 5, "dcab"))
    assert [one["prediction"] for one in driver.predictions[-400::4]] == ["high"] * 100


def test_a_newer_key_starts_anew_and_keeps_its_waiting_records():
    driver = Driver(model_per="key", key_timeout="2000")
    parts = driver.send([Message(one, b"old") for one in GOOD]).snapshot()
    before = probe(driver, b"old")
    driver.send([Message(one, b"new" if n % 2 else b"old") for n, one in enumerate(INVERTED * 2)])
    driver.send([Message(unlabelled(one), b"new") for one in GOOD[:100]])
    assert restore(driver, parts) == 0
    driver.restart().send([Message(label_for(one), b"new") for one in GOOD[:100]])
    assert probe(driver, b"old") == before
    assert probe(driver, b"new")[0][2] == 100
    assert driver.counts["retired_models"] == 0
    driver.send([Message(one, b"new") for one in MORE * 2])
    assert list(driver.partition.stream.models) == ["t/0/new"]


@LEARNERS
def test_records_time_out_after_a_restore_in_a_batch_that_lacks_their_keys(learner):
    """One key has no heir, and the other's must grow for its waiting records."""

    def run(between):
        driver = Driver(learner=learner, model_per="key", label_timeout="100", default_label="low")
        parts = driver.send(
            [Message(one, b"old") for one in shop_records(200, 1, "ba", ("size",))]
        ).snapshot()
        for key in (b"old", b"new"):
            driver.send([Message(unlabelled(one), key) for one in shop_records(40, key, "dcab")])
        restore(driver, parts)
        between(driver).send([Message(one, b"other") for one in GOOD[:150]])
        return probe(driver, b"old"), probe(driver, b"new")

    assert run(lambda driver: driver) == run(Driver.restart)


def test_an_open_incident_is_resolved_after_a_restore():
    driver = Driver().send(simple_records(10_000))
    parts = driver.snapshot()
    driver.send([one | {"features": {"a": one["features"]["a"]}} for one in MORE])
    restore(driver, parts)
    driver.send(simple_records(4_000, seed=5))
    alarms = [json.loads(value) for _, value in driver.alarms]
    assert [one["state"] for one in alarms if one.get("field") == "b"] == ["firing", "resolved"]


def test_an_incident_that_ended_with_its_key_does_not_come_back():
    driver, documents = Driver(model_per="key", key_timeout="20"), simple_records(10_000)
    for one in documents[8_500:]:
        one["features"]["a"] = None
    parts = driver.send(Message(one, b"broken") for one in documents).snapshot()
    driver.send([Message({"a": 1}, b"other")] * 30)
    restore(driver, parts)
    driver.send([Message({"a": 1}, b"other")] * 30)
    alarms = [json.loads(value) for _, value in driver.alarms]
    assert [one["state"] for one in alarms if one.get("field") == "a"] == ["firing", "resolved"]


def test_models_of_other_settings_are_refused():
    parts = Driver(members=3).send(GOOD[:10]).snapshot()
    with pytest.raises(OptionConflict, match="members"):
        restore(Driver(), parts)

"""A model per key."""

import json
import random
from dataclasses import replace

import pytest

from tests.support.records import START_MS, Driver, Message, simple_records, unlabelled


def keyed(key, count=1, timestamp=None):
    return [Message(document, key, timestamp) for document in simple_records(count)]


def alarms_of(driver, key):
    return [json.loads(alarm)["labels_seen"] for its_key, alarm in driver.alarms if its_key == key]


def test_each_key_predicts_as_if_it_were_alone_and_names_its_alarms():
    streams = {b"%d" % i: simple_records(1_500, seed=i) for i in range(12)}
    streams |= {None: simple_records(1_500), b"a/\xc3\xa9": simple_records(1_500, flip_at=1_200)}
    driver = Driver(model_per="key").send(
        [Message(streams[key][i], key) for i in range(1_500) for key in streams]
    )
    verdicts = driver.verdicts
    for place, (key, documents) in enumerate(streams.items()):
        alone = Driver().send([Message(one, key) for one in documents])
        assert [one[2:] for one in verdicts[place :: len(streams)]] == [one[2:] for one in alone.verdicts]
        assert alarms_of(driver, key) == alarms_of(alone, key)
    assert [one[1] for one in verdicts[-3:]] == ["t/0/11", "t/0", "t/0/a%2F%C3%A9"]
    key, alarm = driver.alarms[-1]
    assert (key, json.loads(alarm)["key"], json.loads(alarm)["model"]) == (
        b"a/\xc3\xa9",
        "a/é",
        "t/0/a%2F%C3%A9",
    )
    assert 0.9 < driver.partition.scores().accuracy < 1
    assert set(driver.partition.scores().recall) == {"low", "high"}


def test_only_changed_models_are_exported():
    driver = Driver(model_per="key").send([*keyed(b"a"), *keyed(b"b")]).restart().send(keyed(b"b"))
    export = driver.partition.export()
    assert set(export.names) - set(export.changed) == {"model/t/0/a"}


@pytest.mark.parametrize("timeout", ["100", "100ms"])
def test_an_idle_key_is_retired_with_its_waiting_records(timeout):
    waiting = Message(unlabelled(simple_records(1)[0]), b"idle")
    driver = Driver(model_per="key", key_timeout=timeout).send([*keyed(b"idle", 5), waiting])
    driver.send([Message({"a": 1}, b"busy")] * 100).restart()
    assert set(driver.partition.stream.models) == {"t/0/idle", "t/0/busy"}
    driver.send([Message({"a": 1}, b"busy")] * 60)
    assert "model/t/0/idle" not in driver.snapshot()
    assert (driver.partition.pending_records, driver.counts["retired_models"]) == (0, 1)
    assert driver.send(keyed(b"idle")).predictions[-1]["labels_seen"] == 0


def test_a_full_partition_that_hears_only_new_keys_makes_room_in_time():
    driver = Driver(model_per="key", key_timeout="1h", models=1).send(keyed(b"old", 3, START_MS))
    driver.send(keyed(b"new", 10, START_MS + 7_200_000))
    assert list(driver.partition.stream.models) == ["t/0/new"]


def mixed_record(rng, numbers=10):
    features = {f"n{i}": rng.random() for i in range(numbers)}
    features |= {f"c{i}": f"v{rng.randrange(5 * 3**i)}" for i in range(5)}
    return {"features": features, "label": "high" if features["n0"] > 0.5 else "low"}


def test_busy_early_keys_leave_room_for_the_later_ones():
    rng, driver = random.Random(1), Driver(model_per="key", models=10, partition_bytes=(1 << 30) // 100)
    for _ in range(45):
        noisy = [mixed_record(rng) | {"label": rng.choice(["low", "high"])} for _ in range(400)]
        for one in noisy:
            one["features"]["reference"] = f"r{rng.getrandbits(32)}"
        driver.send(Message(one, b"%d" % (i % 6)) for i, one in enumerate(noisy))
        driver.partition.stream.pool.share_memory()  # A long stream would do this as often.
    driver.send(Message(mixed_record(rng, 25), b"%d" % (6 + i % 4)) for i in range(1_200))
    assert not driver.causes
    assert sum(one["prediction"] == one["label"] for one in driver.predictions[-600:]) > 500


def test_the_warning_of_a_burst_of_classes_holds_no_label():
    junk = [{"features": {"a": 1}, "label": f"user{i}@example.com"} for i in range(4)]
    warnings = Driver().send([*simple_records(200), *junk]).warnings
    assert any("new classes" in one for one in warnings)
    assert not any("example.com" in one for one in warnings)


@pytest.mark.slow
def test_a_thousand_keys_of_fifteen_fields_fit_the_default_limits():
    rng, driver = random.Random(1), Driver(model_per="key")
    driver.send(Message(mixed_record(rng), b"%d" % (i % 1_000)) for i in range(100_000))
    assert not driver.causes and driver.partition.labels_seen == 100_000
    assert "models=1000" in driver.send([Message(mixed_record(rng), b"more")]).causes[0]


@pytest.mark.slow
def test_a_thousand_of_the_papers_models_have_room_to_grow():
    from awoe.producers.sources import open_source

    stream, rng = Driver(model_per="key", learner="awoe").partition.stream, random.Random(1)
    keys = [b"%d" % i for i in range(1_000)]
    for batch in open_source("hyperplane", 5_000_000).batches:
        rng.shuffle(keys)
        assert not stream.process(replace(batch, keys=keys * (len(batch) // 1_000))).refusals
    assert {model.labels_seen for model in stream.models.values()} == {5_000}
    assert all(model.size < 0.8 * model.allowance for model in stream.models.values())

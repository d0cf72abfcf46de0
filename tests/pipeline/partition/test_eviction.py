"""Evicting a model between its records changes no output."""

import random

import pytest

from awoe.core.config.settings import LEARNERS
from awoe.core.model import cache, copier
from awoe.core.model.evicted import MAGIC, DamagedModel, EvictedModel
from awoe.core.stream.explanations import Explaining
from awoe.core.stream.forgetting import forget
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.state.arrays import UnreadableState, pack
from tests.support.messy import OPTIONS, messy_messages
from tests.support.records import Driver, Message, label_for, simple_records, unlabelled

KEYED = [{"learner": "awoe"} | one for one in OPTIONS if one.get("model_per") == "key"] + [
    {"model_per": "key", "learner": "awoe-plus", "label_timeout": "25", "threshold": "high=0.3"},
    {"model_per": "key", "categories": 3, "features": 8, "buffer_size": 10, "grace_period": 5},
]
OUTPUTS = ("values", "keys", "alarms", "causes", "counts", "delays", "warnings")


@pytest.fixture
def crowd(monkeypatch):
    """From the call on, a cache keeps only so many models loaded."""
    monkeypatch.setattr(cache, "LARGEST_EVICTED", 1 << 30)
    return lambda loaded=1: monkeypatch.setattr(cache, "MOST_LOADED", loaded)


def in_turn(documents, keys=3):
    return [Message(one, b"%d" % (i % keys)) for i, one in enumerate(documents)]


def evicted(driver):
    return [name for name, model in driver.partition.stream.models.items() if not model.loaded]


def contents(driver):
    return {name: pack(arrays) for name, arrays in driver.partition.stream.saved().models.items()}


def assert_same(found, expected, outputs=OUTPUTS[:-1]):
    for name in outputs:
        assert getattr(found, name) == getattr(expected, name), name
    assert found.partition.model_bytes == expected.partition.model_bytes


@pytest.mark.parametrize("options", KEYED, ids=range(len(KEYED)))
@pytest.mark.parametrize(("loaded", "mess"), [(1, 0.1), (2, 0.5)])
def test_eviction_restarts_and_upgrades_change_no_output(crowd, monkeypatch, options, loaded, mess):
    rng = random.Random(loaded)
    messages = messy_messages(rng, 600, mess)
    expected = Driver(**options).send(messages)
    crowd(loaded)
    found, compressed = Driver(**options), 0
    for number, start in enumerate(range(0, len(messages), 100)):
        found.send(messages[start : start + 100], rng.choice([7, 100]))
        compressed += sum(part.startswith(MAGIC) for part in found.snapshot().values())
        if number % 2:
            monkeypatch.setattr(copier, "code_digest", lambda number=number: f"version {number}")
        found.restart()
    assert compressed
    assert_same(found, expected)


@pytest.mark.parametrize(
    "learner", [pytest.param(one, marks=[] if "awoe" in one else pytest.mark.slow) for one in LEARNERS]
)
def test_grown_models_load_whole(crowd, monkeypatch, learner):
    """The keys differ in their fields and classes, trees are replaced, and every prediction is explained."""
    options = {"model_per": "key", "learner": learner, "buffer_size": 40, "grace_period": 10, "members": 3}
    documents = simple_records(2_400, flip_at=1_500)
    for i, one in enumerate(documents[::2]):
        one["features"] |= {"shop": f"s{i * i % 11}", "c": i % 7, "d": i % 2, "e": 1.5}
        one["label"] = one["label"] if i % 9 else "third"

    def run():
        driver = Driver(**options)
        driver.partition.explaining = Explaining(2)
        return driver.send(in_turn(documents, 2))

    expected = run()
    crowd()
    found = run()
    assert evicted(found)
    assert_same(found, expected, OUTPUTS)
    assert contents(found) == contents(expected)
    monkeypatch.setattr(copier, "code_digest", lambda: "the next version")
    upgraded = Partition.restore("t", 0, found.partition.export(everything=True).changed, {})
    found.partition = upgraded
    assert len(evicted(found)) == 2 and contents(found) == contents(expected)


def test_scarce_memory_is_shared_out_alike(crowd):
    messages = in_turn(simple_records(9_000, flip_at=5_000), 6)
    options = {"model_per": "key", "learner": "awoe", "partition_bytes": 430_000}
    expected = Driver(**options).send(messages)
    crowd(2)
    assert_same(Driver(**options).send(messages[:4_000]).restart().send(messages[4_000:]), expected)
    assert expected.letters and expected.values


def test_an_evicted_model_is_small_and_is_not_loaded_to_be_saved_or_measured(crowd):
    crowd()
    driver = Driver(model_per="key", learner="awoe").send(in_turn(simple_records(300)))
    assert max(len(part) for name, part in driver.snapshot().items() if name.startswith("model/")) < 8_000
    partition = driver.restart().partition
    partition.scores(), partition.health(), partition.export(everything=True)
    assert [model.labels_seen for model in partition.stream.models.values()] == [100] * 3
    assert partition.model_bytes > 150_000 and len(evicted(driver)) == 3
    export = driver.send(in_turn(simple_records(2))).partition.export()
    assert set(export.names) - set(export.changed) == {"model/t/0/2"}


def test_a_large_model_stays_loaded(crowd, monkeypatch):
    crowd()
    monkeypatch.setattr(cache, "LARGEST_EVICTED", 1_000)
    assert not evicted(Driver(model_per="key").send(in_turn(simple_records(30))))


def test_an_evicted_models_alarm_shows_and_is_resolved_when_it_retires(crowd):
    documents = simple_records(10_000)
    for one in documents[8_500:]:
        one["features"]["a"] = None
    crowd()
    driver = Driver(model_per="key", key_timeout="20").send(Message(one, b"broken") for one in documents)
    driver.send([Message({"a": 1}, b"other")]).restart()
    assert "a" in [found.subject for found in driver.partition.health().firing]
    assert "t/0/broken" in evicted(driver)
    driver.send([Message({"a": 1}, b"other")] * 30)
    assert b"the model was retired" in driver.alarms[-1][1] and not driver.partition.health().firing


def test_evicted_models_take_new_options_and_forget_fields(crowd):
    messages = in_turn(simple_records(600))

    def run():
        driver = Driver(model_per="key").send(messages[:300]).restart(override=True, models=7)
        forget(driver.partition.stream, ["b"], [])
        return driver.send(messages[300:])

    expected = run()
    crowd()
    assert_same(run(), expected)


def test_evicted_models_are_restored_to_an_earlier_time(crowd):
    documents = simple_records(900, flip_at=300)

    def run():
        driver = Driver(model_per="key", key_timeout="500")
        parts = driver.send(in_turn(documents[:300])).snapshot()
        driver.send(in_turn(documents[300:600], 5)).send(in_turn(map(unlabelled, documents[600:]), 5))
        driver.partition.take_models(
            Partition.from_checkpoint(("t", 0), parts, driver.partition.options.flat())
        )
        return driver.send(in_turn(map(label_for, documents[600:]), 5)).send(in_turn(documents, 5))

    expected = run()
    crowd()
    assert_same(found := run(), expected)
    assert contents(found) == contents(expected)


def test_an_evicted_model_without_its_layout_is_refused(crowd):
    parts = Driver(model_per="key").send(in_turn(simple_records(9))).snapshot()
    crowd()
    compressed = Driver(model_per="key").send(in_turn(simple_records(9))).snapshot()
    with pytest.raises(UnreadableState, match="layout"):
        Partition.restore("t", 0, compressed | {"partition": parts["partition"]}, {})


def test_an_evicted_model_that_is_cut_short_is_refused(crowd):
    crowd()
    driver = Driver(model_per="key").send(in_turn(simple_records(9)))
    cached = driver.partition.stream.models[evicted(driver)[0]]
    damaged = EvictedModel.from_bytes(cached.evicted)
    damaged.compressed_memory = damaged.compressed_memory[:-9]
    cached.evicted = damaged.to_bytes()
    with pytest.raises(DamagedModel):
        cached.load()

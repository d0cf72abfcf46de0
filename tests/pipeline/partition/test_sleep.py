"""Whether a model sleeps between its records changes nothing."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from awoe.core.compiled.jit import entry
from awoe.core.config.settings import LEARNERS
from awoe.core.model import dormitory, layout, runs
from awoe.core.model.image import MAGIC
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
    """From the call on, a fleet keeps only so many models awake."""
    monkeypatch.setattr(dormitory, "LARGEST_SLEEPER", 1 << 30)
    return lambda awake=1: monkeypatch.setattr(dormitory, "MOST_AWAKE", awake)


def in_turn(documents, keys=3):
    return [Message(one, b"%d" % (i % keys)) for i, one in enumerate(documents)]


def sleepers(driver):
    return [name for name, model in driver.partition.stream.models.items() if model.image]


def contents(driver):
    return {name: pack(arrays) for name, arrays in driver.partition.stream.saved().models.items()}


def assert_same(found, expected, outputs=OUTPUTS[:-1]):
    for name in outputs:
        assert getattr(found, name) == getattr(expected, name), name
    assert found.partition.model_bytes == expected.partition.model_bytes


@pytest.mark.parametrize("options", KEYED, ids=range(len(KEYED)))
@pytest.mark.parametrize(("awake", "mess"), [(1, 0.1), (2, 0.5)])
def test_sleep_restarts_and_upgrades_change_no_output(crowd, monkeypatch, options, awake, mess):
    rng = random.Random(awake)
    messages = messy_messages(rng, 600, mess)
    expected = Driver(**options).send(messages)
    crowd(awake)
    found, images = Driver(**options), 0
    for number, start in enumerate(range(0, len(messages), 100)):
        found.send(messages[start : start + 100], rng.choice([7, 100]))
        images += sum(part.startswith(MAGIC) for part in found.snapshot().values())
        if number % 2:
            monkeypatch.setattr(layout, "code_digest", lambda number=number: f"version {number}")
        found.restart()
    assert images
    assert_same(found, expected)


@pytest.mark.parametrize(
    "learner", [pytest.param(one, marks=[] if "awoe" in one else pytest.mark.slow) for one in LEARNERS]
)
def test_grown_models_wake_whole(crowd, monkeypatch, learner):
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
    assert sleepers(found)
    assert_same(found, expected, OUTPUTS)
    assert contents(found) == contents(expected)
    monkeypatch.setattr(layout, "code_digest", lambda: "the next version")
    upgraded = Partition.restore("t", 0, found.partition.export(everything=True).changed, {})
    found.partition = upgraded
    assert len(sleepers(found)) == 2 and contents(found) == contents(expected)


def test_scarce_memory_is_shared_out_alike(crowd):
    messages = in_turn(simple_records(9_000, flip_at=5_000), 6)
    options = {"model_per": "key", "learner": "awoe", "partition_bytes": 430_000}
    expected = Driver(**options).send(messages)
    crowd(2)
    assert_same(Driver(**options).send(messages[:4_000]).restart().send(messages[4_000:]), expected)
    assert expected.letters and expected.values


def test_a_sleeper_is_small_and_is_not_woken_to_be_saved_or_measured(crowd):
    crowd()
    driver = Driver(model_per="key", learner="awoe").send(in_turn(simple_records(300)))
    assert max(len(part) for name, part in driver.snapshot().items() if name.startswith("model/")) < 8_000
    partition = driver.restart().partition
    partition.scores(), partition.health(), partition.export(everything=True)
    assert [model.labels_seen for model in partition.stream.models.values()] == [100] * 3
    assert partition.model_bytes > 150_000 and len(sleepers(driver)) == 3
    export = driver.send(in_turn(simple_records(2))).partition.export()
    assert set(export.names) - set(export.changed) == {"model/t/0/2"}


def test_a_large_model_stays_awake(crowd, monkeypatch):
    crowd()
    monkeypatch.setattr(dormitory, "LARGEST_SLEEPER", 1_000)
    assert not sleepers(Driver(model_per="key").send(in_turn(simple_records(30))))


def test_a_sleepers_alarm_shows_and_is_resolved_when_it_retires(crowd):
    documents = simple_records(10_000)
    for one in documents[8_500:]:
        one["features"]["a"] = None
    crowd()
    driver = Driver(model_per="key", key_timeout="20").send(Message(one, b"broken") for one in documents)
    driver.send([Message({"a": 1}, b"other")]).restart()
    assert "a" in [found.subject for found in driver.partition.health().firing]
    assert "t/0/broken" in sleepers(driver)
    driver.send([Message({"a": 1}, b"other")] * 30)
    assert b"the model was retired" in driver.alarms[-1][1] and not driver.partition.health().firing


def test_sleepers_take_new_options_and_forget_fields(crowd):
    messages = in_turn(simple_records(600))

    def run():
        driver = Driver(model_per="key").send(messages[:300]).restart(override=True, models=7)
        forget(driver.partition.stream, ["b"], [])
        return driver.send(messages[300:])

    expected = run()
    crowd()
    assert_same(run(), expected)


def test_sleepers_are_restored_to_an_earlier_time(crowd):
    documents = simple_records(900, flip_at=300)

    def run():
        driver = Driver(model_per="key", key_timeout="500")
        parts = driver.send(in_turn(documents[:300])).snapshot()
        driver.send(in_turn(documents[300:600], 5)).send(in_turn(map(unlabelled, documents[600:]), 5))
        driver.partition.take_models(Partition.heirs(("t", 0), parts, driver.partition.options))
        return driver.send(in_turn(map(label_for, documents[600:]), 5)).send(in_turn(documents, 5))

    expected = run()
    crowd()
    assert_same(found := run(), expected)
    assert contents(found) == contents(expected)


def test_an_image_without_its_legend_is_refused(crowd):
    parts = Driver(model_per="key").send(in_turn(simple_records(9))).snapshot()
    crowd()
    images = Driver(model_per="key").send(in_turn(simple_records(9))).snapshot()
    with pytest.raises(UnreadableState, match="legend"):
        Partition.restore("t", 0, images | {"partition": parts["partition"]}, {})


@entry
def encoded(data, target):
    start = np.int64(target.ctypes.data)
    return runs.encode(np.int64(data.ctypes.data), len(data), start) - start


WORDS = st.sampled_from([0, -1, 1 << 48, 0x3FF0 << 48, -1 << 63]) | st.integers(-(1 << 63), (1 << 63) - 1)


@given(st.lists(st.tuples(WORDS, st.integers(1, 40)), max_size=8), st.binary(max_size=7))
def test_runs_give_back_any_bytes_and_notice_a_cut(words, rest):
    repeated = [word for word, count in words for _ in range(count)]
    data = np.frombuffer(bytearray(np.array(repeated, np.int64).tobytes() + rest), np.uint8)
    target, back = np.zeros(2 * len(data) + runs.OVERRUN, np.uint8), np.empty_like(data)
    size = encoded(data, target)
    assert size <= len(data) + len(data) // 8
    whole = np.frombuffer(target[: size + runs.OVERRUN].tobytes(), np.uint8)
    assert runs.decode_into(whole, 0, back) == size and back.tobytes() == data.tobytes()
    assert not size or runs.decode_into(whole[:-1], 0, back) == runs.DAMAGED

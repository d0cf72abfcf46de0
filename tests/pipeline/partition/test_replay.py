"""Outputs depend on the sequence of messages, and on nothing else."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from awoe.core.compiled.state import State
from awoe.core.config.options import OptionConflict
from awoe.core.config.settings import LEARNERS
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.state.arrays import UnreadableState
from tests.support.messy import OPTIONS, messy_messages
from tests.support.records import Driver, Message, label_for, simple_records, unlabelled


def shuffled(value, rng):
    if not isinstance(value, dict):
        return value
    return {name: shuffled(value[name], rng) for name in rng.sample(list(value), len(value))}


@pytest.mark.parametrize("options", OPTIONS, ids=range(len(OPTIONS)))
@pytest.mark.parametrize(
    ("seed", "mess"),
    [pytest.param(0, 0.03, marks=pytest.mark.slow), (1, 0.2), pytest.param(2, 0.6, marks=pytest.mark.slow)],
)
def test_batches_restarts_and_the_order_of_fields_change_no_byte(options, seed, mess):
    rng = random.Random(seed)
    messages = messy_messages(rng, 700, mess, options.get("label_field", "label"))
    one_by_one, batched = Driver(**options).send(messages, batch_size=1), Driver(**options)
    while batched.offset < len(messages):
        some = messages[batched.offset : batched.offset + rng.choice([5, 20, 40, 150])]
        batched.send([one._replace(value=shuffled(one.value, rng)) for one in some])
        if rng.random() < 0.2:
            batched.restart(**options)
    for name in ("values", "keys", "alarms", "causes", "counts", "delays"):
        assert getattr(batched, name) == getattr(one_by_one, name), name
    assert batched.snapshot().keys() == one_by_one.snapshot().keys()
    for name in (name for name in batched.parts if not name.startswith("model/")):
        assert batched.parts[name] == one_by_one.parts[name], name


@pytest.mark.parametrize("name", ["", "é", 'a"b', "a\\b", "a\nb", "a.b", "field_0", "__class__", "x" * 300])
@pytest.mark.parametrize("in_first", [True, False])
def test_a_field_of_any_name_is_read_in_a_batch_as_on_its_own(name, in_first):
    documents = simple_records(100)
    for document in documents[not in_first :]:
        document["features"][name] = document["label"]
    batched, one_by_one = Driver().send(documents), Driver().send(documents, batch_size=1)
    assert (batched.values, batched.causes) == (one_by_one.values, one_by_one.causes)
    assert batched.values != Driver().send(simple_records(100)).values


def test_partitions_that_run_at_once_give_what_each_does_alone():
    """As when a worker recovers several."""
    streams = [simple_records(6_000, seed, flip_at=3_000) for seed in range(4)]

    def run(documents):
        return Driver(learner="awoe-plus").send(documents, 3_000).values

    with ThreadPoolExecutor(len(streams)) as threads:
        assert list(threads.map(run, streams)) == list(map(run, streams))


def reached_by_kernels(model):
    found = [*model.engine.states, model.codebook]
    for state in found:
        found += [one for one in vars(state).values() if isinstance(one, State) and one not in found]
    return set(found)


@pytest.mark.parametrize(
    "learner", [pytest.param(one, marks=[] if "awoe" in one else pytest.mark.slow) for one in LEARNERS]
)
def test_the_models_of_two_partitions_share_no_memory(learner):
    one, other = (Driver(learner=learner).send(simple_records(10)).model for _ in range(2))
    assert not reached_by_kernels(one) & reached_by_kernels(other)


def test_the_keys_of_a_partition_share_a_workspace_that_is_in_none_of_them():
    messages = [Message(one, b"%d" % (i % 2)) for i, one in enumerate(simple_records(10))]
    models = Driver(learner="awoe-plus", model_per="key").send(messages).partition.stream.models
    one, other = (cached.load() for cached in models.values())
    shared = reached_by_kernels(one) & reached_by_kernels(other)
    assert shared and shared.isdisjoint(one.engine.states)


def test_shares_of_scarce_memory_do_not_depend_on_batches_or_restarts():
    messages = [Message(one, b"%d" % (i % 5)) for i, one in enumerate(simple_records(30_000, flip_at=9_000))]
    options = {"learner": "awoe", "model_per": "key", "partition_bytes": 420_000}
    whole, pieces = Driver(**options).send(messages, 30_000), Driver(**options)
    for start in range(0, 30_000, 3_000):
        pieces.send(messages[start : start + 3_000], 15 if start % 2_000 else 700).restart()
    assert pieces.values == whole.values and not whole.letters
    assert whole.values != Driver(learner="awoe", model_per="key").send(messages).values


@pytest.mark.parametrize(
    ("given_now", "words"),
    [
        ({"learner": "dwm"}, "--learner 'dwm' conflicts with the model, which was saved with 'awoe-plus'"),
        ({"members": 3}, "--set members=3"),
        ({"features": 9}, "--limit features=9"),
        ({"label_timeout": "2h"}, "--label-timeout '7200000ms'"),
        ({"category_field": ["a"]}, "saved without --category-field"),
    ],
)
def test_an_option_that_conflicts_with_the_state_is_refused(given_now, words):
    driver = Driver(label_timeout="1h", ignore_field=["x", "y"])
    driver.restart(label_timeout="60m", ignore_field=["y", "x"], members=10).restart()
    with pytest.raises(OptionConflict, match=words):
        driver.restart(**given_now)


def test_an_override_changes_limits_and_keeps_models_and_waiting_records():
    documents = simple_records(101)
    driver = Driver(features=2, label_timeout="1h").send([*documents[:100], unlabelled(documents[100])])
    with pytest.raises(OptionConflict):
        driver.restart(override=True, members=3)
    driver.restart(override=True, features=3, label_timeout="5").restart()
    driver.send([{"a": 1}, label_for(documents[100]), {"c": 1}])
    assert (driver.predictions[-1]["labels_seen"], driver.letters) == (101, [])


@pytest.mark.parametrize("part", ["partition", "waiting", "model/t"])
def test_a_missing_or_damaged_part_is_refused(part):
    parts = Driver().send(simple_records(10)).snapshot()
    with pytest.raises(UnreadableState, match="damaged"):
        Partition.restore("t", 0, parts | {part: parts[part][:-1]}, {})
    del parts[part]
    with pytest.raises(UnreadableState, match="incomplete"):
        Partition.restore("t", 0, parts, {})

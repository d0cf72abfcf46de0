"""The columnar path gives what the plain one does, whatever the messages and however they are batched."""

import json
import random
from collections import Counter

import pytest

from awoe.core.stream.outcome import COUNTS
from tests.oracle.stream import Message, Oracle
from tests.support.messy import OPTIONS, in_envelopes, in_payloads, messy_messages
from tests.support.quick_labels import payments
from tests.support.records import Driver, encoded
from tests.support.records import Message as Sent

MESSES = [0.02, 0.1, 0.3, 0.6, 0.9]


def both(options, seed, mess, count=700):
    rng = random.Random(seed)
    messages = messy_messages(rng, count, mess, options.get("label_field", "label"))
    if envelope := options.get("envelope"):
        messages = in_payloads(messages) if envelope == "connect" else list(in_envelopes(rng, messages))
    driver = Driver(**options)
    while driver.offset < len(messages):
        driver.send(messages[driver.offset : driver.offset + rng.choice([1, 5, 20, 150, 700])])
    return driver, oracle_of(options, messages)


def oracle_of(options, messages):
    oracle = Oracle(**options)
    for offset, one in enumerate(messages):
        oracle.send(Message(encoded(one.value), one.key, offset, one.timestamp, one.is_from_label_topic))
    return oracle


def assert_alike(driver, oracle):
    letters = [
        (key, value, cause, int(dict(headers)["awoe.offset"]))
        for (key, value, headers), cause in zip(driver.letters, driver.causes, strict=True)
    ]
    assert letters == oracle.letters
    assert json.dumps(driver.predictions, sort_keys=True) == json.dumps(oracle.predictions, sort_keys=True)
    alarms = [(key, json.loads(value)) for key, value in driver.alarms]
    assert [(key, alarm) for key, alarm in alarms if alarm["kind"] == "error"] == oracle.alarms
    assert sorted(driver.warnings) == sorted(oracle.warnings)  # a batch is read before it is learnt
    for name in ("keys", "labels", "counts", "delays"):
        assert getattr(driver, name) == getattr(oracle, name), name


@pytest.mark.parametrize("number", range(len(OPTIONS)))
@pytest.mark.parametrize("mess", MESSES)
def test_whole_outputs_match(number, mess):
    assert_alike(*both(OPTIONS[number], number * 100 + MESSES.index(mess), mess))


def test_they_match_after_the_queues_have_been_packed_and_the_shares_reviewed():
    options = {"model_per": "key", "key_timeout": "300", "label_timeout": "90ms", "default_label": "low"}
    assert_alike(*both(options | {"waiting_records": 70}, 1, 0.3, count=10_000))


@pytest.mark.parametrize(
    ("labelled", "options"), [(1.0, {}), (0.6, {}), (1.0, {"waiting_records": 300, "label_timeout": "900"})]
)
def test_they_match_where_one_class_is_known_sooner(labelled, options):
    documents, _ = payments(
        2_000, lambda rng, is_fraud: rng.randint(5, 50) + 500 * (not is_fraud), labelled=labelled
    )
    messages = [Sent(one, timestamp=at) for at, one in enumerate(documents)]
    driver = Driver(**options).send(messages, 150)
    assert driver.partition.stream.waiting.pending.holding.is_holding
    assert_alike(driver, oracle_of(options, messages))


def test_the_streams_reach_every_outcome():
    reached = Counter()
    for options in OPTIONS:
        oracle = both(options, 1, 0.5)[1]
        reached += (
            oracle.labels + oracle.counts + Counter(alarms=len(oracle.alarms), letters=len(oracle.letters))
        )
    assert reached.keys() >= {*COUNTS, "tombstones", "retired_models", "healed_fields", "alarms", "letters"}

"""The monitors' alarms as messages and metrics."""

import json
import random

from awoe.pipeline.monitoring.metrics import Metrics
from awoe.pipeline.partition.partition import Inputs, Partition
from tests.pipeline.monitoring.test_metrics import AWKWARD, scrape
from tests.support.records import START_MS, Driver, Message, label_for, simple_records, unlabelled


def records(count, broken=range(8_000, 10_000)):
    documents = simple_records(count)
    for at, document in enumerate(documents):
        document["features"][AWKWARD] = f"s{at % 3}" + "-new" * (at in broken)
    return documents


def test_a_message_has_its_fields():
    (key, firing), (_, resolved) = Driver().send(records(11_000)).alarms
    assert key == b"t"
    assert json.loads(firing) == {
        **{"kind": "input", "state": "firing", "model": "t", "field": AWKWARD, "problem": "new_values"},
        **{"before": json.loads(resolved)["before"], "after": 1.0, "records_seen": 8_750},
        "model_version": "initial",
        "summary": f"{AWKWARD} has new values in 100% of records, against 0% before",
        **{"timestamp": START_MS + 8_749, "source": {"topic": "t", "partition": 0, "offset": 8_749}},
    }


def test_neither_batches_nor_restarts_change_an_alarm():
    documents, rng, messages = records(20_000), random.Random(1), []
    for at, document in enumerate(documents):
        if at > 14_000:
            document["label"] = rng.choice(["low", "high"])
        messages += [unlabelled(document), *([label_for(documents[at - 50])] if at >= 50 else [])]
    whole, broken = Driver().send(messages, len(messages)), Driver()
    while broken.offset < len(messages):
        broken.send(
            messages[broken.offset :][: rng.choice([1, 333, 3_000])], rng.choice([197, 900])
        ).restart()
    assert broken.alarms == whole.alarms
    assert {json.loads(value)["kind"] for _, value in whole.alarms} >= {"input", "quality", "error"}
    assert broken.snapshot()["model/t"] == whole.snapshot()["model/t"]


def test_a_retired_model_resolves_its_alarms():
    driver = Driver(model_per="key", key_timeout="100").send([Message(one, b"a") for one in records(9_000)])
    driver.send([Message(one, b"b") for one in records(200)])
    alarms = [(key, json.loads(value)) for key, value in driver.alarms]
    assert [(key, one["key"], one["state"]) for key, one in alarms] == [
        (b"a", "a", "firing"),
        (b"a", "a", "resolved"),
    ]


def test_metrics_count_an_incident_once_and_name_its_field():
    metrics, partition, documents = Metrics("g"), Partition("t", 0, {}), records(11_000)

    def after(offsets):
        values = [json.dumps(documents[at]).encode() for at in offsets]
        outputs = partition.process(Inputs(values, [None] * len(values), offsets, offsets))
        metrics.of(("t", 0)).count_batch(outputs, offsets, 0.1)
        metrics.of(("t", 0)).read(partition, offsets.stop)
        metrics.of(("t", 0)).show_reading()
        return {
            (one.name, one.labels.get("kind") or one.labels.get("field")): one.value
            for one in scrape(metrics)
            if "alarms" in one.name and one.value
        }

    assert after(range(9_000)) == {
        ("awoe_alarms_total", "input"): 1,
        ("awoe_alarms_firing", "input"): 1,
        ("awoe_field_alarms_firing", AWKWARD): 1,
    }
    assert after(range(9_000, 11_000)) == {("awoe_alarms_total", "input"): 1}

"""SIGKILL at seeded moments leaves exactly the outputs of an unbroken run."""

import json
import random
import re
import signal
import time

import pytest
from confluent_kafka import TopicPartition

from awoe.pipeline.state.topic import PARTITIONS as STATE_PARTITIONS
from tests.pipeline.worker.rig import stream
from tests.pipeline.worker.scenarios import SCENARIOS, SCHEMA, SCHEMA_GUID, SCHEMA_ID
from tests.support.processes import free_port

pytestmark = pytest.mark.kills

# Each moment with the latest visit at which it strikes. The first gives the second something to replay.
MOMENTS = {
    "mid-transaction": 7,
    "mid-recovery": 1,
    "mid-batch": 7,
    "mid-snapshot": 9,
    "mid-commit": 7,
    "mid-manifest": 4,
}
LEFT_UNCOMMITTED = {"mid-transaction": b"/progress", "mid-snapshot": b"/part/", "mid-manifest": b"/manifest/"}
PARTITIONS = 2
LONG = [
    ("plain", 50),
    ("alarming", 6),
    ("sooner", 6),
    ("text", 6),
    ("numbers", 6),
    *((name, 12) for name in ("waiting", "label-topic", "event-time", "keyed", "avro", "healing")),
    *((name, 12) for name in ("per-topic", "per-topic-labels", "disorder", "disorder-default")),
]


def uncommitted_state(rig):
    """The keys that an open transaction has written to the state topic."""
    places = [TopicPartition(f"{rig.group}.state", number) for number in range(STATE_PARTITIONS)]
    with rig.cluster.consumer(rig.group) as consumer:
        for place in places:
            place.offset = consumer.get_watermark_offsets(place, 30)[1]  # the last stable offset
    settings = {"isolation.level": "read_uncommitted", "enable.partition.eof": True, "fetch.wait.max.ms": 20}
    with rig.cluster.consumer(rig.group, fixed=settings) as consumer:
        consumer.assign(places)
        keys, ends = [], 0
        while ends < len(places):
            if (message := consumer.poll(30)).error():
                ends += 1
            else:
                keys.append(message.key())
    return keys


@pytest.mark.parametrize(
    ("name", "kills"),
    [
        ("all", 6),
        ("disorder-default", 4),
        *(pytest.param(*run, marks=pytest.mark.slow) for run in LONG),
    ],
)
def test_kills_lose_and_repeat_nothing(make_rig, registry, name, kills):
    rig, scenario, rng = make_rig(PARTITIONS), SCENARIOS[name], random.Random(f"{name}{kills}")
    # An older model takes more batches to save, so the later lives of a long run need more records.
    count = scenario.warm_up + 5_000 + 700 * kills + 800 * max(kills - 12, 0)
    records, labels = scenario.messages(count, PARTITIONS)
    options = [*scenario.arguments(), "--schema-registry-url", registry.url, "--exit-when-idle", 0]
    if labels:
        rig.create(rig.label_topic, 2)
        rig.send(labels, rig.label_topic)
        options += ["--label-topic", rig.label_topic]
    # The same port and instance id let each life take over without waiting for the last one's timeouts.
    options, port = [*options, "-X", "group.instance.id=only"], free_port()

    if warm_up := records[: PARTITIONS * scenario.warm_up]:
        rig.send(warm_up)
        assert rig.start(*options, port=port).process.wait(300) == 0
    rig.send(records[len(warm_up) :])

    replayed = 0
    for number in range(kills):
        moment = list(MOMENTS)[number % len(MOMENTS)]
        visit = rng.randint(1 + MOMENTS[moment] // 3, MOMENTS[moment])
        worker = rig.start(*options, fault=f"SIGKILL:{moment}:{visit}", port=port)
        assert worker.process.wait(180) == -signal.SIGKILL, f"life {number} never came to {moment}"
        if moment in LEFT_UNCOMMITTED:
            assert any(LEFT_UNCOMMITTED[moment] in key for key in uncommitted_state(rig)), moment
        replayed += sum(map(int, re.findall(r"(\d+) replayed", worker.log.read_text())))
    assert rig.start(*options, port=port).process.wait(300) == 0

    lookup = {name: [json.dumps(SCHEMA)] for name in (SCHEMA_ID, SCHEMA_GUID)}.get
    published = rig.assert_unbroken(scenario.given, labels, lookup)
    assert {kind for kind, _ in published} == {"predictions", "drift", "dead-letters"}
    assert replayed > 0
    if scenario.warm_up:
        alarms = [json.loads(value) for value, _ in published["drift", f"{rig.topic}/0".encode()]]
        assert {("y", "resolved"), ("shop", "resolved"), ("x", "firing")} <= {
            (alarm.get("field"), alarm["state"]) for alarm in alarms
        }
    if scenario.is_disordered:
        wanted = {"early", "forgotten", *(["corrected"] if "default_label" in scenario.given else [])}
        assert wanted <= rig.unbroken_counts.keys()
        killed = "".join(one.log.read_text() for one in rig.workers[:-1])
        assert {"fields", "classes"} <= set(re.findall(r"(fields|classes).* retired", killed))
    assert registry.requests <= scenario.is_avro * PARTITIONS * 2  # no replay asked it


def test_kills_in_the_middle_of_a_refit_change_no_prediction(make_rig):
    rig, port = make_rig(1), free_port()
    rig.send(SCENARIOS["plain"].messages(8_000, 1)[0])
    options = ["--exit-when-idle", 0, "-X", "group.instance.id=only"]
    for visit in (5, 3):
        worker = rig.start(*options, fault=f"SIGKILL:mid-refit:{visit}", port=port)
        assert worker.process.wait(180) == -signal.SIGKILL
    assert rig.start(*options, port=port).process.wait(300) == 0
    assert sum(int(re.findall(r"(\d+) replayed", one.log.read_text())[0]) for one in rig.workers[1:]) > 0
    rig.assert_unbroken({})


@pytest.mark.slow
def test_default_settings_take_over_an_open_transaction_within_30_seconds(make_rig):
    rig = make_rig(2).use(model_per="partition")
    messages = stream(600, partitions=2)
    doomed, new_model = rig.start(fault="SIGKILL:mid-transaction:1"), rig.start()
    doomed.wait_for(lambda: len(doomed.partitions()) == len(new_model.partitions()) == 1, "a partition each")
    rig.send(messages)
    assert doomed.process.wait(60) == -signal.SIGKILL
    killed = time.monotonic()
    new_model.wait_for(lambda: new_model.total("awoe_records_total") == 2 * 599, "the takeover")
    rig.assert_unbroken()
    print(f"a reader saw both partitions {(seconds := time.monotonic() - killed):.1f} s after the kill")
    assert seconds < 30

"""A worker's ordinary life, on a real Kafka unless a test says otherwise."""

import json
import signal
import socket
import time
from datetime import UTC, datetime

import pytest

from awoe.pipeline.cli.main import run
from awoe.pipeline.kafka.embedded import embedded_broker
from awoe.pipeline.kafka.offsets import committed_offset, offset_range
from awoe.pipeline.kafka.topics import topic_config
from tests.pipeline.worker.rig import START_MS, Sent, stream


def test_outputs_and_metrics_agree_and_a_signal_stops_cleanly(rig):
    rig.send([*stream(5_000), Sent(0, b"gone", None, START_MS)])
    worker = rig.start()
    worker.wait_for(lambda: worker.total("awoe_tombstones_total") == 1, "the last message")
    rig.assert_unbroken()
    predictions = rig.predictions()
    expected = {
        "records_total": 4_990,
        "scored_total": len(predictions),
        "correct_total": sum(one["prediction"] == one["label"] for one in predictions),
        "labels_total": 4_990,
        "drift_alarms_total": len(rig.read("drift")),
        "dead_letters_total": 10,
        "recoveries_total": 0,
        "latency_seconds_count": 5_001,
    }
    assert {name: worker.total(f"awoe_{name}") for name in expected} == expected
    assert expected["drift_alarms_total"] >= 2
    recent = sum(one["prediction"] == one["label"] for one in predictions[-1_000:]) / 1_000
    worker.wait_for(lambda: worker.total("awoe_accuracy") == pytest.approx(recent), "the recent accuracy")
    assert {sample.labels["class"] for sample in worker.samples("awoe_recall")} == {"high", "low"}
    (lag,) = worker.samples("awoe_consumer_lag")
    assert (lag.value, lag.labels) == (0, {"group": rig.group, "topic": rig.topic, "partition": "0"})
    assert worker.total("awoe_model_bytes") > 0 < worker.total("process_resident_memory_bytes")
    assert [worker.get(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]

    worker.process.send_signal(signal.SIGINT)
    assert worker.process.wait(30) == 0
    assert worker.log.read_text().count("dead-letters. One cause is: the record is not JSON") >= 1
    stored = rig.stored()
    assert stored.manifest().progress == stored.progress()  # so the next worker replays nothing
    assert topic_config(rig.cluster, f"{rig.group}.state")["cleanup.policy"] == "compact"


def test_restarts_keep_the_model_and_its_options(make_rig):
    rig = make_rig(partitions=2)
    messages = stream(3_000, partitions=2)
    rig.send(messages[:2_500])
    assert rig.work("--set", "members=3", "--model-per", "key") == 0
    rig.send(messages[2_500:])
    assert rig.work() == 0
    rig.assert_unbroken({"members": 3, "model_per": "key"})


def test_it_works_on_the_embedded_broker(make_rig):
    with embedded_broker() as servers:
        rig = make_rig(4, servers)
        rig.send(stream(1_000, partitions=4))
        assert rig.work() == 0
        rig.assert_unbroken()


def test_aborted_input_is_passed_over_and_the_lag_reaches_zero(rig):
    producer = rig.cluster.producer(fixed={"transactional.id": rig.group})
    producer.init_transactions(30)
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        producer.produce(rig.topic, json.dumps({"id": end.__name__, "x": 1}))
        producer.flush(30)
        end(30)
    time.sleep(0.5)  # the broker writes a transaction's marker just after it answers
    assert rig.work() == 0
    assert [one["id"] for one in rig.predictions()] == ["commit_transaction"]
    assert (
        committed_offset(rig.cluster, rig.group, rig.topic, 0)
        == offset_range(rig.cluster, rig.topic, 0)[1]
        == 4
    )


@pytest.mark.parametrize(
    ("start", "first"),
    [
        ("latest", 20),
        (datetime.fromtimestamp(START_MS / 1000 + 0.007, UTC).isoformat(), 7),
        ("2999-01-01", 20),
    ],
    ids=["latest", "a time", "the future"],
)
def test_start_from_places_only_a_new_group(rig, start, first):
    messages = stream(30)
    for part in (messages[:20], messages[20:]):
        rig.send(part)
        assert rig.work("--start-from", start) == 0
    assert [one["source"]["offset"] for one in rig.predictions()] == list(range(first, 30))


def test_a_full_producer_queue_only_slows_it(rig):
    rig.send(stream(1_500))
    assert rig.work("-X", "queue.buffering.max.messages=50") == 0
    rig.assert_unbroken()


def test_a_record_as_large_as_a_message_becomes_a_dead_letter(rig):
    rig.producer = rig.cluster.producer({"message.max.bytes": 1_048_576})
    rig.send([Sent(0, b"big", bytes(range(1, 256)) * 4_100, START_MS), *stream(3)])
    assert rig.work("-X", "compression.type=none") == 0
    rig.assert_unbroken()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--topic t --metrics-port {busy}", "cannot serve metrics on 127.0.0.1:"),
        ("--topic t --metrics-port 70000", "cannot serve metrics"),
        ("", "--topic"),
        ("--topic t --learner oak", "unknown learner"),
        ("--topic t --start-from 01/02/2026", "--start-from takes"),
        ("--topic t --exit-when-idle -1", "exit-when-idle"),
        ("--topic awoe.predictions", "cannot serve for both"),
        ("--topic t --label-topic t", "cannot serve for both"),
        ("--topic t* ", "cannot name a topic"),
        ("--topic t --initial-model nowhere", "cannot read the model file"),
        ("--topic t --metrics-port 0 -X oops", "name=value"),
    ],
)
def test_a_mistake_gets_one_line(capfd, arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert run(["worker", *arguments.format(busy=port).split(), f"--bootstrap-servers=127.0.0.1:{port}"])
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line

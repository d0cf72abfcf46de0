"""Unread messages that Kafka's cleaner has removed are refused, and gaps of other kinds are not."""

import io
import time

import pytest

from awoe.core.errors import UserError
from awoe.pipeline.kafka import compaction
from awoe.pipeline.kafka.transactions import Transactions
from tests.pipeline.worker.rig import START_MS, Sent
from tests.pipeline.worker.scenarios import as_json
from tests.support.processes import wait_until
from tests.support.topics import read_topic

EAGER = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}


@pytest.fixture
def blind(monkeypatch):
    """The worker may not read its input's settings."""

    def refuse(*_):
        raise UserError("this Kafka user lacks a right")

    monkeypatch.setattr(compaction, "topic_config", refuse)


def keyed(keys, **fields):
    now = time.time_ns() // 1_000_000
    return [Sent(0, str(key).encode(), as_json({"id": key, **fields}), now) for key in keys]


def test_compacted_records_and_labels(make_rig, capfd, blind):
    """One message is lost in each topic. Both share one wait, since the cleaner looks only every 15 s."""
    inputs, labels, late = make_rig(), make_rig(), make_rig()
    inputs.topic = late.topic = f"{inputs.group}-table"
    compacted = [(inputs, inputs.topic), (labels, labels.label_topic)]
    for rig, topic in compacted:
        rig.create(topic, **EAGER)
    assert inputs.work() == labels.work("--label-topic", labels.label_topic) == 0
    for keys in ([1, 2, 3, 2], [4], [5]):  # Each later message closes a segment.
        inputs.send(keyed(keys, x=1, label="a"))
        labels.send(keyed(keys, label="a"), labels.label_topic)
        time.sleep(0.2)
    for rig, topic in compacted:
        wait_until(lambda rig=rig, topic=topic: len(read_topic(rig.cluster, topic)) == 5, "it", 120, 1)

    for rig, topic in compacted:
        capfd.readouterr()
        assert rig.work() == 1
        refusal = capfd.readouterr().err.splitlines()[-1]
        assert f"{topic}/0: compaction removed messages" in refusal
        assert rig.stored().progress().messages <= 1
        rig.follow(refusal)
        assert f"compaction removed from {topic}/0" in capfd.readouterr().out
        assert rig.work() == 0
    assert late.work() == 0  # A new group has lost nothing.
    assert [one["id"] for one in inputs.predictions()] == [one["id"] for one in late.predictions()]
    assert len(inputs.predictions()) == 5


def test_markers_and_aborted_messages_are_no_loss(rig, blind, capfd, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    rig.create(rig.label_topic)
    assert rig.work("--label-topic", rig.label_topic) == 0
    senders = [Transactions(rig.cluster, f"{rig.group}.sender-{n}") for n in range(3)]
    assert all(wait_until(one.open, "its id") for one in senders)
    producers = [one._producer for one in senders]
    for turn in range(4):  # The three transactions overlap, so their markers stand side by side.
        for number, producer in enumerate(producers):
            producer.begin_transaction()
            for n in range(300):
                document = {"id": f"{turn} {number} {n}", "x": n, "note": "-" * 500}
                producer.produce(rig.topic, as_json(document), timestamp=START_MS)
            producer.produce(rig.label_topic, as_json({"id": document["id"], "label": "a"}))
            producer.flush(30)
        for number, producer in enumerate(producers):
            producer.abort_transaction(30) if number == turn else producer.commit_transaction(30)
    assert rig.steer("reset", "--keep-model") == 1  # Nobody answers, so it only prints its plan.
    assert "Lost: nothing." in capfd.readouterr().out
    assert rig.work("-X", "max.partition.fetch.bytes=1000") == 0
    assert len(rig.predictions()) == 9 * 300

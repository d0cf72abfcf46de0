"""Unread messages that Kafka's cleaner has removed are refused, and gaps of other kinds are not."""

import io
import time

import pytest

from awoe.core.errors import UserError
from awoe.pipeline.kafka import compaction
from awoe.pipeline.kafka.topics import ensure_topics
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.recovery import Recovery
from awoe.pipeline.state.records import KnownGaps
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
    inputs, labels, late, reset = make_rig(), make_rig(), make_rig(), make_rig()
    inputs.topic = late.topic = reset.topic = f"{inputs.group}-table"
    compacted = [(inputs, inputs.topic), (labels, labels.label_topic)]
    for rig, topic in compacted:
        rig.create(topic, **EAGER)
    assert inputs.work() == labels.work("--label-topic", labels.label_topic) == 0
    for keys in ([1, 2, 3, 2], [4], [5]):  # Each later message closes a segment.
        inputs.send(keyed(keys, x=1, label="a"))
        labels.send(keyed(keys, label="a"), labels.label_topic)
        if len(keys) > 1:  # The backlog is still whole.
            assert reset.reset("--topic", reset.topic, "--start-from", "earliest") == 0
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
    assert reset.work() == 1 and "compaction removed messages" in capfd.readouterr().err
    assert late.work() == 0  # A new group has lost nothing.
    assert [one["id"] for one in inputs.predictions()] == [one["id"] for one in late.predictions()]
    assert len(inputs.predictions()) == 5


@pytest.mark.slow
def test_only_the_gaps_that_a_backlog_already_had_are_no_loss(make_rig, capfd):
    """Each group is placed when the cleaner has made one gap, and it then makes another before that one."""
    placed, named, begun, labels, unharmed = rigs = [make_rig() for _ in range(5)]
    topic = f"{placed.group}-table"
    placed.create(topic, **EAGER)

    def compact(keys, left):
        for some in keys:  # Each later message closes a segment.
            placed.send(keyed(some, x=1, label="a"), topic)
            time.sleep(0.2)
        wait_until(lambda: len(read_topic(placed.cluster, topic)) == left, "the cleaner", 120, 1)

    compact(([1, 2, 3, 2], [4], [5]), left=5)
    for rig in (placed, named, begun, unharmed):
        rig.topic = topic
    for rig in (placed, named, unharmed):
        assert rig.reset("--topic", topic, "--start-from", "earliest") == 0
    assert labels.reset("--topic", labels.topic, "--label-topic", topic, "--start-from", "earliest") == 0
    job = Job(begun.group, f"{begun.group}.state", (topic,))
    ensure_topics(begun.cluster, [job.state()])
    assert Recovery(job, begun.state(), (topic, 0)).run().progress.known_gaps == (KnownGaps(topic, 0, 6, 1),)
    assert unharmed.work() == 0 and unharmed.stored().progress().known_gaps == ()
    compact(([1], [6], [7]), left=7)

    capfd.readouterr()
    assert named.reset("--keep-model") == 0
    assert f"compaction removed from {topic}/0" in capfd.readouterr().out
    for rig, options in ((placed, ()), (labels, ("--label-topic", topic))):
        assert rig.work(*options) == 1
        refusal = capfd.readouterr().err.splitlines()[-1]
        assert f"{topic}/0: compaction removed messages" in refusal
        rig.follow(refusal)
    assert [rig.work() for rig in rigs] == [0] * 5
    assert [len(rig.predictions()) for rig in rigs] == [7, 7, 7, 0, 8]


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
    for model_per in ("partition", "topic"):  # The markers and aborted messages are now known gaps.
        assert rig.reset("--discard-model", "--start-from", "earliest", "--model-per", model_per) == 0
        assert "compaction" not in capfd.readouterr().out and len(rig.stored().progress().known_gaps) == 2
        assert rig.work() == 0 and rig.stored().progress().known_gaps == ()
    assert len(rig.predictions()) == 3 * 9 * 300

"""Each refusal is provoked, changes nothing, and is followed to the way on that it names."""

import io
import json
import signal
import time
from unittest.mock import Mock

import pytest
from confluent_kafka import TopicPartition
from msgspec.structs import replace

from awoe.core.errors import UserError
from awoe.pipeline.cli.main import run
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.models import read_group_models
from awoe.pipeline.recovery.recovery import Recovery
from awoe.pipeline.state.model_file import write_model_file
from awoe.pipeline.state.records import seal
from awoe.pipeline.worker.loop import Worker
from tests.pipeline.worker.rig import START_MS, Sent, stream
from tests.support.processes import wait_until

MESSAGES = stream(400)


@pytest.fixture
def trained(rig):
    """A stopped group that has learnt 100 records, with 100 more waiting in its topic."""
    rig.send(MESSAGES[:100])
    assert rig.work() == 0
    rig.send(MESSAGES[100:200])
    return rig


@pytest.fixture
def crashed(trained, monkeypatch):
    """Its snapshot is at offset 100 and its last commit at 200, with 100 more waiting."""
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "_save_all", lambda _: None)
        assert trained.work() == 0
    trained.send(MESSAGES[200:300])
    return trained


@pytest.fixture
def refusal(capfd):
    """`refusal(rig, cause, *options)` is the line with which a worker refuses, having written nothing."""

    def refuse(rig, cause, *options):
        before = rig.stored().entries, rig.published()
        capfd.readouterr()
        assert rig.work(*options) == 1
        (line,) = [line for line in capfd.readouterr().err.splitlines() if " error: " in line]
        assert cause in line
        assert (rig.stored().entries, rig.published()) == before
        return line

    return refuse


def goes_on(rig, *options):
    """The offset and the labels seen of the first prediction that the next worker makes."""
    before = len(rig.read("predictions"))
    assert rig.work(*options) == 0
    first = rig.predictions()[before]
    return first["source"]["offset"], first["labels_seen"]


def overwrite(rig, name, data):
    sender = Transactions(rig.cluster, f"{rig.group}.test")
    with sender.transaction([], None):
        rig.state().write(sender, (rig.topic, 0), rig.stored().state_partition, [(name, data)])


def delete_records(rig, offset, topic=None):
    (answer,) = rig.cluster.shared_admin.delete_records(
        [TopicPartition(topic or rig.topic, 0, offset)]
    ).values()
    answer.result()


@pytest.mark.parametrize(
    ("entry", "change", "cause"),
    [
        ("part/model", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "does not match its checksum"),
        ("manifest/0", lambda data: data.replace(b'{"format":', b'{"format":9'), "newer version"),
        ("progress", lambda data: b"\xff", "progress record is damaged"),
    ],
    ids=["a flipped bit", "a newer version", "damaged progress"],
)
def test_unreadable_state(trained, refusal, entry, change, cause):
    name, data = next(item for item in trained.stored().entries.items() if item[0].startswith(entry))
    overwrite(trained, name, change(data))
    line = refusal(trained, cause)
    assert trained.reset("--keep-model") == 1
    trained.follow(line)
    assert not trained.stored().progress().has_snapshot
    assert goes_on(trained) == (100, 0)


def test_a_conflicting_option(trained, refusal):
    line = refusal(trained, "--ignore-field", "--ignore-field", "shop")
    trained.follow(line, "--keep-model", "--ignore-field", "shop")
    assert goes_on(trained, "--ignore-field", "shop") == (100, 100)
    trained.send(MESSAGES[200:])
    trained.follow(refusal(trained, "--set members=3 conflicts", "--set", "members=3"))
    assert goes_on(trained, "--set", "members=3") == (200, 0)


def test_a_replay_that_diverges(crashed, refusal):
    overwrite(crashed, "progress", seal(replace(crashed.stored().progress(), digests=(1, 2))))
    crashed.follow(refusal(crashed, "replaying offsets 100 to 200 diverged"))
    assert goes_on(crashed) == (200, 100)


def test_input_deleted_since_the_snapshot(crashed, refusal):
    delete_records(crashed, 150)
    crashed.follow(refusal(crashed, "offsets 100 to 200) was deleted"))
    assert goes_on(crashed) == (200, 100)


def test_offsets_moved_by_hand(crashed, refusal):
    crashed.commit_by_hand(0)
    crashed.follow(refusal(crashed, "moved to 0, but its model stands at 200"))
    assert goes_on(crashed) == (0, 200)  # the reset replayed what the snapshot lacked


def test_input_deleted_before_it_was_processed(trained, refusal):
    delete_records(trained, 150)
    line = refusal(trained, "offsets 100 to 149")
    assert trained.reset("--keep-model") == 1  # not even a reset skips unasked
    trained.follow(line)
    assert goes_on(trained) == (150, 100)


def test_input_deleted_under_a_running_worker(rig):
    rig.send(MESSAGES[:100])
    worker = rig.start()
    worker.wait_for(lambda: worker.total("awoe_records_total") == 100, "the first records")
    worker.process.send_signal(signal.SIGSTOP)
    time.sleep(0.5)  # until its last fetch has been answered
    rig.send(MESSAGES[100:200])
    delete_records(rig, 150)
    worker.process.send_signal(signal.SIGCONT)
    assert worker.process.wait(60) == 1
    rig.follow(worker.log.read_text().splitlines()[-1])
    assert goes_on(rig) == (150, 100)


def test_a_topic_created_again(trained, refusal):
    trained.cluster.shared_admin.delete_topics([trained.topic])[trained.topic].result()
    wait_until(lambda: trained.topic not in trained.cluster.shared_admin.list_topics(timeout=10).topics, "it")
    trained.create(trained.topic)
    trained.producer = trained.cluster.producer()
    trained.send(MESSAGES)
    trained.follow(refusal(trained, "deleted and created again"))
    assert goes_on(trained) == (0, 100)


def test_a_state_topic_that_is_not_compacted(rig, capfd):
    name = f"{rig.group}.state"
    rig.create(name, **{"cleanup.policy": "compact,delete"})
    rig.send(MESSAGES)
    assert rig.work() == 1
    assert "--add-config cleanup.policy=compact" in capfd.readouterr().err
    rig.configure(name, "cleanup.policy", "compact")
    wait_until(lambda: rig.work() == 0, "the setting to take effect")
    rig.assert_unbroken()


def test_offsets_without_state(rig, capfd):
    rig.send(MESSAGES)
    rig.commit_by_hand(0)
    assert rig.work() == 1
    rig.follow(capfd.readouterr().err)
    assert goes_on(rig) == (0, 0)


def test_more_partitions_under_keyed_models(rig, capfd):
    rig.send(MESSAGES[:90])
    assert rig.work("--model-per", "key") == 0
    rig.add_partitions(rig.topic, 2)
    rig.send([MESSAGES[90], MESSAGES[91]._replace(partition=1)])
    assert rig.work() == 1
    error = capfd.readouterr().err
    assert "grew from 1 to 2 partitions" in error
    rig.follow(error)
    assert rig.work() == 0
    seen = {one["model"].removeprefix(rig.topic): one["labels_seen"] for one in rig.predictions()}
    assert (seen["/0/k0-0"], seen["/1/k0-1"]) == (30, 0)


def test_more_partitions_while_records_wait_that_no_snapshot_holds_yet(rig, monkeypatch):
    rig.send([Sent(0, b"k", b'{"id": 1, "x": 1}', START_MS)])
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "_save_all", lambda _: None)
        assert rig.work("--model-per", "partition") == 0
    assert rig.stored().manifest().waiting_records == 0
    rig.add_partitions(rig.topic, 2)
    with pytest.raises(UserError, match="moves keys away from their records that wait") as refused:
        Recovery(Job(rig.group, f"{rig.group}.state", (rig.topic,)), rig.state(), (rig.topic, 1)).run()
    rig.follow(str(refused.value))
    assert rig.work() == 0
    assert list(read_group_models(rig.cluster, rig.group).models) == [f"{rig.topic}/0", f"{rig.topic}/1"]


def test_more_partitions_otherwise_are_taken_from_their_start(rig):
    assert rig.work("--learner", "awoe", "--model-per", "partition", "--set", "members=3") == 0
    rig.add_partitions(rig.topic, 2)
    rig.add_partitions(f"{rig.group}.state", 11)  # which must not hide the state from its owner
    rig.send(stream(300, partitions=2))
    assert rig.work("--start-from", "latest") == 0
    rig.assert_unbroken({"learner": "awoe", "model_per": "partition", "members": 3})
    assert rig.stored(1).manifest().options["members"] == 3


def test_labels_deleted_before_they_were_read(rig, refusal):
    rig.create(rig.label_topic)
    rig.send([Sent(0, None, b'{"id": 1, "x": 1}', START_MS)])
    assert rig.work("--label-topic", rig.label_topic) == 0
    rig.send([Sent(0, None, json.dumps({"id": n, "label": "a"}), START_MS) for n in (0, 1)], rig.label_topic)
    rig.send([Sent(0, None, b'{"id": 2, "x": 1}', START_MS + 1)])
    delete_records(rig, 1, rig.label_topic)
    rig.follow(refusal(rig, f"offsets 0 to 0 of {rig.label_topic}/0"))
    assert goes_on(rig) == (1, 1)


def test_a_running_group_is_read_but_not_reset_and_is_rolled_back_when_stopped(
    rig, tmp_path, capfd, monkeypatch
):
    rig.send(MESSAGES[:100])
    worker = rig.start()
    worker.wait_for(lambda: worker.total("awoe_records_total") == 100, "the good records")
    write_model_file(file := tmp_path / "good.awoe", read_group_models(rig.cluster, rig.group))
    rig.send(MESSAGES[100:200])
    worker.wait_for(lambda: worker.total("awoe_records_total") == 200, "the later records")
    assert rig.reset("--from", file) == 1
    assert "is running" in capfd.readouterr().err
    worker.stop()

    rig.create(other := f"{rig.group}-other")
    assert rig.reset("--from", file, "--topic", other, "--start-from", "latest") == 1
    assert f"and none of {other}" in capfd.readouterr().err
    before = rig.stored().entries
    for answer, status in [("", 1), ("n\n", 1), (" Y\n", 0)]:
        assert rig.stored().entries == before
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert run(["reset", "--group", rig.group, "--from", str(file), *rig.broker]) == status
    rig.send(MESSAGES[200:])
    assert goes_on(rig) == (200, 100)


def test_reset_moves_one_partition_and_leaves_the_other(make_rig):
    rig = make_rig(2)
    rig.send(stream(50, partitions=2))
    assert rig.work("--model-per", "partition") == 0
    assert rig.reset("--partition", 2) == 1
    assert rig.reset("--partition", 0, "--start-from", "earliest", "--discard-model") == 0
    assert rig.work() == 0
    seen = [(one["source"]["partition"], one["labels_seen"]) for one in rig.predictions()]
    assert sorted(seen) == sorted((partition, n) for partition in (0, 0, 1) for n in range(50))


def test_an_output_topic_that_refuses_its_messages_stops_the_worker(rig, capfd):
    rig.create(f"{rig.group}.predictions", **{"max.message.bytes": "100"})
    rig.send(MESSAGES)
    assert rig.work() == 1
    assert "size too large" in capfd.readouterr().err.splitlines()[-1]
    assert rig.stored().progress().offset == 0


def test_a_reset_is_refused_if_the_group_ran_while_it_asked(trained, monkeypatch, capfd):
    """Its plan would move the offsets back, and name parts of a snapshot that is gone."""
    monkeypatch.setattr("sys.stdin", Mock(readline=lambda: "y" if trained.work() == 0 else "n"))
    assert run(["reset", "--group", trained.group, "--keep-model", *trained.broker]) == 1
    assert "has run meanwhile" in capfd.readouterr().err
    assert trained.stored().progress().offset == 200


def test_reset_forgets_a_field_and_a_class_and_refuses_names_that_no_model_has(trained, capfd):
    junk = {"features": {"x": 0.5, "junk": [1, 2, 3]}, "label": "oops"}
    trained.send([Sent(0, None, json.dumps(junk).encode(), START_MS)])
    assert trained.work() == 0
    before = trained.stored().entries
    assert (
        trained.reset("--forget-field", "junk") == trained.reset("--keep-model", "--forget-class", "nil") == 1
    )
    assert trained.stored().entries == before
    assert trained.reset("--keep-model", "--forget-field", "junk", "--forget-class", "oops") == 0
    assert "forget 3 field(s), 1 class(es)" in capfd.readouterr().out
    trained.send(MESSAGES[200:201])
    assert trained.work() == 0
    last = trained.predictions()[-1]
    assert (last["probabilities"].keys(), last["labels_seen"]) == ({"low", "high"}, 201)

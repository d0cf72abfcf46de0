"""Today's worker and commands take over groups from the releases, on a real Kafka.

Models are named after their topics, so the input topics keep their frozen names. They never change, and tests
share them. Each test has a group of its own.
"""

import json
import re
import subprocess
import urllib.request
import zlib
from collections import Counter
from contextlib import contextmanager

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from tests.release import doors, frozen, promises
from tests.release.frozen import GROUPS, INTERFACE
from tests.support.processes import AWOE, awoe_environment, free_port, unique_name, wait_until
from tests.support.records import simple_records

ANY_TIME = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**63 - 1)}
COMPACTED = {"state": 6, "control": 1, "checkpoints": 6}  # Each has so many partitions.


class Kafka:
    def __init__(self, servers):
        self.servers, settings = servers, {"bootstrap.servers": servers}
        self.admin, self.producer = AdminClient(settings), Producer(settings | {"enable.idempotence": True})

    def create(self, partitions, config):
        """`partitions` is by topic. Returns False if they exist already."""
        topics = [NewTopic(name, count, config=config) for name, count in partitions.items()]
        errors = [error for one in self.admin.create_topics(topics).values() if (error := one.exception())]
        assert all(error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS for error in errors), errors
        for name in partitions:
            wait_until(lambda name=name: self.admin.list_topics(name).topics[name].partitions, name)
        return not errors

    def id_of(self, topic):
        return str(self.admin.describe_topics(TopicCollection([topic]))[topic].result().topic_id)

    @contextmanager
    def consumer(self, group):
        settings = {"bootstrap.servers": self.servers, "group.id": group, "fetch.wait.max.ms": 10}
        consumer = Consumer(settings | {"enable.partition.eof": True, "enable.auto.commit": False})
        try:
            yield consumer
        finally:
            consumer.close()

    def read(self, topic):
        with self.consumer("reader") as consumer:
            unread, messages = set(consumer.list_topics(topic).topics[topic].partitions), []
            consumer.assign([TopicPartition(topic, number, 0) for number in unread])
            while unread:
                if (message := consumer.poll(60)).error():
                    assert message.error().code() == KafkaError._PARTITION_EOF
                    unread.discard(message.partition())
                else:
                    messages.append(message)
            return messages


class Group:
    """A new group that holds what the release left of these cases."""

    def __init__(self, kafka, names, has_crashed=True, kinds=COMPACTED):
        self.kafka, self.name, self.names = kafka, unique_name(), names
        self.cases, offsets = [GROUPS[name] for name in names], {}
        kafka.create(
            {f"{self.name}.{kind}": COMPACTED[kind] for kind in kinds}, {"cleanup.policy": "compact"}
        )
        for case in self.cases:
            self._send_input(case)
            ids = {old.encode(): kafka.id_of(topic).encode() for topic, old in case["topic_ids"].items()}
            for kind in kinds:
                for key, partition, data in case["clean"].get(kind, []) + case["crash"] * (
                    has_crashed and kind == "state"
                ):
                    kafka.producer.produce(
                        f"{self.name}.{kind}", with_ids(data, ids), f"{self.name}/{key}", partition
                    )
                    if key.endswith("/progress"):
                        progress = json.loads(data)["body"]
                        own = [progress["offset"], *(progress.get("other_offsets") or ())]
                        offsets |= {
                            (case["topic"], n): at for n, at in enumerate(own, int(key.split("/")[1]))
                        }
        assert kafka.producer.flush(60) == 0
        with kafka.consumer(self.name) as consumer:
            consumer.commit(
                offsets=[TopicPartition(*place, at) for place, at in offsets.items()], asynchronous=False
            )
        self.offsets = offsets

    def _send_input(self, case):
        topic, label_topic = case["topic"], case["label_topic"]
        if self.kafka.create(
            {topic: case["partitions"]} | ({label_topic: 2} if label_topic else {}), ANY_TIME
        ):
            sent, produce = Counter(), self.kafka.producer.produce
            for value, key, offset, timestamp, label_partition, partition in (
                case["to_replay"] + case["following"]
            ):
                place = (label_topic, label_partition) if partition is None else (topic, partition)
                for _ in range(sent[place], offset):
                    produce(place[0], b"already in the snapshot", partition=place[1], timestamp=1)
                produce(place[0], value, key, place[1], timestamp=timestamp)
                sent[place] = offset + 1

    def run(self, *arguments):
        assert (
            doors.exit_status(*arguments, "--group", self.name, "--bootstrap-servers", self.kafka.servers)
            == 0
        )

    def work(self):
        """Runs a worker with no options, and checks its predictions against the release's."""
        self.run(
            "worker",
            *(f"--topic={case['topic']}" for case in self.cases),
            "--metrics-port=0",
            "--exit-when-idle=0",
        )
        made = [json.loads(one.value()) for one in self.kafka.read(f"{self.name}.predictions")]
        for name, case in zip(self.names, self.cases, strict=True):
            found = [one for one in made if one["source"]["topic"] == case["topic"]]
            assert all(map(self._is_unread, found))
            promises.assert_goes_on(name, found, list(filter(self._is_unread, case["predictions"])))

    def _is_unread(self, prediction):
        source = prediction["source"]
        return source["offset"] >= self.offsets[source["topic"], source["partition"]]

    def assert_options_are_kept(self):
        state = {one.key().decode(): one.value() for one in self.kafka.read(f"{self.name}.state")}
        for case in self.cases:
            for number, entries in frozen.entries_by_partition(case).items():
                now = json.loads(state[f"{self.name}/{case['topic']}/{number}/manifest/0"])
                assert now["format"] > 2
                stored = promises.RAN_WITH | frozen.manifest_in(entries)["options"]
                assert now["body"]["options"].items() >= stored.items()


@pytest.fixture(scope="module")
def kafka(bootstrap_servers):
    return Kafka(bootstrap_servers)


def with_ids(data, ids):
    """Only a broker can choose a topic's id, so a sealed record gets it in place of the frozen one."""
    if not (sealed := re.fullmatch(rb'\{"format":(\d),"crc32":\d+,"body":(.*)\}', data or b"", re.DOTALL)):
        return data
    body = re.sub(b"|".join(map(re.escape, ids)), lambda found: ids[found[0]], sealed[2])
    return b'{"format":%b,"crc32":%d,"body":%b}' % (sealed[1], zlib.crc32(body), body)


PLAIN = ["2-defaults", "2-alarm", "2-default-label", "2-schemas", "2-keys", "2-keys-plus"]


@pytest.mark.parametrize(
    ("names", "has_crashed"),
    [
        pytest.param(PLAIN, False, id="2-clean"),
        pytest.param(
            [*PLAIN, "1-defaults", "1-awoe-plus", "1-avro", "1-keyed", "1-default-label"], True, id="crashed"
        ),
        *(pytest.param([name], True, id=name) for name in ("1-label-topic", "2-label-topic", "2-paused")),
    ],
)
def test_a_worker_goes_on_with_a_groups_learner_and_names(kafka, names, has_crashed):
    group = Group(kafka, names, has_crashed)
    group.work()
    group.assert_options_are_kept()
    letters = {
        (one.key(), one.value()): dict(one.headers()) for one in kafka.read(f"{group.name}.dead-letters")
    }
    released = {
        (key, value): dict(headers)
        for case in group.cases
        for key, value, headers in case.get("dead_letters", ())
    }
    assert letters.keys() == released.keys()
    assert all(letters[one].keys() >= released[one].keys() for one in released)


def test_a_worker_carries_out_a_restore_that_the_release_asked_for(kafka):
    Group(kafka, ["2-checkpoint"], has_crashed=False).work()


def test_an_old_checkpoint_is_listed_and_restored(kafka, capsys):
    """The group learnt wrong labels after its checkpoint, so only a restore makes it predict well."""
    group = Group(kafka, ["2-checkpoint"], has_crashed=False, kinds=("state", "checkpoints"))
    group.run("restore", "--list")
    (row,) = [line for line in capsys.readouterr().out.splitlines() if "1 of 1" in line]
    assert "1,472" in row
    group.run("restore", "--to=latest", "--yes")
    group.work()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["1-label-topic", "1-keyed", "2-defaults", "2-label-topic"])
def test_an_old_group_is_asked_set_compared_and_promoted(kafka, capsys, name):
    group, case = Group(kafka, [name], has_crashed=False), GROUPS[name]
    where, challenger = [f"--bootstrap-servers={kafka.servers}"], unique_name()
    work = ["worker", f"--topic={case['topic']}", "--metrics-port=0", "--exit-when-idle=0"]

    def status():
        capsys.readouterr()
        assert doors.exit_status("status", f"--group={group.name}", "--json", *where) == 1
        return json.loads(capsys.readouterr().out)

    assert [one["kind"] for one in status()["problems"]] == ["no_worker"] and status()["lag"]
    group.run("set", "--explain=1", "--limit=waiting_records=200000")
    group.run(*work)
    before = status()
    labels = [f"--label-topic={case['label_topic']}"] * bool(case["label_topic"])
    assert doors.exit_status(*work, *labels, f"--group={challenger}", *where) == 0
    group.run("compare", f"--group={challenger}")
    group.run("restore", f"--from-group={challenger}", "--yes")
    group.run(*work)
    after = status()
    assert [(one["command"], one["refused"]) for one in after["commands"]] == [("set", {}), ("restore", {})]
    assert {one["learner"] for one in after["models"]} == {"awoe-plus"}
    assert (after["lag"], after["waiting_records"]) == (0, before["waiting_records"])


def get(port, route):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{route}", timeout=10) as response:
            return response.read().decode()
    except OSError:
        return ""


def test_produce_sends_its_fields_and_a_worker_serves_its_routes_and_metrics(kafka):
    topic, port = unique_name(), free_port()
    where = [f"--topic={topic}", f"--bootstrap-servers={kafka.servers}"]
    assert doors.exit_status("produce", "sea", "--records=500", "--label-delay=2", *where) == 0
    sent = [json.loads(message.value()) for message in kafka.read(topic)]
    assert len(sent) == 1_000
    assert all(one.keys() >= ({"id", "features"} if "features" in one else {"id", "label"}) for one in sent)

    for n, record in enumerate(
        simple_records(9_500)
    ):  # At the end a field goes missing, which fires an alarm.
        features = record["features"] | ({"a": None} if n > 8_500 else {})
        kafka.producer.produce(
            topic, json.dumps({"features": features, "label": n % 2}).encode(), partition=0
        )
    assert kafka.producer.flush(60) == 0

    def samples():
        found = [
            (one.type, sample)
            for one in text_string_to_metric_families(get(port, "/metrics"))
            for sample in one.samples
        ]
        return {"awoe_field_alarms_firing", "awoe_consumer_lag"} <= {
            sample.name for _, sample in found
        } and found

    command = [*AWOE, "worker", f"--group={topic}", f"--metrics-port={port}", *where]
    with subprocess.Popen(command, env=awoe_environment()) as worker:
        try:
            found = wait_until(samples, "metrics", 180)
            assert get(port, "/healthz")
            wait_until(lambda: get(port, "/readyz"), "readiness")
        finally:
            worker.kill()
    for name, released in INTERFACE["metrics"].items():
        own = [(kind, sample.labels) for kind, sample in found if sample.name == name]
        assert own, name
        assert all(
            (kind, sorted(labels)) == (released["type"], released["labels"]) for kind, labels in own
        ), name
        for label in released.keys() & {"le", "outcome"}:
            assert {labels[label] for _, labels in own} >= set(released[label]), name

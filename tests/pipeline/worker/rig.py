"""A group with topics of its own on a broker, the workers that serve it, and what they should publish."""

import copy
import json
import random
import shlex
import subprocess
import sys
import time
import urllib.request
import uuid
from collections import Counter, defaultdict
from typing import NamedTuple

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions
from prometheus_client.parser import text_string_to_metric_families

from awoe.core.config.limits import LIMIT_NAMES
from awoe.core.config.options import Options
from awoe.pipeline.cli.main import run
from awoe.pipeline.kafka.cluster import connect
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.state.topic import StateTopic
from tests.support.processes import AWOE, awoe_environment, free_port, unique_name, wait_until
from tests.support.records import process
from tests.support.topics import read_topic

OUTPUTS = ("predictions", "drift", "dead-letters")
START_MS = (int(time.time()) - 3_600) * 1_000


class Sent(NamedTuple):
    partition: int
    key: bytes | None
    value: bytes | None
    timestamp: int
    guid: str | None = None  # of the schema that its header names
    happened: int | None = None  # the time that it holds, if that and not its timestamp decides its place


def documents(count, seed=1):
    """Records whose rule turns over every 2,000, so that alarms fire."""
    rng = random.Random(seed)
    for n in range(count):
        features = {"x": round(rng.random(), 3), "y": round(rng.random(), 3), "shop": rng.choice("abc")}
        is_high = (features["x"] > 0.5) ^ (n // 2_000 % 2 == 1) ^ (rng.random() < 0.05)
        yield {"id": f"{seed}-{n}", "features": features, "label": "high" if is_high else "low"}


def stream(count, partitions=1, keys=3, encode=lambda document: json.dumps(document).encode()):
    """`count` messages for each partition, one in 500 of them malformed."""
    sent = [
        Sent(p, f"k{p}-{n % keys}".encode(), b"{oops" if n % 500 == 499 else encode(document), START_MS + n)
        for p in range(partitions)
        for n, document in enumerate(documents(count, seed=p))
    ]
    return sorted(sent, key=lambda message: message.timestamp)


def flags(given):
    listed = {name: value if isinstance(value, list) else [value] for name, value in given.items()}
    return [
        f"--limit={name}={value}" if name in LIMIT_NAMES else f"--{name.replace('_', '-')}={value}"
        for name, values in listed.items()
        for value in values
    ]


class Rig:
    def __init__(self, servers, folder, partitions=1):
        self.servers, self.folder = servers, folder
        self.cluster = connect({"bootstrap.servers": servers})
        self.group = unique_name("group")
        self.topic, self.label_topic = f"{self.group}-in", f"{self.group}-labels"
        self.workers = []
        self.sent = []
        self.given = {}
        self.unbroken_counts = Counter()
        self.create(self.topic, partitions)
        self.producer = self.cluster.producer()

    def use(self, **given):
        """Gives these options to every worker, and to the unbroken run."""
        self.given |= given
        return self

    def create(self, name, partitions=1, **config):
        ensure_topics(self.cluster, [Topic(name, partitions, config, replicas=None)])

    def add_partitions(self, topic, total):
        """A producer that has not heard of a partition would drop the messages for it."""
        self.cluster.shared_admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        listed = self.producer.list_topics
        wait_until(lambda: len(listed(topic, 10).topics[topic].partitions) == total, "the partitions")

    def configure(self, topic, setting, value):
        entry = ConfigEntry(setting, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.cluster.shared_admin.incremental_alter_configs([resource])[resource].result()

    def send(self, messages, topic=None):
        for partition, key, value, timestamp, guid, _ in messages:
            headers = guid and [("__value_schema_id", b"\1" + uuid.UUID(guid).bytes)]
            self.producer.produce(
                topic or self.topic, value, key, partition, timestamp=timestamp, headers=headers
            )
            if len(self.producer) > 50_000:
                self.producer.flush(60)
        assert self.producer.flush(180) == 0
        self.sent += [] if topic else messages

    def arguments(self, *extra):
        options = [*flags(self.given), *map(str, extra)]
        return ["worker", "--topic", self.topic, "--group", self.group, *options, *self.broker]

    @property
    def broker(self):
        return ["--bootstrap-servers", self.servers]

    def work(self, *extra):
        """Runs a worker in this process until it has caught up, and returns its exit status."""
        return run(self.arguments("--metrics-port", 0, "--exit-when-idle", 0, *extra))

    def reset(self, *extra):
        return run(["reset", "--group", self.group, "--yes", *map(str, extra), *self.broker])

    def steer(self, command, *extra):
        return run([command, "--group", self.group, *map(str, extra), *self.broker])

    def challenger(self):
        """Returns another group on the same topics, which closes with this one."""
        other = copy.copy(self)
        other.group, other.given = f"{self.group}-challenger", {}
        return other

    def follow(self, refusal, *extra):
        """Runs the reset command that a refusal names, word for word."""
        command = next(part for part in refusal.split("`") if part.startswith("awoe reset"))
        assert run([*shlex.split(command)[1:], *extra, "--yes", *self.broker]) == 0

    def start(self, *extra, fault=None, port=None):
        """A worker in a process of its own, with one of the faults of `launcher.py`."""
        launcher = [sys.executable, "-m", "tests.pipeline.worker.launcher", fault] if fault else AWOE
        port, log = port or free_port(), self.folder / f"worker-{len(self.workers)}.log"
        with log.open("w") as file:
            command = [*launcher, *self.arguments("--metrics-port", port, *extra)]
            process = subprocess.Popen(command, env=awoe_environment(), stderr=file)
        self.workers.append(worker := Running(process, port, log))
        return worker

    def read(self, kind):
        """What a `read_committed` reader finds in one of the group's topics."""
        return read_topic(self.cluster, f"{self.group}.{kind}")

    def predictions(self):
        return [json.loads(message.value()) for message in self.read("predictions")]

    def published(self):
        """The outputs by kind and key, in order."""
        outputs = defaultdict(list)
        for kind in OUTPUTS:
            for message in self.read(kind):
                outputs[kind, message.key()].append((message.value(), message.headers() or None))
        return dict(outputs)

    def unbroken(self, given=None, labels=(), lookup=None):
        """What `published` must be: each partition's messages and all labels, by time, in one batch."""
        given = self.given | (given or {})
        outputs, is_whole = defaultdict(list), Options.of(given).model_per == "topic"
        for number in [0] if is_whole else sorted({message.partition for message in self.sent}):
            own = [message for message in self.sent if is_whole or message.partition == number]
            inputs = _as_inputs(own, labels, self.label_topic, is_whole)
            made = process(Partition(self.topic, number, given, lookup=lookup), *inputs)
            self.unbroken_counts.update(made.outcome.labels + made.outcome.counts)
            for key, value in zip(made.prediction_keys, made.prediction_values, strict=True):
                outputs["predictions", key].append((value, None))
            for key, value in made.alarms:
                outputs["drift", key].append((value, None))
            for key, value, headers in made.dead_letters:
                if number == 0 or ("awoe.topic", self.topic.encode()) in headers:
                    outputs["dead-letters", key].append((value, headers))
        return dict(outputs)

    def assert_unbroken(self, *arguments, **options):
        published, unbroken = self.published(), self.unbroken(*arguments, **options)
        assert {key: len(all) for key, all in published.items()} == {
            key: len(all) for key, all in unbroken.items()
        }
        for key, outputs in unbroken.items():
            for found, expected in zip(published[key], outputs, strict=True):
                assert found == expected
        return published

    def state(self):
        return StateTopic(self.cluster, f"{self.group}.state", self.group)

    def stored(self, partition=0):
        return self.state().read((self.topic, partition))

    def commit_by_hand(self, offset):
        with self.cluster.consumer(self.group) as consumer:
            consumer.commit(offsets=[TopicPartition(self.topic, 0, offset)], asynchronous=False)

    def close(self):
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()
            print(worker.log.name, worker.log.read_text(), sep="\n")  # shown when a test fails
        if not self.cluster.is_embedded:
            admin = self.cluster.shared_admin
            names = [name for name in admin.list_topics(timeout=30).topics if name.startswith(self.group)]
            for answer in admin.delete_topics(names).values():
                answer.exception()


class Running(NamedTuple):
    process: subprocess.Popen
    port: int
    log: object

    def get(self, path):
        """The status and text of a route; status 0 if nothing listens."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except OSError as error:
            return getattr(error, "code", 0), ""

    def samples(self, name):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples if sample.name == name]

    def total(self, name, **labels):
        return sum(sample.value for sample in self.samples(name) if labels.items() <= sample.labels.items())

    def partitions(self):
        return {int(sample.labels["partition"]) for sample in self.samples("awoe_snapshot_age_seconds")}

    def wait_for(self, condition, what):
        def check():
            assert self.process.poll() is None, self.log.read_text()
            return condition()

        return wait_until(check, what, timeout=180)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()


def _turn_of(sent, is_label):
    """A message with a label goes after the others of its time, and a label topic's go last."""
    has_label = b'"label"' in (sent.value or b"") or (sent.value or b"").endswith((b"high", b"low"))
    return sent.happened or sent.timestamp, is_label, is_label or has_label, sent.timestamp


def _as_inputs(records, labels, label_topic, is_whole):
    numbered = []
    for is_label, sent in enumerate((records, labels)):
        for partition in {one.partition for one in sent}:
            own = enumerate(one for one in sent if one.partition == partition)
            numbered += [(_turn_of(one, is_label), is_label, partition, at, one) for at, one in own]
    _, kinds, _, offsets, messages = zip(*(sorted(numbered) if labels or is_whole else numbered), strict=True)
    partitions, keys, values, timestamps, guids, _ = zip(*messages, strict=True)
    places = {at: (label_topic, partitions[at]) for at, is_label in enumerate(kinds) if is_label}
    return Inputs(values, keys, offsets, timestamps, guids, partitions if is_whole else ()), places

"""Groups that the release's own worker and commands left on a real broker.

A worker learns some records and stops, which leaves the state `clean`. A second one takes `REPLAYED` more,
and what it wrote before its last snapshot is what a `crash` would have left. A third predicts the rest.
"""

import base64
import json

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages
from models import SETTINGS, abridged, command
from streams import payments, placed, stream

from awoe.core.model import dormitory
from awoe.pipeline.kafka.cluster import connect
from awoe.pipeline.kafka.descriptors import compile_descriptors
from awoe.pipeline.kafka.topics import find_topics
from tests.support.processes import unique_name
from tests.support.registry import Registry
from tests.support.topics import read_topic

LEARNT, REPLAYED, FOLLOWING = 1_500, 100, 200  # These count records.
END = LEARNT + REPLAYED + FOLLOWING
PLUS = ["--learner=awoe-plus", "--time-field=at", "--entity-field=card", *SETTINGS]
PROTO = """syntax = "proto3";
message Payment {
  message Features { string card = 1; int32 amount = 2; string shop = 3; bool is_new = 4; }
  string id = 1; int64 at = 2; Features features = 3; optional string label = 4;
}"""


class Group:
    def __init__(self, servers, name, messages, partitions=1, has_label_topic=False):
        self.broker, self.name = f"--bootstrap-servers={servers}", unique_name("freeze")
        settings = {"bootstrap.servers": servers}
        self.cluster, self.producer, self.admin = connect(settings), Producer(settings), AdminClient(settings)
        self.topic, self.partitions = f"format-2.{name}", partitions
        self.label_topic = f"{self.topic}.labels" if has_label_topic else None
        self.messages, self.sent = list(placed(messages)), 0
        self.inputs = {self.topic: partitions} | ({self.label_topic: 2} if has_label_topic else {})
        topics = [NewTopic(one, count, config={"retention.ms": "-1"}) for one, count in self.inputs.items()]
        for answer in self.admin.create_topics(topics).values():
            answer.result()

    def run(self, *arguments):
        command(*arguments, f"--group={self.name}", self.broker)

    def work(self, until, *options):
        """Sends the messages up to a record, and lets a worker take them."""
        for value, key, _, timestamp, label_partition, partition in self.between(self.sent, until):
            place = (self.label_topic, label_partition) if partition is None else (self.topic, partition)
            self.producer.produce(place[0], value, key, place[1], timestamp=timestamp)
        assert self.producer.flush(60) == 0
        self.sent = until
        topics = [f"--topic={self.topic}", *[f"--label-topic={self.label_topic}"] * bool(self.label_topic)]
        self.run("worker", *topics, "--metrics-port=0", "--exit-when-idle=2", *options)
        return self

    def between(self, start, stop):
        return [message for record, message in self.messages if start <= record < stop]

    def read(self, kind):
        return read_topic(self.cluster, f"{self.name}.{kind}")

    def entries(self, kind):
        """Each is its key without the group, its partition and its value."""
        return [
            (one.key().decode().partition("/")[2], one.partition(), one.value()) for one in self.read(kind)
        ]

    def outputs(self, kind):
        return [one.value() for one in self.read(kind)]

    def frozen(self, *options):
        learnt, last = self.sent, self.messages[-1][0] + 1
        clean = {kind: self.entries(kind) for kind in ("state", "control", "checkpoints")}
        earlier = {kind: set(self.outputs(kind)) for kind in ("predictions", "drift")}
        self.work(learnt + REPLAYED, *options)
        crash = before_last_snapshots(self.entries("state"), clean["state"])
        self.work(last, *options)
        made = {kind: [one for one in self.outputs(kind) if one not in earlier[kind]] for kind in earlier}
        assert not self.read("dead-letters")
        ids = {name: found.id for name, found in find_topics(self.cluster, self.inputs).items()}
        for answer in self.admin.delete_topics(list(self.inputs)).values():
            answer.result()
        return {
            "topic": self.topic,
            "label_topic": self.label_topic,
            "partitions": self.partitions,
            "topic_ids": ids,
            "clean": {kind: compacted(entries) for kind, entries in clean.items()},
            "crash": crash,
            "to_replay": self.between(learnt, learnt + REPLAYED),
            "following": self.between(learnt + REPLAYED, last),
            "predictions": list(map(abridged, made["predictions"])),
            "alarms": list(map(json.loads, made["drift"])),
        }


def compacted(entries):
    return [one for one in {one[0]: one for one in entries}.values() if one[2] is not None]


def before_last_snapshots(log, clean):
    """What each input partition added to the `clean` entries, up to the commit before its last snapshot."""
    kept = []
    for place in sorted({"/".join(key.split("/")[:2]) + "/" for key, _, _ in log}):
        own = [one for one in log if one[0].startswith(place)]
        keys = [key.removeprefix(place) for key, _, _ in own]
        last = max(at for at, key in enumerate(keys) if key == "manifest/0")
        kept += own[: 1 + max(at for at, key in enumerate(keys[:last]) if key == "progress")]
    return [one for one in {one[0]: one for one in kept}.values() if one not in clean]


def with_schemas(messages, registry):
    """Records take turns at Avro and Protobuf."""
    fields = {"card": "string", "amount": "int", "shop": "string", "is_new": "boolean"}
    features = {"type": "record", "name": "F", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    fields = {"id": "string", "at": "long", "features": features, "label": ["null", "string"]}
    in_avro = registry.encoder(
        features | {"name": "P", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    )
    prefix = b"\0" + registry.register({}, "proto", schemaType="PROTOBUF").to_bytes(4) + b"\0"
    registry.entries[-1]["schema"] = PROTO
    files = FileDescriptorSet.FromString(base64.b64decode(compile_descriptors([("p.proto", PROTO)])))
    payment = GetMessages(files.file)["Payment"]
    for one in messages:
        if "features" in one.value:
            value = (
                in_avro(one.value) if one.record % 2 else prefix + payment(**one.value).SerializeToString()
            )
        yield one._replace(value=value) if "features" in one.value else one


def flipped(documents, start, stop):
    for n, one in enumerate(documents):
        yield one | {"label": {"ok": "fraud", "fraud": "ok"}[one["label"]]} if start <= n < stop else one


def groups(servers, folder):
    """Yields each name with its case."""
    group = Group(servers, "defaults", stream(payments(END), partitions=2), partitions=2)
    yield "defaults", group.work(LEARNT).frozen()

    # The monitors learn for 8,000 records. Then `amount` goes missing, and comes back after the snapshot.
    group = Group(servers, "alarm", stream(payments(10_600, 8_250, 9_250), late_every=50))
    yield "alarm", group.work(9_250, *SETTINGS, "--ignore-field=card").frozen()

    messages = stream(payments(END), late_every=1, partitions=3, has_label_topic=True)
    group = Group(servers, "label-topic", messages, partitions=3, has_label_topic=True)
    yield "label-topic", group.work(LEARNT, *PLUS, "--model-per=topic", "--label-timeout=1h").frozen()

    options = ["--label-timeout=3m", "--default-label=ok", "--threshold=fraud=0.3"]
    yield (
        "default-label",
        Group(servers, "default-label", stream(payments(END))).work(LEARNT, *PLUS, *options).frozen(),
    )

    group = Group(servers, "paused", stream(payments(END))).work(LEARNT - 50, *SETTINGS)
    group.run("pause")
    yield "paused", group.work(LEARNT).frozen()

    # After its checkpoint this group learns wrong labels. A restore is asked for while it is stopped.
    group = Group(servers, "checkpoint", stream(flipped(payments(END + 500), LEARNT, LEARNT + 350)))
    group.work(LEARNT, *PLUS, "--checkpoint-every=1000").work(LEARNT + 500, "--checkpoints=0")
    group.run("restore", "--to=latest", "--yes")
    yield "checkpoint", group.frozen("--checkpoints=0")

    with Registry() as registry:
        group = Group(servers, "schemas", with_schemas(stream(payments(END)), registry))
        yield "schemas", group.work(LEARNT, *SETTINGS, f"--schema-registry-url={registry.url}").frozen()

    dormitory.MOST_AWAKE = 2  # An image is the same among four keys as among thousands.
    for name, options in {
        "keys": [f"--initial-model={folder / 'awoe.model'}", "--start-from=earliest", "--key-timeout=1h"],
        "keys-plus": PLUS,
    }.items():
        keys = [b"a/b \xff", None, b"k2", b"k3"]
        group = Group(servers, name, stream(payments(END), key_of=lambda n, keys=keys: keys[n // 5 % 4]))
        group.work(LEARNT, "--model-per=key", *options).run("inspect", f"--save={folder / 'group.model'}")
        yield name, group.frozen() | {"file": (folder / "group.model").read_bytes()}

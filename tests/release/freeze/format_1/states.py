"""Groups that were stopped between two snapshots, written with the steps of the release's `Task`."""

import json
import zlib
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from io import BytesIO

import fastavro
from core.settings import LEARNERS
from msgspec.structs import replace
from pipeline.worker.processing import counted
from streams import COMMIT_AT, SNAPSHOT_AT, START_MS, Sent, documents, encoded, stream, with_oddities

from pipeline.partition import Inputs, Partition
from pipeline.state.records import LabelProgress, Progress, seal
from pipeline.state.snapshot import PROGRESS, SnapshotWriter
from pipeline.state.topic import PARTITIONS
from pipeline.worker.task import plan_snapshot

SMALL = {"members": 3, "buffer_size": 200, "grace_period": 50, "recent_labels": 200}
TWO = ("low", "high")
LONG, SHORT = 5_600, 4_600  # records in all
APART = 1_000  # labels: error alarms that are closer may be one change


def record_of(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": f, "type": t} for f, t in fields.items()]}


USER = record_of("shop.User", age="int", tier="string")
FEATURES = record_of(
    "Features",
    x="double",
    y=["null", "float"],
    shop=["null", {"type": "enum", "name": "Shop", "symbols": list("abc")}],
    is_new="boolean",
    user="shop.User",
    at={"type": "array", "items": "long"},
    price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    day={"type": "int", "logicalType": "date"},
)
SCHEMAS = {
    7: [USER, record_of("Record", id="string", features=FEATURES, label=["null", "string"])],
    8: [record_of("Label", id="string", label="string")],
}


def in_avro(messages):
    named = {}
    parsed = {id_: [fastavro.parse_schema(one, named) for one in all_][-1] for id_, all_ in SCHEMAS.items()}
    for one in messages:
        if features := one.value.get("features"):
            day = date(2023, 11, 1) + timedelta(one.record % 7)
            features |= {"price": Decimal(one.record % 900) / 100, "day": day}
        id_, datum = 7 if features else 8, BytesIO()
        fastavro.schemaless_writer(datum, parsed[id_], one.value)
        yield one._replace(value=b"\0" + id_.to_bytes(4) + datum.getvalue())


def as_chargebacks(messages):
    """Only the class `high` is reported, by a message that holds no label."""
    for one in messages:
        if one.label_partition is None:
            yield one
        elif one.value["label"] == "high":
            yield one._replace(value={"payment": {"id": one.value["id"]}})


def drifting_key(n):
    """Keys come and go, so that models start and retire before, in and after the replay."""
    return [b"steady", None, b"a/b \xff", b"k%d" % (n // 350)][n % 4]


def with_stored_types(messages):
    """Numbers for the features whose first values made them categories, and labels that look alike."""
    for one in messages:
        yield one
        if one.record >= COMMIT_AT and one.record % 3 == 0:
            n = one.record
            features = {"x": 0.4, "temp": 20 + n // 3 % 3, "count": str(n % 4)}
            yield Sent(n, {"features": features, "label": [True, 1, "1.0", False, 0][n % 5]}, one.key)


def cases(seed_model):
    """Each has its messages, its options and the arguments of `freeze`."""
    detectors = {"hoeffding-tree": "ddm", "awe": "adwin", "aue2": "entropy-paper"}
    for learner in LEARNERS:
        options = SMALL | {"learner": learner, "detector": detectors.get(learner, "entropy")}
        yield learner, with_oddities(stream(LONG)), options, {}
    yield "defaults", stream(LONG, TWO), {}, {}
    for detector in ("entropy-paper", "adwin", "ddm", "eddm"):
        yield f"detector-{detector}", stream(SHORT, TWO), SMALL | {"detector": detector}, {}
    for name, options in {
        "no-timeout": {},
        "count-timeout": {"label_timeout": "200"},
        "duration-timeout": {"label_timeout": "3m"},
        "default-label": {"label_timeout": "3m", "default_label": "low"},
        "default-label-plus": {"label_timeout": "200", "default_label": "low", "learner": "awoe-plus"},
        "overflow": {"waiting_records": 60},
        "overflow-with-timeout": {"waiting_records": 60, "label_timeout": "250"},
    }.items():
        count = LONG if name == "default-label" else SHORT
        yield name, with_oddities(stream(count, TWO, late_every=2)), SMALL | options, {}
    # What follows a clock that has stopped is not worth keeping, so this one ends with its replay.
    stopped = with_oddities(stream(COMMIT_AT, TWO, late_every=2), future_records=60)
    yield "stopped-clock", stopped, SMALL | {"label_timeout": "3m", "default_label": "low"}, {}

    labelled_apart = with_oddities(stream(LONG, TWO, late_every=1, has_label_topic=True))
    yield "label-topic", labelled_apart, SMALL | {"label_timeout": "4m"}, {"has_label_topic": True}
    chargebacks = with_oddities(as_chargebacks(stream(SHORT, TWO, late_every=1, has_label_topic=True)))
    options = {"label_timeout": "5m", "default_label": "low", "label_value": "high"}
    yield (
        "label-value",
        chargebacks,
        SMALL | options | {"label_id_field": "payment.id"},
        {"has_label_topic": True},
    )

    keyed = SMALL | {"model_per": "key"}
    yield "keyed", with_oddities(stream(LONG, TWO, lambda n: b"a/b \xff" if n % 5 else None)), keyed, {}
    options = keyed | {"key_timeout": "2m", "label_timeout": "4m"}
    yield "keyed-timeout", with_oddities(stream(SHORT, TWO, drifting_key)), options, {}
    options = {"model_per": "key", "key_timeout": "150"}
    yield "keyed-seed", with_oddities(stream(SHORT, key_of=drifting_key)), options, {"initial": seed_model}

    yield "avro", with_oddities(in_avro(stream(SHORT, TWO))), SMALL, {}
    flat = (
        Sent(n, one["features"] | {"order": n, "result": {"late": one["label"]}}, None)
        for n, one in enumerate(documents(SHORT, (0, 1)))
    )
    fields = {"label_field": "result.late", "id_field": "order", "ignore_field": ["user.tier"]}
    yield "own-fields", flat, SMALL | fields | {"category_field": ["at"], "declared_classes": ["1", "0"]}, {}
    misled = with_oddities(stream(SHORT, TWO), at=[100, 200, SNAPSHOT_AT + 50])
    yield "stored-types", with_stored_types(misled), SMALL, {}


def placed(messages):
    """[value, key, offset, timestamp, label partition], a second apart for each record."""
    offsets, within = Counter(), Counter()
    for one in messages:
        timestamp = START_MS + 1_000 * one.record + within[one.record] + one.ahead_ms
        yield (
            one.record,
            [encoded(one.value), one.key, offsets[one.label_partition], timestamp, one.label_partition],
        )
        offsets[one.label_partition] += 1
        within[one.record] += 1


def inputs_of(messages, label_topic):
    values, keys, offsets, timestamps, sources = zip(*messages, strict=True)
    labels = {at: (label_topic, source) for at, source in enumerate(sources) if source is not None}
    return Inputs(values, keys, offsets, timestamps, labels)


class Run:
    def __init__(self, topic, label_topic, given, initial):
        schemas = {id_: list(map(json.dumps, all_)) for id_, all_ in SCHEMAS.items()}
        self.partition = Partition(topic, 0, given, initial, schemas.get)
        labels = label_topic and LabelProgress(label_topic, "LABEL-TOPIC-ID", (0, 0))
        self.progress = Progress("TOPIC-ID", 1, 0, labels=labels, has_snapshot=True)
        self.writer, self.entries, self.alarms = SnapshotWriter(), [], []

    def commit(self, messages, takes_snapshot):
        progress = self.progress
        if messages:
            inputs = inputs_of(messages, progress.label_topic)
            outputs, taken = self.partition.process(inputs), Counter(one[4] for one in messages)
            self.alarms.append([json.loads(value) for _, value in outputs.alarms])
            if journal := [(progress.messages + at, source[1]) for at, source in inputs.labels.items()]:
                self.entries.append(self.writer.journal(journal))
            if labels := progress.labels:
                labels = replace(labels, offsets=tuple(at + taken[n] for n, at in enumerate(labels.offsets)))
            progress = replace(progress, offset=progress.offset + taken[None], labels=labels)
            self.progress = counted(progress, len(messages), outputs)
        if takes_snapshot:
            self.entries += [
                e for one in plan_snapshot(self.partition, self.writer, self.progress) for e in one
            ]
        self.entries.append((PROGRESS, seal(self.progress)))

    def follow(self, messages):
        """Message by message, up to the first alarm that is close to its model's last."""
        last = {alarm["model"]: alarm["labels_seen"] for alarms in self.alarms for alarm in alarms}
        taken, made = [], {"predictions": [], "drift": [], "dead-letters": []}
        for message in messages:
            outputs = self.partition.process(inputs_of([message], self.progress.label_topic))
            for alarm in (json.loads(value) for _, value in outputs.alarms):
                if alarm["labels_seen"] - last.get(alarm["model"], -APART) < APART:
                    return taken, made
                last[alarm["model"]] = alarm["labels_seen"]
            taken.append(message)
            made["predictions"] += zip(outputs.prediction_keys, outputs.prediction_values, strict=True)
            made["drift"] += outputs.alarms
            made["dead-letters"] += outputs.dead_letters
        return taken, made


def freeze(topic, messages, given, initial=None, has_label_topic=False):
    messages = list(messages)
    if messages[-1].record >= COMMIT_AT:  # a dead letter in any version
        at = next(at for at, one in enumerate(messages) if one.record == COMMIT_AT + 5)
        messages.insert(at, Sent(COMMIT_AT + 5, b"{oops", b"k"))
    numbered = list(placed(messages))

    def between(start, stop):
        return [message for record, message in numbered if start <= record < stop]

    label_topic = f"{topic}.labels" if has_label_topic else None
    run = Run(topic, label_topic, given, initial)
    run.commit([], takes_snapshot=True)
    run.commit(between(0, SNAPSHOT_AT), takes_snapshot=True)
    waiting = run.partition.pending_records
    for start in range(SNAPSHOT_AT, COMMIT_AT, 500):
        run.commit(between(start, start + 500), takes_snapshot=False)
    following, outputs = run.follow(between(COMMIT_AT, LONG))
    alarms = [[alarm["labels_seen"] for alarm in alarms] for alarms in run.alarms]
    print(topic, f"{waiting=} {alarms=}", {kind: len(made) for kind, made in outputs.items()}, flush=True)
    return {
        "topic": topic,
        "label_topic": label_topic,
        "state_partition": zlib.crc32(topic.encode()) % PARTITIONS,
        "entries": run.entries,
        "snapshot_offsets": [sum(m[4] == source for m in between(0, SNAPSHOT_AT)) for source in (None, 0, 1)],
        "committed_offset": run.progress.offset,
        "to_replay": between(SNAPSHOT_AT, COMMIT_AT),
        "following": following,
        "outputs": outputs,
    }


def states(seed_model):
    return {name: freeze(name, messages, given, **more) for name, messages, given, more in cases(seed_model)}

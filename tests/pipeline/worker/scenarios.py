"""Streams of each kind that the guarantee covers."""

import json
import uuid
from io import BytesIO
from typing import NamedTuple

import fastavro

from tests.pipeline.worker.rig import START_MS, Sent, documents, flags
from tests.support.harms import DAY_MS

SCHEMA_ID = 1  # the first that the `registry` fixture holds
SCHEMA_GUID = str(uuid.UUID(int=SCHEMA_ID))
SCHEMA = {
    "type": "record",
    "name": "Sale",
    "fields": [
        {"name": "id", "type": "string"},
        *({"name": name, "type": ["null", "double"], "default": None} for name in "xy"),
        *({"name": name, "type": ["null", "string"], "default": None} for name in ("shop", "label")),
    ],
}
_PARSED = fastavro.parse_schema(SCHEMA)
LABEL_DELAY = 150


def as_json(document):
    return json.dumps(document).encode()


def as_avro(document):
    datum = BytesIO()
    fastavro.schemaless_writer(datum, _PARSED, document | document.get("features", {}))
    return b"\0" + SCHEMA_ID.to_bytes(4) + datum.getvalue()


def _break(features, n):
    if 0 <= n < 2_500:
        features["y"] *= 100
    if 1_200 <= n < 5_000:
        features["shop"] += "-renamed"
    if n >= 4_100:
        features["x"] = None


def happened(timestamp):
    """In 2020, and a minute for each millisecond."""
    return 1_600_000_000_000 + 60_000 * (timestamp - START_MS)


def spoil(document, n):
    """Types that mislead, junk that is learnt and retired or is held back, and outlying values."""
    features = document["features"]
    features["x"], features["shop"] = str(features["x"]) if n else "N/A", features["shop"] if n > 700 else n
    features |= {"y": 1e100} if n % 400 == 399 else {}
    features |= {f"junk {n}": [1] * 10, "rare": 1} if n % 90 == 0 else {}
    document["label"] = f"junk {n % 700}" if n % 20 == 0 else document["label"]


def disorder(document, n):
    """Adds stray fields and mistyped labels, which crowd each other out, and so retire."""
    if n in (150, 300):
        document["features"] |= {f"stray {n}-{at}": at for at in range(4)}
    if n in (1, 201, 202):
        document["label"] = f"mistyped {min(n, 201)}"


def add_texts(document, n):
    """Adds a text whose vocabulary outgrows its memory, and tags of which some recur."""
    cue = document["label"] if n % 3 else "unsure"
    document["features"]["note"] = f"order w{n} looks {cue} to clerk c{n % 50}"
    document["features"]["tags"] = [f"t{n % 7}", f"t{n * n % 211}", f"once{n}"]


def label_messages(label, time, n, is_disordered):
    """Yields each message's value and time. Out of order, some are early and some are corrected."""
    due = time + 2 * LABEL_DELAY + 1
    if is_disordered and n % 10 == 5:
        due = time - 21
    if is_disordered and n % 10 == 7:
        yield label | {"label": "low" if label["label"] == "high" else "high"}, due - 100
    yield label, due


class Scenario(NamedTuple):
    given: dict
    labels: str = "inline"  # or "late", or "topic"
    is_avro: bool = False
    warm_up: int = 0  # after so many records, which the monitors need, fields break and mend
    is_spoilt: bool = False
    is_disordered: bool = False
    slow_class: str | None = None  # Its labels come 600 records after the others.
    has_texts: bool = False
    has_numbers: bool = False

    def arguments(self):
        return flags(self.given)

    def messages(self, count, partitions):
        """The input topic's and the label topic's. Some of each are malformed; some labels never come."""
        encode = as_avro if self.is_avro else as_json
        records, labels = [], []
        for partition in range(partitions):
            for n, document in enumerate(documents(count, seed=partition)):
                key, time = f"k{partition}-{n % 3}".encode(), START_MS + 2 * n
                if self.warm_up:
                    _break(document["features"], n - self.warm_up)
                if self.has_event_time:
                    document["at"], document["features"]["card"] = happened(time), f"c{n * n % 97}"
                if self.has_texts:
                    add_texts(document, n)
                if self.has_numbers:
                    document["label"] = 10.25 * (document["label"] == "high") + document["features"]["y"]
                if self.is_spoilt:
                    spoil(document, n)
                if self.is_disordered:
                    document["features"]["card"] = f"c{n * n % 97}"
                    disorder(document, n)
                if self.labels != "inline":
                    label = {"id": document["id"], "label": document.pop("label")}
                    for late, when in label_messages(label, time, n, self.is_disordered):
                        when += 1_200 * (label["label"] == self.slow_class)
                        late |= {"at": happened(when)} if self.has_event_time else {}
                        value = b"[" if n % 700 == 699 else as_json(late)
                        if n % 10 and self.labels == "late":
                            records.append(Sent(partition, key, value, when))
                        elif n % 10:
                            labels.append(Sent(n % 2, f"claim-{partition}-{n % 5}".encode(), value, when))
                record = Sent(partition, key, b"{oops" if n % 500 == 499 else encode(document), time)
                if self.is_avro and partition % 2:  # its schema is named in a header instead
                    record = record._replace(value=record.value[5:], guid=SCHEMA_GUID)
                records.append(record)
        records, labels = (sorted(sent, key=lambda message: message.timestamp) for sent in (records, labels))
        if self.is_spoilt:  # a broker refuses the future, so all but these are a day old
            ahead = range(3_000, 7_500)
            records = [
                one._replace(timestamp=one.timestamp - DAY_MS * (at not in ahead))
                for at, one in enumerate(records)
            ]
        if self.has_event_time:  # by their timestamps, every label would come before every record
            records = [one._replace(happened=happened(one.timestamp)) for one in records]
            labels = [
                one._replace(happened=happened(one.timestamp), timestamp=START_MS - 1) for one in labels
            ]
        return records, labels

    @property
    def has_event_time(self):
        return "time_field" in self.given


_PAPER = {"learner": "awoe", "model_per": "partition"}
_CROWDED = {"entity_field": ["card"], "waiting_records": 300, "features": 8, "classes": 3}
SCENARIOS = {
    "plain": Scenario({}),
    "alarming": Scenario(_PAPER, warm_up=8_000),
    "waiting": Scenario(_PAPER | {"label_timeout": "1s", "default_label": "low"}, labels="late"),
    "label-topic": Scenario(_PAPER, labels="topic"),
    "event-time": Scenario(
        {
            "model_per": "partition",
            "time_field": "at",
            "entity_field": ["card", "shop"],
            "label_timeout": "10h",
            "default_label": "low",
        },
        labels="topic",
    ),
    "keyed": Scenario(_PAPER | {"model_per": "key"}),
    "per-topic": Scenario({"label_timeout": "1s", "default_label": "low"}, labels="late"),
    "per-topic-labels": Scenario({}, labels="topic", is_avro=True),
    "healing": Scenario(_PAPER | {"label_timeout": "1s"}, labels="late", is_spoilt=True),
    "disorder": Scenario(_CROWDED, labels="topic", is_disordered=True),
    "disorder-default": Scenario(
        _CROWDED | {"label_timeout": "500ms", "default_label": "low"}, labels="topic", is_disordered=True
    ),
    "sooner": Scenario({}, labels="late", slow_class="low"),
    "text": Scenario({"model_bytes": 2 << 20, "model_per": "partition"}, labels="topic", has_texts=True),
    "numbers": Scenario(
        {"entity_field": ["shop"], "model_bytes": 2 << 20, "model_per": "partition"},
        labels="topic",
        has_texts=True,
        has_numbers=True,
    ),
    "avro": Scenario(_PAPER, is_avro=True),
    "all": Scenario(
        _PAPER | {"model_per": "key", "label_timeout": "400", "threshold": "high=0.3"},
        labels="topic",
        is_avro=True,
    ),
}

"""Drives a partition without a broker, and keeps all that it puts out."""

import json
import random
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from awoe.core.config.options import Options
from awoe.core.formats.documents import read_records
from awoe.core.records.batch import interleaved
from awoe.pipeline.partition.partition import Inputs, Partition

START_MS = 1_790_000_000_000


class Message(NamedTuple):
    value: object  # bytes and None go as they are, and anything else as JSON
    key: bytes | None = None
    timestamp: int | None = None  # by default, a millisecond after the one before
    is_from_label_topic: bool = False
    guid: str | None = None  # of the schema that its header names


class Driver:
    def __init__(self, initial=None, lookup=None, **given):
        self.partition, self._lookup = Partition("t", 0, given, initial, lookup), lookup
        self.values, self.keys, self.alarms, self.letters, self.warnings = [], [], [], [], []
        self.labels, self.counts, self.delays = Counter(), Counter(), []
        self.offset, self.parts = 0, {}

    @property
    def model(self):
        return self.partition.stream.model

    @property
    def predictions(self):
        return list(map(json.loads, self.values))

    @property
    def verdicts(self):
        """The predictions, without what tells where their records stood in the topic."""
        names = ("id", "model", "prediction", "probabilities", "labels_seen")
        return [[prediction[name] for name in names] for prediction in self.predictions]

    @property
    def causes(self):
        return [dict(headers)["awoe.error"].decode() for _, _, headers in self.letters]

    def send(self, messages, batch_size=1_000):
        messages = [one if isinstance(one, Message) else Message(one) for one in messages]
        for start in range(0, len(messages), batch_size):
            outputs = process(self.partition, *self._inputs(messages[start : start + batch_size]))
            self.offset += len(messages[start : start + batch_size])
            self.values += outputs.prediction_values
            self.keys += outputs.prediction_keys
            self.alarms += outputs.alarms
            self.letters += outputs.dead_letters
            self.warnings += outputs.outcome.warnings
            self.delays += outputs.outcome.label_delays_ms.tolist()
            self.labels += outputs.outcome.labels
            self.counts += outputs.outcome.counts
        return self

    def snapshot(self):
        """Applies the changed parts to those stored, as the state topic does."""
        export = self.partition.export()
        stored = self.parts | export.changed
        self.parts = {name: stored[name] for name in export.names}
        return self.parts

    def restart(self, override=False, **given):
        self.partition = Partition.restore("t", 0, self.snapshot(), given, self._lookup, override)
        return self

    def _inputs(self, messages):
        offsets = list(range(self.offset, self.offset + len(messages)))
        times = [
            START_MS + at if m.timestamp is None else m.timestamp
            for at, m in zip(offsets, messages, strict=True)
        ]
        values, keys = [encoded(m.value) for m in messages], [m.key for m in messages]
        inputs = Inputs(values, keys, offsets, times, [m.guid for m in messages])
        return inputs, {
            position: ("labels", 3) for position, m in enumerate(messages) if m.is_from_label_topic
        }


def encoded(value):
    return value if isinstance(value, bytes | None) else json.dumps(value).encode()


def process(partition, inputs, labels):
    """`labels` has the topic and partition of each message that is a label topic's, by its position."""
    if not labels:
        return partition.process(inputs)
    others = [position for position in range(len(inputs.values)) if position not in labels]
    records, late = (
        Inputs(*(column and [column[at] for at in some] for column in inputs)) for some in (others, labels)
    )
    (topic,), numbers = {topic for topic, _ in labels.values()}, [number for _, number in labels.values()]
    decoded = [
        list(partition.decoder.records(records)),
        [partition.decoder.labels(late._replace(partitions=numbers))],
    ]
    order = np.array([position in labels for position in range(len(inputs.values))], np.int64)
    return partition.take(interleaved(decoded, order), topic)


def batch_of(features, labels, **columns):
    """From a dict of features for each row."""
    documents = [{"features": one, "label": label} for one, label in zip(features, labels, strict=True)]
    (batch,) = read_records(documents, Options())
    return replace(batch, **columns)


def simple_records(count, seed=1, flip_at=None):
    """Labelled documents whose class is told by a + b > 1, the other way round from `flip_at` on."""
    rng, documents = random.Random(seed), []
    for i in range(count):
        a, b, is_flipped = rng.random(), rng.random(), flip_at is not None and i >= flip_at
        label = "high" if (a + b > 1) != is_flipped else "low"
        documents.append({"id": f"r{i}", "features": {"a": a, "b": b}, "label": label})
    return documents


def unlabelled(document):
    return {name: value for name, value in document.items() if name != "label"}


def label_for(document):
    return {"id": document["id"], "label": document["label"]}

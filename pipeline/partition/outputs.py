"""Turns a stream's outcome into predictions, alarms and dead letters."""

import uuid
from collections.abc import Sequence

import msgspec
import numpy as np

from awoe.core.formats.schemas import GUID_HEADER
from awoe.core.records.batch import Batch, Rows, filled, pick_rising
from awoe.core.records.values import Key
from awoe.core.stream.outcome import Alarm, Drift, Origin
from awoe.core.tasks.classification import ClassPredictions
from awoe.core.tasks.regression import NumberPredictions
from awoe.core.tasks.task import Published
from awoe.pipeline.partition.inputs import MOST_KEY_BYTES
from awoe.pipeline.partition.splice import Splicer

Headers = list[tuple[str, bytes]]

# Under --model-per topic a record's partition travels in its offset, above so many bits, even while it waits.
OFFSET_BITS = 47
_MOST_LETTER_BYTES = 998_000  # With the headers, key and value stay under the client's default of 1,000,000.
_MOST_CAUSE_BYTES = 1_000
_json = msgspec.json.Encoder()


class _MessageSource(msgspec.Struct, gc=False):
    topic: str
    partition: int
    offset: int


class Encoder:
    """It encodes the outputs for one batch of a partition or, with no `partition`, of a whole topic."""

    def __init__(
        self, topic: str, partition: int | None, batch: Batch, version: str, label_topic: str | None = None
    ) -> None:
        assert batch.keys is not None and batch.offsets is not None and batch.timestamps is not None
        self._topic, self._partition, self._batch = topic, partition, batch
        self._version, self._label_topic = version, label_topic
        self._keys, self._offsets, self._timestamps = batch.keys, batch.offsets, batch.timestamps

    def predictions(self, made: ClassPredictions | NumberPredictions) -> tuple[Sequence[Key], list[bytes]]:
        batch, rows = self._batch, made.positions
        splicer = Splicer()
        ids = [None] * len(rows) if batch.ids is None else pick_rising(batch.ids, rows)
        splicer.put_values(b'{"id":', ids)
        splicer.put_lines(b',"model":', splicer.spell([one.model for one in made.classes]) + made.owners)
        lead = b',"model_version":%s,"prediction":' % _json.encode(self._version)
        if isinstance(made, NumberPredictions):
            splicer.put_values(lead, made.labels())
            splicer.put_values(b',"interval":', made.intervals())
            splicer.put_values(b',"label":', pick_rising(batch.labels, rows))
        else:
            _put_classes(splicer, lead, made)
            splicer.put_values(b'},"label":', pick_rising(batch.labels, rows))
        splicer.put_numbers(b',"labels_seen":', made.labels_seen)
        splicer.put_numbers(b',"timestamp":', self._timestamps[rows])
        partitions, offsets = self._places(self._offsets[rows])
        splicer.put_numbers(b',"source":{"topic":%s,"partition":' % _json.encode(self._topic), partitions)
        splicer.put_numbers(b',"offset":', offsets)
        _put_explanations(splicer, made)
        return pick_rising(self._keys, rows), splicer.finish()

    def decisions(self, made: Published) -> bytes:
        """Returns what the models decided, however it is published."""
        chosen = np.zeros(len(made.codes))
        some = np.flatnonzero(made.codes >= 0)
        chosen[some] = made.outputs[some, made.codes[some]]
        columns = (self._offsets[made.positions], made.codes, made.labels_seen, chosen.view(np.int64))
        return np.column_stack(columns).astype("<i8", copy=False).tobytes()

    def origin(self, alarm: Drift | Alarm) -> Origin:
        at = alarm.position
        return alarm.origin or Origin(self._keys[at], int(self._offsets[at]), int(self._timestamps[at]))

    def alarm(self, alarm: Drift | Alarm, detector: str, is_keyed: bool) -> tuple[Key, bytes]:
        key, offset, timestamp = self.origin(alarm)
        if isinstance(alarm, Drift):
            details = alarm.fields(detector)
        else:  # A model's alarms share a key, so that `resolved` cannot overtake `firing`.
            key, details = alarm.key if is_keyed else alarm.model.encode(), alarm.fields()
        if is_keyed:
            details["key"] = None if key is None else key.decode(errors="backslashreplace")
            key = alarm.model.encode() if details["kind"] == "labels" else key  # It is no one key's.
        source = self._source(offset) if alarm.origin else self._source_of_row(alarm.position)
        details |= {"model_version": self._version, "timestamp": timestamp, "source": source}
        return key, _json.encode(details)

    def decision(self, alarm: Drift | Alarm) -> bytes:
        offset = self.origin(alarm).offset
        if isinstance(alarm, Drift):
            return b"%d,%d;" % (offset, alarm.labels_seen)
        found = alarm.finding
        return _json.encode(
            [offset, alarm.records_seen, alarm.state, found.kind, found.subject, found.problem]
        )

    def dead_letter(self, position: int, cause: str) -> tuple[Key, bytes, Headers]:
        batch, key = self._batch, self._keys[position]
        assert batch.messages is not None
        value, source = batch.messages[position] or b"", self._source_of_row(position)
        headers = [("awoe.error", cause.encode()[:_MOST_CAUSE_BYTES].decode(errors="ignore").encode())]
        headers += [
            (f"awoe.{name}", str(one).encode()) for name, one in msgspec.structs.asdict(source).items()
        ]
        if len(key or b"") + len(value) > _MOST_LETTER_BYTES:
            headers.append(("awoe.truncated", b"true"))
            key = key and key[:MOST_KEY_BYTES]
            value = value[: _MOST_LETTER_BYTES - len(key or b"")]
        if batch.guids and (guid := batch.guids[position]):  # The value cannot be decoded without its header.
            name, _, indexes = guid.partition("/")
            headers.append((GUID_HEADER, b"\1" + uuid.UUID(name).bytes + bytes.fromhex(indexes)))
        return key, value, headers

    def _places(self, offsets: Rows) -> tuple[Rows, Rows]:
        """Returns each one's partition, and its offset there."""
        if self._partition is None:
            return np.divmod(offsets, 1 << OFFSET_BITS)
        return filled(len(offsets), self._partition), offsets

    def _source(self, offset: int) -> _MessageSource:
        return _MessageSource(self._topic, *(one.item() for one in self._places(np.array([offset]))))

    def _source_of_row(self, row: int) -> _MessageSource:
        batch, offset = self._batch, int(self._offsets[row])
        assert batch.are_from_label_topic is not None and batch.partitions is not None
        if self._label_topic and batch.are_from_label_topic[row]:
            return _MessageSource(self._label_topic, int(batch.partitions[row]), offset)
        return self._source(offset)


def _put_classes(splicer: Splicer, lead: bytes, made: ClassPredictions) -> None:
    """Until a model has seen a label, its prediction is null and it has no probabilities."""
    sizes = np.array([len(classes.texts) for classes in made.classes])
    firsts, has_class = (sizes.cumsum() - sizes)[made.owners], made.codes >= 0
    null = splicer.spell([None, *(label for classes in made.classes for label in classes.labels)])
    splicer.put_lines(lead, null + has_class * (1 + firsts + made.codes))
    names = splicer.spell([text for classes in made.classes for text in classes.texts]) + firsts
    counts = has_class * np.minimum(sizes, made.probabilities.shape[1])[made.owners]
    is_shown = np.arange(made.probabilities.shape[1])[:, np.newaxis] < counts
    shares = splicer.spell(made.probabilities[is_shown.T].tolist()) + counts.cumsum() - counts
    splicer.put_pairs(b',"probabilities":{', names, shares, counts)


def _put_explanations(splicer: Splicer, made: Published) -> None:
    """Also puts the braces that end the source and the message."""
    explained = (b',"explanation":%s}' % _json.encode(reasons) for reasons in made.explanations.values())
    lines = filled(len(made.positions), splicer.spell(list(map(msgspec.Raw, [b"}", *explained]))))
    if made.explanations:
        lines[made.positions.searchsorted(list(made.explanations))] += 1 + np.arange(len(made.explanations))
    splicer.put_lines(b"}", lines)

"""From input messages to batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.config.limits import Refusal
from awoe.core.config.options import Options
from awoe.core.formats.columns import ABSENT
from awoe.core.formats.documents import read_labels, read_records
from awoe.core.formats.envelopes import Unwrapper
from awoe.core.formats.json import JsonDecoder, parse_json
from awoe.core.formats.schemas import PREFIX_MARK, SchemaId, Schemas
from awoe.core.formats.warnings import Warnings
from awoe.core.records.batch import FAULTY, SHARED_LABEL, SKIPPED, Batch, Rows, objects, pick
from awoe.core.stream.ids import id_hashes

MOST_KEY_BYTES = 256 << 10  # outputs carry the key, and must fit a message with it
# Under --model-per topic a record's partition travels in its offset, above so many bits, even while it waits.
OFFSET_BITS = 47
_Objects = NDArray[np.object_]


class Inputs(NamedTuple):
    """Consecutive messages, as columns."""

    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    offsets: Sequence[int] | Rows
    timestamps: Sequence[int] | Rows  # in milliseconds; -1 for none
    guids: Sequence[str | None] = ()  # of the schemas that their headers name; may be empty if none does
    partitions: Sequence[int] | Rows = ()  # under --model-per topic


class Labels(NamedTuple):
    """Messages of a label topic, decoded once for all the partitions that read them."""

    values: _Objects
    keys: _Objects
    offsets: Rows
    timestamps: Rows
    partitions: Rows
    ids: _Objects
    labels: _Objects
    causes: _Objects
    kinds: NDArray[np.uint8]
    hashes: Rows  # of the ids
    times: Rows  # by --time-field, or else the timestamps
    guids: _Objects

    def take(self, rows: Any) -> "Labels":
        return Labels(*(column[rows] for column in self))

    def followed_by(self, *others: "Labels") -> "Labels":
        return Labels(*map(np.concatenate, zip(self, *others, strict=True)))

    def batch(self, kind: int) -> Batch:
        faults = {row: self.causes[row] for row in np.flatnonzero(self.kinds == FAULTY).tolist()}
        columns = (
            self.ids.tolist(),
            np.where(self.kinds == SHARED_LABEL, np.uint8(kind), self.kinds),
            self.keys.tolist(),
            self.timestamps,
            self.times,
            self.offsets,
        )
        batch = Batch((), np.empty((len(self.ids), 0)), self.labels.tolist(), {}, *columns, faults)
        return replace(batch, messages=self.values.tolist(), guids=self.guids.tolist())


class Merged(NamedTuple):
    """The labels that fall among some inputs."""

    topic: str
    labels: Labels
    rows: Rows  # of `labels`, in order
    before: Rows  # for each, how many of the inputs come first
    schemas: Schemas  # that they were decoded with


class Decoder:
    """May raise RegistryUnavailable."""

    def __init__(self, options: Options, schemas: Schemas) -> None:
        self._options, self._limits, self.schemas = options, options.limits, schemas
        self._records, self._labels = JsonDecoder(), JsonDecoder()
        self._unwrapper, self.warnings = Unwrapper(options), Warnings()
        self.has_time_field = options.fields.time_field is not None
        self.spans_topic = options.model_per == "topic"

    def records(self, inputs: Inputs) -> Iterator[Batch]:
        documents, faults, tombstones = self._documents(inputs, self._records)
        skipped = tombstones + self._unwrapper.unwrap(documents, faults)
        timestamps, offsets = np.asarray(inputs.timestamps, np.int64), np.asarray(inputs.offsets, np.int64)
        if len(inputs.partitions):
            offsets = offsets | np.asarray(inputs.partitions, np.int64) << OFFSET_BITS
        start = 0
        for batch in read_records(documents, self._options, faults, self.warnings):
            rows, kinds = slice(start, start + len(batch)), batch.all_kinds()
            kinds[[row - start for row in skipped if start <= row < rows.stop]] = SKIPPED
            yield replace(
                batch,
                keys=pick(inputs.keys, rows),
                timestamps=timestamps[rows],
                offsets=offsets[rows],
                messages=pick(inputs.values, rows),
                guids=inputs.guids[rows] or None,
            )
            start = rows.stop

    def labels(self, inputs: Inputs, partitions: Sequence[int] | Rows) -> Labels:
        documents, faults, tombstones = self._documents(inputs, self._labels)
        skipped = tombstones + self._unwrapper.unwrap(documents, faults, keeps_rows=True)
        batch = read_labels(documents, self._options, faults)
        ids, kinds, causes = batch.ids or [], batch.all_kinds(), np.full(len(batch), None)
        kinds[skipped], causes[list(batch.faults)] = SKIPPED, objects(list(batch.faults.values()))
        hashes = np.where(kinds == SHARED_LABEL, id_hashes(ids), 0)
        offsets, timestamps, places = np.array([inputs.offsets, inputs.timestamps, partitions], np.int64)
        values, keys, ids_, labels = map(objects, (inputs.values, inputs.keys, ids, batch.labels))
        times = timestamps if batch.times is None else batch.times
        guids = objects(inputs.guids or [None] * len(batch))
        return Labels(
            values, keys, offsets, timestamps, places, ids_, labels, causes, kinds, hashes, times, guids
        )

    def _documents(self, inputs: Inputs, json: JsonDecoder) -> tuple[list[Any], dict[int, str], list[int]]:
        faults: dict[int, str] = {}
        tombstones: list[int] = []
        asked: set[SchemaId] = set()
        values = self._within_limits(inputs)
        if inputs.guids:  # a bare datum may happen to be JSON, so its header is heard first
            pairs = zip(inputs.guids, values, strict=True)
            values = [b"" if guid and self.schemas.is_binary(guid, asked) else value for guid, value in pairs]

        def decode_one(row: int) -> Any:
            try:
                if (value := inputs.values[row]) is not None:
                    return self._document(
                        value, inputs.keys[row], inputs.guids[row] if inputs.guids else None, asked
                    )
                tombstones.append(row)
            except Refusal as refusal:
                faults[row] = str(refusal)
            return ABSENT

        return json.decode(values, decode_one), faults, tombstones

    def _within_limits(self, inputs: Inputs) -> Any:
        """The values, with one that is no JSON in place of each tombstone and each that is too large."""
        values: Any = inputs.values
        most, longest_key = self._limits.record_bytes, _longest(filter(None, inputs.keys))
        if all(values) and _longest(values) <= most and longest_key <= MOST_KEY_BYTES:
            return values
        if longest_key > MOST_KEY_BYTES:
            values = [
                len(key or b"") <= MOST_KEY_BYTES and one
                for key, one in zip(inputs.keys, values, strict=True)
            ]
        return [value if value and len(value) <= most else b"" for value in values]

    def _document(self, value: bytes, key: bytes | None, guid: str | None, asked: set[SchemaId]) -> Any:
        if len(value) > self._limits.record_bytes:
            raise self._limits.refusal(f"the record has {len(value):,} bytes", "record_bytes")
        if key and len(key) > MOST_KEY_BYTES:
            raise Refusal(f"the key has more than {MOST_KEY_BYTES:,} bytes")
        if guid and self.schemas.is_binary(guid, asked):
            return self.schemas.decode_bare(guid, value)
        try:
            return self._without_header(value, asked)
        except Refusal as refusal:
            if guid:
                raise Refusal(
                    f"its header's GUID {guid} names no Avro or Protobuf schema, and {refusal}"
                ) from None
            raise

    def _without_header(self, value: bytes, asked: set[SchemaId]) -> Any:
        if value.startswith(PREFIX_MARK):
            return self.schemas.decode_prefixed(value, asked)
        try:
            return parse_json(value)
        except RecursionError:
            raise self._limits.refusal("the record is nested too deeply", "nesting") from None


def _longest(values: Iterable[bytes]) -> int:
    return max(set(map(len, values)), default=0)  # hashing is quicker than comparing

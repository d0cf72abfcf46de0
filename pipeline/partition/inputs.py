"""Each message is decoded here, once, into a row of a batch."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from awoe.core.config.limits import Refusal
from awoe.core.config.options import Options
from awoe.core.formats.columns import ABSENT
from awoe.core.formats.documents import read_labels, read_records
from awoe.core.formats.envelopes import Unwrapper
from awoe.core.formats.json import JsonDecoder, parse_json
from awoe.core.formats.roles import RefusedLabel, Roles
from awoe.core.formats.schemas import PREFIX_MARK, RegistryUnavailable, SchemaId, Schemas
from awoe.core.formats.unknown_fields import without_unknown
from awoe.core.formats.warnings import Warnings
from awoe.core.records.batch import SKIPPED, Batch, Rows, are_all_none, filled
from awoe.core.stream.ids import measure_ids

MOST_KEY_BYTES = 256 << 10  # Outputs carry the key, and must fit a message with it.


class Inputs(NamedTuple):
    """Holds consecutive messages as columns."""

    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    offsets: Sequence[int] | Rows
    timestamps: Sequence[int] | Rows  # They are in milliseconds, and -1 stands for none.
    guids: Sequence[str | None] = ()  # The headers name these schemas. It may be empty if none does.
    partitions: Sequence[int] | Rows = ()  # It may be empty if one partition is all that is read.


class Decoder:
    """A decoder may raise RegistryUnavailable, and the same messages can then be tried again."""

    def __init__(self, options: Options, schemas: Schemas) -> None:
        self.options, self._limits, self.schemas = options, options.limits, schemas
        self._records, self._labels = JsonDecoder(), JsonDecoder()
        self.warnings = Warnings()
        self._unwrapper = Unwrapper(options, self.warnings)
        self._roles = {is_label_topic: Roles.of(options, is_label_topic) for is_label_topic in (False, True)}
        self.spans_topic = options.model_per == "topic"

    def records(self, inputs: Inputs, known: Collection[str] = ()) -> Iterator[Batch]:
        """Yields one batch, or several if the records share few fields. Only `known` fields must be kept."""
        documents, faults, skipped = self._documents(inputs, is_label_topic=False)
        documents, start = without_unknown(documents, known, self.options) if known else documents, 0
        for batch in read_records(documents, self.options, faults, self.warnings):
            yield _with_origins(batch, inputs, start, skipped, is_label_topic=False)
            start += len(batch)

    def labels(self, inputs: Inputs) -> Batch:
        """Decodes the messages of a label topic."""
        documents, faults, skipped = self._documents(inputs, is_label_topic=True)
        batch = read_labels(documents, self.options, faults)
        return _with_origins(batch, inputs, 0, skipped, is_label_topic=True)

    def _documents(self, inputs: Inputs, is_label_topic: bool) -> tuple[list[Any], dict[int, str], list[int]]:
        """Returns the documents, the causes of those that are refused, and the rows to pass over."""
        faults: dict[int, str] = {}
        tombstones: list[int] = []
        asked: set[SchemaId] = set()
        values, roles = self._within_limits(inputs), self._roles[is_label_topic]
        if inputs.guids:  # A bare datum may happen to be JSON, so its header counts first.
            pairs = zip(inputs.guids, values, strict=True)
            values = [b"" if guid and self.schemas.is_binary(guid, asked) else value for guid, value in pairs]

        def decode_one(row: int) -> Any:
            try:
                if (value := inputs.values[row]) is not None:
                    guid = inputs.guids[row] if inputs.guids else None
                    return self._document(value, inputs.keys[row], guid, asked, roles)
                tombstones.append(row)
            except RefusedLabel as refusal:
                faults[row] = str(refusal)
                return refusal.document
            except Refusal as refusal:
                faults[row] = str(refusal)
            return ABSENT

        documents = (self._labels if is_label_topic else self._records).decode(values, decode_one)
        return documents, faults, tombstones + self._unwrapper.unwrap(documents, faults, is_label_topic)

    def _within_limits(self, inputs: Inputs) -> Any:
        """Returns the values, with empty bytes for each tombstone and each that is too large."""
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

    def _document(
        self, value: bytes, key: bytes | None, guid: str | None, asked: set[SchemaId], roles: Roles
    ) -> Any:
        if len(value) > self._limits.record_bytes:
            raise self._limits.refusal(f"the record has {len(value):,} bytes", "record_bytes")
        if key and len(key) > MOST_KEY_BYTES:
            raise Refusal(f"the key has more than {MOST_KEY_BYTES:,} bytes")
        if guid and self.schemas.is_binary(guid, asked):
            return self.schemas.decode_bare(guid, value, roles)
        try:
            return self._without_header(value, asked, roles)
        except Refusal as refusal:
            if guid:
                raise Refusal(
                    f"its header's GUID {guid} names no Avro or Protobuf schema, and {refusal}"
                ) from None
            raise

    def _without_header(self, value: bytes, asked: set[SchemaId], roles: Roles) -> Any:
        if value.startswith(PREFIX_MARK):
            return self.schemas.decode_prefixed(value, asked, roles)
        try:
            return parse_json(value)
        except RecursionError:
            raise self._limits.refusal("the record is nested too deeply", "nesting") from None


def require_registry(schema_id: SchemaId) -> list[str] | None:
    """Stands in for the registry of a group that has used one, in a worker that was not given it."""
    raise RegistryUnavailable(f"schema {schema_id} is new to the group: give --schema-registry-url")


def _with_origins(
    batch: Batch, inputs: Inputs, start: int, skipped: list[int], is_label_topic: bool
) -> Batch:
    """Adds what the messages from `start` on have beside their documents, and the ids' hashes."""
    rows, zeros, ids = slice(start, start + len(batch)), np.zeros(len(batch), np.int64), batch.ids or []
    if skipped:
        batch.all_kinds()[[row - start for row in skipped if start <= row < rows.stop]] = SKIPPED
    hashes, lengths = (zeros, zeros) if are_all_none(ids) else measure_ids(ids)
    return batch.but(
        keys=inputs.keys[rows],
        timestamps=np.asarray(inputs.timestamps[rows], np.int64),
        offsets=np.asarray(inputs.offsets[rows], np.int64),
        messages=inputs.values[rows],
        guids=inputs.guids[rows] or None,
        partitions=np.asarray(inputs.partitions[rows], np.int64) if len(inputs.partitions) else zeros,
        are_from_label_topic=filled(len(batch), is_label_topic, np.bool_),
        id_hashes=hashes,
        id_lengths=lengths,
    )


def _longest(values: Iterable[bytes]) -> int:
    return max(set(map(len, values)), default=0)  # Hashing is quicker than comparing.

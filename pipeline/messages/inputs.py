"""From input messages to records."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from core.batch import Batch
from core.documents import Reader
from core.limits import Refusal
from core.options import Options
from core.records import Record
from pipeline.messages.avro import AVRO_MARK, Schemas

MOST_KEY_BYTES = 256 << 10  # outputs carry the key, and must fit a message with it
_FEWEST_FOR_A_BATCH = 16
_decode_json = msgspec.json.Decoder().decode


class Inputs(NamedTuple):
    """Consecutive messages for one partition, as columns."""

    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    offsets: Sequence[int]
    timestamps: Sequence[int]  # in milliseconds; -1 for none
    labels: Mapping[int, tuple[str, int]] = {}  # the positions of a label topic's, with topic and partition


class Decoded(NamedTuple):
    records: Batch | list[Record | None]  # None for a tombstone or a refused message
    refusals: list[tuple[int, str]]


class Decoder:
    def __init__(self, options: Options, schemas: Schemas) -> None:
        self._limits, self._reader, self._schemas = options.limits, Reader(options), schemas

    def decode(self, inputs: Inputs) -> Decoded:
        documents = self._documents_at_once(inputs)
        if documents is None:
            self._schemas.fetch(value for value in inputs.values if value and value.startswith(AVRO_MARK))
            documents = list(map(self._document, inputs.values, inputs.keys))
        may_be_batch = len(documents) >= _FEWEST_FOR_A_BATCH and not inputs.labels
        if may_be_batch and (batch := self._reader.batch(documents)):
            return Decoded(batch, [])
        records: list[Record | None] = [None] * len(documents)
        refusals = []
        for position, (value, document) in enumerate(zip(inputs.values, documents, strict=True)):
            try:
                if isinstance(document, Refusal):
                    refusals.append((position, str(document)))
                elif value is not None:
                    read = self._reader.label if position in inputs.labels else self._reader.record
                    records[position] = read(document)
            except Refusal as refusal:
                refusals.append((position, str(refusal)))
        return Decoded(records, refusals)

    def _documents_at_once(self, inputs: Inputs) -> list[Any] | None:
        """None unless every message is JSON within the size limits."""
        values: Any = inputs.values
        try:
            longest_key = max(map(len, filter(None, inputs.keys)), default=0)
            if max(map(len, values)) <= self._limits.record_bytes and longest_key <= MOST_KEY_BYTES:
                return list(map(_decode_json, values))
        except (TypeError, ValueError, RecursionError):
            pass
        return None

    def _document(self, value: bytes | None, key: bytes | None) -> Any:
        """The decoded value, or the refusal of it."""
        if value is None:
            return None
        if len(value) > self._limits.record_bytes:
            return self._limits.refusal(f"the record has {len(value):,} bytes", "record_bytes")
        if key and len(key) > MOST_KEY_BYTES:
            return Refusal(f"the key has more than {MOST_KEY_BYTES:,} bytes")
        try:
            return self._schemas.decode(value) if value.startswith(AVRO_MARK) else _decode_json(value)
        except Refusal as refusal:
            return refusal
        except RecursionError:
            return self._limits.refusal("the record is nested too deeply", "nesting")
        except ValueError as error:
            return Refusal(f"the record is not JSON: {error}")

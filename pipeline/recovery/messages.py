"""These functions prepare Kafka's messages for a partition, in live work and in a replay alike."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from confluent_kafka import Message

from awoe.core.formats.schemas import GUID_HEADER, guid_in
from awoe.core.records.batch import Batch, Rows, packed
from awoe.pipeline.partition.inputs import Decoder, Inputs


def records_of(messages: Sequence[Message], decoder: Decoder) -> list[Batch]:
    return list(decoder.records(inputs_of(messages, decoder, decoder.spans_topic)))


def labels_of(messages: Sequence[Message], decoder: Decoder) -> Batch:
    return decoder.labels(inputs_of(messages, decoder, has_partitions=True))


def inputs_of(messages: Sequence[Message], decoder: Decoder, has_partitions: bool = False) -> Inputs:
    return Inputs(
        list(map(Message.value, messages)),
        list(map(Message.key, messages)),
        _longs(map(Message.offset, messages)),
        _longs(map(itemgetter(1), map(Message.timestamp, messages))),
        _guids_of(messages) if decoder.schemas.needs_headers else [],
        _longs(map(Message.partition, messages)) if has_partitions else (),
    )


def _guids_of(messages: Sequence[Message]) -> list[str | None]:
    headers: list[Any] = []
    rest = map(Message.headers, messages)
    while len(headers) < len(messages):
        try:
            headers.extend(rest)
        except SystemError:
            # A header's name is not UTF-8. The client keeps a broken list, which would crash the next reader.
            messages[len(headers)].set_headers([])
            headers.append(None)
    named = [dict(some).get(GUID_HEADER) if some else None for some in headers] if any(headers) else []
    guids = {header: guid_in(header) for header in set(named)}
    return [guids[header] for header in named] if any(guids.values()) else []


def _longs(values: Iterable[int | None]) -> Rows:
    return packed(column := list(values), len(column))

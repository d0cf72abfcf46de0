"""This module encodes records as the messages that a worker reads."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import repeat
from pathlib import Path

import msgspec

from awoe.core.config.fields import Fields
from awoe.core.errors import UserError
from awoe.core.records.batch import LEARN_ONLY, Batch
from awoe.core.records.times import iso_texts
from awoe.core.records.values import Value, is_missing, number_of, text_of
from awoe.producers.feed import Reading
from awoe.producers.files import naming_errors
from awoe.producers.files.json_lines import keys_of, read_documents

# A message has a key and a value, and says whether it is a record and not just a late label.
Message = tuple[str | bytes | None, bytes, bool]


class _Value(msgspec.Struct, omit_defaults=True, gc=False):
    id: str | int | None = None
    features: Mapping[str, Value] | None = None
    label: str | int | float | bool | None = None
    learn_only: bool = False


def encoded_messages(batches: Iterable[Batch], key: str, fields: Fields) -> Iterator[Message]:
    """The field options are applied here, so that the worker needs only those of time and entities."""
    encode, value_of = msgspec.json.Encoder().encode, _value_type(fields.time_field)
    has_types = bool(
        fields.category_field or fields.numeric_field or fields.text_field or fields.entity_field
    )
    for batch in batches:
        columns = (batch.keys or repeat(key), batch.ids or repeat(None), batch.features(), batch.labels)
        times = repeat(None) if batch.times is None else iso_texts(batch.times)
        for its_key, id_, features, label, learns, time in zip(
            *columns, batch.all_kinds() == LEARN_ONLY, times, strict=False
        ):
            if has_types and features:
                features = {name: _typed(name, value, fields) for name, value in features.items()}
            yield its_key, encode(value_of(id_, features, label, bool(learns), time)), features is not None


def _value_type(time_field: str | None) -> Callable[..., object]:
    """The time goes under its own name, so that one --time-field serves the file and the topic."""
    try:
        rename = {"time": time_field or "time"}
        return msgspec.defstruct("Value", [("time", str | None, None)], bases=(_Value,), rename=rename)
    except ValueError:
        raise UserError(f"a message cannot hold its time under the name {time_field!r}: rename it") from None


def verbatim_messages(path: Path, key: str, reading: Reading) -> Iterator[Message]:
    """Yields the lines of a JSON Lines file as they are."""

    def read() -> Iterator[Message]:
        for lines in read_documents(path, reading.options):
            keys = keys_of(lines, reading) if reading.key_field else repeat(key)
            yield from zip(keys, (line.text for line in lines), repeat(True))

    return naming_errors(path, read())


def _typed(name: str, value: Value, fields: Fields) -> Value:
    """In a message, a value's type gives its feature's type."""
    if value is None or is_missing(value):
        return None
    if fields.is_categorical(name, value):
        return text_of(value)
    # What is no number is not finite, and is sent as null.
    return value if type(value) is int else number_of(value)

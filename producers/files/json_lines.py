"""This module reads JSON Lines or one JSON array. Each line or element is a message, as a worker gets it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from awoe.core.config.fields import Fields
from awoe.core.config.limits import Limits, Refusal
from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.formats.documents import Documents, read_records
from awoe.core.formats.envelopes import Unwrapper
from awoe.core.formats.json import parse_json
from awoe.core.formats.warnings import Warnings
from awoe.core.records.batch import Batch
from awoe.core.records.times import read_times, settled
from awoe.core.records.values import UNPARSED, Value, number_of, text_of
from awoe.producers.feed import NoRecords, Reading
from awoe.producers.files.json_array import array_elements
from awoe.producers.files.text import read_blocks, read_lines
from awoe.producers.names import absent_fields

BATCH_CHARACTERS = 1 << 20

log = logging.getLogger(__name__)


class Line(NamedTuple):
    """A line may also be an element of an array."""

    unit: str
    number: int
    text: bytes
    document: Any
    envelope: Any = None  # The document came inside this.

    @property
    def place(self) -> str:
        return f"{self.unit} {self.number}"


def unit_of(path: Path) -> str:
    """An array may stand on one line, so its records are counted."""
    first = next(filter(None, map(str.lstrip, read_blocks(path))), "")
    return "record" if first.startswith("[") else "line"


def read_documents(path: Path, options: Options) -> Iterator[list[Line]]:
    lines: list[Line] = []
    size, count, unit = 0, 0, unit_of(path)
    texts = (
        read_lines(path, options.limits)
        if unit == "line"
        else array_elements(read_blocks(path), options.limits)
    )
    for number, line in enumerate(texts, 1):
        if text := line.strip().encode():
            lines.append(Line(unit, number, text, _parse(unit, number, text, options)))
            size += len(text)
            count += 1
        if size >= BATCH_CHARACTERS:
            yield lines
            lines, size = [], 0
    if not count:
        raise NoRecords("it holds no records")
    if lines:
        yield lines


def read_json_lines(
    path: Path, reading: Reading, partition: Mapping[str, Value]
) -> tuple[Fields, Iterator[Batch]]:
    """Returns the options for this file's fields, and its batches, of which the first has been read."""
    options, warnings = reading.options, Warnings()
    unwrapper = Unwrapper(options, warnings)
    blocks = (lines for wrapped in read_documents(path, options) if (lines := _unwrapped(wrapped, unwrapper)))
    if partition:
        blocks = ([one._replace(document={**partition, **one.document}) for one in some] for some in blocks)
    if (first := next(blocks, None)) is None:
        raise NoRecords("it holds no records, only changes that teach nothing")
    names = {name for line in first for name in _names(line.document, options.limits)}
    features = {name.removeprefix(f"{options.fields.nest}.") for name in names}
    # Each record decides how it spells a field, so the options stay as they were given.
    own = reading.for_file(names | features)
    fields = replace(options.fields, ignore_field=own.options.fields.ignore_field)
    label_time = own.label_time_field and fields.label_time_field
    reading = replace(reading, options=replace(options, fields=fields), label_time_field=label_time)
    documents, dated = [line.document for line in first], reading.side_fields()
    times = {name: _values(documents, name, reading) for name in fields.time_fields if name in dated.values()}
    reading = replace(reading, options=replace(options, fields=settled(fields, times)))
    for option, nearest in absent_fields(replace(reading, key_field=None), names, features):
        log.warning("%s names no field up to %s; %s", option, first[-1].place, nearest)
    for subject in fields.named():  # The warning above says more than the worker's.
        warnings.dismiss(subject)
    batches = (batch for lines in chain([first], blocks) for batch in _batches(lines, reading, warnings))
    return fields, chain([next(batches)], batches)


def _batches(lines: list[Line], reading: Reading, warnings: Warnings) -> Iterator[Batch]:
    for batch in read_records([line.document for line in lines], reading.options, warnings=warnings):
        some, lines = lines[: len(batch)], lines[len(batch) :]
        for warning in warnings.take():
            log.warning("%s", warning)
        for row, cause in sorted(batch.faults.items()):
            raise UserError(f"{some[row].place}: {cause}")
        keys = keys_of(some, reading) if reading.key_field else None
        batch = replace(batch, keys=keys, offsets=np.array([line.number for line in some]))
        yield replace(batch, label_times=_label_times(some, reading), baselines=_baselines(some, reading))


def _unwrapped(lines: list[Line], unwrapper: Unwrapper) -> list[Line]:
    documents, faults = [line.document for line in lines], dict[int, str]()
    unwrapper.unwrap(documents, faults)
    for row, cause in sorted(faults.items()):
        raise UserError(f"{lines[row].place}: {cause}")
    pairs = (pair for pair in zip(lines, documents, strict=True) if pair[1] is not None)
    return [line if one is line.document else Line(*line[:3], one, line.document) for line, one in pairs]


def _values(documents: list[Any], name: str, reading: Reading) -> list[Any]:
    return Documents(documents, reading.options.fields).values(name, is_anywhere=True)


def _label_times(lines: Sequence[Line], reading: Reading) -> Any:
    if (name := reading.label_time_field) is None:
        return None
    values = _values([line.document for line in lines], name, reading)
    fields = reading.options.fields
    times, faults = read_times(values, fields.date_order, fields.time_format, are_of_labels=True)
    for row, cause in faults.items():
        raise UserError(f"{lines[row].place}: the value of {name!r} {cause}")
    return times


def _baselines(lines: Sequence[Line], reading: Reading) -> Any:
    if (name := reading.baseline_field) is None:
        return None
    values = _values([line.document for line in lines], name, reading)
    scores = np.array([np.nan if value is None else number_of(str(value)) for value in values])
    if rows := np.flatnonzero(scores == UNPARSED).tolist():
        scores = scores.astype(object)
        scores[rows] = [text_of(values[row]) for row in rows]
    return scores


def keys_of(lines: Sequence[Line], reading: Reading) -> list[bytes]:
    """An update's key is in its whole row, which only its envelope still has."""
    unwrapper, name = Unwrapper(reading.options), reading.key_field or ""
    rows = [unwrapper.opened(line.envelope)[0] if line.envelope else line.document for line in lines]
    values = _values(rows, name, reading)
    for line, value in zip(lines, values, strict=True):
        if not isinstance(value, str | int | float):
            raise UserError(f"{line.place} has no --key-field {name!r}")
    return [text_of(value).encode() for value in values]


def _names(document: Any, limits: Limits) -> Iterator[str]:
    unvisited: list[tuple[str, Any]] = list(document.items()) if type(document) is dict else []
    while unvisited:
        name, value = unvisited.pop()
        if isinstance(value, dict | list) and value and len(name) <= limits.name_bytes:
            items = value.items() if isinstance(value, dict) else enumerate(value)
            unvisited += [(f"{name}.{key}", inner) for key, inner in items]
        else:
            yield name


def _parse(unit: str, number: int, text: bytes, options: Options) -> Any:
    if len(text) > options.limits.record_bytes:
        raise options.limits.refusal(f"{unit} {number} is too long for a record", "record_bytes")
    try:
        document = parse_json(text)
        # A console consumer prints a tombstone as null.
        if type(document) is dict or (document is None and options.fields.envelope != "none"):
            return document
        cause = "the record is not an object"
    except (Refusal, RecursionError) as error:
        cause = str(error)
    raise UserError(f"{unit} {number} is not one JSON object, as each {unit} must be ({cause})")

"""This module reads a folder or a glob of files as one source."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from awoe.core.errors import UserError
from awoe.core.records.batch import Batch, are_all_none
from awoe.producers.feed import LINES_PER_FILE, Feed, NoRecords, Reading
from awoe.producers.files import open_file
from awoe.producers.listing import ListedFile, name_of

log = logging.getLogger(__name__)


def open_files(source: str, parts: Sequence[ListedFile], reading: Reading) -> Feed:
    if len(parts) == 1:
        return replace(open_file(parts[0].path, reading, parts[0].partition), name=name_of(source))
    start, first = next(_with_records(parts, reading), (0, None))
    if first is None:
        raise UserError(f"no file of {source!r} holds a record")
    parts = parts[start:]
    if first.label_field in parts[0].partition and reading.options.fields.time_field is None:
        log.warning("the folders sort the records by their label, which makes it easy: give --time-field")
    batch = next(first.batches)
    if first.columns:  # Codes that are all digits in a later file are still categories.
        fields = reading.options.fields
        given = {name: values for name, values in batch.categories.items() if not are_all_none(values)}
        texts = tuple(name for name, values in given.items() if float not in map(type, values))
        fields = replace(fields, category_field=fields.category_field + texts)
        reading = replace(reading, options=replace(reading.options, fields=fields))
    batches = chain([batch], first.batches, _later_batches(first, parts, reading))
    return replace(first, name=name_of(source), batches=batches, paths=tuple(part.path for part in parts))


def _with_records(
    parts: Sequence[ListedFile], reading: Reading, start: int = 0
) -> Iterator[tuple[int, Feed]]:
    """Spark writes empty parts, and a quiet day leaves only a header."""
    for number, part in enumerate(parts[start:], start):
        try:
            yield number, open_file(part.path, reading, part.partition)
        except NoRecords as error:
            log.warning("skipped %s", error)


def _later_batches(first: Feed, parts: Sequence[ListedFile], reading: Reading) -> Iterator[Batch]:
    for number, feed in _with_records(parts, reading, 1):
        path, first_path = parts[number].path, parts[0].path
        for name in sorted({*feed.columns} ^ {*first.columns}):
            has, lacks = (path, first_path) if name in feed.columns else (first_path, path)
            raise UserError(f"{has} has the column {name!r}, and {lacks} has not: all need the same columns")
        if feed.label_field != first.label_field:
            raise UserError(f"{path} and {first_path} end in different columns: give --label-field")
        for batch in feed.batches:
            assert batch.offsets is not None
            yield replace(batch, offsets=batch.offsets + number * LINES_PER_FILE)

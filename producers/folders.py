"""This module reads a folder or a glob of files as one source."""

import glob
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from awoe.core.errors import UserError
from awoe.core.records.batch import Batch
from awoe.producers.feed import LINES_PER_FILE, Feed, NoRecords, Reading
from awoe.producers.files import DELIMITED, EXCEL, JSON_LINES, PARQUET, open_file, unpacked_name

_IN_A_FOLDER = {*DELIMITED, *EXCEL, *JSON_LINES, *PARQUET, ".arff"}

log = logging.getLogger(__name__)


def files_of(source: str) -> list[Path]:
    """Returns the files in order of name, with part-2 before part-10."""
    if os.path.isfile(source):  # noqa: PTH113 (Path's raises for a closed folder or a long name)
        return [Path(source)]
    if os.path.isdir(source):  # noqa: PTH112
        inside = (path for path in Path(source).rglob("*") if _is_data(path.relative_to(source)))
        if not (paths := list(filter(Path.is_file, inside))):
            raise UserError(f"the folder {source!r} holds no .csv, .tsv, .jsonl, .arff or .parquet file")
    else:
        paths = list(filter(Path.is_file, map(Path, glob.glob(source, recursive=True))))  # noqa: PTH207
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def name_of(source: str) -> str:
    """Returns a file's name without its extensions, or that of the folder which a glob looks in."""
    if os.path.isfile(source):  # noqa: PTH113
        return unpacked_name(Path(source)).stem
    return next(path for path in (Path(source), *Path(source).parents) if os.path.isdir(path)).resolve().name  # noqa: PTH112


def open_files(source: str, paths: Sequence[Path], reading: Reading) -> Feed:
    if len(paths) == 1:
        return open_file(paths[0], reading)
    start, first = next(_with_records(paths, reading), (0, None))
    if first is None:
        raise UserError(f"no file of {source!r} holds a record")
    paths = paths[start:]
    batch = next(first.batches)
    if first.columns:  # Codes that are all digits in a later file are still categories.
        fields = reading.options.fields
        texts = tuple(name for name, values in batch.categories.items() if float not in map(type, values))
        fields = replace(fields, category_field=fields.category_field + texts)
        reading = replace(reading, options=replace(reading.options, fields=fields))
    batches = chain([batch], first.batches, _later_batches(first, paths, reading))
    return replace(first, name=name_of(source), batches=batches, paths=tuple(paths))


def _with_records(paths: Sequence[Path], reading: Reading, start: int = 0) -> Iterator[tuple[int, Feed]]:
    """Spark writes empty parts, and a quiet day leaves only a header."""
    for number, path in enumerate(paths[start:], start):
        try:
            yield number, open_file(path, reading)
        except NoRecords as error:
            log.warning("skipped %s", error)


def _later_batches(first: Feed, paths: Sequence[Path], reading: Reading) -> Iterator[Batch]:
    for number, feed in _with_records(paths, reading, 1):
        path = paths[number]
        for name in sorted({*feed.columns} ^ {*first.columns}):
            has, lacks = (path, paths[0]) if name in feed.columns else (paths[0], path)
            raise UserError(f"{has} has the column {name!r}, and {lacks} has not: all need the same columns")
        if feed.label_field != first.label_field:
            raise UserError(f"{path} and {paths[0]} end in different columns: give --label-field")
        for batch in feed.batches:
            assert batch.offsets is not None
            yield replace(batch, offsets=batch.offsets + number * LINES_PER_FILE)


def _is_data(path: Path) -> bool:
    """Spark and others leave files such as _SUCCESS and .part-0.crc beside theirs."""
    is_hidden = any(part.startswith((".", "_")) for part in path.parts)
    return not is_hidden and unpacked_name(path).suffix.lower() in _IN_A_FOLDER

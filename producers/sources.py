"""This module turns the name of a built-in stream into batches of records. `open.py` adds users' files."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from awoe.core.errors import UserError
from awoe.core.records.batch import Batch, first_rows
from awoe.producers.datasets import DATASETS
from awoe.producers.generators import DEFAULT_RECORDS, GENERATORS, cards, clicks

TIMED = {
    "cards": cards.batches,
    "clicks": clicks.batches,
}  # These make days of records, with their labels' times.
NAMES = (*GENERATORS, *TIMED, *DATASETS)
MOST_RECORDS = 10**15


@dataclass(frozen=True)
class BuiltInSource:
    name: str
    batches: Iterator[Batch]
    records: int | None  # It is None if the stream is endless, or its length is not known yet.
    drifts: tuple[int, ...] = ()  # A generator's concept changes here, in its first cycle.


def open_source(
    source: str, records: int | None = None, seed: int = 1, forever: bool = False
) -> BuiltInSource:
    """`records` is the length of a generator's cycle of concepts, and the most to read of a data set."""
    check_amounts(records, seed)
    if generator := GENERATORS.get(source):
        records = records or DEFAULT_RECORDS
        batches = generator.batches(records, seed)
        if forever:
            return BuiltInSource(source, batches, None, generator.drifts(records))
        return BuiltInSource(source, first_rows(batches, records), records, generator.drifts(records))
    if days := TIMED.get(source):
        if forever:
            return BuiltInSource(source, days(seed, MOST_RECORDS), None)
        if records:
            return BuiltInSource(source, first_rows(days(seed, MOST_RECORDS), records), records)
        return BuiltInSource(source, days(seed), None)
    if dataset := DATASETS.get(source):
        path, most = dataset.find(), records or MOST_RECORDS
        passes = count() if forever else range(1)
        batches = (batch for _ in passes for batch in first_rows(dataset.batches(path), most))
        return BuiltInSource(source, batches, None if forever else min(most, dataset.records))
    raise UserError(f"unknown source {source!r}: choose from {', '.join(NAMES)}")


def check_amounts(records: int | None, seed: int) -> None:
    if records is not None and not 1 <= records <= MOST_RECORDS:
        raise UserError(f"--records must be from 1 to {MOST_RECORDS:,}, not {records}")
    if seed < 0:
        raise UserError(f"--seed must be at least 0, not {seed}")

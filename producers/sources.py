"""A name or a path becomes batches of records."""

from collections.abc import Iterator
from dataclasses import dataclass

from core.batch import Batch
from core.errors import UserError
from producers.batches import first_records
from producers.datasets import DATASETS
from producers.generators import DEFAULT_RECORDS, GENERATORS

NAMES = (*GENERATORS, *DATASETS)


@dataclass(frozen=True)
class Source:
    name: str
    batches: Iterator[Batch]
    records: int | None  # None if the stream is endless, or its length is not known yet
    drifts: tuple[int, ...] = ()  # where a generator's concept changes, in its first cycle


def open_source(source: str, records: int | None = None, seed: int = 1, forever: bool = False) -> Source:
    """`records` is the length of a generator's cycle of concepts, and the most to read of anything else."""
    if records is not None and records < 1:
        raise UserError(f"--records must be at least 1, not {records}")
    if seed < 0:
        raise UserError(f"--seed must be at least 0, not {seed}")
    if generator := GENERATORS.get(source):
        records = records or DEFAULT_RECORDS
        batches = generator.batches(records, seed)
        if forever:
            return Source(source, batches, None, generator.drifts(records))
        return Source(source, first_records(batches, records), records, generator.drifts(records))
    if dataset := DATASETS.get(source):
        records = min(records or dataset.records, dataset.records)
        return Source(source, first_records(dataset.batches(dataset.find()), records), records)
    raise UserError(f"unknown source {source!r}: choose from {', '.join(NAMES)}")

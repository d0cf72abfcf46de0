"""This module reads a feed to its end before it is used, to count its records or to sort them by time."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from awoe.core.errors import UserError
from awoe.core.records.batch import LABEL, Batch, Rows, joined
from awoe.core.records.times import carried_forward
from awoe.producers.feed import Feed
from awoe.producers.spool import Spool
from awoe.producers.ties import shuffled_order, tie_keys

SORTED_CELLS = 1 << 21  # So many cells are in memory at once.

log = logging.getLogger(__name__)


def counted(feed: Feed) -> Feed:
    if feed.records is not None:
        return feed
    spool: Spool[Batch] = Spool()
    places, records = [], 0
    for batch in feed.batches:
        places.append(spool.put(batch))
        records += int(np.count_nonzero(batch.all_kinds() != LABEL))
    return replace(feed, batches=map(spool.get, places), records=records)


def in_time_order(feed: Feed, time_field: str, seed: int | None) -> Feed:
    """Rows of one time are shuffled, unless `seed` is None. A label without a time has the last one given."""
    spool: Spool[Batch] = Spool()
    places, columns, keys, records, names = [], [], [], 0, set[str]()
    for batch in feed.batches:
        assert batch.times is not None and batch.offsets is not None
        is_record = batch.all_kinds() != LABEL
        for offset in batch.offsets[is_record & (batch.times < 0)]:
            raise UserError(f"{feed.place(offset)}: the record has no time in {time_field!r}")
        places.append(spool.put(batch))
        columns.append(batch.times)
        if seed is not None:
            keys.append(tie_keys(batch, seed))
        records += int(np.count_nonzero(is_record))
        names.update(batch.numeric_names, batch.categories)
    times = carried_forward(np.concatenate(columns))
    batches: Iterator[Batch] = map(spool.get, places)
    if (np.diff(times) < 0).any():
        log.info("%s is not in order of %r, and is sorted", feed.name, time_field)
    order = shuffled_order(times, np.concatenate(keys)) if keys else np.argsort(times, kind="stable")
    if (np.diff(order) < 0).any():
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        batches = _sorted(batches, ranks, max(1_000, SORTED_CELLS // (len(names) + 8)))
    return replace(feed, batches=batches, records=records)


def _sorted(batches: Iterator[Batch], ranks: Rows, size: int) -> Iterator[Batch]:
    """Splits the rows into buckets of consecutive ranks, and then sorts one bucket at a time."""
    spool: Spool[tuple[Batch, Rows]] = Spool()
    buckets: list[list[int]] = [[] for _ in range(0, len(ranks), size)]
    for batch in batches:
        own, ranks = ranks[: len(batch)], ranks[len(batch) :]
        order = np.argsort(own)
        batch, own = batch.take(order), own[order]
        numbers, starts = np.unique(own // size, return_index=True)
        for number, rows in zip(numbers, map(slice, starts, [*starts[1:], None]), strict=True):
            buckets[number].append(spool.put((batch.take(rows), own[rows])))
    for bucket in buckets:
        parts, their_ranks = zip(*map(spool.get, bucket), strict=True)
        yield joined(parts).take(np.argsort(np.concatenate(their_ranks)))

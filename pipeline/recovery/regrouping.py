"""A reset moves the waiting records to new models, even between a topic's model and its partitions'.

Each function returns how many records are lost. The old partitions must not be used again.
"""

from collections.abc import Mapping

import numpy as np

from awoe.core.compiled.state import Longs
from awoe.core.model.saved import from_array, to_array
from awoe.core.records.values import Label
from awoe.core.stream.hot_swap import take_waiting
from awoe.core.stream.ids import salted
from awoe.core.stream.stream import Stream
from awoe.core.stream.waiting import Packed, Waiting, spans
from awoe.pipeline.partition.outputs import OFFSET_BITS
from awoe.pipeline.partition.partition import Partition


def is_regrouping(old_model_per: str, new_model_per: str) -> bool:
    return (old_model_per == "topic") != (new_model_per == "topic")


def carry_over(old: Partition, new: Partition) -> int:
    """Gives new models the waiting records and the known schemas. Returns how many records are lost."""
    new.decoder.schemas.adopt(old.decoder.schemas)
    if is_regrouping(old.options.model_per, new.options.model_per):
        return old.pending_records
    return take_waiting(new.stream, old.stream)


def split_waiting(old: Partition, new: Mapping[int, Partition]) -> int:
    """Gives each partition its own records, and all of them the labels that came ahead of theirs."""
    waiting, count = old.stream.waiting, old.pending_records
    places = waiting.pending.queue.places()
    numbers = waiting.pending.columns["offset"][places] >> OFFSET_BITS
    shares = {number: waiting.packed(places[numbers == number]) for number in new}
    for number, partition in new.items():
        share = shares.pop(number)
        share.columns["offset"] -= number << OFFSET_BITS
        _fill(old.stream, share)
        take_waiting(partition.stream, old.stream)
        partition.decoder.schemas.adopt(old.decoder.schemas)
    return count - sum(partition.pending_records for partition in new.values())


def merge_waiting(old: Mapping[int, Partition], new: Partition) -> int:
    """Every wait begins anew, since the partitions' clocks differ.

    Records are lost if two partitions have the same id, because its label could be either's.
    """
    stream, count = new.stream, sum(partition.pending_records for partition in old.values())
    shares = []
    for number, partition in old.items():
        take_waiting(stream, partition.stream)
        new.decoder.schemas.adopt(partition.decoder.schemas)
        shares.append(share := stream.waiting.packed())
        share.columns["offset"] += number << OFFSET_BITS
        stream.waiting = Waiting(stream.options, stream.pool.room_for_waiting)
    merged = _in_order_of_time(shares)
    merged.marks["tick"], merged.marks["time"] = stream.waiting.pending.queue.fresh_mark()
    # A record that a sample has kept stands for all those that were dropped beside it.
    arrivals = np.cumsum(np.rint(1 / merged.columns["share"]), dtype=np.int64)
    merged.columns["number"], stream.waiting.pending.added = arrivals - 1, int(arrivals.max(initial=0))
    _merge_recent_ids([partition.stream.waiting for partition in old.values()], stream.waiting, shares)
    _fill(stream, merged)
    return count - new.pending_records


def _fill(stream: Stream, records: Packed) -> None:
    stream.waiting.refill(records)
    stream.pool.by_key[None].pending = len(records.ids)


def _in_order_of_time(shares: list[Packed]) -> Packed:
    """Keeps each partition's order, and leaves out the ids that occur twice."""
    marks, columns, values, ids, keys = map(np.concatenate, zip(*shares, strict=True))
    times = np.concatenate([np.maximum.accumulate(share.columns["happened"]) for share in shares])
    _, which, counts = np.unique(columns["id"], return_inverse=True, return_counts=True)
    order = np.argsort(times, kind="stable")
    order = order[((counts[which] == 1) | (columns["id"] == 0))[order]]
    floats, starts = spans(columns[order])
    cells = np.repeat(spans(columns)[1][order] - starts, floats) + np.arange(floats.sum())
    return Packed(marks[order], columns[order], values[cells], ids[order], keys[order])


def _merge_recent_ids(old: list[Waiting], new: Waiting, shares: list[Packed]) -> None:
    """Each partition took the others' labels for early ones, so only those that none has matched stay."""
    endings = np.concatenate([waiting.pending.endings.export() for waiting in old])
    new.pending.endings.restore(endings[_first_of_each(endings[:, 0])])
    exported = [waiting.early.export() for waiting in old]
    early = np.concatenate([arrays["early_ids"] for arrays in exported])
    labels = [one for arrays in exported for one in from_array(arrays["early_labels"], list[Label | None])]
    matched = np.concatenate([endings[:, 0], *(salted(share.columns["id"]) for share in shares)])
    rows = _first_of_each(np.where(np.isin(early[:, 0], matched), 0, early[:, 0]))
    new.early.restore({"early_ids": early[rows], "early_labels": to_array([labels[row] for row in rows])})


def _first_of_each(ids: Longs) -> list[int]:
    """Returns the rows at which each id first stands. 0 is no id."""
    distinct, rows = np.unique(ids, return_index=True)
    return sorted(rows[distinct != 0].tolist())

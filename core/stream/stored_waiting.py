"""The waiting records are stored as named arrays.

They may fill a gigabyte, and most stay as they are for days. So a snapshot keeps them in segments by order of
arrival, and writes only the segments that have changed.
"""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct, field

from awoe.core.compiled.state import Longs, State
from awoe.core.model.cache import CachedModel
from awoe.core.model.saved import Arrays, from_array, to_array
from awoe.core.monitors.incidents import Incidents
from awoe.core.records.batch import objects
from awoe.core.records.values import Key
from awoe.core.stream.ids import id_hashes
from awoe.core.stream.pending import PENDING
from awoe.core.stream.queue import MARK, ClockState
from awoe.core.stream.waiting import Packed, Waiting

SEGMENT_RECORDS = 16_384
_COLUMNS = (
    *("number", "timestamp", "happened", "offset", "width", "cached", "outputs", "rank", "share"),
    *("target", "is_paused", "is_presumed", "published"),
)


class _RecordNames(Struct):
    models: list[str]
    ids: list[str | None]
    message_keys: list[Key]


class _Head(Struct):
    added: int = 0
    timer: ClockState | None = None
    incidents: Incidents = field(default_factory=Incidents)
    unmatched_id: str | None = None


def export_all(waiting: Waiting, by_address: Mapping[int, CachedModel]) -> Arrays:
    return export_head(waiting) | _export_records(waiting, by_address, waiting.pending.queue.places())


def export_head(waiting: Waiting) -> Arrays:
    """Returns all but the records themselves."""
    pending = waiting.pending
    head = _Head(pending.added, pending.queue.clock(), waiting.monitor.incidents, waiting.unmatched_id)
    scalars = {name: view.copy() for name, view in _scalars(waiting).items()}
    return {"head": to_array(head), "endings": pending.endings.export()} | waiting.early.export() | scalars


def export_segments(
    waiting: Waiting, by_address: Mapping[int, CachedModel], everything: bool
) -> Iterator[tuple[int, Arrays | None]]:
    """Yields each segment's number, with its arrays unless they are as they were last time."""
    pending, before = waiting.pending, {} if everything else waiting.stored
    places, waiting.stored = pending.queue.places(), {}
    numbers, firsts = np.unique(pending.columns["number"][places] // SEGMENT_RECORDS, return_index=True)
    for number, own in zip(numbers.tolist(), np.split(places, firsts[1:]), strict=False):
        changing: list[Any] = [
            pending.columns[name][own]
            for name in ("number", "id", "target", "is_paused", "is_presumed", "share")
        ]
        changing.append(pending.queue.marks[own])
        waiting.stored[number] = now = sha256(b"".join(changing)).digest()
        yield number, None if before.get(number) == now else _export_records(waiting, by_address, own)


def restore(
    waiting: Waiting,
    head: Arrays,
    segments: Iterable[Arrays],
    by_name: Mapping[str, CachedModel],
    keeps_time: bool,
) -> None:
    """The head may hold records too. Without `keeps_time`, every wait begins anew."""
    pending, queue = waiting.pending, waiting.pending.queue
    head = export_head(waiting) | head  # What it lacks starts empty.
    saved = from_array(head["head"], _Head)
    pending.added, waiting.monitor.incidents = saved.added, saved.incidents
    waiting.unmatched_id = saved.unmatched_id
    queue.set_clock(saved.timer if keeps_time else None)
    pending.endings.restore(head["endings"])
    waiting.early.restore(head)
    for name, view in _scalars(waiting).items():
        view[...] = head[name]
    pieces = [_read_records(one, by_name) for one in chain([head] if "names" in head else [], segments)]
    if pieces := sorted((one for one in pieces if len(one.ids)), key=lambda one: one.columns["number"][0]):
        packed = Packed(*map(np.concatenate, zip(*pieces, strict=True)))
        if not keeps_time:
            packed.marks["tick"], packed.marks["time"] = queue.fresh_mark()
        waiting.refill(packed._replace(columns=packed.columns.astype(PENDING)))


def _scalars(waiting: Waiting) -> dict[str, Any]:
    states: dict[str, State] = {"sample": waiting.pending.sample, "label_counts": waiting.monitor.counts}
    states |= {"shapes": waiting.pending.shapes, "holding": waiting.pending.holding}
    return {f"{start}.{name}": view for start, one in states.items() for name, view in one.views({}).items()}


def _export_records(waiting: Waiting, by_address: Mapping[int, CachedModel], places: Longs) -> Arrays:
    marks, columns, values, ids, keys = waiting.packed(places)
    addresses = marks["model"].tolist()
    index = {address: at for at, address in enumerate(dict.fromkeys(addresses))}
    texts = [None if one is None else str(one) for one in ids.tolist()]
    return {name: columns[name] for name in _COLUMNS} | {
        "names": to_array(
            _RecordNames([by_address[address].name for address in index], texts, keys.tolist())
        ),
        "model": np.fromiter(map(index.__getitem__, addresses), np.int32, len(places)),
        "is_open": columns["id"] != 0,
        "tick": marks["tick"],
        "time": marks["time"],
        "values": values,
    }


def _read_records(arrays: Arrays, by_name: Mapping[str, CachedModel]) -> Packed:
    saved = from_array(arrays["names"], _RecordNames)
    columns, marks = np.zeros(len(saved.ids), PENDING), np.zeros(len(saved.ids), MARK)
    for name in _COLUMNS:
        columns[name] = arrays[name]
    columns["id"] = id_hashes(saved.ids) * arrays["is_open"]
    pairs = zip(saved.ids, saved.message_keys, strict=True)
    columns["name_bytes"] = [len(id_ or "") + len(key or b"") for id_, key in pairs]
    models = [by_name[name] for name in saved.models]
    marks["model"] = np.array([one.address for one in models], np.int64)[arrays["model"]]
    for model, count in zip(models, np.bincount(arrays["model"]).tolist(), strict=True):
        model.pending += count
    marks["tick"], marks["time"] = arrays["tick"], arrays["time"]
    return Packed(marks, columns, arrays["values"], objects(saved.ids), objects(saved.message_keys))

"""Records that wait for labels: making room for them, choosing which to forget, and saving them."""

import heapq
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from awoe.core.compiled.jit import entry
from awoe.core.compiled.state import Longs
from awoe.core.config.options import Options
from awoe.core.model.codebook import UNLABELLED
from awoe.core.model.model import Model
from awoe.core.model.saved import Arrays, from_array, to_array
from awoe.core.model.table import Table
from awoe.core.records.batch import objects, pick
from awoe.core.records.values import Id, Key
from awoe.core.stream.ids import id_hashes
from awoe.core.stream.outcome import Origin
from awoe.core.stream.queue import MARK, SPARE_PLACES, ClockState, Queue
from awoe.core.stream.waits import BYTES_PER_RECORD, WAIT, Waits

_SAVED_COLUMNS = (
    "width",
    "notes",
    "timestamp",
    "happened",
    "offset",
    "label",
    "is_paused",
    "published",
    "overruled",
    "number",
)
_SPARE_VALUES = 1 << 16


class _Saved(Struct):
    models: list[str]
    ids: list[str | None]
    message_keys: list[Key]
    added: int
    timer: ClockState | None


class Packed(NamedTuple):
    """Each column but `values` has a row for each record."""

    marks: Any  # of MARK
    columns: Any  # of WAIT
    values: Any  # Each record has its `width` values and then its `notes`.
    ids: Any
    keys: Any


class Waiting:
    """Kernels know an id by its hash in this process. The id itself and its message's key are kept here."""

    def __init__(self, options: Options, most_bytes: int) -> None:
        self.waits = waits = Waits()
        waits.queue = self._queue = Queue(options.label_timeout)
        waits.by_id, waits.endings = Table(), Table()
        waits.most, waits.most_bytes = options.limits.waiting_records, most_bytes
        self._ids = self._keys = objects([])
        self._named = 0  # the places before it have their texts
        self._by_rank: list[tuple[int, int]] = []  # a heap of places, kept only while there is overflow
        self._ranked = 0

    def __len__(self) -> int:
        return self._queue.count

    @property
    def size(self) -> int:
        return self.waits.size

    def may_match(self, hashes: Longs, coming: Sequence[Id | None]) -> Any:
        """Whether each is the id of a record that waits, or lately did, or is among those to come."""
        table, own = Table(), id_hashes(coming)
        table.update(own[own != 0], own[own != 0] & 1)
        return self.waits.by_id.has(hashes) | self.waits.endings.has(hashes) | table.has(hashes)

    def name_newcomers(self, ids: Sequence[Id | None] | None, keys: Sequence[Key] | None, last: int) -> None:
        """Before anything else is asked. Of those that have already left, only the `last` may be needed."""
        if self._named < self._queue.end:
            new = np.arange(self._named, self._queue.end)
            new = new[(self._queue.marks["model"][new] != 0) | (new == last)]
            self._named, rows = self._queue.end, self.waits.columns["row"][new].tolist()
            for kept, column in ((self._ids, ids), (self._keys, keys)):
                kept[new] = None if column is None else objects(list(map(column.__getitem__, rows)))

    def origin(self, place: int) -> Origin:
        wait = self.waits.columns[place]
        return Origin(self._keys[place], int(wait["offset"]), int(wait["timestamp"]))

    def make_room(self, floats: int) -> None:
        """Closes the gaps, and leaves room for as many records again, and for one of so many floats."""
        self.refill(self.packed(), floats)

    def packed(self) -> Packed:
        """Returns a copy of the records, in order and without gaps."""
        places = self._queue.places()
        columns, marks = self.waits.columns[places], self._queue.marks[places]
        return Packed(marks, columns, self._values_of(columns), self._ids[places], self._keys[places])

    def remove(self, places: Longs) -> None:
        for place in places.tolist():
            _remove(self.waits, place)

    def forget_one(self) -> None:
        """Under a timeout, forgetting the oldest would leave none to reach it; so a fair sample stays."""
        for place in range(self._ranked, self._queue.end):
            text = str(self.waits.columns["number"][place] if self._ids[place] is None else self._ids[place])
            rank = int.from_bytes(blake2b(text.encode(), digest_size=8).digest())
            heapq.heappush(self._by_rank, (-rank, place))
        self._ranked = self._queue.end
        while not self._queue.marks["model"][place := heapq.heappop(self._by_rank)[1]]:
            pass
        _remove(self.waits, place)

    def forget_model(self, model: Model) -> int:
        count = model.waits
        if count:
            self.remove(np.flatnonzero(self._queue.marks["model"] == model.address))
        return count

    def export(self, by_address: Mapping[int, Model]) -> Arrays:
        places = self._queue.places()
        columns, marks = self.waits.columns[places], self._queue.marks[places]
        addresses = marks["model"].tolist()
        index = {address: i for i, address in enumerate(dict.fromkeys(addresses))}
        names = [by_address[address].name for address in index]
        saved = _Saved(
            names,
            [None if one is None else str(one) for one in self._ids[places].tolist()],
            self._keys[places].tolist(),
            self.waits.added,
            self._queue.clock(),
        )
        return {name: columns[name].astype(np.int64) for name in _SAVED_COLUMNS} | {
            "names": to_array(saved),
            "model": np.fromiter(map(index.__getitem__, addresses), np.int64, len(places)),
            "tick": marks["tick"],
            "time": marks["time"],
            "probability": columns["probability"],
            "values": self._values_of(columns),
        }

    def restore(self, arrays: Arrays, by_name: Mapping[str, Model], keeps_time: bool) -> None:
        """Without `keeps_time`, for a changed timeout, every wait begins anew."""
        saved = from_array(arrays["names"], _Saved)
        absent_from_format_1 = {"notes": 0, "happened": arrays["timestamp"], "overruled": -1, "is_paused": 0}
        arrays = {name: np.asarray(value) for name, value in absent_from_format_1.items()} | arrays
        columns, marks = np.zeros(len(saved.ids), WAIT), np.zeros(len(saved.ids), MARK)
        for name in (*_SAVED_COLUMNS, "probability"):
            columns[name] = arrays[name]
        columns["id"] = id_hashes(saved.ids)
        names = [
            len(id_ or "") + len(key or b"") for id_, key in zip(saved.ids, saved.message_keys, strict=True)
        ]
        columns["name_bytes"] = names
        models = [by_name[name] for name in saved.models]
        for model, count in zip(models, np.bincount(arrays["model"]).tolist(), strict=True):
            model.waits = count
        marks["model"] = pick(np.array([one.address for one in models]), arrays["model"])
        marks["tick"], marks["time"] = (
            (arrays["tick"], arrays["time"]) if keeps_time else self._queue.fresh_mark()
        )
        self._queue.set_clock(saved.timer if keeps_time else None)
        self.waits.added = saved.added
        if saved.ids:
            self.refill(
                Packed(marks, columns, arrays["values"], objects(saved.ids), objects(saved.message_keys))
            )

    def _values_of(self, columns: Any) -> Any:
        floats, starts = spans(columns)
        return self.waits.values[np.repeat(columns["start"] - starts, floats) + np.arange(floats.sum())]

    def refill(self, packed: Packed, floats: int = 0) -> None:
        """Replaces all the records, and works out their sizes anew."""
        marks, columns, values, ids, keys = packed
        waits, count = self.waits, len(marks)
        columns["size"] = BYTES_PER_RECORD + 8 * spans(columns)[0] + columns["name_bytes"]
        waits.size = int(columns["size"].sum())
        self._queue.refill(marks)
        spare = count + SPARE_PLACES
        columns["start"] = spans(columns)[1]
        waits.columns = np.zeros(count + spare, WAIT)
        waits.columns[:count] = columns
        waits.values, waits.values_end = np.empty(2 * len(values) + floats + _SPARE_VALUES), len(values)
        waits.values[: len(values)] = values
        self._ids, self._keys = (np.concatenate([kept, np.full(spare, None)]) for kept in (ids, keys))
        self._named, self._by_rank, self._ranked = count, [], 0
        open_places = np.flatnonzero((columns["id"] != 0) & (columns["label"] == UNLABELLED))
        waits.by_id = Table(min(count + spare, max(count, waits.most) + 1))
        waits.by_id.update(columns["id"][open_places], open_places)
        endings = min(waits.most, waits.ended + count + spare)
        waits.endings.reserve(endings - waits.endings.count)
        if endings > len(waits.ended_ids):
            waits.ended_ids = np.resize(waits.ended_ids, min(waits.most, 2 * endings))


def spans(columns: Any) -> tuple[Longs, Longs]:
    """How many floats each record has, and where they would start with no gaps."""
    floats = columns["width"].astype(np.int64) + columns["notes"]
    return floats, np.cumsum(floats) - floats


@entry
def _remove(waits: Waits, place: int) -> None:
    waits.remove(place)

"""Makes room for the records that wait for labels, and drops some when there are too many."""

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from awoe.core.compiled.jit import entry
from awoe.core.compiled.state import Floats, Longs
from awoe.core.config.limits import MIB, quoted
from awoe.core.config.options import Options
from awoe.core.model.cache import CachedModel
from awoe.core.model.int_map import IntMap
from awoe.core.monitors.incidents import Notice
from awoe.core.monitors.labels import LabelMonitor, Room
from awoe.core.records.batch import objects
from awoe.core.records.values import Id, Key
from awoe.core.stream.early_labels import EarlyLabels
from awoe.core.stream.holding import Holding
from awoe.core.stream.outcome import Origin
from awoe.core.stream.pending import BYTES_PER_RECORD, PENDING, PendingRecords
from awoe.core.stream.queue import Queue
from awoe.core.stream.recent_ids import MOST_IDS, RecentIds
from awoe.core.stream.sample import Sample
from awoe.core.stream.shapes import Shapes

_SPARE_VALUES = 1 << 18
_MARGIN = 1.25  # An advised limit leaves room for a busier day.


class Packed(NamedTuple):
    """Each column but `values` has a row for each record."""

    marks: Any  # Its type is MARK.
    columns: Any  # Its type is PENDING.
    values: Any  # Each record has its own values, then its cached features, and then its outputs.
    ids: Any
    keys: Any


class Waiting:
    """Kernels know an id by its hash. The id itself and its message's key are kept here."""

    def __init__(self, options: Options, most_bytes: int) -> None:
        self.pending = pending = PendingRecords()
        self._limits, most_ids = options.limits, min(MOST_IDS, options.limits.waiting_records)
        self.early, self.monitor = EarlyLabels(most_ids), LabelMonitor()
        pending.queue = self._queue = Queue(options.label_timeout)
        pending.by_id, pending.sample, pending.holding = IntMap(), Sample(), Holding(self._queue)
        pending.shapes = Shapes()
        pending.endings, pending.early = RecentIds(most_ids), self.early.ids
        pending.most, pending.most_bytes = options.limits.waiting_records, most_bytes
        self.unmatched_id: str | None = None  # The last label that found no record had this id.
        self.stored: dict[int, bytes] = {}  # This has a checksum of each segment as it was last exported.
        self._ids = self._keys = objects([])
        self._named = 0  # The places before it have their texts.

    def __len__(self) -> int:
        return self._queue.count

    @property
    def size(self) -> int:
        return self.pending.size

    def copy_new_texts(self, ids: Sequence[Id | None] | None, keys: Sequence[Key] | None, last: int) -> None:
        """This must come before any other call. Of the records that have left, only `last` is named."""
        if self._named < self._queue.end:
            new = np.arange(self._named, self._queue.end)
            new = new[(self._queue.marks["model"][new] != 0) | (new == last)]
            self._named, rows = self._queue.end, self.pending.columns["row"][new].tolist()
            for kept, column in ((self._ids, ids), (self._keys, keys)):
                kept[new] = None if column is None else objects(list(map(column.__getitem__, rows)))

    def origin(self, place: int) -> Origin:
        record = self.pending.columns[place]
        return Origin(self._keys[place], int(record["offset"]), int(record["timestamp"]))

    def example(self) -> str:
        """Shows an id that found no record beside one that waits, to make their difference plain."""
        own = self._ids[self._queue.first] if len(self) else None
        other = "no record waits under an id" if own is None else f"a waiting record has {quoted(str(own))}"
        if self.unmatched_id is None:
            return f"one such label has no id, and {other}"
        return f"one such label has the id {quoted(self.unmatched_id)}, and {other}"

    def make_room(self, floats: int) -> None:
        """Closes the gaps, and leaves room for more records, among them one of so many floats."""
        self._fill(self._gathered(self._queue.places(), floats))

    def packed(self, places: Longs | None = None) -> Packed:
        """Returns a copy of the records at these places, or of all, in order and without gaps."""
        return self._gathered(self._queue.places() if places is None else places, None)

    def _gathered(self, places: Longs, floats: int | None) -> Packed:
        """With `floats`, the values have room to spare, so that they need not be copied a second time."""
        # `take` copies whole records, and is several times quicker than an index.
        columns, marks = self.pending.columns.take(places), self._queue.marks.take(places)
        count = int(spans(columns)[0].sum())
        values = np.empty(count if floats is None else _with_room(count) + floats)
        _copy_values(self.pending, places, values)
        return Packed(marks, columns, values, self._ids[places], self._keys[places])

    def warm_up(self) -> None:
        """Compiles what is first called when records have waited."""
        _remove(self.pending, none := np.zeros(0, np.int64))
        _copy_values(self.pending, none, np.zeros(0))

    def refill(self, packed: Packed) -> None:
        """Replaces all the records, and works out their sizes anew."""
        columns = packed.columns
        columns["size"] = BYTES_PER_RECORD + 8 * spans(columns)[0] + columns["name_bytes"]
        self.pending.size, self.stored = int(columns["size"].sum()), {}
        values = np.empty(_with_room(len(packed.values)))
        values[: len(packed.values)] = packed.values
        self._fill(packed._replace(values=values))

    def remove(self, places: Longs) -> None:
        _remove(self.pending, places)

    def forget_model(self, model: CachedModel) -> int:
        if count := model.pending:
            self.remove(np.flatnonzero(self._queue.marks["model"] == model.address))
        return count

    def thin(self) -> tuple[int, list[Notice]]:
        """Drops records until the rest fit. Returns how many went, and what there is to announce."""
        pending, is_by_count = self.pending, len(self) > self.pending.most
        lost = pending.sample.thin(
            pending.columns, self._queue.places(), pending.added, pending.most, pending.most_bytes
        )
        self.remove(lost)
        pending.sample.review(pending.columns, places := self._queue.places(), pending.added)
        return len(lost), self.monitor.judge_room(self._room(places, is_by_count))

    def review_sample(self) -> list[Notice]:
        pending = self.pending
        pending.sample.review(pending.columns, self._queue.places(), pending.added)
        return [] if pending.added < pending.sample.dropping_until else self.monitor.judge_room(None)

    def _room(self, places: Longs, is_by_count: bool) -> Room:
        """Each record that is kept stands for 1 / share of those that came."""
        pending, queue = self.pending, self._queue
        weights = 1 / pending.columns["share"][places]
        came, size = weights.sum(), weights @ pending.columns["size"][places]
        growth, whom = _MARGIN, "all that wait now"
        if queue.timeout and len(places):
            age = queue.now - max(queue.marks["time"][places[0]], queue.first_time)
            growth, whom = _MARGIN * max(1, queue.timeout / max(age, 1)), "all"
        limits = [f"waiting_records={ceil(growth * max(came, pending.most + 1))}"] * is_by_count
        if (times := growth * size / pending.most_bytes) > 1 or not is_by_count:
            limits.append(
                f"partition_bytes={ceil(max(times, _MARGIN) * self._limits.partition_bytes / MIB)}MiB"
            )
        advice = f"--limit {' --limit '.join(limits)} would keep {whom}"
        advice += "" if queue.timeout else ", and --label-timeout ends waits that no label will"
        return Room(float(len(places) / max(came, 1)), advice)

    def _fill(self, packed: Packed) -> None:
        """Its values must have room to spare, and are kept as they are."""
        marks, columns, values, ids, keys = packed
        pending, count = self.pending, len(marks)
        self._queue.refill(marks)
        spare = len(self._queue.marks) - count
        floats, columns["start"] = spans(columns)
        pending.columns = np.zeros(count + spare, PENDING)
        pending.columns[:count] = columns
        pending.values, pending.values_end = values, int(floats.sum())
        self._ids, self._keys = (np.concatenate([kept, np.full(spare, None)]) for kept in (ids, keys))
        self._named, open_places = count, np.flatnonzero(columns["id"])
        pending.by_id = IntMap(min(count + spare, max(count, pending.most) + 1))
        pending.by_id.update(columns["id"][open_places], open_places)


def _with_room(floats: int) -> int:
    return floats * 3 // 2 + _SPARE_VALUES


def spans(columns: Any) -> tuple[Longs, Longs]:
    """Returns how many floats each record has, and where they would start with no gaps."""
    floats = columns["width"].astype(np.int64) + columns["cached"] + columns["outputs"]
    return floats, np.cumsum(floats) - floats


@entry
def _remove(pending: PendingRecords, places: Longs) -> None:
    for at in range(len(places)):
        pending.remove(places[at])


@entry
def _copy_values(pending: PendingRecords, places: Longs, values: Floats) -> None:
    end = 0
    for at in range(len(places)):
        record = pending.columns[places[at]]
        for each in range(record["width"] + record["cached"] + record["outputs"]):
            values[end] = pending.values[record["start"] + each]
            end += 1

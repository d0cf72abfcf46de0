"""The entity store has an entry for each category and entity seen lately. Others keep their data by entry.

Entries stand in three queues, each in order of use and with its own limit, so that a field of ids can only
push out values that were seen once. Past a limit, or without memory, the idlest is forgotten.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Self

import numpy as np

from awoe.core.checks import Checked, Count, Positive, Range, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept, Mask
from awoe.core.compiled.lanes import padded
from awoe.core.compiled.maths import scramble
from awoe.core.compiled.state import Floats, Ints, Longs, Records, Sizes, State, array, integer, real, scratch
from awoe.core.features.row import Row
from awoe.core.features.stage import Stage
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation
from awoe.core.records.tokens import NO_TOKEN, hash_in, hour_of_week

ONCE, RECURRING, ENTITIES = QUEUES = range(3)
MOST_ONCE, MOST_RECURRING = 8_192, 65_536
MOST_TALLIED = 32  # Every leaf of the Hoeffding trees tallies this many of a field's first categories.
FIRST_SIZE = 16
PATIENCE = 4_096  # It asks for memory again after this many records.
NO_KEY, NO_ENTRY, NO_SALT = 0, -1, -1
ENTRY = np.dtype(
    [
        ("key", np.int64),
        ("salt", np.int64),  # It is that of its column, or NO_SALT for an older model's entry.
        ("seen_at", np.float64),
        ("older", np.int32),
        ("newer", np.int32),
        ("chained", np.int32),  # This is the next in its bucket.
        ("queue", np.int32),
    ]
)


class EntityStore(Stage):
    size: Positive = integer("size")
    used: Annotated[int, Range(0, "entries")] = integer("used")
    records: Count = integer("records")
    ask_at: Count = integer("ask_at")
    forgotten_entities: Count = integer("forgotten_entities")
    clock: float = real("clock")  # A record without a time comes at this one, a second after the last.
    entries: Checked[Records] = array(ENTRY, "entries", saved="entries")
    buckets: Checked[Ints] = array(np.int32, "entries", fill=NO_ENTRY, saved="buckets")
    oldest: Checked[Ints] = array(np.int32, len(QUEUES), fill=NO_ENTRY, saved="oldest")
    newest: Checked[Ints] = array(np.int32, len(QUEUES), fill=NO_ENTRY, saved="newest")
    counts: Checked[Longs] = array(np.int64, len(QUEUES), saved="counts")

    # These describe the current record, by column.
    now: float = real(saved=False)  # The record arrived at this time, in seconds.
    keys: Longs = scratch(np.int64, "columns")
    found: Ints = scratch(np.int32, "columns", fill=NO_ENTRY)
    is_fresh: Ints = scratch(np.int32, "columns")  # After `arrive`, the owners must clear such an entry.

    def __init__(self, row: Row) -> None:
        super().__init__(row)
        self.size, self.entry_bytes, self.max_bytes = FIRST_SIZE, 0, 0
        self.owners: list[State] = [self]  # These have arrays by entry.
        self.row.most_tallied = MOST_TALLIED

    def lengths(self, schema: Sizes) -> Sizes:
        return {"entries": self.size, "cached_features": 2 + schema["categoricals"]}

    def price(self, bytes_with: Callable[[Sizes], int]) -> None:
        self.entry_bytes = bytes_with({"entries": 1}) - bytes_with({"entries": 0})

    def allow(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes

    def _affordable(self, spare_bytes: int) -> int:
        """Entries take at most half of a model's memory, so that the trees and new fields find room."""
        return min(self.size + spare_bytes // self.entry_bytes, self.max_bytes // 2 // self.entry_bytes)

    def make_room(self, spare_bytes: int) -> Sizes:
        if self.used + self.row.categoricals <= self.size or self.records < self.ask_at:
            return {}
        most = self.row.categoricals + self.row.most_entities * (self.row.entities > 0)
        most += (MOST_ONCE + MOST_RECURRING) * (self.row.categoricals > self.row.entities)
        wanted = min(max(self.size * 3 // 2, self.used + self.row.categoricals), most)
        size = min(wanted, self._affordable(spare_bytes // 3))
        if size < max(wanted, self.used + self.row.categoricals):
            self.ask_at = self.records + PATIENCE
        if size > self.size:
            self.size = size
            self.grow({"entries": size})
            self._chain_afresh()
        return {"entries": self.size}

    def check(self) -> None:
        entries, queues = self.entries[: self.used], self.entries["queue"][: self.used]
        followed = np.flatnonzero(entries["newer"] != NO_ENTRY)
        require(
            self._are_lists(self.buckets[: self.size], "chained", self._buckets())
            and self._are_lists(self.oldest, "newer", queues)
            and self._are_lists(self.newest, "older", queues)
            and np.array_equal(entries["older"][entries["newer"][followed]], followed)
            and np.array_equal(self.counts, np.bincount(queues, minlength=len(QUEUES))),
            "its entities are linked wrongly",
        )

    def _are_lists(self, firsts: Ints, link: str, lists: Ints | Longs) -> bool:
        """Says whether these links reach every entry once, in the list to which it belongs."""
        targets = np.concatenate([firsts, self.entries[link][: self.used]])
        is_link, sources = targets != NO_ENTRY, np.concatenate([np.arange(len(firsts)), lists])
        return (
            np.array_equal(np.sort(targets[is_link]), np.arange(self.used))
            and np.array_equal(lists[targets[is_link]], sources[is_link])
            and len(self._follow(firsts, link)) == self.used
        )

    def check_cached(self, reader: CachedReader) -> None:
        reader.next_cached()
        reader.next_several(reader.next_count_up_to(self.row.categoricals), 0)

    def kept_axes(self, kept: Kept) -> Mapping[str, Mask]:
        dropped = self.row.salts[: self.row.columns][~kept["columns"]]
        return {"entries": ~np.isin(self.entries["salt"][: self.used], dropped)}

    def free(self, kept: Kept) -> None:
        order = kept.codes("entries")[self._in_order()]
        super().free(kept)
        self._queue_afresh(order[order >= 0])

    def merge(self, old: Self, translation: Translation, spare_bytes: int) -> tuple[Longs, Floats]:
        """Adds the other's entries, as far as they fit, and takes the later time of each that both have.

        Returns, by entry, its place in the other or NO_ENTRY, and by how much its time has moved.
        """
        salts = old.row.salts[self._shared_columns(old, translation)]
        others = old._in_order()
        others = others[np.isin(old.entries["salt"][others], [NO_SALT, *salts])]
        keys, own = old.entries["key"][others], self._in_order()
        own = own[~np.isin(self.entries["key"][own], keys)]
        place_of = dict(zip(self.entries["key"][: self.used].tolist(), range(self.used), strict=True))
        places = np.array([*own, *(place_of.get(key, NO_ENTRY) for key in keys.tolist())], np.int64)
        sources = np.concatenate([np.full(len(own), NO_ENTRY), others])
        merged = np.concatenate([self.entries[own], old.entries[others]])
        seen_before = np.where(places == NO_ENTRY, merged["seen_at"], self.entries["seen_at"][places])
        merged["seen_at"] = np.maximum(merged["seen_at"], seen_before)
        merged["queue"] = np.maximum(merged["queue"], self.entries["queue"][places] * (places != NO_ENTRY))
        self.size = max(self.size, min(max(len(merged), old.size), self._affordable(spare_bytes)))
        fitting = self._fitting(merged)
        for owner in self.owners:
            owner.grow({"entries": padded(self.size)})
            owner.select_places({"entries": places[fitting]})
        self.entries[: len(fitting)] = merged[fitting]
        self._queue_afresh(np.arange(len(fitting)))
        self.clock = max(self.clock, old.clock)
        return sources[fitting], (merged["seen_at"] - seen_before)[fitting]

    def translate_cached(self, old: Self, reader: CachedReader, translation: Translation) -> CachedFeatures:
        now, count = reader.next_cached(), self.row.categoricals
        keys = reader.next_several(reader.next_count(), old.row.categoricals)
        shared, own = self._shared_columns(old, translation), self.row.column_of_categorical[:count]
        sources = np.searchsorted(old.row.column_of_categorical[: old.row.categoricals], shared)
        cells = np.full((len(now), count), float(NO_KEY))
        cells[:, np.searchsorted(own, translation.columns[shared])] = np.nan_to_num(keys[:, sources])
        return CachedFeatures.whole(np.column_stack([now, np.full(len(now), count), cells]))

    def _shared_columns(self, old: Self, translation: Translation) -> Ints:
        """Returns the other's categorical columns whose values have the same keys here."""
        columns = old.row.column_of_categorical[: old.row.categoricals]
        columns = columns[translation.columns[columns] >= 0]
        shared: Ints = columns[old.row.salts[columns] == self.row.salts[translation.columns[columns]]]
        return shared

    def _fitting(self, entries: Records) -> Longs:
        """Returns the places of the latest entries that the queues' limits and the size allow."""
        limits = enumerate((MOST_ONCE, MOST_RECURRING, self.row.most_entities))
        places = np.concatenate([np.flatnonzero(entries["queue"] == at)[-most:] for at, most in limits])
        return np.sort(places[np.argsort(entries["seen_at"][places], kind="stable")[-self.size :]])

    def _in_order(self) -> Longs:
        """Returns all entries, each queue's from its idlest on."""
        return self._follow(self.oldest, "newer")

    def _follow(self, firsts: Ints, link: str) -> Longs:
        following, order = self.entries[link][: self.used].tolist(), []
        for entry in firsts.tolist():
            while entry != NO_ENTRY:
                order.append(entry)
                entry = following[entry]
        return np.array(order, np.int64)

    def _queue_afresh(self, order: Longs) -> None:
        self.used = len(order)
        for queue in QUEUES:
            line = np.array([NO_ENTRY, *order[self.entries["queue"][order] == queue], NO_ENTRY])
            self.entries["older"][line[1:-1]], self.entries["newer"][line[1:-1]] = line[:-2], line[2:]
            self.oldest[queue], self.newest[queue], self.counts[queue] = line[1], line[-2], len(line) - 2
        self._chain_afresh()

    def _buckets(self) -> Longs:
        buckets: Longs = (self.entries["key"][: self.used] & 0xFFFFFFFF) * self.size >> 32
        return buckets

    def _chain_afresh(self) -> None:
        buckets = self._buckets()
        order = np.argsort(buckets, kind="stable")
        is_last = np.diff(buckets[order], append=-1) != 0
        self.entries["chained"][order] = np.where(is_last, NO_ENTRY, np.roll(order, -1))
        firsts = order[np.roll(is_last, 1)]
        self.buckets[:] = NO_ENTRY
        self.buckets[buckets[firsts]] = firsts

    @kernel
    def has_room(self) -> bool:
        return self.used + self.row.categoricals <= self.size or self.records < self.ask_at

    @inlined
    def _bucket(self, key: int) -> int:
        return (key & 0xFFFFFFFF) * self.size >> 32

    @inlined
    def idle(self, entry: int) -> float:
        """Returns the seconds between the current record and the entry's last, whichever came first."""
        return float(abs(self.now - self.entries[entry]["seen_at"]))

    @kernel
    def read(self) -> None:
        row, noted = self.row, 0
        if row.is_late:
            self.now, noted = row.next_cached(), row.next_count()
        else:
            self.now = row.time / 1000 if row.time >= 0 else self.clock
        for categorical in range(row.categoricals):
            column, key = row.column_of_categorical[categorical], NO_KEY
            if row.is_late:
                key = row.next_count() if categorical < noted else NO_KEY
            elif row.tokens[column] != NO_TOKEN and hour_of_week(row.tokens[column]) < 0:
                key = scramble(hash_in(row.tokens[column]) ^ scramble(row.salts[column]))
            entry = NO_ENTRY if key == NO_KEY else self.buckets[self._bucket(key)]
            while entry != NO_ENTRY and self.entries[entry]["key"] != key:
                entry = self.entries[entry]["chained"]
            self.keys[column], self.found[column], self.is_fresh[column] = key, entry, False

    @kernel
    def _leave_queue(self, entry: int) -> None:
        own = self.entries[entry]
        queue, older, newer = own["queue"], own["older"], own["newer"]
        if older == NO_ENTRY:
            self.oldest[queue] = newer
        else:
            self.entries[older]["newer"] = newer
        if newer == NO_ENTRY:
            self.newest[queue] = older
        else:
            self.entries[newer]["older"] = older
        self.counts[queue] -= 1

    @kernel
    def _join_queue(self, entry: int, queue: int) -> None:
        own, older = self.entries[entry], self.newest[queue]
        own["queue"], own["older"], own["newer"], own["seen_at"] = queue, older, NO_ENTRY, self.now
        if older == NO_ENTRY:
            self.oldest[queue] = entry
        else:
            self.entries[older]["newer"] = entry
        self.newest[queue] = entry
        self.counts[queue] += 1

    @kernel
    def _idlest(self, queue: int) -> int:
        """Returns the entry that must give way to a new one of this queue, if any must."""
        if self.counts[queue] >= (self.row.most_entities if queue == ENTITIES else MOST_ONCE):
            return int(self.oldest[queue])
        if self.used < self.size:
            return NO_ENTRY
        idlest = self.oldest[ONCE]
        for other in range(RECURRING, len(self.counts) if 8 * self.counts[ONCE] <= self.size else 0):
            entry = self.oldest[other]
            if entry != NO_ENTRY and (
                idlest == NO_ENTRY or self.entries[entry]["seen_at"] < self.entries[idlest]["seen_at"]
            ):
                idlest = entry
        return int(idlest)

    @kernel
    def _forget(self, entry: int) -> None:
        self._leave_queue(entry)
        own = self.entries[entry]
        self.forgotten_entities += own["queue"] == ENTITIES
        before = self.buckets[self._bucket(own["key"])]
        if before == entry:
            self.buckets[self._bucket(own["key"])] = own["chained"]
            return
        while self.entries[before]["chained"] != entry:
            before = self.entries[before]["chained"]
        self.entries[before]["chained"] = own["chained"]

    @kernel
    def _open(self, column: int, queue: int) -> None:
        key, entry = self.keys[column], self._idlest(queue)
        if entry == NO_ENTRY:
            entry = self.used
            self.used += 1
        else:
            self._forget(entry)
        self.entries[entry]["key"], self.entries[entry]["chained"] = key, self.buckets[self._bucket(key)]
        self.buckets[self._bucket(key)] = self.found[column] = entry
        self.entries[entry]["salt"], self.is_fresh[column] = self.row.salts[column], True
        self._join_queue(entry, queue)

    @kernel
    def _renew(self, entry: int) -> None:
        queue = max(self.entries[entry]["queue"], RECURRING)
        self._leave_queue(entry)
        if queue == RECURRING and self.counts[RECURRING] >= MOST_RECURRING:
            demoted = self.oldest[RECURRING]
            self._leave_queue(demoted)
            self._join_queue(demoted, ONCE)
        self._join_queue(entry, queue)

    @kernel
    def arrive(self) -> None:
        row, entity = self.row, 0
        self.records += 1
        self.clock = self.now + 1
        if row.will_wait:
            row.cache_feature(self.now)
            row.cache_feature(row.categoricals)
        for categorical in range(row.categoricals):
            column = row.column_of_categorical[categorical]
            if row.will_wait:
                row.cache_feature(self.keys[column])
            if self.found[column] != NO_ENTRY:
                self._renew(self.found[column])
                self.entries[self.found[column]]["salt"] = row.salts[column]
        for categorical in range(row.categoricals):
            column = row.column_of_categorical[categorical]
            is_entity = entity < row.entities and row.column_of_entity[entity] == column
            entity += is_entity
            if self.found[column] == NO_ENTRY and self.keys[column] != NO_KEY:
                self._open(column, ENTITIES if is_entity else ONCE)
        for categorical in range(row.categoricals):  # In a tiny store, a field may push out another.
            column = row.column_of_categorical[categorical]
            if (
                self.found[column] != NO_ENTRY
                and self.entries[self.found[column]]["key"] != self.keys[column]
            ):
                self.found[column], self.is_fresh[column] = NO_ENTRY, False

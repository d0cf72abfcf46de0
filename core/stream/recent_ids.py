"""Keeps the ids that a stream has met lately, each with two numbers. The oldest makes way for the newest."""

from typing import Any

import numpy as np

from awoe.core.checks import require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Records, State, integer, part, scratch
from awoe.core.model.int_map import NOT_FOUND, IntMap
from awoe.core.stream.ids import salted

MOST_IDS = 100_000
_ENTRY = np.dtype([("id", np.int64), ("value", np.int64), ("other", np.int64), ("row", np.int64)])


class RecentIds(State):
    """An id stays until `most` newer ones have come, or until it is removed."""

    entries: Records = scratch(_ENTRY, "slots")  # This is a ring. A free slot has no id.
    slots: IntMap = part(IntMap)
    added: int = integer(saved=False)
    most: int = integer(saved=False)

    def __init__(self, most: int) -> None:
        """The system gives the arrays memory only as they fill."""
        super().__init__(slots=most)
        self.slots, self.most = IntMap(most), most

    def check(self) -> None:
        require(
            self.slots.count == np.count_nonzero(self.entries["id"][: self.added]), "it lists an id twice"
        )

    def order(self) -> Any:
        """Returns the slots from the oldest to the newest."""
        return np.arange(max(0, self.added - self.most), self.added) % self.most

    def export(self) -> Any:
        """Returns a row of the id and the two numbers for each slot, in order."""
        entries = self.entries[self.order()]
        return np.column_stack([salted(entries["id"]), entries["value"], entries["other"]])

    def restore(self, rows: Any) -> None:
        ids, values, others = rows[-self.most :].T
        entries, self.added = self.entries[: len(ids)], len(ids)
        entries["id"], entries["value"], entries["other"], entries["row"] = salted(ids), values, others, -1
        if len(used := np.flatnonzero(ids)):
            self.slots.update(entries["id"][used], used)

    @inlined
    def find(self, id_: int) -> int:
        """Returns the id's slot, or NOT_FOUND."""
        return self.slots.get(id_) if self.slots.count else NOT_FOUND

    @kernel
    def remove(self, slot: int) -> None:
        if self.entries[slot]["id"]:
            self.slots.remove(self.entries[slot]["id"])
            self.entries[slot]["id"] = 0

    @kernel
    def put(self, id_: int, value: int, other: int, row: int) -> None:
        """An id that is there already becomes the newest."""
        slot, earlier = self.added % self.most, self.slots.get(id_)
        if earlier != NOT_FOUND:
            self.remove(earlier)
        self.remove(slot)
        self.slots.put(id_, slot)
        self.added += 1
        entry = self.entries[slot]
        entry["id"], entry["value"], entry["other"], entry["row"] = id_, value, other, row

"""Finds the latest small entries by reading the state topic backwards, since it may hold gigabytes.

It reads only what is committed and waits for no transaction, so a dead worker's does not hold it up.
"""

from collections import defaultdict
from collections.abc import Collection
from contextlib import closing
from itertools import chain

from awoe.pipeline.kafka.offsets import EARLIEST, offsets_at, stable_ends
from awoe.pipeline.kafka.reading import Inbox, Place, Reader
from awoe.pipeline.state.snapshot import SMALL_ENTRIES, Stored
from awoe.pipeline.state.topic import StateTopic

_FIRST_STRIDE = 32  # This counts offsets, and the next may be a snapshot's chunks of nearly 1 MB each.
_SMALL_BYTES = 4 << 20  # Strides grow while they find less than this.


def latest_entries(state: StateTopic, places: Collection[Place]) -> dict[Place, Stored]:
    """Returns the small entries that stand for these input partitions or, if none is named, for all."""
    found: dict[Place, Stored] = {}
    whole_topics = set[str]()
    with closing(_Tail(state)) as tail:
        for place in sorted(places or tail.all_places()):
            if place[0] not in whole_topics and (progress := (stored := tail.find(place)).progress()):
                found[place] = stored
                whole_topics.update([place[0]] * progress.spans_topic)
    return found


class _Tail:
    def __init__(self, state: StateTopic) -> None:
        self._state, self._numbers = state, range(state.partitions)
        self._reader = Reader(state.cluster, state.group, {"fetch.wait.max.ms": 10})
        self._firsts = offsets_at(state.cluster, state.name, self._numbers, EARLIEST)
        self._ends = stable_ends(state.cluster, state.name, self._numbers)  # These move back as it reads.
        self._strides = [_FIRST_STRIDE] * state.partitions
        self._entries = defaultdict[Place, dict[str, bytes | None]](dict)

    def all_places(self) -> list[Place]:
        for number in self._numbers:
            while self._read_back(number):
                pass
        return list(self._entries)

    def find(self, place: Place) -> Stored:
        home, entries = self._state.home_of(place), self._entries[place]
        for number in dict.fromkeys([home, *self._numbers]):
            while len(entries) < len(SMALL_ENTRIES) and self._read_back(number):
                pass
            if entries:
                break
        return Stored(number, {name: data for name, data in entries.items() if data})

    def close(self) -> None:
        self._reader.close()

    def _read_back(self, number: int) -> bool:
        """Returns False if the partition had nothing left to read."""
        end = self._ends[number]
        if (start := max(end - self._strides[number], self._firsts[number])) >= end:
            return False
        inbox = Inbox((self._state.name, number), start)
        messages = list(chain.from_iterable(self._reader.read_up_to(inbox, end)))
        self._reader.stop(inbox)
        for message in reversed(messages):
            if (key := self._state.parse_key(message)) and key[1] in SMALL_ENTRIES:
                self._entries[key[0]].setdefault(key[1], message.value())
        self._ends[number] = start
        self._strides[number] *= 2 if sum(map(len, messages)) < _SMALL_BYTES else 1
        return True

"""This hash table lets kernels map one whole number to another."""

import numpy as np
from numpy.typing import ArrayLike

from awoe.core.checks import AnyValue
from awoe.core.compiled.jit import entry, inlined
from awoe.core.compiled.state import Longs, State, array, integer

NOT_FOUND = -1
_KEY, _VALUE = range(2)


class IntMap(State):
    """It has open addressing, and is at most half full. No key is 0. Only Python makes room."""

    count: int = integer(saved=False)
    places: AnyValue[Longs] = array(np.int64, "places", 2, saved="places")

    def __init__(self, room: int = 1) -> None:
        super().__init__(places=_places_for(room))

    def reserve(self, more: int) -> None:
        if 2 * (self.count + more) > len(self.places):
            held = self.places[self.places[:, _KEY] != 0]
            self.places, self.count = np.zeros((_places_for(len(held) + more), 2), np.int64), 0
            self.update(held[:, _KEY], held[:, _VALUE])

    def update(self, keys: ArrayLike, values: ArrayLike) -> None:
        keys, values = np.array(keys, np.int64), np.array(values, np.int64)
        self.reserve(len(keys))
        _put_all(self, keys, values)

    def has(self, keys: Longs) -> Longs:
        return self.values_of(keys) != NOT_FOUND  # type: ignore[no-any-return]

    def values_of(self, keys: ArrayLike) -> Longs:
        _get_all(self, values := np.array(keys, np.int64))
        return values

    def items(self) -> Longs:
        """Returns a row for each key and its value, in the order of the keys."""
        held: Longs = self.places[self.places[:, _KEY] != 0]
        return held[np.argsort(held[:, _KEY])]

    @inlined
    def has_room_for(self, more: int) -> bool:
        return 2 * (self.count + more) <= len(self.places)

    @inlined
    def _home(self, key: int) -> int:
        return int(np.int64((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)))

    @inlined
    def _place(self, key: int) -> int:
        """Returns where the key is, or else where it would go."""
        last = len(self.places) - 1
        place = self._home(key) & last
        while self.places[place, _KEY] != key and self.places[place, _KEY] != 0:
            place = (place + 1) & last
        return place

    @inlined
    def get(self, key: int) -> int:
        place = self._place(key)
        return int(self.places[place, _VALUE]) if self.places[place, _KEY] else NOT_FOUND

    @inlined
    def put(self, key: int, value: int) -> None:
        place = self._place(key)
        self.count += self.places[place, _KEY] == 0
        self.places[place, _KEY], self.places[place, _VALUE] = key, value

    @inlined
    def remove(self, key: int) -> None:
        """The key must be there. Those that were pushed past it move back (Knuth's Algorithm R)."""
        places, last = self.places, len(self.places) - 1
        gap = self._place(key)
        place = (gap + 1) & last
        while places[place, _KEY]:
            if (place - self._home(places[place, _KEY])) & last >= (place - gap) & last:
                places[gap, _KEY], places[gap, _VALUE] = places[place, _KEY], places[place, _VALUE]
                gap = place
            place = (place + 1) & last
        places[gap, _KEY] = 0
        self.count -= 1


def _places_for(keys: int) -> int:
    return 2 << keys.bit_length()


@entry
def _put_all(table: IntMap, keys: Longs, values: Longs) -> None:
    for at in range(len(keys)):
        table.put(keys[at], values[at])


@entry
def _get_all(table: IntMap, keys: Longs) -> None:
    for at in range(len(keys)):
        keys[at] = table.get(keys[at])

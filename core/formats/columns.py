"""This module takes nested documents apart a field at a time, for all the documents at once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import chain, compress, repeat
from operator import iadd
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from awoe.core.records.batch import Rows, filled, objects

Mask = NDArray[np.bool_]
ABSENT = float("nan")  # This is a missing value like any other, and its identity tells it from a null.


def is_container(kind: type) -> bool:
    return kind is dict or kind is list or issubclass(kind, Struct)


def bool_array(truths: Iterable[bool]) -> Mask:
    return np.frombuffer(bytearray(truths), np.bool_)


def are(values: Collection[Any], one: object) -> Mask:
    """Says which values are that very object. NumPy compares their addresses all at once."""
    return np.asarray(np.frombuffer(objects(values).tobytes(), np.uintp) == id(one))


def is_given(values: Collection[Any]) -> Mask:
    return ~are(values, None)


class Column:
    """A column holds the values that some rows have at one place. An object is a dict or a struct."""

    def __init__(self, rows: Rows, values: Sequence[Any], kinds: set[type] | None = None) -> None:
        self.rows, self.values = rows, values
        self.kinds = set(map(type, values)) if kinds is None else kinds
        self._children: dict[str, Column] = {}

    def where(self, is_kept: Mask, kinds: set[type] | None = None) -> "Column":
        if is_kept.all():
            return self
        return Column(self.rows[is_kept], list(compress(self.values, is_kept.tobytes())), kinds)

    def places(self, count: int) -> Rows | slice:
        """Returns what picks its rows among so many. A slice is much quicker."""
        return slice(None) if len(self.rows) == count else self.rows

    def is_present(self) -> Mask:
        if float not in self.kinds:
            return filled(len(self.rows), True, np.bool_)
        return ~are(self.values, ABSENT)

    def divide(self) -> tuple["Column", list["Column"]]:
        """Returns the plain values, and a column for each type of container."""
        kinds = list(filter(is_container, self.kinds))
        if not kinds or len(self.kinds) == 1:
            return (NOTHING, [self]) if kinds else (self, [])
        types = list(map(type, self.values))
        masks = [are(types, kind) for kind in kinds]
        plain = self.where(~np.any(masks, axis=0), self.kinds.difference(kinds))
        return plain, [self.where(mask, {kind}) for mask, kind in zip(masks, kinds, strict=True)]

    @cached_property
    def keys(self) -> Collection[str]:
        """Returns the keys that any of these containers has. All are of one type, and lists have none."""
        (kind,) = self.kinds
        return () if kind is list else set().union(*self.values) if kind is dict else _keys_of(kind)

    def child(self, key: str) -> "Column":
        """Returns the values under this key. The containers must be of one type."""
        if key not in self._children:
            self._children[key] = self._pick(key)
        return self._children[key]

    def _pick(self, key: str) -> "Column":
        (kind,) = self.kinds
        if kind is dict:
            return Column(self.rows, list(map(dict.get, self.values, repeat(key), repeat(ABSENT))))
        if kind is list:
            if not (key.isdecimal() and str(index := int(key)) == key):
                return NOTHING
            return Column(self.rows, [one[index] if index < len(one) else ABSENT for one in self.values])
        keys = _keys_of(kind)
        return Column(self.rows, self._cells[keys.index(key) :: len(keys)]) if key in keys else NOTHING

    @cached_property
    def _cells(self) -> list[Any]:
        """Returns all the structs' values in one list, which is quicker to slice than they are to ask."""
        return reduce(iadd, map(astuple, self.values), [])

    def children(self) -> Iterator[tuple[str, "Column"]]:
        """Yields the fields in order of key, so that a row's first fault is the same in any batch."""
        (kind,) = self.kinds
        if issubclass(kind, Struct):
            return ((key, self.child(key)) for key in sorted(self.keys))
        if len(self.rows) == 1:
            (only,) = self.values
            items = sorted(only.items()) if kind is dict else enumerate(only)
            return ((str(key), Column(self.rows, [one])) for key, one in items)
        if kind is list and len(set(map(len, self.values))) == 1:
            columns = zip(*self.values, strict=True)
            return ((str(at), Column(self.rows, one)) for at, one in enumerate(columns))
        keys = self.keys
        if keys and len(keys) * len(self.rows) <= 8 * sum(map(len, self.values)):
            return ((key, self.child(key)) for key in sorted(keys))
        sparse: dict[Any, dict[int, Any]] = defaultdict(dict)
        for row, container in zip(self.rows.tolist(), self.values, strict=True):
            for key, value in items_of(container):
                sparse[key][row] = value
        return ((str(key), Column(np.array([*one]), [*one.values()])) for key, one in sorted(sparse.items()))

    def sizes(self) -> NDArray[np.int64]:
        if issubclass(next(iter(self.kinds)), Struct):
            return np.asarray(np.sum([one.is_present() for _, one in self.children()], axis=0), np.int64)
        return np.fromiter(map(len, self.values), np.int64, len(self.rows))

    def fill(self, dense: NDArray[np.object_]) -> None:
        dense[self.rows] = objects(self.values)


NOTHING = Column(np.zeros(0, np.int64), [], set())


def find(containers: list[Column], name: str) -> Iterator[Column]:
    """Yields what may stand under this dotted name. If a row has several, the first non-null one counts."""
    for column in containers:
        yield column.child(name)
        for dot in _dots_in(name):
            yield from find(column.child(name[:dot]).divide()[1], name[dot + 1 :])


def find_variants(containers: list[Column], name: str, prefix: str = "") -> Iterator[tuple[str, Column]]:
    """Works like `find` in any letter case, and gives each column's name as the documents spell it."""
    folded = name.casefold()
    for column in containers:
        keys = [name.partition(".")[0]] if list in column.kinds else column.keys
        for key in _known_starts(keys, folded) if isinstance(keys, tuple) else _starts(keys, folded):
            if key.casefold() == folded:
                yield prefix + key, column.child(key)
            else:
                rest = folded[len(key.casefold()) + 1 :]
                yield from find_variants(column.child(key).divide()[1], rest, f"{prefix}{key}.")


@lru_cache(256)
def _dots_in(name: str) -> list[int]:
    return [at for at, letter in enumerate(name) if letter == "."]


def _starts(keys: Collection[str], folded: str) -> list[str]:
    """Returns the keys with which this dotted name begins, in any letter case."""
    return sorted(key for key in keys if f"{folded}.".startswith(key.casefold() + "."))


_known_starts = lru_cache(256)(_starts)  # A struct's keys are few, and recur.


def is_deeper(values: Iterable[Any], levels: int) -> bool:
    """Says whether any of the values has more levels of containers than this."""
    for _ in range(levels + 1):
        values = list(values)
        if not (kinds := set(filter(is_container, set(map(type, values))))):
            return False
        values = chain.from_iterable(map(_values, [one for one in values if type(one) in kinds]))
    return True


def _values(container: Any) -> Iterable[Any]:
    if isinstance(container, Struct):
        return astuple(container)
    return container.values() if type(container) is dict else container


def items_of(container: Any) -> Iterable[tuple[Any, Any]]:
    return container.items() if type(container) is dict else enumerate(container)


def _keys_of(struct: Any) -> tuple[str, ...]:
    return tuple(struct.__struct_encode_fields__)

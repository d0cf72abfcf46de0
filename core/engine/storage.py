"""Lengthens, counts, saves and restores a model's arrays as a whole."""

import functools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from awoe.core.checks import check_state, fill, require
from awoe.core.compiled.lanes import padded
from awoe.core.compiled.state import Array, Scalar, Sizes, State
from awoe.core.learners.base import Learner

_Terms = frozenset[tuple[tuple[int, ...], int]]  # A term is some growing axes, and the bytes of each cell.


class Storage:
    """The axes that grow are the row's, and those that any part declares in `State.lengths`."""

    def __init__(self, learner: Learner, *others: State) -> None:
        self._learner, self._roots = learner, (learner, *others)
        parts = [part for root in self._roots for _, part in root.walk()]
        self._declaring = [part for part in parts if type(part).lengths is not State.lengths]
        self._tables = [part.words_as["i"] for part in parts]
        growing = self.contents()
        self._capacities: dict[str, int] = {}
        self._arrays: dict[str, list[tuple[State, str, int]]] = {}  # It lists the arrays that have each axis.
        # The model's size is a polynomial in the lengths of the growing axes.
        self._growing, terms = list(growing), Counter[tuple[int, ...]]()
        for part in parts:
            for field in part.fields.values():
                if isinstance(field, Array):
                    shape = list(zip(field.axes, getattr(part, field.name).shape, strict=True))
                    for at, axis in enumerate(field.axes):
                        if isinstance(axis, str):
                            self._arrays.setdefault(axis, []).append((part, field.name, at))
                    if field.saved:
                        fixed = math.prod(size for axis, size in shape if axis not in growing)
                        axes = tuple(self._growing.index(axis) for axis in field.axes if axis in growing)
                        terms[axes] += fixed * field.dtype.itemsize
        self._terms = _shared(frozenset(terms.items()))
        self.most_bytes = 0  # With one more slot, it stays within this until it must be priced again.
        self.reserve(growing)

    def lengths(self, **added: int) -> dict[str, int]:
        """Returns each growing axis's length, with so many more of the row's. Parts that share one add up."""
        schema = {axis: size + added.get(axis, 0) for axis, size in self._learner.row.schema().items()}
        lengths = dict(schema)
        for part in self._declaring:
            for axis, size in part.lengths(schema).items():
                lengths[axis] = lengths.get(axis, 0) + size
        return lengths

    def contents(self, **added: int) -> dict[str, int]:
        contents = self.lengths(**added)
        for part in self._declaring:
            for axis, size in part.gaps().items():
                contents[axis] -= size
        return contents

    def bytes_of(self, contents: Mapping[Any, int]) -> int:
        return _polynomial(self._terms, tuple(map(contents.__getitem__, self._growing)))

    def price(self) -> None:
        """Lets the learner work out how many bytes each thing costs that it adds in compiled code."""
        contents = self.contents()
        self._learner.price(lambda changed: self.bytes_of({**contents, **changed}))
        fullest = {axis: max(size, self._capacity(axis)) for axis, size in contents.items()}
        self.most_bytes = self.bytes_of(fullest | {"slots": contents["slots"] + 1})

    def recount(self) -> None:
        """It must be called after arrays were replaced from outside."""
        self._capacities.clear()

    def capacities(self) -> dict[str, int]:
        """Returns the capacity of each axis that grows."""
        return {axis: self._capacity(axis) for axis in self.lengths()}

    def _capacity(self, axis: str) -> int:
        if axis not in self._capacities:
            lengths = (getattr(part, name).shape[at] for part, name, at in self._arrays.get(axis, ()))
            self._capacities[axis] = min(lengths, default=0)
        return self._capacities[axis]

    def reserve(self, needed: Sizes) -> None:
        """Axes grow by a share of their length, so that copying costs a constant for each element added."""
        old = self._capacity
        new = {
            axis: padded(max(size, old(axis) * 5 // 4)) for axis, size in needed.items() if size > old(axis)
        }
        for part in {part for axis in new for part, _, _ in self._arrays.get(axis, ())}:
            part.grow(new)
        self._capacities |= new

    def make_room(self, max_bytes: int) -> None:
        counted, spare_bytes = b"", 0
        for part in self._declaring:
            if type(part).make_room is not State.make_room:
                # Counting the bytes is slow, and they follow from the tables.
                if counted != (tables := b"".join(self._tables)):
                    counted, spare_bytes = tables, max_bytes - self.bytes_of(self.contents())
                self.reserve(part.make_room(spare_bytes))

    def _views(self) -> dict[str, NDArray[Any]]:
        lengths = self.lengths()
        return {name: view for root in self._roots for name, view in root.views(lengths).items()}

    def check(self, start: str) -> None:
        for root in self._roots:
            check_state(root, self.lengths(), start)

    def export(self) -> dict[str, NDArray[Any]]:
        views = self._views()
        compacted = self._learner.compacted(views)
        return {name: compacted[name] if name in compacted else view.copy() for name, view in views.items()}

    def restore(self, arrays: Mapping[str, NDArray[Any]], has_spare: bool = False) -> None:
        """Fills a new model of the same settings. Scalars come first, since they tell the lengths."""
        for prefix, part in self._learner.walk():
            for field in part.fields.values():
                if isinstance(field, Scalar) and field.saved and arrays[f"{prefix}{field.saved}"].size == 1:
                    setattr(part, field.name, arrays[f"{prefix}{field.saved}"].item())
        lengths = self.lengths()
        if not has_spare:
            self._require_shapes(arrays, lengths)
        self.reserve(lengths)
        for name, view in self._views().items():
            fill(view, arrays[name][tuple(map(slice, view.shape))] if has_spare else arrays[name], name)
        self._learner.row.index_slots()

    def _require_shapes(self, arrays: Mapping[str, NDArray[Any]], lengths: Sizes) -> None:
        """It comes before any allocation, so that a wrong length cannot ask for more than was stored."""
        for prefix, part in self._learner.walk():
            for field in part.fields.values():
                if isinstance(field, Array) and field.saved:
                    name = ".".join([f"{prefix}{field.saved}", *(field.dtype.names or ())[:1]])
                    shape = field.shape(lengths, getattr(part, field.name).shape)
                    require(arrays[name].shape == shape, f"{name} has another shape")


@functools.lru_cache(64)
def _shared(terms: _Terms) -> _Terms:
    """Returns one object for all models of a kind, which compares equal at once."""
    return terms


@functools.lru_cache(4_096)
def _polynomial(terms: _Terms, lengths: tuple[int, ...]) -> int:
    """The result is cached, since young models are much alike."""
    return sum(size * math.prod(map(lengths.__getitem__, axes)) for axes, size in terms)

"""States are objects that Python sizes and saves, and that kernels use by attribute and method.

A `State` declares its fields once. Its arrays have named axes, from which growing, freeing, saving and
counting memory all follow. A kernel receives one pointer, to a table of the scalars and of the arrays'
addresses and shapes.
"""

import functools
import math
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NoReturn

import numpy as np
from numba.mviewbuf import memoryview_get_buffer
from numpy.typing import DTypeLike, NDArray

from awoe.core.compiled import state_type
from awoe.core.compiled.kept import Kept, Mask

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Records = NDArray[Any]
Sizes = Mapping[str, int]

CACHE_LINE_BYTES, WORD_BYTES = 64, 8
# It gives an array's address in a tenth of the time that `ctypes.data` takes. True admits a read-only one.
_start_of: Callable[[NDArray[Any], bool], int] = memoryview_get_buffer


class Field:
    words = 1  # It takes this many words of the table.
    offset = 0
    # Its name in a stored model, which outlives any renaming of the attribute; True for the attribute's own.
    saved: str | bool = False  # It is False for settings, scratch space and what can be derived.
    holds = ""  # The axis whose places its values number, such as "classes" for labels.

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        if self.saved is True:
            self.saved = name


class Scalar(Field):
    def __init__(self, dtype: DTypeLike, saved: str | bool, holds: str = "") -> None:
        self.dtype, self.saved, self.holds = np.dtype(dtype), saved, holds
        self.code = self.dtype.kind

    def __get__(self, state: "State | None", owner: type) -> Any:
        return self if state is None else state.words_as[self.code][self.offset]

    def __set__(self, state: "State", value: float) -> None:
        state.words_as[self.code][self.offset] = value


class Array(Field):
    def __init__(
        self, dtype: DTypeLike, axes: tuple[str | int, ...], fill: Any, saved: str | bool, holds: str = ""
    ) -> None:
        self.dtype, self.axes, self.fill, self.saved = np.dtype(dtype), axes, fill, saved
        self.words, self.holds = 1 + len(axes), holds
        self.least_shape = tuple(axis if isinstance(axis, int) else 0 for axis in axes)
        self._pack = struct.Struct(f"{self.words}q").pack_into

    def __set__(self, state: "State", values: NDArray[Any]) -> None:
        state.__dict__[self.name] = values
        self._pack(state.words_as["i"], WORD_BYTES * self.offset, _start_of(values, True), *values.shape)

    def point_at(self, values: NDArray[Any], table: Longs) -> None:
        self._pack(table.data, WORD_BYTES * self.offset, _start_of(values, True), *values.shape)

    def allocate(self, shape: tuple[int, ...]) -> NDArray[Any]:
        if 0 in shape:
            return np.empty(shape, self.dtype)
        memory = np.zeros(math.prod(shape) * self.dtype.itemsize + CACHE_LINE_BYTES, np.uint8)
        values: NDArray[Any] = np.ndarray(
            shape, self.dtype, memory, -_start_of(memory, True) % CACHE_LINE_BYTES
        )
        if self.fill is not None:
            values[...] = self.fill
        return values

    def shape(self, sizes: Sizes, otherwise: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sizes.get(str(axis), size) for axis, size in zip(self.axes, otherwise, strict=True))


class Part(Field):
    def __init__(self, kind: "type[State]", saved: str | bool) -> None:
        self.kind, self.saved = kind, saved

    def __set__(self, state: "State", part: "State") -> None:
        state.__dict__[self.name] = part
        state.words_as["i"][self.offset] = part.address


def integer(saved: str | bool = True, holds: str = "") -> Any:
    return Scalar(np.int64, saved, holds)


def real(saved: str | bool = True) -> Any:
    return Scalar(np.float64, saved)


def array(
    dtype: DTypeLike, *axes: str | int, fill: Any = None, saved: str | bool = True, holds: str = ""
) -> Any:
    return Array(dtype, axes, fill, saved, holds)


def scratch(dtype: DTypeLike, *axes: str | int, fill: Any = None) -> Any:
    """Declares an array whose contents matter only within one record."""
    return Array(dtype, axes, fill, saved=False)


def part(kind: "type[State]", saved: str | bool = True) -> Any:
    """Declares a state that this one owns. Its stored name, unless empty, goes before those of its fields."""
    return Part(kind, saved)


def link(kind: "type[State]") -> Any:
    """Declares a state that another owns."""
    return Part(kind, saved=False)


def _corner(shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(map(slice, shape))


@functools.lru_cache(256)
def _first_shapes(kind: "type[State]", *sizes: tuple[str, int]) -> list[tuple[Array, tuple[int, ...]]]:
    """Returns the arrays that a new state cannot share with others, each with its shape."""
    given = dict(sizes)
    return [
        (field, field.shape(given, field.least_shape))
        for field in kind.fields.values()
        if isinstance(field, Array) and not (0 in field.least_shape and given.keys().isdisjoint(field.axes))
    ]


class State:
    fields: ClassVar[dict[str, Any]] = {}
    words: ClassVar[int] = 0
    _numba_type_: ClassVar[Any]
    # Each batch makes several states, so they start from a copy of this table, and share these arrays.
    _blank_table: ClassVar[Longs]
    _empty_arrays: ClassVar[dict[str, NDArray[Any]]]

    def __init_subclass__(cls) -> None:
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        for field in own.values():
            field.offset = cls.words
            cls.words += field.words
        cls.fields = cls.fields | own
        cls._numba_type_ = state_type.register(cls)
        cls._blank_table, cls._empty_arrays = np.zeros(cls.words, np.int64), {}
        for name, field in cls.fields.items():
            if isinstance(field, Array) and 0 in field.least_shape:
                cls._empty_arrays[name] = field.allocate(field.least_shape)
                field.point_at(cls._empty_arrays[name], cls._blank_table)

    def __init__(self, **sizes: int) -> None:
        """Axes that are not given start empty."""
        self.table = self._blank_table.copy()
        vars(self).update(self._empty_arrays)
        # Python reads and writes a memory view several times faster than an array.
        self.words_as: dict[str, Any] = {"i": self.table.data, "f": self.table.view(np.float64).data}
        self.address = _start_of(self.table, True)
        for field, shape in _first_shapes(type(self), *sizes.items()):  # type: ignore[arg-type]
            field.__set__(self, field.allocate(shape))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a copy would point at the original's arrays: use export and restore")

    def parts(self) -> "Iterator[tuple[str, State]]":
        for name, field in self.fields.items():
            if isinstance(field, Part) and field.saved is not False:
                yield str(field.saved), getattr(self, name)

    def walk(self, prefix: str = "") -> "Iterator[tuple[str, State]]":
        """This state and all that it owns, each with what goes before its fields' stored names."""
        yield prefix, self
        for name, part in self.parts():
            yield from part.walk(f"{prefix}{name}." if name else prefix)

    def lengths(self, schema: Sizes) -> Sizes:
        """Declares axes that grow. Their lengths follow from the row's, in `schema`, and saved scalars."""
        return {}

    def gaps(self) -> Sizes:
        """Returns how much of those lengths is free, and so not counted as memory."""
        return {}

    def make_room(self, spare_bytes: int) -> Sizes:
        """Returns the capacities that it wants. All that declare axes are asked when any lacks room.

        Here it may lengthen its axes, if its saved state calls for that: when the call comes is not saved.
        """
        return {}

    def grow(self, capacities: Sizes) -> None:
        """Lengthens these axes in this state's own arrays, and keeps the contents."""
        for name, field in self.fields.items():
            if isinstance(field, Array) and not capacities.keys().isdisjoint(field.axes):
                old = getattr(self, name)
                new = field.allocate(tuple(map(max, field.shape(capacities, old.shape), old.shape)))
                if old.size:
                    new[_corner(old.shape)] = old
                setattr(self, name, new)

    def check(self) -> None:
        """Refuses saved fields that disagree in a way that could crash or hang. `core/checks.py` calls it."""

    def kept_axes(self, kept: Kept) -> Mapping[str, Mask]:
        """Says what stays of the axes that this state numbers itself, when columns or classes go."""
        return {}

    def free(self, kept: Kept) -> None:
        """Drops from this state's own saved fields whatever belongs to the places that are not kept."""
        self.select_places({axis: np.flatnonzero(mask) for axis, mask in kept.items()})
        for name, field in self.fields.items():
            if field.holds in kept:
                numbers = kept.renumbered(field.holds, getattr(self, name))
                setattr(self, name, numbers.astype(field.dtype) if numbers.ndim else int(numbers))

    def select_places(self, places: Mapping[str, Longs]) -> None:
        """Moves these places to the front of each axis, and blanks the rest. A place of -1 is blank too."""
        for name, field in self.fields.items():
            for at, axis in enumerate(
                map(str, field.axes) if isinstance(field, Array) and field.saved else ()
            ):
                if axis in places and (old := getattr(self, name)).size:
                    new, is_known = field.allocate(old.shape), places[axis] >= 0
                    chosen = old.swapaxes(0, at)[places[axis][is_known]]
                    new.swapaxes(0, at)[np.flatnonzero(is_known)] = chosen
                    setattr(self, name, new)

    def views(self, used: Sizes) -> dict[str, NDArray[Any]]:
        """Returns what is saved, by name and without spare room. Writing to a view writes to the state."""
        views = {}
        for prefix, owner in self.walk():
            for field in owner.fields.values():
                name = f"{prefix}{field.saved}"
                if isinstance(field, Scalar) and field.saved:
                    views[name] = owner.table.view(field.dtype)[field.offset : field.offset + 1]
                elif isinstance(field, Array) and field.saved:
                    values = getattr(owner, field.name)
                    values = values[_corner(field.shape(used, values.shape))]
                    columns = {f"{name}.{column}": values[column] for column in field.dtype.names or ()}
                    views |= columns or {name: values}
        return views

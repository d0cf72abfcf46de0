"""Says which values a state may hold, and checks a state that came from a file.

Kernels check no index, so a wrong number in a model file could crash or hang the process. Each saved integer
field therefore has its range in its annotation, and so has each float that a kernel uses as an index:

    labels: Count = integer("labels")
    columns: Annotated[Ints, Index("columns")] = array(np.int32, "texts")

A record array has one range, or a dict with one for each member. A field that `holds` an axis indexes it.
Whatever depends on other fields belongs in the state's `check` method.
"""

import functools
import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from awoe.core.compiled.state import Array, Scalar, Sizes, State
from awoe.core.errors import UserError

_NO_SIZES: Sizes = {}


class Damaged(UserError):
    """A saved model holds what no run could have left."""


@dataclass(frozen=True)
class Range:
    """Both ends are included, and NaN is outside. A name stands for the length of that axis."""

    least: float
    most: float | str

    def ends(self, sizes: Sizes) -> tuple[float, float]:
        return self.least, sizes[self.most] if isinstance(self.most, str) else self.most

    def covers(self, values: ArrayLike, sizes: Sizes = _NO_SIZES) -> bool:
        (least, most), values = self.ends(sizes), np.asarray(values)
        return not values.size or bool(least <= values.min().item() and values.max().item() <= most)


class Index(Range):
    """This is a place on an axis. A blank 0 is allowed while the axis is empty."""

    def __init__(self, axis: str | int, least: int = 0) -> None:
        super().__init__(least, axis)

    def ends(self, sizes: Sizes) -> tuple[float, float]:
        return self.least, max(super().ends(sizes)[1] - 1, 0)


MOST_COUNT = 1 << 53  # No stream counts so far, and sums of such counts cannot overflow.
COUNT, FLAG, ANY = Range(0, MOST_COUNT), Range(0, 1), Range(-np.inf, np.inf)
AMOUNT = Range(0, 1e200)  # A sum of such floats stays finite.

T = TypeVar("T")
Count = Annotated[int, COUNT]
Positive = Annotated[int, Range(1, MOST_COUNT)]
Signed = Annotated[int, Range(-(1 << 61), 1 << 61)]
Flag = Annotated[int, FLAG]
Counts = Annotated[T, COUNT]
SmallCounts = Annotated[T, Range(0, 1 << 30)]  # These have 32 bits, and must not overflow as they go on.
Flags = Annotated[T, FLAG]
Amounts = Annotated[T, AMOUNT]
AnyValue = Annotated[T, ANY]  # Every value is safe, as with a hash.
Checked = Annotated[T, ANY]  # A `check` method says which values are safe.


def require(is_sound: object, fault: str) -> None:
    if not is_sound:
        raise Damaged(fault)


def fill(view: NDArray[Any], values: NDArray[Any], name: str) -> None:
    """Copies a stored array, which must not be broadcast."""
    require(values.shape == view.shape, f"{name} has another shape")
    view[...] = values


def check_state(root: State, sizes: Sizes = _NO_SIZES, start: str = "") -> None:
    """Checks a state and all that it owns. `sizes` has the axes' lengths, and `start` goes before names."""
    states = list(root.walk(start))
    for prefix, state in states:
        for field, member, allowed in ranges_of(type(state)):  # type: ignore[arg-type]
            values = getattr(state, field.name)
            if (
                allowed
                and allowed is not ANY
                and not allowed.covers(values[member] if member else values, sizes)
            ):
                raise Damaged(f"{prefix}{field.saved}{member and '.'}{member} is out of range")
    for _, state in states:
        state.check()


@functools.cache
def ranges_of(kind: type[State]) -> list[tuple[Scalar | Array, str, Range | None]]:
    """Lists the saved fields, each member of a record array apart, with their ranges."""
    annotations: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        annotations |= inspect.get_annotations(base)
    fields = (one for one in kind.fields.values() if isinstance(one, Scalar | Array) and one.saved)
    return [(field, *one) for field in fields for one in _ranges_in(field, annotations.get(field.name))]


def _ranges_in(field: Scalar | Array, annotation: Any) -> Iterator[tuple[str, Range | None]]:
    (declared,) = getattr(annotation, "__metadata__", [Index(field.holds) if field.holds else None])
    for member in field.dtype.names or [""]:
        yield member, declared.get(member) if isinstance(declared, Mapping) else declared

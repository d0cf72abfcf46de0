"""Lets kernels handle four floats at once.

The compiler may not reorder a sum of floats, so it cannot vectorise one. Here the order is written out, which
gives vector instructions and the same bits on every CPU. Arithmetic and comparisons mix `Lanes` with numbers.

A long chain of steps, such as a logarithm, mostly waits for itself. So `pair` makes eight lanes, which take
little longer than four. They can be loaded, stored and used lane by lane, and must be split for the rest.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.core.typing import templates
from numpy.typing import NDArray

from awoe.core.compiled.arrays import pointer_to

WIDTH = 4
Function = TypeVar("Function", bound=Callable[..., Any])

Lanes = Any  # These are four floats.
Mask = Any  # These are the four booleans of a comparison.

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, name: str, element: Any, width: int) -> None:
        super().__init__(f"{name}{width}")
        self.width, self.vector = width, ir.VectorType(element, width)


class _LanesType(_Vector):
    def __init__(self, width: int) -> None:
        super().__init__("lanes", ir.DoubleType(), width)


class _MaskType(_Vector):
    def __init__(self, width: int) -> None:
        super().__init__("mask", ir.IntType(1), width)


_lanes = _LanesType(WIDTH)
for _type in (_LanesType, _MaskType):
    extending.register_model(_type)(
        lambda manager, kind: extending.models.PrimitiveModel(manager, kind, kind.vector)
    )


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def _width_of(kinds: Any) -> int:
    return max((kind.width for kind in kinds if isinstance(kind, _Vector)), default=WIDTH)


def _spread(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Repeats each number in as many lanes as the other values have."""
    width = _width_of(kinds)

    def repeated(number: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), number, _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, width)(None))

    return [
        repeated(context.cast(builder, value, kind, types.float64))
        if isinstance(kind, types.Number)
        else value
        for kind, value in zip(kinds, values, strict=True)
    ]


def _declare(function: Any, result: Callable[..., Any]) -> None:
    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            kind = result(*arguments)
            return None if kind is None else kind(*map(types.unliteral, arguments))

    templates.infer_global(function, types.Function(Template))


def _operator(function: Any, own: Any, result: Any, emit: Callable[..., Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_spread(context, builder, signature.args, arguments))

    _declare(function, lambda *kinds: result(_width_of(kinds)) if own in map(type, kinds) else None)
    for kinds in ((own, own), (own, types.Number), (types.Number, own)):
        extending.lower_builtin(function, *kinds)(lower)


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (_name, f"i{_name}"):
        _operator(getattr(operator, _function), _LanesType, _LanesType, getattr(ir.IRBuilder, _emit))
for _name, _sign in (("lt", "<"), ("le", "<="), ("eq", "=="), ("ge", ">="), ("gt", ">")):
    _operator(
        getattr(operator, _name),
        _LanesType,
        _MaskType,
        lambda b, x, y, sign=_sign: b.fcmp_ordered(sign, x, y),
    )
_operator(operator.and_, _MaskType, _MaskType, ir.IRBuilder.and_)
_operator(operator.or_, _MaskType, _MaskType, ir.IRBuilder.or_)


def _native(result: Any, emit: Callable[..., Any], spread: bool = True) -> Callable[[Function], Function]:
    """Gives a declaration its machine code: `emit` takes the IR builder and the arguments.

    A `result` that is a class has as many lanes as the arguments.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not spread:
            return emit(context, builder, signature.args, arguments)
        return emit(builder, *_spread(context, builder, signature.args, arguments))

    def define(function: Function) -> Function:
        _declare(function, lambda *kinds: result(_width_of(kinds)) if isinstance(result, type) else result)
        extending.lower_builtin(function, types.VarArg(types.Any))(lower)
        return function

    return define


def _element(context: Any, builder: Any, kinds: Any, arguments: Any, width: int) -> Any:
    """Returns a pointer to so many elements. The arguments are an array and an index."""
    index = [context.cast(builder, arguments[at], kinds[at], types.intp) for at in range(1, len(kinds))]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(width - 1))]
        pointer_to(context, builder, kinds[0], arguments[0], last)
    return pointer_to(context, builder, kinds[0], arguments[0], index)


def _load(context: Any, builder: Any, kinds: Any, arguments: Any, like: _Vector = _lanes) -> Any:
    pointer = _element(context, builder, kinds, arguments, like.width)
    return builder.load(builder.bitcast(pointer, like.vector.as_pointer()), align=8)


def _load_like(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    return _load(context, builder, kinds[1:], arguments[1:], kinds[0])


def _store(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    (value,) = _spread(context, builder, kinds[:1], arguments[:1])
    pointer = _element(context, builder, kinds[1:], arguments[1:], value.type.count)
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=8)
    return context.get_dummy_value()


def _four(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    vector = _FLOATS(None)
    for lane, (kind, value) in enumerate(zip(kinds, arguments, strict=True)):
        vector = builder.insert_element(
            vector, context.cast(builder, value, kind, types.float64), _INDEX(lane)
        )
    return vector


def _across(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        a, b, c, d = (builder.extract_element(value, _INDEX(lane)) for lane in range(WIDTH))
        return combine(builder, combine(builder, a, c), combine(builder, b, d))

    return emit


def _choose(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    options = (context.cast(builder, arguments[at], kinds[at], types.int64) for at in (1, 2))
    chosen = builder.select(arguments[0], *options)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


def _any(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))


def _on_bits(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` also takes the type of the bits, which makes a constant of a number."""

    def lower(builder: Any, value: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), value.type.count)
        return builder.bitcast(emit(builder, builder.bitcast(value, words), words), value.type)

    return lower


def _picking(first: int, count: int) -> Callable[..., Any]:
    places = ir.VectorType(_INDEX, count)(list(range(first, first + count)))
    return lambda builder, *values: builder.shuffle_vector(values[0], values[-1], places)


def _prefetch(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    address = builder.bitcast(_element(context, builder, kinds, arguments, 1), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
    to_read, into_every_cache, as_data = map(_INDEX, (0, 3, 1))
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, to_read, into_every_cache, as_data])
    return context.get_dummy_value()


def _sqrt(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), [value]
    )


@_native(_lanes, _load, spread=False)
def load(values: NDArray[Any], *index: int) -> Lanes:
    """Returns the four floats from `values[index]` on."""


@_native(_LanesType, _load_like, spread=False)
def load_like(like: Lanes, values: NDArray[Any], *index: int) -> Lanes:
    """Returns as many floats as `like` has, from `values[index]` on."""


@_native(types.none, _store, spread=False)
def store(value: Lanes, values: NDArray[Any], *index: int) -> None:
    """Writes the lanes from `values[index]` on."""


@_native(types.none, _prefetch, spread=False)
def prefetch(values: NDArray[Any], *index: int) -> None:
    """Has the processor fetch an element that will soon be needed, without waiting for it."""


@_native(_LanesType(2 * WIDTH), _picking(0, 2 * WIDTH))
def pair(first: Lanes, second: Lanes) -> Lanes:
    """Returns eight lanes."""


@_native(_LanesType(2 * WIDTH), _picking(0, 2 * WIDTH))
def twice(value: Lanes) -> Lanes:
    """Returns the pair of these lanes with themselves."""


@_native(_lanes, _picking(0, WIDTH))
def first_of(both: Lanes) -> Lanes:
    """Returns the first four lanes of a pair."""


@_native(_lanes, _picking(WIDTH, WIDTH))
def second_of(both: Lanes) -> Lanes:
    """Returns the last four lanes of a pair."""


@_native(_lanes, lambda builder, value: value)
def lanes(value: float) -> Lanes:
    """Returns the same number four times."""


@_native(_lanes, _four, spread=False)
def four(first: float, second: float, third: float, fourth: float) -> Lanes:
    """Returns four numbers side by side."""


@_native(_LanesType, ir.IRBuilder.select)
def where(mask: Mask, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """Chooses lane by lane, as NumPy's does."""


@_native(types.int64, _choose, spread=False)
def choose(is_true: bool, chosen: int, otherwise: int) -> int:
    """Chooses between two integers. An `if` in a loop would compile to a branch, however unforeseeable."""
    raise NotImplementedError


@_native(_LanesType, lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
def least(x: Lanes, y: Lanes) -> Lanes:
    """Returns the smaller, or `y` where either is NaN."""


@_native(_LanesType, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
def greatest(x: Lanes, y: Lanes) -> Lanes:
    """Returns the larger, or `y` where either is NaN."""


@_native(_MaskType, lambda builder, value: builder.fcmp_ordered("ord", value, value))
def is_number(value: Lanes) -> Mask:
    """Says which lanes are not NaN."""


@_native(_lanes, _sqrt)
def sqrt(value: Lanes) -> Lanes:
    """Returns the correctly rounded square roots."""


@_native(types.float64, _across(ir.IRBuilder.fmul))
def product(value: Lanes) -> float:
    """Returns the product of the four."""
    raise NotImplementedError


@_native(types.float64, _across(ir.IRBuilder.fadd))
def total(value: Lanes) -> float:
    """Returns the sum of the four."""
    raise NotImplementedError


@_native(types.float64, lambda builder, value: builder.extract_element(value, _INDEX(0)))
def first_lane(value: Lanes) -> float:
    """Returns the first of the four."""
    raise NotImplementedError


@_native(types.boolean, _any)
def any_of(mask: Mask) -> bool:
    """Says whether any of the four is true."""
    raise NotImplementedError


@_native(_LanesType, _on_bits(lambda builder, bits, words: builder.shl(bits, words(52))))
def low_bits_to_exponent(value: Lanes) -> Lanes:
    """Returns 2 ** (n - 1023), for the float 2 ** 52 + n."""


@_native(_LanesType, _on_bits(lambda b, bits, words: b.or_(b.lshr(bits, words(52)), words(0x433 << 52))))
def exponent_to_low_bits(value: Lanes) -> Lanes:
    """Returns the float 2 ** 52 + n, for a positive value from 2 ** (n - 1023) up to twice that."""

"""Lets kernels handle four floats at once.

The compiler may not reorder a sum of floats, so it cannot vectorise one. Here the order is written out, which
gives vector instructions and the same bits on every CPU. Arithmetic and comparisons mix `Lanes` with numbers.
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
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    pass


class _MaskType(types.Type):
    pass


_lanes, _mask = _LanesType("lanes"), _MaskType("mask")
for _type, _vector in ((_LanesType, _FLOATS), (_MaskType, ir.VectorType(ir.IntType(1), WIDTH))):
    extending.register_model(_type)(
        lambda manager, kind, vector=_vector: extending.models.PrimitiveModel(manager, kind, vector)
    )


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if not isinstance(kind, types.Number):
        return value
    first = builder.insert_element(
        _FLOATS(None), context.cast(builder, value, kind, types.float64), _INDEX(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _declare(function: Any, result: Callable[..., Any]) -> None:
    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            kind = result(*arguments)
            return None if kind is None else kind(*map(types.unliteral, arguments))

    templates.infer_global(function, types.Function(Template))


def _operator(function: Any, operand: Any, result: Any, emit: Callable[..., Any]) -> None:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(_spread(context, builder, *each) for each in zip(signature.args, arguments)))  # noqa: B905

    _declare(function, lambda *kinds: result if operand in kinds else None)
    own = type(operand)
    for kinds in ((own, own), (own, types.Number), (types.Number, own)):
        extending.lower_builtin(function, *kinds)(lower)


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _function in (_name, f"i{_name}"):
        _operator(getattr(operator, _function), _lanes, _lanes, getattr(ir.IRBuilder, _emit))
for _name, _sign in (("lt", "<"), ("le", "<="), ("eq", "=="), ("ge", ">="), ("gt", ">")):
    _operator(getattr(operator, _name), _lanes, _mask, lambda b, x, y, sign=_sign: b.fcmp_ordered(sign, x, y))
_operator(operator.and_, _mask, _mask, ir.IRBuilder.and_)
_operator(operator.or_, _mask, _mask, ir.IRBuilder.or_)


def _native(result: Any, emit: Callable[..., Any], spread: bool = True) -> Callable[[Function], Function]:
    """Gives a declaration its machine code: `emit` takes the IR builder and the arguments."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not spread:
            return emit(context, builder, signature.args, arguments)
        return emit(builder, *(_spread(context, builder, *each) for each in zip(signature.args, arguments)))  # noqa: B905

    def define(function: Function) -> Function:
        _declare(function, lambda *kinds: result)
        extending.lower_builtin(function, types.VarArg(types.Any))(lower)
        return function

    return define


def _address(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    index = [context.cast(builder, arguments[at], kinds[at], types.intp) for at in range(1, len(kinds))]
    if context.enable_boundscheck:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(WIDTH - 1))]
        pointer_to(context, builder, kinds[0], arguments[0], last)
    return builder.bitcast(pointer_to(context, builder, kinds[0], arguments[0], index), _FLOATS.as_pointer())


def _load(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, kinds, arguments), align=8)


def _store(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    value = _spread(context, builder, kinds[0], arguments[0])
    builder.store(value, _address(context, builder, kinds[1:], arguments[1:]), align=8)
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
    return lambda b, *values: b.bitcast(emit(b, *(b.bitcast(value, _BITS) for value in values)), _FLOATS)


def _sqrt(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), [value]
    )


@_native(_lanes, _load, spread=False)
def load(values: NDArray[Any], *index: int) -> Lanes:
    """Returns the four floats from `values[index]` on."""


@_native(types.none, _store, spread=False)
def store(value: Lanes, values: NDArray[Any], *index: int) -> None:
    """Writes four floats from `values[index]` on."""


@_native(_lanes, lambda builder, value: value)
def lanes(value: float) -> Lanes:
    """Returns the same number four times."""


@_native(_lanes, _four, spread=False)
def four(first: float, second: float, third: float, fourth: float) -> Lanes:
    """Returns four numbers side by side."""


@_native(_lanes, ir.IRBuilder.select)
def where(mask: Mask, chosen: Lanes, otherwise: Lanes) -> Lanes:
    """Chooses lane by lane, as NumPy's does."""


@_native(types.int64, _choose, spread=False)
def choose(is_true: bool, chosen: int, otherwise: int) -> int:
    """Chooses between two integers. An `if` in a loop would compile to a branch, however unforeseeable."""
    raise NotImplementedError


@_native(_lanes, lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
def least(x: Lanes, y: Lanes) -> Lanes:
    """Returns the smaller, or `y` where either is NaN."""


@_native(_lanes, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
def greatest(x: Lanes, y: Lanes) -> Lanes:
    """Returns the larger, or `y` where either is NaN."""


@_native(_mask, lambda builder, value: builder.fcmp_ordered("ord", value, value))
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


@_native(types.boolean, _any)
def any_of(mask: Mask) -> bool:
    """Says whether any of the four is true."""
    raise NotImplementedError


@_native(_lanes, _on_bits(lambda builder, bits: builder.shl(bits, _BITS([52] * WIDTH))))
def low_bits_to_exponent(value: Lanes) -> Lanes:
    """Returns 2 ** (n - 1023), for the float 2 ** 52 + n."""


@_native(
    _lanes,
    _on_bits(lambda b, bits: b.or_(b.lshr(bits, _BITS([52] * WIDTH)), _BITS([0x433 << 52] * WIDTH))),
)
def exponent_to_low_bits(value: Lanes) -> Lanes:
    """Returns the float 2 ** 52 + n, for a positive value from 2 ** (n - 1023) up to twice that."""

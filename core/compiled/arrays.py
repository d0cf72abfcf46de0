"""Indexes contiguous arrays in a fraction of the instructions that Numba emits for any view."""

from functools import reduce
from typing import Any

from numba.core import cgutils, types


def _axes(index: Any) -> tuple[Any, ...]:
    return tuple(getattr(index, "types", [index]))


def is_element(kind: Any, index: Any) -> bool:
    """Says whether an index of this type picks one element of an array of that type."""
    is_whole = all(isinstance(axis, types.Integer) for axis in _axes(index))
    return (
        isinstance(kind, types.Array) and kind.layout == "C" and kind.ndim == len(_axes(index)) and is_whole
    )


def array_of(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any], item_bytes: int) -> Any:
    model = context.data_model_manager[kind]
    at, item = model.get_field_position, cgutils.intp_t(item_bytes)
    values = builder.insert_value(model.get_value_type()(None), data, at("data"))
    values, count = builder.insert_value(values, item, at("itemsize")), cgutils.intp_t(1)
    for axis, length in reversed(list(enumerate(shape))):
        values = builder.insert_value(values, length, [at("shape"), axis])
        values = builder.insert_value(values, builder.mul(count, item), [at("strides"), axis])
        count = builder.mul(count, length)
    return builder.insert_value(values, count, at("nitems"))


def _member(context: Any, builder: Any, kind: Any, values: Any, name: str, *within: int) -> Any:
    return builder.extract_value(values, [context.data_model_manager[kind].get_field_position(name), *within])


def pointer_to(context: Any, builder: Any, kind: Any, values: Any, index: list[Any]) -> Any:
    """Each axis moves the pointer in a step of its own, which the neighbouring elements can share."""
    pointer = _member(context, builder, kind, values, "data")
    shape = [
        _member(context, builder, kind, values, "shape", axis) if axis or context.enable_boundscheck else None
        for axis in range(len(index))
    ]
    for axis, at in enumerate(index):
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, at, shape[axis], axis)
        inner = shape[axis + 1 :]
        offset = builder.mul(at, reduce(builder.mul, inner)) if inner else at
        pointer = builder.gep(pointer, [offset], inbounds=True)
    return pointer


def element_at(context: Any, builder: Any, kind: Any, index_kind: Any, values: Any, index: Any) -> Any:
    """Returns an element's pointer. Only a literal may count from the end, as testing for it is slow."""
    index = cgutils.unpack_tuple(builder, index) if isinstance(index_kind, types.BaseTuple) else [index]
    index = [context.cast(builder, *each, types.intp) for each in zip(index, _axes(index_kind), strict=True)]
    for axis, (at, axis_kind) in enumerate(zip(index, _axes(index_kind), strict=True)):
        if isinstance(axis_kind, types.IntegerLiteral):
            from_end = builder.add(at, _member(context, builder, kind, values, "shape", axis))
            index[axis] = builder.select(builder.icmp_signed("<", at, at.type(0)), from_end, at)
    return pointer_to(context, builder, kind, values, index)

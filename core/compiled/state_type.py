"""Teaches Numba to read a `State`'s table and to call its compiled methods."""

import functools
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import extending
from numba.core import cgutils, dispatcher, imputils, types
from numba.core.typing import templates

from awoe.core.compiled.arrays import array_of

AnyState = TypeVar("AnyState")
WORD = ir.IntType(64)
_WHOLE = (types.Integer, types.Boolean)


class StateType(types.Type):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(f"{kind.__module__}.{kind.__qualname__}")


@extending.register_model(StateType)
class _StateModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, state: StateType) -> None:
        super().__init__(manager, state, WORD.as_pointer())


@extending.unbox(StateType)
def _unbox(state: StateType, instance: Any, call: Any) -> Any:
    address = call.pyapi.object_getattr_string(instance, "address")
    table = call.builder.inttoptr(call.pyapi.long_as_longlong(address), WORD.as_pointer())
    call.pyapi.decref(address)
    return extending.NativeValue(table)


def state_at(like: AnyState, address: int) -> AnyState:
    """Gives a kernel the state of the same class as `like` whose table is at `address`."""
    raise NotImplementedError


extending.type_callable(state_at)(lambda context: lambda like, address: like)


@extending.lower_builtin(state_at, StateType, types.int64)
def _state_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.inttoptr(arguments[1], WORD.as_pointer())


def call_at(address: int, *states: Any) -> int:
    """Lets a kernel call the code at `jit.address_of` with states, or with their addresses."""
    raise NotImplementedError


@templates.infer_global(call_at)
class _CallAt(templates.AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return types.int64(*arguments)


@extending.lower_builtin(call_at, types.int64, types.VarArg(types.Any))
def _call_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kinds = [types.CPointer(types.int64)] * (len(arguments) - 1)
    code = builder.inttoptr(
        arguments[0], context.call_conv.get_function_type(types.int64, kinds).as_pointer()
    )
    tables = [
        builder.inttoptr(each, WORD.as_pointer()) if each.type == WORD else each for each in arguments[1:]
    ]
    status, result = context.call_conv.call_function(builder, code, types.int64, kinds, tables)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


def _type_of(field: Any) -> Any:
    if hasattr(field, "kind"):
        return StateType(field.kind)
    element = numba.from_dtype(field.dtype)
    return types.Array(element, len(field.axes), "C") if hasattr(field, "axes") else element


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = StateType

    def generic_resolve(self, state: StateType, name: str) -> Any:  # type: ignore[override]
        if name in state.kind.fields:
            return _type_of(state.kind.fields[name])
        method = getattr(state.kind, name, None)
        if not isinstance(method, dispatcher.Dispatcher):
            return None

        function: Any = types.Dispatcher(cast(Any, method))

        class Method(templates.AbstractTemplate):
            key = (StateType, name)

            def generic(self, arguments: Any, keywords: Any) -> Any:
                # Whatever its integers' width, a method is compiled once.
                kinds = (types.int64 if isinstance(kind, _WHOLE) else kind for kind in arguments)
                signature = function.get_call_type(
                    self.context, (state, *map(types.unliteral, kinds)), keywords
                )
                return signature.as_method()

        return types.BoundFunction(Method, state)


def _word(builder: Any, table: Any, offset: int, element: Any = WORD) -> Any:
    return builder.bitcast(builder.gep(table, [WORD(offset)], inbounds=True), element.as_pointer())


def _fixed_word(builder: Any, table: Any, offset: int, element: Any = WORD) -> Any:
    """Only Python moves arrays, so a kernel may keep their addresses and shapes in registers."""
    value = builder.load(_word(builder, table, offset, element))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@imputils.lower_getattr_generic(StateType)
def _get(context: Any, builder: Any, state: StateType, table: Any, name: str) -> Any:
    field = state.kind.fields[name]
    kind = _type_of(field)
    if isinstance(kind, StateType):
        return _fixed_word(builder, table, field.offset, WORD.as_pointer())
    if not isinstance(kind, types.Array):
        return builder.load(_word(builder, table, field.offset, context.get_value_type(kind)))
    shape = [
        WORD(axis) if isinstance(axis, int) else _fixed_word(builder, table, field.offset + 1 + position)
        for position, axis in enumerate(field.axes)
    ]
    data = _fixed_word(builder, table, field.offset, context.get_data_type(kind.dtype).as_pointer())
    return array_of(context, builder, kind, data, shape, field.dtype.itemsize)


@imputils.lower_setattr_generic(StateType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    field = signature.args[0].kind.fields[name]
    value = context.cast(builder, arguments[1], signature.args[1], _type_of(field))
    builder.store(value, _word(builder, arguments[0], field.offset, value.type))


@functools.cache
def _register_method(name: str) -> None:
    @extending.lower_builtin((StateType, name), StateType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        method = context.get_function(types.Dispatcher(getattr(signature.args[0].kind, name)), signature)
        context.add_linking_libs(method.libs)
        return method(builder, arguments)


def register(kind: type) -> StateType:
    for name, member in vars(kind).items():
        if isinstance(member, dispatcher.Dispatcher):
            _register_method(name)
    return StateType(kind)

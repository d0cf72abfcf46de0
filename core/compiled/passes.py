"""This is Numba's compiler, less the work that kernels do not need, which is over half of its time.

A kernel has no closure, `with`, array expression or reference count, so the passes for those are left out.
"""

import functools
import gc
import operator
from typing import Any, ClassVar

from numba import extending
from numba.core import (
    cgutils,
    compiler,
    compiler_machinery,
    ir,
    lowering,
    typed_passes,
    types,
    untyped_passes,
)
from numba.core.typing import templates
from numba.cpython import builtins

from awoe.core.compiled.arrays import element_at, is_element
from awoe.core.compiled.libraries import Fragment, Whole

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # Compiling makes millions, and most of them last.


def _extreme(is_beyond: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers = cgutils.unpack_tuple(builder, arguments[0])
        return builtins.do_minmax(context, builder, signature.args[0].types, numbers, is_beyond)

    def declare(context: Any, *kinds: Any) -> Any:
        return context.unify_types(*kinds)(types.StarArgTuple.from_types(kinds)), lower

    return extending.intrinsic(declare)


# Numba compiles a function for each use of these, with each pair of types. Here they are instructions.
_INSTRUCTIONS = {"min": _extreme(operator.lt), "max": _extreme(operator.gt), "int": builtins.cast_int}


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _UseInstructions(compiler_machinery.FunctionPass):
    _name = "awoe_use_instructions"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                name = assignment.value
                if isinstance(name, ir.Global) and name.name in _INSTRUCTIONS:
                    name.name, name.value = f"_{name.name}", _INSTRUCTIONS[name.name]
        return True


class _Lowering(lowering.Lower):
    """Takes the types that inference found, where Numba would resolve each operator and index again."""

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        if function is operator.pow:  # A constant exponent becomes products.
            return super().lower_binop(result, expression, function)
        signature = self.fndesc.calltypes[expression]
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        context = self.context.typing_context
        function = context.resolve_value_type(function)
        emit = self.context.get_function(function, _signature_of(context, function, signature.args))
        return self.context.cast(self.builder, emit(self.builder, operands), signature.return_type, result)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._singly_assigned_vars:
            self._blk_local_varmap[name] = value
        else:
            self.builder.store(value, self.getvar(name))

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        return cgutils.alloca_once(self.builder, lltype, name=name)

    def _element(self, values: Any, index: Any) -> Any:
        kinds = self.typeof(values.name), self.typeof(index.name)
        return element_at(
            self.context, self.builder, *kinds, self.loadvar(values.name), self.loadvar(index.name)
        )

    def lower_getitem(self, result: Any, expression: Any, values: Any, index: Any, signature: Any) -> Any:
        if not is_element(kind := self.typeof(values.name), self.typeof(index.name)):
            return super().lower_getitem(result, expression, values, index, signature)
        value = self.context.unpack_value(self.builder, kind.dtype, self._element(values, index))
        return self.context.cast(self.builder, value, kind.dtype, result)

    def lower_setitem(self, values: Any, index: Any, value: Any, signature: Any) -> Any:
        if not is_element(kind := self.typeof(values.name), self.typeof(index.name)):
            return super().lower_setitem(values, index, value, signature)
        value = self._cast_var(value, kind.dtype)
        return self.context.pack_value(self.builder, kind.dtype, value, self._element(values, index))


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Lower(typed_passes.NativeLowering):
    _name = "awoe_lower"
    lowering_class = _Lowering


class _Typing:
    """This typing context remembers what a function gives for each list of argument types."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not isinstance(function, types.Function):
            return self._context.resolve_function_type(function, arguments, keywords)
        if function.typing_key is operator.getitem and is_element(*arguments):
            return templates.signature(arguments[0].dtype, *arguments)
        if all(isinstance(kind, types.Number) for kind in arguments):
            arguments = map(types.unliteral, arguments)
        return _signature_of(self._context, function, tuple(arguments))

    def resolve_setitem(self, values: Any, index: Any, value: Any) -> Any:
        if is_element(values, index):
            return types.none(values, index, values.dtype)
        return self._context.resolve_setitem(values, index, value)


@functools.cache
def _signature_of(context: Any, function: Any, arguments: Any) -> Any:
    return context.resolve_function_type(function, arguments, {})


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    _UseInstructions,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    _Lower,
    typed_passes.NoPythonBackend,
)


class WholeCompiler(compiler.CompilerBase):
    library_class: ClassVar[type[Whole]] = Whole

    def __init__(self, typing_context: Any, target_context: Any, _: Any, *rest: Any) -> None:
        library = self.library_class(target_context.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing_context, target_context, library, *rest)
        self.state.typingctx = _Typing(typing_context)

    def define_pipelines(self) -> list[Any]:
        manager = compiler_machinery.PassManager("kernel")
        for each in _PASSES:
            manager.add_pass(each)
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Any) -> Any:
        thresholds = gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*thresholds)


class FragmentCompiler(WholeCompiler):
    library_class = Fragment

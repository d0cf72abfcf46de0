"""These decorators compile a function or a `State`'s method.

Kernels allocate nothing, so reference counting is off. So is `fastmath`: missing values are NaN, and a replay
on another CPU must round alike.
"""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from awoe.core.compiled.cache import KernelCache
from awoe.core.compiled.passes import FragmentCompiler, WholeCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

ROUNDING = 1e-9  # Closer values are tied, so that the last bit of a sum decides nothing.


def _compile(function: Function, *, inline: bool, from_python: bool, is_fragment: bool = False) -> Function:
    options: dict[str, Any] = {
        "_nrt": False,
        "error_model": "numpy",
        "forceinline": inline,
        "no_cpython_wrapper": not from_python,
        "no_cfunc_wrapper": True,
    }
    compiler = FragmentCompiler if is_fragment else WholeCompiler
    dispatcher = numba.njit(**options, pipeline_class=compiler)(function)
    dispatcher._cache, dispatcher.is_fragment = KernelCache(function, is_fragment), is_fragment
    if not from_python:
        dispatcher._compile_for_args = _refuse_python_call
    return cast(Function, dispatcher)


def _refuse_python_call(*arguments: Any) -> None:
    raise TypeError("only an `entry` can be called from Python")


def entry(function: Function) -> Function:
    """Compiles a function that both Python and kernels can call."""
    return _compile(function, inline=False, from_python=True)


def long_entry(function: Function) -> Function:
    """Compiles an `entry` that lets other threads run meanwhile. One of them may keep its caller waiting."""
    dispatcher: Any = entry(function)
    dispatcher.targetoptions["nogil"] = True
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compiles a function that only kernels can call, which takes much less time."""
    return _compile(function, inline=False, from_python=False, is_fragment=True)


def inlined(function: Function) -> Function:
    """Compiles a `kernel` that is small and hot enough to be copied into its callers."""
    return _compile(function, inline=True, from_python=False, is_fragment=True)


def specialise(function: Function, *examples: Any) -> Function:
    """Compiles an `entry` for arguments like these, so that it spends no time on checking their types."""
    return cast(Function, _specialised(function, tuple(map(numba.typeof, examples))))


@functools.cache
def _specialised(dispatcher: Any, signature: tuple[Any, ...]) -> Any:
    return dispatcher.compile(signature)


def address_of(function: Callable[..., Any], *examples: Any) -> int:
    """Returns the address of the machine code for states like these, for `state_type.call_at`."""
    return _address(_whole(function), tuple(example._numba_type_ for example in examples))


@functools.cache
def _whole(dispatcher: Any) -> Any:
    """Returns the kernel with machine code of its own."""
    return (
        _compile(dispatcher.py_func, inline=False, from_python=False)
        if dispatcher.is_fragment
        else dispatcher
    )


@functools.cache
def _address(dispatcher: Any, signature: tuple[Any, ...]) -> int:
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def is_cached(function: Callable[..., Any], *examples: Any) -> bool:
    dispatcher, signature = _whole(function), tuple(map(numba.typeof, examples))
    return bool(dispatcher._cache.path(signature, dispatcher.targetctx).exists())


def watching_compiles(on_compile: Callable[[], object]) -> AbstractContextManager[object]:
    """Within it, `on_compile` is called for each function that is not in the cache."""

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            on_compile()

        def on_end(self, _: object) -> None:
            pass

    return event.install_listener("numba:compile", Listener())

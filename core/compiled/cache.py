"""Keeps compiled code on disk, in one file per function and signature.

Numba's own cache misses an edit to a callee in another file, reuses unchecked code when bounds checks are on,
and keeps an index that two processes can corrupt. This one has no index, and is keyed on every
source that a kernel can reach.
"""

import functools
import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, codegen, compiler, config, serialize

_OWN = __package__ + "."
_X86_64_V3 = {"+avx", "+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+xsave"}


@functools.cache
def portable_cpu() -> str:
    """Returns the best target that this CPU shares with most others of its kind."""
    return "x86-64-v3" if _X86_64_V3.issubset(codegen.get_host_cpu_features().split(",")) else "generic"


@functools.cache
def cache_folder() -> Path:
    digest = hashlib.sha256(repr((sys.version, numba.__version__, vars(config)["BOUNDSCHECK"])).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("awoe")
    return Path(root) / f"kernels-{digest.hexdigest()[:16]}"


@functools.cache
def _source_of(module: str) -> bytes:
    return Path(vars(sys.modules[module]).get("__file__", __file__)).read_bytes()


def _as_constant(value: Any) -> Any:
    """Returns what a kernel would have built in, or None for what it cannot read."""
    if isinstance(value, tuple):
        return list(map(_as_constant, value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    return value if isinstance(value, int | float | str | np.generic | np.dtype) else None


@functools.cache
def _digest_of(module: str) -> tuple[str, set[str]]:
    """Returns a digest of a module's source and constants, and the modules whose kernels it may call."""
    names, used = vars(sys.modules[module]), set[str]()
    digest = hashlib.sha256(_source_of(module))
    for name, value in names.items():
        if isinstance(value, ModuleType) and value.__name__.startswith("awoe."):
            used.add(value.__name__)
        elif hasattr(value, "_numba_type_") and not isinstance(value, ModuleType):
            used.add(value.__module__)
        elif name.isupper():
            digest.update(repr(_as_constant(value)).encode())
    return digest.hexdigest(), {one for one in used if not one.startswith(_OWN)}


def _digests_from(modules: list[str]) -> list[str]:
    for module in modules:
        modules += _digest_of(module)[1].difference(modules)
    return sorted({_digest_of(module)[0] for module in modules})


@functools.cache
def _warn_once(reason: str | None) -> None:
    logging.getLogger(__name__).warning(
        "cannot keep compiled code in %s (%s), so every start compiles: set NUMBA_CACHE_DIR",
        cache_folder(),
        reason,
    )


class KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any], is_fragment: bool) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}" + ".fragment" * is_fragment
        self._module = function.__module__
        _source_of(self._module), cache_folder()  # An upgrade may replace the files under this process.

    def _path(self, signature: Any, target: tuple[str, str, str]) -> Path:
        """`target` is the system, the CPU and its features."""
        states = [one for kind in signature for one in getattr(kind, "types", [kind]) if hasattr(one, "kind")]
        sources = _digests_from([self._module, *(state.kind.__module__ for state in states)])
        key = repr((tuple(signature), target, sources))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    def path(self, signature: Any, context: Any) -> Path:
        """Finds the code for this CPU, or else the portable code that an image brings."""
        target = context.codegen().magic_tuple()
        own = self._path(signature, target)
        return own if own.exists() else self._path(signature, (target[0], portable_cpu(), ""))

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            parts = pickle.loads(self.path(signature, context).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, result: Any) -> None:
        path = self._path(signature, result.target_context.codegen().magic_tuple())
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft = Path(scratch, path.name)
                draft.write_bytes(serialize.dumps(result._reduce()))
                draft.replace(path)
        except OSError as error:
            _warn_once(error.strerror)

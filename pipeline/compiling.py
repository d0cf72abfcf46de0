"""Compiles a learner on two cores at its first use, and shows progress.

`python -m awoe.pipeline.compiling LEARNER TASK` is the process on the second core.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain

from filelock import FileLock
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from awoe.core.compiled.cache import cache_folder
from awoe.core.compiled.jit import watching_compiles
from awoe.core.config.options import Options
from awoe.core.stream.runner import compiled_loop
from awoe.core.stream.stream import Stream
from awoe.pipeline.terminal import err

_PATIENCE_SECONDS = 30  # A process that takes longer over one kernel may have been suspended.


def compile_on_two_cores(stream: Stream, partners: int = 0) -> None:
    """Whatever goes wrong here, `Stream.warm_up` compiles what is still missing.

    `partners` counts the caller's other processes that will take a share. A helper is started only on a core
    that they leave free, since each process pays for Numba's start.
    """
    if stream.is_compiled():
        return
    with ExitStack() as stack:
        with suppress(OSError):  # The cache is read-only, or another process has a helper already.
            stack.enter_context(_lock("helper", 0))
            if (os.cpu_count() or 1) > 1 + partners:
                stack.enter_context(_helper(stream.options))
        _compile_share(stream, 0)
        _compile_share(stream, _PATIENCE_SECONDS)


def _compile_share(stream: Stream, patience_seconds: float) -> None:
    """Passes over each kernel that another process is still compiling after so long."""
    loop: tuple[str, Callable[[], object]] = "loop", compiled_loop
    for name, compile_ in chain([loop], stream.pool.some_model().engine.compilers()):
        with suppress(OSError), _lock(name, patience_seconds):
            compile_()


def _lock(name: str, seconds: float) -> FileLock:
    return FileLock(cache_folder() / f"{name}.lock", seconds)


@contextmanager
def _helper(options: Options) -> Iterator[None]:
    command = [sys.executable, "-P", "-m", __name__, options.settings.learner, options.settings.task]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as helper:
        try:
            yield
        finally:
            helper.kill()


@contextmanager
def compile_progress() -> Iterator[None]:
    """It shows only on a terminal, and only from the first kernel that is not in the cache."""
    words = TextColumn("compiling for this machine, once: kernel {task.completed:.0f}")
    progress = Progress(
        SpinnerColumn(), words, TimeElapsedColumn(), console=err, transient=True, refresh_per_second=4
    )
    task = progress.add_task("")

    def count() -> None:
        progress.advance(task)
        if err.is_terminal:
            progress.start()

    try:
        with watching_compiles(count):
            yield
    finally:
        if progress.live.is_started:
            progress.stop()


if __name__ == "__main__":
    _compile_share(Stream(Options.of({"learner": sys.argv[1], "task": sys.argv[2]})), 0)

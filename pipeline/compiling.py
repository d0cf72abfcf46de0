"""Shows progress while kernels are compiled."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from awoe.core.compiled.jit import watching_compiles
from awoe.pipeline.terminal import err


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

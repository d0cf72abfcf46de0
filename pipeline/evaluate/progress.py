"""`evaluate` and `reproduce` share this progress bar."""

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from awoe.pipeline.terminal import err


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,.0f}"),
        TimeElapsedColumn(),
        console=err,
        transient=True,
        disable=not err.is_terminal,
        refresh_per_second=2,
    )

"""This module fetches a file once into the user's cache, with a checksum and a progress bar."""

import logging
from pathlib import Path

import platformdirs
import pooch
from rich.console import Console
from rich.progress import DownloadColumn, Progress

TIMEOUT_SECONDS = 15

log = logging.getLogger(__name__)


class _Bar:
    """This class gives a rich progress bar the four members that pooch expects of one."""

    def __init__(self, progress: Progress, name: str) -> None:
        self.total = 0
        self._progress = progress
        self._task = progress.add_task(f"Downloading {name}", total=None)

    def update(self, size: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.stop()


def download(url: str, sha256: str, name: str) -> Path:
    """Raises OSError if the file cannot be had, and ValueError if it is not the expected one."""
    path = platformdirs.user_cache_path("awoe") / "data" / name
    if path.is_file() and pooch.file_hash(str(path)) == sha256:
        return path
    log.info("downloading %s to %s", url, path)
    pooch.get_logger().setLevel(logging.WARNING)
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = _Bar(progress, name)
        downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, timeout=TIMEOUT_SECONDS)
        pooch.retrieve(url, f"sha256:{sha256}", name, path.parent, downloader=downloader)
    return path

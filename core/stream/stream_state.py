"""The runner, the reporter and the hot swap use these parts of `Stream`, which they cannot import."""

from typing import Protocol

from awoe.core.config.options import Options
from awoe.core.stream.pool import ModelPool
from awoe.core.stream.waiting import Waiting


class StreamState(Protocol):
    options: Options
    name: str
    pool: ModelPool
    waiting: Waiting
    warned: set[str]
    is_watched: bool
    is_paused: bool

    def replace_pool(self, pool: ModelPool) -> None: ...

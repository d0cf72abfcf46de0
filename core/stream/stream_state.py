"""A runner, its reporter and a hot swap work on these parts of a stream."""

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

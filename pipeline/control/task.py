"""Commands and checkpoints need only this much of a worker's task."""

from collections import deque
from typing import Any, Protocol

from awoe.core.config.options import Given
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.state.control import ControlState
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.topic import Write


class ControlledTask(Protocol):
    place: Place
    partition: Partition
    state_partition: int
    progress: Progress
    control_state: ControlState
    steps: deque[Any]
    steps_made: int
    is_snapshot_kept: bool

    @property
    def is_saving(self) -> bool: ...
    def snapshot(self, is_forced: bool = False, can_wait: bool = False) -> None: ...
    def record(self, *writes: Write) -> None: ...
    def take_models(self, new: Partition, /) -> int: ...
    def change_options(self, given: Given) -> None: ...

"""A step is what one transaction carries for one task."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from awoe.core.records.batch import Rows
from awoe.pipeline.partition.partition import Outputs
from awoe.pipeline.state.records import Journal, Progress
from awoe.pipeline.state.snapshot import Entry, size_of
from awoe.pipeline.state.topic import Write


@dataclass
class Step:
    progress: Progress
    entries: list[Entry] = field(default_factory=list)
    outputs: Outputs | None = None
    timestamps: Sequence[int] | Rows = ()
    journal: Journal | None = None
    began: float = 0.0
    snapshot_seconds: float | None = None  # The snapshot that this step completes took so long to build.
    writes: Sequence[Write] = ()  # These go to the checkpoint topic.

    @property
    def state_bytes(self) -> int:
        return size_of(self.entries) + sum(size_of(one.entries) for one in self.writes)

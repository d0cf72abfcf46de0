"""The worker and `reset` both turn a partition into the entries that a recovery reads in this way."""

from collections.abc import Iterator

from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.snapshot import Entry, SnapshotWriter


def plan_snapshot(partition: Partition, writer: SnapshotWriter, progress: Progress) -> Iterator[list[Entry]]:
    export = partition.export(everything=writer.is_new)
    return writer.snapshot(
        export.changed, export.names, progress, partition.options.flat(), partition.pending_records
    )

"""A restore is planned for each partition, with what it will lose, and then sent as a command."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from awoe.core.errors import UserError
from awoe.core.model.saved import SavedModels
from awoe.pipeline.control import chunks
from awoe.pipeline.control.client import GroupClient
from awoe.pipeline.control.formatting import name_of, point_of, time_of
from awoe.pipeline.kafka.offsets import EARLIEST, LATEST
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.models import saved_together
from awoe.pipeline.state.control import Checkpoint, ChunkLocation, Receipt, Restore
from awoe.pipeline.state.records import Manifest, Progress
from awoe.pipeline.state.snapshot import MANIFEST
from awoe.pipeline.state.topic import Write


@dataclass
class PartitionState:
    place: Place
    progress: Progress
    manifest: Manifest
    checkpoints: tuple[Checkpoint, ...]
    reset: str

    def checkpoint_at(self, time: int) -> Checkpoint:
        """`time` may be EARLIEST or LATEST, which pass untrained models over if there are others.

        A checkpoint from before a restore holds models that were rejected, so only its exact time picks it.
        """
        every = sorted(self.checkpoints, key=lambda one: one.time)
        usable = [one for one in every if one.before != "restore" or one.time == time]
        if time in (EARLIEST, LATEST) and usable:
            return ([one for one in usable if one.labels_seen] or usable)[0 if time == EARLIEST else -1]
        if earlier := [one for one in usable if one.time <= time]:
            return earlier[-1]
        wanted = f" of {time_of(time)} or earlier" if time >= 0 else ""
        oldest = f" Its oldest is of {time_of(every[0].time)}." if every else ""
        raise UserError(
            f"{name_of(self.place)} has no checkpoint{wanted}.{oldest}"
            " --topic and --partition can leave it out."
        )


@dataclass
class PartitionRestore:
    partition: PartitionState
    location: ChunkLocation
    plan: str
    uploads: Sequence[Write] = ()


def read_partitions(client: GroupClient, numbers: Collection[int] = ()) -> list[PartitionState]:
    """Returns the partitions that have models. The job's inputs and `numbers` narrow them, if given."""
    job, found = client.job, []
    for place, stored in sorted(client.state.served().items()):
        is_chosen = place[0] in (job.inputs or place[:1]) and place[1] in (numbers or place[1:])
        if is_chosen and (progress := stored.progress()) and f"{MANIFEST}0" in stored.entries:
            own = stored.control_state()
            found.append(PartitionState(place, progress, stored.manifest(), own.checkpoints, own.reset))
    if not found or {*job.inputs, *numbers}.difference(*(one.place for one in found)):
        raise UserError(f"group {job.group} has no models there: check --group, --topic and --partition")
    return found


def in_use(partitions: list[PartitionState]) -> list[PartitionState]:
    """Leaves out the partitions that have nothing to undo and nothing to go back to, unless all are so."""
    used = [one for one in partitions if one.progress.messages or any(c.labels_seen for c in one.checkpoints)]
    return used or partitions


def back_to(partition: PartitionState, time: int) -> PartitionRestore:
    chosen = partition.checkpoint_at(time)
    plan = f"go back to {time_of(chosen.time)}, {point_of(chosen.progress)}"
    return PartitionRestore(
        partition, chosen.location, _with_losses(partition, plan, "all that was learnt since")
    )


def from_file(client: GroupClient, partition: PartitionState, saved: SavedModels) -> PartitionRestore:
    new = Partition(*partition.place, partition.manifest.options, saved)
    if not new.labels_seen and not new.stream.pool.seed:
        name = name_of(partition.place)
        raise UserError(f"the model file has no trained model for {name}: check --topic and --partition")
    parts = new.export(everything=True).changed
    location, uploads = chunks.plan(client.checkpoint_topic("Write"), parts, 0, chunks.FILE_SLOT)
    plan = f"take the file's models, which have learnt {new.labels_seen:,} labels"
    return PartitionRestore(partition, location, _with_losses(partition, plan, "the present models"), uploads)


def models_at(client: GroupClient, time: int) -> SavedModels:
    """Returns the group's models as its checkpoints of that time hold them."""
    topic, partitions = client.checkpoint_topic("Read"), in_use(read_partitions(client))
    loaded = (
        (one.place, chunks.load(topic, one.place, one.checkpoint_at(time).location)) for one in partitions
    )
    return saved_together(Partition.from_checkpoint(*one, {}).stream.saved() for one in loaded)


def carry_out(
    client: GroupClient, changes: list[PartitionRestore], time: int, seconds: float
) -> Iterator[tuple[Place, Receipt]]:
    by_place, commands = {one.partition.place: one for one in changes}, {}
    for place, one in by_place.items():
        for write in one.uploads:
            client.write(place, write)
        commands[place] = Restore(
            client.id, one.location, one.partition.progress.messages, one.partition.reset, time
        )
    for place, receipt in client.command(commands, seconds):
        if uploads := by_place[place].uploads:
            client.write(place, chunks.deletion(uploads[0].topic, by_place[place].location))
        yield place, receipt


def _with_losses(partition: PartitionState, plan: str, learnt: str) -> str:
    if partition.manifest.options["model_per"] == "key":
        learnt += "; the models of keys that it lacks, which start anew"
    if waiting := partition.manifest.waiting_records:
        plan += f"; about {waiting:,} waiting records stay"
    return f"{name_of(partition.place)}: {plan}. Lost: {learnt}."

"""A restore is planned for each partition, with what it will lose, and then sent as a command."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from awoe.core.config.options import SETTING_NAMES, OptionConflict, Options
from awoe.core.errors import UserError
from awoe.core.model.saved import SavedModels
from awoe.pipeline.control import chunks
from awoe.pipeline.control.client import GroupClient
from awoe.pipeline.control.formatting import name_of, option_changes, point_of, time_of
from awoe.pipeline.kafka.offsets import EARLIEST, LATEST
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.partition.partition import Partition, only_models
from awoe.pipeline.recovery.models import saved_together
from awoe.pipeline.state.control import Checkpoint, ChunkLocation, ControlState, Receipt, Restore
from awoe.pipeline.state.records import Manifest, Progress
from awoe.pipeline.state.snapshot import MANIFEST
from awoe.pipeline.state.topic import Write


@dataclass
class PartitionState:
    place: Place
    progress: Progress
    manifest: Manifest
    control_state: ControlState

    @property
    def checkpoints(self) -> tuple[Checkpoint, ...]:
        return self.control_state.checkpoints

    @cached_property
    def options(self) -> dict[str, Any]:
        return Options.of(self.manifest.options).flat()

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
        if usable:
            cause = f"no checkpoint of {time_of(time)} or earlier. Its oldest is of {time_of(usable[0].time)}"
        elif every:
            cause = "only checkpoints from before a restore. Give the exact time that `restore --list` shows"
        else:
            cause = "no checkpoint yet. See its worker's log and --checkpoints"
        raise UserError(f"{name_of(self.place)} has {cause}. --topic and --partition can leave it out.")

    def options_of(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """Returns the options that came with other models since the checkpoint, as they were before."""
        history = self.control_state.history
        first = next((at + 1 for at, one in enumerate(history) if one.version == checkpoint.version), 0)
        undone = {
            name: old
            for receipt in reversed(history[first:])
            for name, (old, _) in receipt.changes.items()
            if receipt.command == "restore" or name in SETTING_NAMES
        }
        flat = Options.of(self.options | undone).flat()
        return {name: flat[name] for name in undone if flat[name] != self.options[name]}


@dataclass
class PartitionRestore:
    partition: PartitionState
    location: ChunkLocation
    plan: str
    source: str
    options: dict[str, Any]  # These come with the models.
    uploads: Sequence[Write] = ()
    remarks: list[str] = field(default_factory=list)  # Each is about an option that stays.
    offsets: dict[Place, int] = field(default_factory=dict)  # A challenger's models stand there.

    def lines(self) -> list[str]:
        told = option_changes(self.partition.options, self.options) + self.remarks
        return [self.plan, *(f"  Option {one}." for one in told)]


def read_partitions(client: GroupClient, numbers: Collection[int] = ()) -> list[PartitionState]:
    """Returns the partitions that have models. The job's inputs and `numbers` narrow them, if given."""
    job, found = client.job, []
    for place, stored in sorted(client.state.served().items()):
        is_chosen = place[0] in (job.inputs or place[:1]) and place[1] in (numbers or place[1:])
        if is_chosen and (progress := stored.progress()) and f"{MANIFEST}0" in stored.entries:
            found.append(PartitionState(place, progress, stored.manifest(), stored.control_state()))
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
    plan, source = _with_losses(partition, plan, "all that was learnt since"), time_of(chosen.time)
    options = partition.options_of(chosen)
    return PartitionRestore(partition, chosen.location, plan, f"the checkpoint of {source}", options)


def from_file(client: GroupClient, partition: PartitionState, saved: SavedModels) -> PartitionRestore:
    try:
        new = Partition(*partition.place, partition.options, saved)
    except OptionConflict as error:
        raise UserError(
            f"the group's {error}. Start a challenger from the file and promote it with --from-group,"
            " or stop the group and run `awoe reset --from`"
        ) from None
    if not new.labels_seen and not new.stream.pool.seed:
        name = name_of(partition.place)
        raise UserError(f"the model file has no trained model for {name}: check --topic and --partition")
    plan = f"take the file's models, which have learnt {new.labels_seen:,} labels"
    return uploaded(client, partition, only_models(new.export(everything=True).changed), plan, "a file", {})


def uploaded(
    client: GroupClient,
    partition: PartitionState,
    parts: Mapping[str, bytes],
    plan: str,
    source: str,
    options: dict[str, Any],
) -> PartitionRestore:
    """Plans a restore of models that must first be sent to the checkpoint topic."""
    location, uploads = chunks.plan(client.checkpoint_topic("Write"), parts, 0, chunks.FILE_SLOT)
    plan = _with_losses(partition, plan, "the present models")
    return PartitionRestore(partition, location, plan, f"the models of {source}", options, uploads)


def models_at(client: GroupClient, time: int) -> tuple[SavedModels, list[str]]:
    """Returns the group's models as its checkpoints of that time hold them, and a line about each."""
    topic = client.checkpoint_topic("Read")
    chosen = {one.place: one.checkpoint_at(time) for one in in_use(read_partitions(client))}
    loaded = ((place, chunks.load(topic, place, one.location)) for place, one in chosen.items())
    lines = [
        f"{name_of(place)}: the checkpoint of {time_of(one.time)}, {point_of(one.progress)},"
        f" has version {one.version}"
        for place, one in chosen.items()
    ]
    return saved_together(Partition.from_checkpoint(*one, {}).stream.saved() for one in loaded), lines


def carry_out(
    client: GroupClient, changes: list[PartitionRestore], time: int, seconds: float
) -> Iterator[tuple[Place, Receipt]]:
    by_place, commands = {one.partition.place: one for one in changes}, {}
    for place, one in by_place.items():
        for write in one.uploads:
            client.write(place, write)
        messages, reset = one.partition.progress.messages, one.partition.control_state.reset
        offsets = tuple((*source, offset) for source, offset in one.offsets.items())
        commands[place] = Restore(
            client.id, one.location, messages, reset, time, one.options, one.source, offsets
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

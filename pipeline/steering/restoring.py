"""Planning a restore: which models each partition gets, and what that costs."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from awoe.core.errors import UserError
from awoe.core.model.saved import SavedModels
from awoe.pipeline.kafka.offsets import EARLIEST, LATEST
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.state.records import Manifest, Progress
from awoe.pipeline.state.snapshot import MANIFEST, Entry
from awoe.pipeline.state.steering import Checkpoint, Parcel, Receipt, Restore
from awoe.pipeline.steering import parcels
from awoe.pipeline.steering.console import Console
from awoe.pipeline.steering.topics import open_topic
from awoe.pipeline.steering.words import name_of, point_of, time_of


@dataclass
class Standing:
    """Of one partition."""

    place: Place
    progress: Progress
    manifest: Manifest
    checkpoints: tuple[Checkpoint, ...]
    reset: str

    @property
    def is_idle(self) -> bool:
        """It has nothing to undo, and nothing to go back to."""
        return not (self.progress.messages or any(one.labels_seen for one in self.checkpoints))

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
class Change:
    standing: Standing
    parcel: Parcel
    plan: str
    uploads: list[list[Entry]] = field(default_factory=list)


def standings(console: Console, numbers: Collection[int]) -> list[Standing]:
    """Of the partitions that have models, narrowed to the job's inputs and to `numbers`, if any."""
    job, found = console.job, []
    for place, stored in sorted(console.state.served().items()):
        is_chosen = place[0] in (job.inputs or place[:1]) and place[1] in (numbers or place[1:])
        if is_chosen and (progress := stored.progress()) and f"{MANIFEST}0" in stored.entries:
            steering = stored.steering()
            found.append(Standing(place, progress, stored.manifest(), steering.checkpoints, steering.reset))
    absent = set(numbers) - {one.place[1] for one in found} or set(job.inputs) - {
        one.place[0] for one in found
    }
    if absent or not found:
        raise UserError(f"group {job.group} has no models there: check --group, --topic and --partition")
    return found


def chosen(standings: list[Standing]) -> list[Standing]:
    return [one for one in standings if not one.is_idle] or standings


def back_to(standing: Standing, time: int) -> Change:
    chosen = standing.checkpoint_at(time)
    plan = f"go back to {time_of(chosen.time)}, {point_of(chosen.progress)}"
    return Change(standing, chosen.parcel, _with_losses(standing, plan, "all that was learnt since"))


def from_file(standing: Standing, saved: SavedModels) -> Change:
    partition = Partition(*standing.place, standing.manifest.options, saved)
    if not (labels := partition.labels_seen) and not partition.stream.fleet.seed:
        name = name_of(standing.place)
        raise UserError(f"the model file has no trained model for {name}: check --topic and --partition")
    parcel, uploads = parcels.wrap(partition.export(everything=True).changed, 0, parcels.FILE_SLOT)
    plan = f"take the file's models, which have learnt {labels:,} labels"
    return Change(standing, parcel, _with_losses(standing, plan, "the present models"), uploads)


def models_at(console: Console, time: int) -> SavedModels:
    """Returns the group's models as its checkpoints of that time hold them."""
    store = open_topic(console.cluster, console.job.group, console.job.checkpoints(), ["Read"])
    saved = []
    for standing in chosen(standings(console, ())):
        parts = parcels.unwrap(store, standing.place, standing.checkpoint_at(time).parcel)
        saved.append(Partition.from_checkpoint(standing.place, parts, {}).stream.saved())
    return SavedModels(saved[0].options, {name: model for one in saved for name, model in one.models.items()})


def carry_out(console: Console, changes: list[Change], seconds: float) -> Iterator[tuple[Place, Receipt]]:
    job, uploaded = console.job, {one.standing.place: one for one in changes if one.uploads}
    store = open_topic(
        console.cluster, job.group, job.checkpoints(), ["Write"] * bool(uploaded), creates=True
    )
    for place, change in uploaded.items():
        for piece in change.uploads:
            console.write(store, place, change.parcel.partition, piece)
    commands = {
        one.standing.place: Restore(
            console.id, one.parcel, one.standing.progress.messages, one.standing.reset, console.time
        )
        for one in changes
    }
    for place, receipt in console.command(commands, seconds):
        if place in uploaded:
            console.write(
                store, place, (parcel := uploaded[place].parcel).partition, parcels.deletion(parcel)
            )
        yield place, receipt


def _with_losses(standing: Standing, plan: str, learnt: str) -> str:
    options, lost = standing.manifest.options, [learnt]
    if options["model_per"] == "key":
        lost.append("the models of keys that it lacks, which start anew")
    if waiting := standing.manifest.waiting_records:
        plan += f"; about {waiting:,} waiting records stay"
    return f"{name_of(standing.place)}: {plan}. Lost: {'; '.join(lost)}."

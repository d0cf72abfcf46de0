"""This module reads a group's models as of its last commit, whether or not it is running."""

import logging
from collections.abc import Callable, Iterable

from awoe.core.errors import UserError
from awoe.core.model.saved import SavedModels
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.replay import CannotReplay, Replay
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.snapshot import Stored
from awoe.pipeline.state.topic import StateTopic, open_state

log = logging.getLogger(__name__)


def read_group_models(cluster: Cluster, group: str, state_topic: str | None = None) -> SavedModels:
    """Returns every model of the group under its name, as a model file holds them."""
    state = open_state(cluster, group, state_topic)
    partitions = (read_partition(state, place) for place in sorted(state.summaries()))
    saved = [partition.stream.saved() for partition in partitions if partition]
    if not saved:
        raise UserError(f"group {group} has no models in topic {state.name}")
    return saved_together(saved)


def saved_together(partitions: Iterable[SavedModels]) -> SavedModels:
    saved = list(partitions)
    return SavedModels(saved[0].options, {name: model for one in saved for name, model in one.models.items()})


def latest_models(
    state: StateTopic, place: Place, stored: Stored, on_loss: Callable[[str], None] | None = None
) -> Partition | None:
    """Replays the snapshot to the last commit or, if that fails, returns it as it was taken."""
    progress = stored.progress()
    if not (progress and progress.has_snapshot):
        return None
    manifest = stored.manifest()
    parts = stored.parts(manifest)
    partition = Partition.restore(*place, parts, {})
    try:
        Replay(state.cluster, state.group, place).run(
            partition, manifest.progress, progress, stored.journal()
        )
    except (CannotReplay, UnreadableState) as error:
        lost = progress.messages - manifest.progress.messages
        log.warning("%s/%d: %s; taking the snapshot, which is %d messages older", *place, error, lost)
        if on_loss:
            on_loss(f"what the {lost:,} messages since the last snapshot taught, or left waiting")
        return Partition.restore(*place, parts, {})
    return partition


def read_partition(state: StateTopic, place: Place) -> Partition | None:
    found = read_with_progress(state, place)
    return found[0] if found else None


def read_with_progress(state: StateTopic, place: Place, tries: int = 3) -> tuple[Partition, Progress] | None:
    try:
        stored, losses = state.read(place), list[str]()
        partition = latest_models(state, place, stored, losses.append)
        progress = stored.manifest().progress if losses else stored.progress()
        return (partition, progress) if partition and progress else None
    except UnreadableState as error:
        if tries == 1:
            raise UserError(f"cannot read the models of {place[0]}/{place[1]}: {error}") from None
    # The reading may have ended in the middle of a running worker's transaction.
    return read_with_progress(state, place, tries - 1)

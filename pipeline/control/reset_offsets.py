"""A reset first plans where each partition will stand, and which messages that passes over."""

from contextlib import closing, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from awoe.core.errors import UserError
from awoe.core.stream.forgetting import Forgotten
from awoe.pipeline.control.formatting import name_of
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.compaction import CompactionCheck
from awoe.pipeline.kafka.offsets import EARLIEST, committed_offset, offset_range, offsets_at
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.kafka.topics import FoundTopic, find_topics
from awoe.pipeline.recovery.group_options import group_manifest, manifests_of
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.positions import find_gaps, positions, unchecked
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.records import KnownGaps, LabelProgress, Manifest, Progress
from awoe.pipeline.state.snapshot import Stored
from awoe.pipeline.state.topic import Write


@dataclass
class PartitionReset:
    place: Place
    old_offset: int | None
    progress: Progress
    keeps_waiting: bool = True
    is_of_whole_topic: bool = False  # The topic has one model before the reset, or after it.
    has_models: bool = True
    preparations: list[Write] = field(default_factory=list)  # Each is a transaction, and changes nothing yet.
    switch: list[Write] = field(default_factory=list)
    forgotten: Forgotten = field(default_factory=Forgotten)
    losses: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # These are sentences for the plan.


class OffsetPlanner:
    """It uses as much of the state as is readable, since a reset must work on damaged state."""

    def __init__(self, cluster: Cluster, job: Job, summaries: dict[Place, Stored]) -> None:
        self._cluster, self._job, self._summaries = cluster, job, summaries

    def whole(self, topic: str) -> Progress | None:
        """Returns where all the topic's partitions stand, if it has one model now."""
        first = self._progress((topic, 0))
        return first if first and first.spans_topic else None

    def _progress(self, place: Place) -> Progress | None:
        with suppress(KeyError, UnreadableState):
            return self._summaries[place].progress()
        return None

    def saved(self, place: Place) -> Manifest | None:
        return group_manifest(manifests_of(self._summaries, place[0]), place[1])

    def move(self, place: Place, topic: FoundTopic) -> PartitionReset | None:
        """Plans where a partition will stand. Returns None if the group has never used it."""
        committed = committed_offset(self._cluster, self._job.group, *place)
        old, saved, whole = self._progress(place), self.saved(place), self.whole(place[0])
        if whole:
            offsets = whole.offsets[place[1] :]
            old = replace(whole, offset=offsets[0], other_offsets=None) if offsets else None
        old_offset = old.offset if committed is None and old else committed
        is_added = bool(whole or (saved and place not in self._summaries))
        is_unused = old_offset is None and not (is_added or place in self._summaries)
        if is_unused and self._job.start_from is None and not self._job.initial:
            return None
        is_recreated = bool(old and old.topic_id != topic.id)
        offset = self._new_offset(place, None if is_recreated else old_offset, is_added)
        labels = self._new_labels(old.labels if old else saved.progress.labels if saved else None)
        progress = Progress(topic.id, topic.partitions, offset, labels=labels)
        change = PartitionReset(place, old_offset, progress)
        if not is_recreated:
            change.losses += _skipped(old_offset, None if whole and place[1] else old, progress)
            change.losses += self._compacted(place, old, progress) if old else []
        return change

    def _compacted(self, place: Place, old: Progress, new: Progress) -> list[str]:
        """A reset accepts the gaps that compaction has left so far, so its plan must name them."""
        topics = [one.labels and one.labels.topic_id for one in (old, new)]
        if (place[1] and self.whole(place[0])) or topics[0] != topics[1]:
            new = replace(new, labels=None)
        was = positions(place, old)
        starts = {one: max(offset, was.get(one, 0)) for one, offset in positions(place, new).items()}
        with closing(CompactionCheck(self._cluster, self._job.group)) as check:
            ends = {one: span.stop for one, span in check.backlogs(starts).items()}
            known = {gaps.place: gaps for gaps in old.known_gaps if gaps.place in ends}
            counted = check.count_gaps(
                {one: span for one, gaps in known.items() if (span := range(starts[one], gaps.end))}
            )
            lossy = {one for one, (_, count) in counted.items() if count > known[one].count}
            spans = unchecked(old.known_gaps, starts, ends)
            lossy |= {one for one, span in spans.items() if check.first_loss({one: span})}
        return [f"the unread messages that compaction removed from {name_of(one)}" for one in sorted(lossy)]

    def settle(self, changes: list[PartitionReset], is_one_model: bool) -> None:
        """Gives each partition the gaps that lie ahead of it now."""
        labels = [one.progress.labels for one in changes if one.progress.labels]
        if is_one_model and labels and (own := changes[0].progress.labels):
            # The model goes on from the slowest partition's labels, and knows those that it reads again.
            same = [one.offsets for one in labels if one.topic_id == own.topic_id]
            slowest = replace(own, offsets=tuple(map(min, zip(*same, strict=True))))
            changes[0].progress = replace(changes[0].progress, labels=slowest)
        found: dict[tuple[Place, int], tuple[KnownGaps, ...]] = {}  # Partitions often share a label offset.
        with closing(CompactionCheck(self._cluster, self._job.group)) as check:
            for change in changes:
                starts = positions(change.place, change.progress).items()
                found |= {one: find_gaps(check, dict([one])) for one in starts if one not in found}
                gaps = tuple(gaps for one in starts for gaps in found[one])
                change.progress = replace(change.progress, known_gaps=gaps)

    def _new_offset(self, place: Place, old_offset: int | None, is_added: bool) -> int:
        if self._job.start_from is not None:
            return offsets_at(self._cluster, place[0], [place[1]], self._job.start_from)[0]
        first, end = offset_range(self._cluster, *place)
        if old_offset is None and is_added:
            return first
        if old_offset is None or not first <= old_offset <= end:
            raise UserError(f"the group has no offset left in {name_of(place)}: give --start-from")
        return old_offset

    def _new_labels(self, old: LabelProgress | None) -> LabelProgress | None:
        """Labels move with `--start-from`. Otherwise they go on from the nearest offsets that are left."""
        name, start = self._job.label_topic or (old and old.topic), self._job.start_from
        found = name and find_topics(self._cluster, [name]).get(name)
        if not (name and found):
            if self._job.label_topic:
                raise UserError(f"topic {name} does not exist")
            return None
        offsets = offsets_at(
            self._cluster, name, range(found.partitions), EARLIEST if start is None else start
        )
        if old and start is None and (old.topic, old.topic_id) == (name, found.id):
            for number, offset in enumerate(old.offsets):
                first, end = offset_range(self._cluster, name, number)
                offsets[number] = min(max(first, offset), end)
        return LabelProgress(name, found.id, tuple(offsets))


def _skipped(old_offset: int | None, old: Progress | None, new: Progress) -> list[str]:
    losses, old_labels = [], old.labels if old else None
    if old_offset is not None and old_offset < new.offset:
        losses.append(f"the predictions of offsets {old_offset} to {new.offset - 1}")
    if old_labels and new.labels and old_labels.topic_id == new.labels.topic_id:
        pairs = zip(old_labels.offsets, new.labels.offsets, strict=False)
        if passed := sum(max(0, now - was) for was, now in pairs):
            losses.append(f"up to {passed:,} unread labels of {new.labels.topic}")
    return losses

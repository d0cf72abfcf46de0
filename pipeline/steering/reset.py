"""Replacing a stopped group's models or moving its offsets, which is the remedy for every refusal."""

import time
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from confluent_kafka import TopicPartition
from msgspec.structs import replace

from awoe.core.config.limits import quoted
from awoe.core.config.options import Given, OptionConflict, Options
from awoe.core.errors import UserError
from awoe.core.model.saved import EVERY_MODEL, starting_options
from awoe.core.stream.forgetting import Forgotten, forget
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.compaction import CompactionCheck
from awoe.pipeline.kafka.membership import assignments_of
from awoe.pipeline.kafka.offsets import EARLIEST, committed_offset, ends_of, offset_range, offsets_at
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.kafka.topics import FoundTopic, ensure_topics, find_topics
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.group_options import group_manifest, inherited, manifests_of
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.models import carry_over, latest_models
from awoe.pipeline.recovery.positions import positions, unchecked
from awoe.pipeline.recovery.saving import plan_snapshot
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.records import LabelProgress, Manifest, Progress, seal
from awoe.pipeline.state.snapshot import MANIFEST, PROGRESS, STEERING, Entry, SnapshotWriter, Stored
from awoe.pipeline.state.steering import Checkpoint, Steering
from awoe.pipeline.state.topic import StateTopic
from awoe.pipeline.steering import parcels, retention
from awoe.pipeline.steering.topics import open_topic
from awoe.pipeline.steering.words import name_of, option_changes, time_of

Fate = Literal["keep", "discard", "replace"]  # This is what becomes of the models.
_Write = tuple[StateTopic, int, list[Entry]]


@dataclass
class Change:
    place: Place
    old_offset: int | None
    progress: Progress
    keeps_waiting: bool = True
    transactions: list[list[_Write]] = field(default_factory=list)
    forgotten: Forgotten = field(default_factory=Forgotten)
    losses: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # These are sentences for the plan.


class Forgetting(NamedTuple):
    fields: Sequence[str] = ()  # each stands for all that is nested under it too
    classes: Sequence[str] = ()


class Reset:
    """`plan` finds every reason to refuse before `apply` writes anything."""

    def __init__(
        self, cluster: Cluster, job: Job, fate: Fate, forgetting: Forgetting, discards_options: bool
    ) -> None:
        self._discards_options = discards_options
        self._cluster, self._job, self._fate, self._forgetting = cluster, job, fate, forgetting
        self._require_stopped()
        if job.inputs:
            ensure_topics(cluster, [job.state()])
        self._state = StateTopic(cluster, job.state_topic, job.group)
        self._state.require_compaction()
        self._summaries = self._state.summaries()
        self._time = time.time_ns() // 1_000_000

    def plan(self, numbers: list[int] | None) -> list[Change]:
        topics = find_topics(self._cluster, self._job.inputs or {topic for topic, _ in self._summaries})
        if missing := set(self._job.inputs) - topics.keys():
            raise UserError(f"topic {min(missing)} does not exist")
        for topic in topics:
            self._job.require_saved_models_of([topic])
        places = [(topic, n) for topic in sorted(topics) for n in range(topics[topic].partitions)]
        if absent := set(numbers or ()) - {number for _, number in places}:
            raise UserError(f"the group's input has no partition {min(absent)}")
        changes = [one for name in sorted(topics) for one in self._plan_topic(name, topics[name], numbers)]
        if not changes:
            raise UserError(f"group {self._job.group} has nothing to reset: check --group and --topic")
        for name in set(self._forgetting.fields).difference(*(one.forgotten.fields for one in changes)):
            raise UserError(f"no model has the field {quoted(name)}: `awoe inspect` lists their features")
        for text in set(self._forgetting.classes).difference(*(one.forgotten.classes for one in changes)):
            raise UserError(f"no model has the class {quoted(text)}: `awoe inspect` lists their classes")
        return changes

    def apply(self, changes: list[Change]) -> None:
        """Each partition changes whole or not at all, so an interrupted reset can be run again."""
        if self._state.summaries() != self._summaries:  # as when a worker is restarted during the question
            raise UserError(f"nothing was reset: group {self._job.group} has run meanwhile; try again")
        sender = Transactions(self._cluster, f"{self._job.group}.reset-{uuid.uuid4().hex}")
        with self._cluster.consumer(self._job.group) as outsider:
            membership = outsider.consumer_group_metadata()
        # A topic's one model comes last, so that its partitions' own never stand beside it.
        for change in sorted(changes, key=lambda one: one.progress.spans_topic):
            for writes in change.transactions:
                is_last = writes is change.transactions[-1]
                position = [TopicPartition(*change.place, change.progress.offset)] if is_last else []
                with sender.transaction(position, membership):
                    self._require_stopped()  # A worker that starts after this waits for the offset's outcome.
                    for topic, partition, entries in writes:
                        topic.write(sender, change.place, partition, entries)

    def _plan_topic(self, name: str, topic: FoundTopic, numbers: list[int] | None) -> list[Change]:
        is_one_model = self._will_be_one_model(name)
        if numbers and (is_one_model or self._whole(name)):
            raise UserError(f"under --model-per topic, {name} is reset as a whole: leave out --partition")
        ends = ends_of(self._cluster, name, topic.partitions)
        chosen = [n for n in range(topic.partitions) if not numbers or n in numbers]
        changes = [change for n in chosen if (change := self._move((name, n), topic, ends))]
        offsets = [one.progress.offset for one in changes]
        # Records that are read again would otherwise wait twice.
        moves_back = any(one.progress.offset < (one.old_offset or 0) for one in changes)
        for change in changes:
            change.keeps_waiting = not (self._discards_options or moves_back)
            self._plan_models(change, offsets if is_one_model else None)
        return changes

    def _whole(self, topic: str) -> Progress | None:
        """Returns where all the topic's partitions stand, if it has one model now."""
        first = self._progress((topic, 0))
        return first if first and first.spans_topic else None

    def _progress(self, place: Place) -> Progress | None:
        with suppress(KeyError, UnreadableState):
            return self._summaries[place].progress()
        return None

    def _saved(self, place: Place) -> Manifest | None:
        return group_manifest(manifests_of(self._summaries, place[0]), place[1])

    def _given(self, place: Place) -> Given:
        saved = None if self._discards_options else self._saved(place)
        return inherited(saved, self._job.given, from_file=self._fate == "replace")

    def _will_be_one_model(self, topic: str) -> bool:
        if self._fate == "keep" and (saved := self._saved((topic, 0))):
            return bool(saved.options["model_per"] == "topic")
        given, initial = self._given((topic, 0)), self._job.initial
        return bool(given or initial) and starting_options(given, initial).model_per == "topic"

    def _move(self, place: Place, topic: FoundTopic, ends: dict[str, tuple[int, ...]]) -> Change | None:
        """Plans where a partition will stand. Returns None if the group has never used it."""
        committed = committed_offset(self._cluster, self._job.group, *place)
        old, saved, whole = self._progress(place), self._saved(place), self._whole(place[0])
        if whole:
            offsets = whole.offsets[place[1] :]
            old = replace(whole, offset=offsets[0], other_offsets=None) if offsets else None
        old_offset = old.offset if committed is None and old else committed
        is_added = bool(whole or (saved and place not in self._summaries))
        is_unused = old_offset is None and not (is_added or place in self._summaries)
        if is_unused and self._job.start_from is None and self._fate != "replace":
            return None
        is_recreated = bool(old and old.topic_id != topic.id)
        offset = self._new_offset(place, None if is_recreated else old_offset, is_added)
        labels = self._new_labels(old.labels if old else saved.progress.labels if saved else None)
        if labels:
            ends = ends | ends_of(self._cluster, labels.topic, len(labels.offsets))
        progress = Progress(topic.id, topic.partitions, offset, labels=labels, checked_from=ends)
        change = Change(place, old_offset, progress)
        if not is_recreated:
            change.losses += _skipped(old_offset, None if whole and place[1] else old, progress)
            change.losses += self._compacted(place, old, progress) if old else []
        return change

    def _compacted(self, place: Place, old: Progress, new: Progress) -> list[str]:
        """A reset accepts the gaps that compaction has left so far, so its plan must name them."""
        if place[1] and self._whole(place[0]):
            new = replace(new, labels=None)
        starts = positions(place, new)
        ends = {(topic, number): new.checked_from[topic][number] for topic, number in starts}
        with closing(CompactionCheck(self._cluster, self._job.group)) as check:
            found = [check.first_loss({one: span}) for one, span in unchecked(old, starts, ends).items()]
        return [f"the unread messages that compaction removed from {name_of(one[0])}" for one in found if one]

    def _plan_models(self, change: Change, topic_offsets: list[int] | None) -> None:
        """`topic_offsets` is given if the topic will have one model, which its partition 0 then holds."""
        place, stored = change.place, self._state.read(change.place)
        old = self._old_models(change, stored)
        was_in_use = bool(old and stored.manifest().progress.has_snapshot)
        writes, steering = self._checkpoint(change, stored, old if was_in_use else None)
        new = None if topic_offsets and place[1] else self._new_models(place, old)
        if self._fate != "keep":
            self._pass_waiting_on(change, stored, old, new)
        if new:
            change.forgotten = forget(new.stream, *self._forgetting)
            change.remarks[:0] = self._options_in_words(change, new.options)
            if self._fate == "replace" or (self._fate == "keep" and was_in_use):
                progress = replace(change.progress, has_snapshot=True)
                change.progress = progress.spanning(topic_offsets) if topic_offsets else progress
        elif self._discards_options and old:
            change.losses.append("the group's options")
        if change.forgotten.fields or change.forgotten.classes:
            change.losses.append("what was learnt of those fields and classes")
        writer = SnapshotWriter(stored.entries, stored.manifest().parts if old else None)
        *earlier, last = plan_snapshot(new, writer, change.progress) if new else [writer.delete_all()]
        last += [(STEERING, seal(steering)), (PROGRESS, seal(change.progress))]
        # The checkpoint's last write deletes those that it replaces, so it goes with the new list.
        change.transactions = [[one] for one in writes[:-1]]
        change.transactions += [[(self._state, stored.state_partition, one)] for one in (*earlier, last)]
        change.transactions[-1] += writes[-1:]

    def _old_models(self, change: Change, stored: Stored) -> Partition | None:
        """Returns the models in use, or the untrained ones that an earlier reset left."""
        try:
            latest = latest_models(self._state, change.place, stored, change.losses.append)
            if latest or f"{MANIFEST}0" not in stored.entries:
                return latest
            return Partition.restore(*change.place, stored.parts(stored.manifest()), {})
        except UnreadableState as error:
            if self._fate == "keep":
                raise UserError(f"cannot keep the models of {name_of(change.place)}: {error}") from None
            return None

    def _new_models(self, place: Place, old: Partition | None) -> Partition | None:
        """Without a file they are untrained, and only carry the options and waiting records to a worker."""
        job, given = self._job, self._given(place)
        if self._fate == "keep" and old:
            try:
                return Partition.restore(
                    *place, old.export(everything=True).changed, job.given, override=True
                )
            except OptionConflict as error:
                raise UserError(f"cannot keep the models of {name_of(place)}: {error}") from None
        if not (given or job.initial):
            return None
        new, file = Partition(*place, given, job.initial), job.initial
        is_of_partitions = file and EVERY_MODEL not in file.models and file.options.model_per == "partition"
        if is_of_partitions and new.options.model_per == "key":
            raise UserError("the file has a model for each partition: give --model-per partition")
        return new

    def _pass_waiting_on(
        self, change: Change, stored: Stored, old: Partition | None, new: Partition | None
    ) -> None:
        if not old:
            if f"{MANIFEST}0" in stored.entries:
                change.losses.append("the models and any records that wait for labels, which cannot be read")
                change.losses += [] if self._saved(change.place) else ["the group's options"]
            return
        if old.labels_seen:
            change.losses.append("all that the models have learnt")
        lost = carry_over(old, new) if new and change.keeps_waiting else old.pending_records
        if new and new.pending_records:
            change.remarks.append(f"{new.pending_records:,} waiting records stay.")
        if lost:
            change.losses.append(f"{lost:,} records that wait for labels")

    def _options_in_words(self, change: Change, options: Options) -> list[str]:
        saved, file = self._saved(change.place), self._job.initial
        if not saved:
            return []
        old = Options.of(saved.options).flat() | {"label_topic": saved.progress.label_topic}
        new = options.flat() | {"label_topic": change.progress.label_topic}
        unused = (
            {name: one for name, one in file.options.flat().items() if name not in self._job.given}
            if file
            else {}
        )
        changed, kept = (
            option_changes(old, new, "becomes"),
            option_changes(new, unused, "stays, though the file has"),
        )
        return [f"Option {one}." for one in changed + kept]

    def _checkpoint(
        self, change: Change, stored: Stored, old: Partition | None
    ) -> tuple[list[_Write], Steering]:
        """Plans a checkpoint of the old models, and returns its writes and the partition's new list."""
        try:
            steering = replace(stored.steering(), reset=uuid.uuid4().hex)
        except UnreadableState:
            steering = Steering(reset=uuid.uuid4().hex)
            change.losses.append("the list of checkpoints, which is damaged")
        if not (old and old.labels_seen) or self._cluster.is_embedded:
            return [], steering
        if isinstance(store := self._checkpoint_topic, UserError):
            change.remarks.append(f"No checkpoint can be kept: {store}.")
            return [], steering
        number, listed = stored.state_partition % store.partitions, steering.checkpoints
        parcel, pieces = parcels.wrap(
            old.export(everything=True).changed, number, retention.free_slot(listed)
        )
        progress = stored.progress() or change.progress
        new = Checkpoint(
            self._time, progress, parcel, alarms=steering.alarms, before="reset", **retention.description(old)
        )
        kept = retention.kept((*listed, new), most=len(listed))
        deletions = [entry for one in listed if one not in kept for entry in parcels.deletion(one.parcel)]
        change.remarks.append(f"The old models are kept as the checkpoint of {time_of(self._time)}.")
        writes = [(store, number, entries) for entries in (*pieces, deletions)]
        return writes, replace(steering, checkpoints=kept, alarms={})

    @cached_property
    def _checkpoint_topic(self) -> StateTopic | UserError:
        try:
            return open_topic(
                self._cluster, self._job.group, self._job.checkpoints(), ["Write"], creates=True
            )
        except UserError as error:
            return error

    def _new_offset(self, place: Place, old_offset: int | None, is_added: bool) -> int:
        if self._job.start_from is not None:
            return offsets_at(self._cluster, place[0], [place[1]], self._job.start_from)[0]
        first, end = offset_range(self._cluster, *place)
        if old_offset is None and is_added:
            return first
        if old_offset is None or not first <= old_offset <= end:
            raise UserError(f"the group has no offset left in {place[0]}/{place[1]}: give --start-from")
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

    def _require_stopped(self) -> None:
        if self._cluster.is_embedded:  # which cannot tell
            return
        if assignments_of(self._cluster, group := self._job.group):
            raise UserError(
                f"group {group} is running: stop its workers first (one that was killed counts for 10 s more)"
            )


def _skipped(old_offset: int | None, old: Progress | None, new: Progress) -> list[str]:
    losses, old_labels = [], old.labels if old else None
    if old_offset is not None and old_offset < new.offset:
        losses.append(f"the predictions of offsets {old_offset} to {new.offset - 1}")
    if old_labels and new.labels and old_labels.topic_id == new.labels.topic_id:
        pairs = zip(old_labels.offsets, new.labels.offsets, strict=False)
        if passed := sum(max(0, now - was) for was, now in pairs):
            losses.append(f"up to {passed:,} unread labels of {new.labels.topic}")
    return losses

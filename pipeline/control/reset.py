"""A reset replaces a stopped group's models or moves its offsets. It is the remedy for every refusal."""

import uuid
from collections.abc import Sequence
from typing import Literal, NamedTuple

from confluent_kafka import TopicPartition
from msgspec.structs import replace

from awoe.core.config.limits import quoted
from awoe.core.config.options import Given, OptionConflict, Options
from awoe.core.errors import UserError
from awoe.core.model.saved import EVERY_MODEL, starting_options
from awoe.core.stream.forgetting import forget
from awoe.pipeline.control import chunks, retention
from awoe.pipeline.control.formatting import name_of, now, option_changes, time_of
from awoe.pipeline.control.reset_offsets import OffsetPlanner, PartitionReset
from awoe.pipeline.control.topics import open_topic
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.membership import assignments_of
from awoe.pipeline.kafka.offsets import ends_of
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.kafka.topics import FoundTopic, ensure_topics, find_topics
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.group_options import inherited
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.models import carry_over, latest_models
from awoe.pipeline.recovery.saving import plan_snapshot
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.control import Checkpoint, ControlState
from awoe.pipeline.state.records import seal
from awoe.pipeline.state.snapshot import CONTROL, MANIFEST, PROGRESS, SnapshotWriter, Stored
from awoe.pipeline.state.topic import StateTopic, Write

Fate = Literal["keep", "discard", "replace"]  # This is what becomes of the models.


class Forgetting(NamedTuple):
    fields: Sequence[str] = ()  # Each also stands for all that is nested under it.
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
        self._time = now()
        self._offsets = OffsetPlanner(cluster, job, self._summaries)

    def plan(self, numbers: list[int] | None) -> list[PartitionReset]:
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

    def apply(self, changes: list[PartitionReset]) -> None:
        """Each partition changes whole or not at all, so an interrupted reset can be run again."""
        if self._state.summaries() != self._summaries:  # A worker may have run during the question.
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

    def _plan_topic(self, name: str, topic: FoundTopic, numbers: list[int] | None) -> list[PartitionReset]:
        is_one_model = self._will_be_one_model(name)
        if numbers and (is_one_model or self._offsets.whole(name)):
            raise UserError(f"under --model-per topic, {name} is reset as a whole: leave out --partition")
        ends = ends_of(self._cluster, name, topic.partitions)
        chosen = [n for n in range(topic.partitions) if not numbers or n in numbers]
        changes = [change for n in chosen if (change := self._offsets.move((name, n), topic, ends))]
        offsets = [one.progress.offset for one in changes]
        # Records that are read again would otherwise wait twice.
        moves_back = any(one.progress.offset < (one.old_offset or 0) for one in changes)
        for change in changes:
            change.keeps_waiting = not (self._discards_options or moves_back)
            self._plan_models(change, offsets if is_one_model else None)
        return changes

    def _given(self, place: Place) -> Given:
        saved = None if self._discards_options else self._offsets.saved(place)
        return inherited(saved, self._job.given, from_file=self._fate == "replace")

    def _will_be_one_model(self, topic: str) -> bool:
        if self._fate == "keep" and (saved := self._offsets.saved((topic, 0))):
            return bool(saved.options["model_per"] == "topic")
        given, initial = self._given((topic, 0)), self._job.initial
        return bool(given or initial) and starting_options(given, initial).model_per == "topic"

    def _plan_models(self, change: PartitionReset, topic_offsets: list[int] | None) -> None:
        """`topic_offsets` is given if the topic will have one model, which its partition 0 then holds."""
        place, stored = change.place, self._state.read(change.place)
        old = self._old_models(change, stored)
        was_in_use = bool(old and stored.manifest().progress.has_snapshot)
        deletions, control_state = self._checkpoint(change, stored, old if was_in_use else None)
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
        last += [(CONTROL, seal(control_state)), (PROGRESS, seal(change.progress))]
        writes = [Write(self._state, stored.state_partition, one) for one in (*earlier, last)]
        change.transactions += [*([one] for one in writes[:-1]), [writes[-1], *deletions]]

    def _old_models(self, change: PartitionReset, stored: Stored) -> Partition | None:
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
        self, change: PartitionReset, stored: Stored, old: Partition | None, new: Partition | None
    ) -> None:
        if not old:
            if f"{MANIFEST}0" in stored.entries:
                change.losses.append("the models and any records that wait for labels, which cannot be read")
                change.losses += [] if self._offsets.saved(change.place) else ["the group's options"]
            return
        if old.labels_seen:
            change.losses.append("all that the models have learnt")
        lost = carry_over(old, new) if new and change.keeps_waiting else old.pending_records
        if new and new.pending_records:
            change.remarks.append(f"{new.pending_records:,} waiting records stay.")
        if lost:
            change.losses.append(f"{lost:,} records that wait for labels")

    def _options_in_words(self, change: PartitionReset, options: Options) -> list[str]:
        saved, file = self._offsets.saved(change.place), self._job.initial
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
        self, change: PartitionReset, stored: Stored, old: Partition | None
    ) -> tuple[list[Write], ControlState]:
        """Plans a checkpoint of the old models, and returns the deletions that go with the new list."""
        try:
            control_state = replace(stored.control_state(), reset=uuid.uuid4().hex)
        except UnreadableState:
            control_state = ControlState(reset=uuid.uuid4().hex)
            change.losses.append("the list of checkpoints, which is damaged")
        if not (old and old.labels_seen) or self._cluster.is_embedded:
            return [], control_state
        try:
            topic = open_topic(self._cluster, self._job.group, self._job.checkpoints(), "Write", creates=True)
        except UserError as error:
            change.remarks.append(f"No checkpoint can be kept: {error}.")
            return [], control_state
        parts, listed = old.export(everything=True).changed, control_state.checkpoints
        location, writes = chunks.plan(topic, parts, stored.state_partition, retention.free_slot(listed))
        progress, described = stored.progress() or change.progress, retention.description(old)
        new = Checkpoint(
            self._time, progress, location, alarms=control_state.alarms, before="reset", **described
        )
        kept = retention.kept((*listed, new), most=len(listed))
        change.transactions += [[write] for write in writes]
        change.remarks.append(f"The old models are kept as the checkpoint of {time_of(self._time)}.")
        deletions = [chunks.deletion(topic, one.location) for one in listed if one not in kept]
        return deletions, replace(control_state, checkpoints=kept, alarms={})

    def _require_stopped(self) -> None:
        if self._cluster.is_embedded:  # It cannot list a group's members.
            return
        if assignments_of(self._cluster, group := self._job.group):
            raise UserError(
                f"group {group} is running: stop its workers first. A killed one counts for 10 s more."
            )

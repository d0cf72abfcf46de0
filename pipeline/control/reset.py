"""A reset replaces a stopped group's models or moves its offsets. It is the remedy for every refusal."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from confluent_kafka import TopicPartition
from msgspec.structs import replace

from awoe.core.config.limits import quoted
from awoe.core.config.options import Given, OptionConflict, Options
from awoe.core.errors import UserError
from awoe.core.model.saved import EVERY_MODEL, starting_options
from awoe.core.stream.forgetting import forget
from awoe.pipeline.control import chunks, retention
from awoe.pipeline.control.formatting import changes_between, in_words, name_of, now, option_changes, time_of
from awoe.pipeline.control.reset_offsets import OffsetPlanner, PartitionReset
from awoe.pipeline.control.topics import open_topic
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.membership import assignments_of
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.kafka.topics import FoundTopic, ensure_topics, find_topics
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.partition.partition import Partition, only_models
from awoe.pipeline.partition.score_log import ScoreLog
from awoe.pipeline.recovery.group_options import inherited
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.models import latest_models
from awoe.pipeline.recovery.positions import joined
from awoe.pipeline.recovery.regrouping import carry_over, is_regrouping, merge_waiting, split_waiting
from awoe.pipeline.recovery.saving import plan_snapshot
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.control import Checkpoint, ControlState, OptionChanges, Receipt, version_of
from awoe.pipeline.state.records import seal
from awoe.pipeline.state.snapshot import CONTROL, MANIFEST, PROGRESS, REPORT, SnapshotWriter, Stored
from awoe.pipeline.state.topic import StateTopic, Write

Fate = Literal["keep", "discard", "replace"]  # This is what becomes of the models.
_SOURCES = {"keep": "the same models", "discard": "new models", "replace": "a file's models"}


class Forgetting(NamedTuple):
    fields: Sequence[str] = ()  # Each also stands for all that is nested under it.
    classes: Sequence[str] = ()


@dataclass
class _Models:
    """Holds one partition's models before the reset and after it."""

    change: PartitionReset
    stored: Stored
    old: Partition | None
    new: Partition | None
    was_in_use: bool
    control_state: ControlState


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
        self._id, self._time = uuid.uuid4().hex, now()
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
        """A partition, or a topic with one model, changes whole or not at all, so this can be repeated."""
        if self._state.summaries() != self._summaries:  # A worker may have run during the question.
            raise UserError(f"nothing was reset: group {self._job.group} has run meanwhile; try again")
        sender = Transactions(self._cluster, f"{self._job.group}.reset-{uuid.uuid4().hex}")
        with self._cluster.consumer(self._job.group) as outsider:
            membership = outsider.consumer_group_metadata()
        for _, group in groupby(changes, lambda one: one.place[0] if one.is_of_whole_topic else one.place):
            together = list(group)
            steps = [([(one.place, write)], False) for one in together for write in one.preparations]
            steps.append(([(one.place, write) for one in together for write in one.switch], True))
            positions = [TopicPartition(*one.place, one.progress.offset) for one in together]
            for writes, is_last in steps:
                with sender.transaction(positions if is_last else [], membership):
                    self._require_stopped()  # A worker that starts after this waits for the offset's outcome.
                    for place, (topic, partition, entries) in writes:
                        topic.write(sender, place, partition, entries)

    def _plan_topic(self, name: str, topic: FoundTopic, numbers: list[int] | None) -> list[PartitionReset]:
        is_one_model = self._will_be_one_model(name)
        saved = self._offsets.saved((name, 0))
        was_one_model = bool(self._offsets.whole(name) or (saved and saved.options["model_per"] == "topic"))
        if numbers and (is_one_model or was_one_model):
            raise UserError(f"under --model-per topic, {name} is reset as a whole: leave out --partition")
        chosen = [n for n in range(topic.partitions) if not numbers or n in numbers]
        changes = [change for n in chosen if (change := self._offsets.move((name, n), topic))]
        self._offsets.settle(changes, is_one_model)
        # Records that are read again would otherwise wait twice.
        moves_back = any(one.progress.offset < (one.old_offset or 0) for one in changes)
        partitions: list[_Models] = []
        for change in changes:
            change.keeps_waiting = not (self._discards_options or moves_back)
            change.is_of_whole_topic = is_one_model or was_one_model
            whole = partitions[0] if was_one_model and partitions else None
            models = self._plan_models(change, whole, is_one_model)
            if partitions and (whole or CONTROL not in models.stored.entries):
                models.control_state = models.control_state.following(partitions[0].control_state)
            partitions.append(models)
        self._pass_waiting_on(partitions)
        for models in partitions:
            self._plan_writes(models, changes if is_one_model else None)
        return changes

    def _given(self, place: Place) -> Given:
        saved = None if self._discards_options else self._offsets.saved(place)
        return inherited(saved, self._job.given, from_file=self._fate == "replace")

    def _will_be_one_model(self, topic: str) -> bool:
        if self._fate == "keep" and (saved := self._offsets.saved((topic, 0))):
            return bool(saved.options["model_per"] == self._job.given.get("model_per", "topic") == "topic")
        given, initial = self._given((topic, 0)), self._job.initial
        return bool(given or initial) and starting_options(given, initial).model_per == "topic"

    def _plan_models(self, change: PartitionReset, whole: _Models | None, is_one_model: bool) -> _Models:
        """`whole` is partition 0, if that holds the model which this partition has had."""
        place, stored = change.place, self._state.read(change.place)
        old = None if whole else self._old_models(change, stored)
        was_in_use = whole.was_in_use if whole else bool(old and stored.manifest().progress.has_snapshot)
        control_state = self._checkpoint(change, stored, old if was_in_use else None)
        new = None if is_one_model and place[1] else self._new_models(place, whole.old if whole else old)
        change.has_models = bool(old or new or not (place[1] and change.is_of_whole_topic))
        if self._fate != "keep" and old and old.labels_seen:
            change.losses.append("all that the models have learnt")
        if not (old or whole) and f"{MANIFEST}0" in stored.entries:
            change.losses.append("the models and any records that wait for labels, which cannot be read")
            change.losses += [] if self._offsets.saved(place) else ["the group's options"]
        return _Models(change, stored, old, new, was_in_use, control_state)

    def _plan_writes(self, models: _Models, whole_topic: list[PartitionReset] | None) -> None:
        """`whole_topic` is given if the topic will have one model, which its partition 0 then holds."""
        change, stored, old, new = models.change, models.stored, models.old, models.new
        changes: OptionChanges = {}
        if new:
            change.forgotten, new.score_log = forget(new.stream, *self._forgetting), ScoreLog()
            changes, kept = self._option_changes(change, new.options)
            change.remarks[:0] = [f"Option {one}." for one in in_words(changes) + kept]
            if self._fate == "replace" or (self._fate == "keep" and models.was_in_use):
                change.progress = replace(change.progress, has_snapshot=True)
                if whole_topic:
                    each = [one.progress for one in whole_topic]
                    spanning = change.progress.spanning([one.offset for one in each])
                    change.progress = joined(change.place[0], spanning, each)
        elif self._discards_options and old:
            change.losses.append("the group's options")
        if change.forgotten.fields or change.forgotten.classes:
            change.losses.append("what was learnt of those fields and classes")
        writer = SnapshotWriter(stored.entries, stored.manifest().parts if old else None)
        *earlier, last = plan_snapshot(new, writer, change.progress) if new else [writer.delete_all()]
        # The parts go first, so that the transaction in which many partitions switch stays small.
        switch = [(name, data) for name, data in last if data is None or name.startswith(MANIFEST)]
        earlier.append([(name, data) for name, data in last if data and not name.startswith(MANIFEST)])
        control_state = self._with_receipt(models, changes)
        switch += [(CONTROL, seal(control_state)), (REPORT, None), (PROGRESS, seal(change.progress))]
        change.preparations += [Write(self._state, stored.state_partition, one) for one in earlier if one]
        change.switch.append(Write(self._state, stored.state_partition, switch))

    def _with_receipt(self, models: _Models, changes: OptionChanges) -> ControlState:
        state = models.control_state
        receipt = Receipt(
            self._id,
            self._time,
            models.change.progress,
            state.is_paused,
            command="reset",
            version=version_of(self._id, self._time),
            source=_SOURCES[self._fate],
            changes=changes,
        )
        if self._fate == "discard" or self._discards_options:  # The next worker's options count again.
            state = replace(state, changed_options=())
        if self._discards_options:
            state = replace(state, explain=0, explain_class=None)
        return state.after(receipt, reset=self._id)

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
                if old.options.model_per == "topic" != given.get("model_per", "topic"):
                    # The topic's model seeds each of the new ones.
                    return Partition(*place, given, old.stream.saved(single=True))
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

    def _pass_waiting_on(self, partitions: list[_Models]) -> None:
        old = {one.change.place[1]: one.old for one in partitions if one.old}
        new = {one.change.place[1]: one.new for one in partitions if one.new}
        before, after = ({one.options.model_per for one in side.values()} for side in (old, new))
        if not (len(before) == len(after) == 1 and is_regrouping(*before, *after)):
            lost = {one.change.place[1]: self._carry_over(one) for one in partitions}
        elif not self._keeps_waiting(partitions[0]):
            lost = {number: one.pending_records for number, one in old.items()}
        else:
            lost = {0: split_waiting(old[0], new) if "topic" in before else merge_waiting(old, new[0])}
        for models in partitions:
            change = models.change
            if models.new and models.new.pending_records:
                change.remarks.append(f"{models.new.pending_records:,} waiting records stay.")
                pending = models.new.stream.waiting.pending
                if models.new.pending_records > pending.most or pending.size > pending.most_bytes:
                    change.losses.append(
                        "the waiting records that do not fit --limit waiting_records and partition_bytes"
                    )
            if count := lost.get(change.place[1]):
                change.losses.append(f"{count:,} records that wait for labels")

    def _keeps_waiting(self, models: _Models) -> bool:
        return self._fate == "keep" or models.change.keeps_waiting

    def _carry_over(self, models: _Models) -> int:
        """Returns how many of a partition's waiting records are lost."""
        old, new = models.old, models.new
        if not old or (self._fate == "keep" and new and new.stream.name == old.stream.name):
            return 0  # Models that were restored have their records already.
        return carry_over(old, new) if new and self._keeps_waiting(models) else old.pending_records

    def _option_changes(self, change: PartitionReset, options: Options) -> tuple[OptionChanges, list[str]]:
        """Returns the changes, and in words those of the file's options that are not taken."""
        saved, file = self._offsets.saved(change.place), self._job.initial
        if not saved:
            return {}, []
        old = Options.of(saved.options).flat() | {"label_topic": saved.progress.label_topic}
        new = options.flat() | {"label_topic": change.progress.label_topic}
        unused = (
            {name: one for name, one in file.options.flat().items() if name not in self._job.given}
            if file
            else {}
        )
        return changes_between(old, new), option_changes(new, unused, "stays, though the file has")

    def _checkpoint(self, change: PartitionReset, stored: Stored, old: Partition | None) -> ControlState:
        """Plans a checkpoint of the old models, and returns the state that lists it."""
        try:
            control_state = stored.control_state()
        except UnreadableState:
            control_state = ControlState()
            change.losses.append("the list of checkpoints, which is damaged")
        if not (old and old.labels_seen) or self._cluster.is_embedded:
            return control_state
        try:
            topic = open_topic(self._cluster, self._job.group, self._job.checkpoints(), "Write", creates=True)
        except UserError as error:
            change.remarks.append(f"No checkpoint can be kept: {error}.")
            return control_state
        old.follow(control_state)
        parts, listed = only_models(old.export(everything=True).changed), control_state.checkpoints
        location, writes = chunks.plan(topic, parts, stored.state_partition, retention.free_slot(listed))
        progress, described = stored.progress() or change.progress, retention.description(old)
        new = Checkpoint(
            self._time, progress, location, alarms=control_state.alarms, before="reset", **described
        )
        kept = retention.kept((*listed, new), most=len(listed))
        change.preparations += writes
        change.remarks.append(f"The old models are kept as the checkpoint of {time_of(self._time)}.")
        change.switch += [chunks.deletion(topic, one.location) for one in listed if one not in kept]
        return replace(control_state, checkpoints=kept, alarms={})

    def _require_stopped(self) -> None:
        if self._cluster.is_embedded:  # It cannot list a group's members.
            return
        if assignments_of(self._cluster, group := self._job.group):
            raise UserError(
                f"group {group} is running: stop its workers first. A killed one counts for 10 s more."
            )

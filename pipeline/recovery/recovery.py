"""A recovery finds where a partition stands and rebuilds its models, or refuses and names the remedy.

Nothing here writes to Kafka, so a refusal or a crash loses nothing. Under --model-per topic, partition 0
holds the state of the whole topic.
"""

import logging
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from threading import Event

from msgspec.structs import replace

from awoe.core.config.options import OptionConflict, Options
from awoe.core.errors import UserError
from awoe.core.formats.schemas import Lookup, SchemaId
from awoe.core.model.saved import starting_options
from awoe.pipeline.kafka.compaction import CompactionCheck
from awoe.pipeline.kafka.offsets import EARLIEST, LATEST, committed_offsets, offset_range, offsets_at
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.kafka.topics import FoundTopic, find_topics
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.digest import DIGEST_VERSION
from awoe.pipeline.recovery.group_options import (
    group_manifest,
    inherited,
    manifests_of,
    started_with,
    up_to_date,
)
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.models import read_partition
from awoe.pipeline.recovery.positions import find_gaps, joined
from awoe.pipeline.recovery.regrouping import carry_over, is_regrouping
from awoe.pipeline.recovery.replay import CannotReplay, Replay
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.control import ControlState
from awoe.pipeline.state.records import KnownGaps, LabelProgress, Manifest, Progress
from awoe.pipeline.state.snapshot import CONTROL, SnapshotWriter, Stored
from awoe.pipeline.state.topic import StateTopic

log = logging.getLogger(__name__)


@dataclass
class Recovered:
    place: Place
    partition: Partition
    progress: Progress
    writer: SnapshotWriter
    state_partition: int
    replayed: int | None = None  # This is None for a new model.
    control_state: ControlState = field(default_factory=ControlState)

    def origin(self) -> str:
        """Says for the log where its models are from."""
        if self.replayed is not None:
            return f"its snapshot and {self.replayed} replayed"
        if labels := self.partition.labels_seen:
            return f"the model from --initial-model, which has learnt {labels:,} labels"
        return "a copy of --initial-model for each key" if self.partition.stream.pool.seed else "a new model"


class Recovery:
    def __init__(self, job: Job, state: StateTopic, place: Place, cancel: Event | None = None) -> None:
        self._job, self._state, self._place, self._cancel = job, state, place, cancel
        self._cluster = state.cluster
        self._lookup: Lookup | None = None
        self._control_state, self._given = ControlState(), job.given
        self._spans_topic = True  # A reset of the whole topic works whatever it turns out to have.

    def run(self) -> Recovered | None:
        """Returns None for a partition that the holder of partition 0 reads."""
        topic, number = self._place
        # The offset comes first: once it is known, the last owner has no transaction left that could commit.
        (committed,) = committed_offsets(self._cluster, self._job.group, topic, [number])
        stored = self._state.read(self._place, self._cancel)
        try:
            progress = stored.progress()
            self._take_options(self._control_state_in(stored))
            if progress and committed is None and not self._cluster.is_embedded:
                log.info("%s/%d: the group's offset has expired; taking it from the state", *self._place)
            if progress and progress.has_snapshot:
                self._spans_topic = progress.spans_topic
                return self._restore(stored, self._checked(progress, committed))
            self._spans_topic = has_one_model(self._summaries, topic) or self._options.model_per == "topic"
            self._refuse_to_drop_waiting_records()
            if number and self._spans_topic:
                return None
            if self._spans_topic:
                return self._renew(stored, self._start_of_topic(progress, committed))
            if not progress:
                return self._begin(stored, committed)
            return self._renew(stored, self._checked(progress, committed))
        except UnreadableState as error:
            if self._saved:
                self._spans_topic = self._saved.options["model_per"] == "topic"
            remedy = f"Run {self._reset()} to start a new model, and add `--from FILE` to load a saved one"
            raise self._refusal(str(error), remedy) from None
        except CannotReplay as error:
            remedy = f"Run {self._reset('--keep-model')} to go on with the snapshot's model"
            raise self._refusal(str(error), remedy) from None
        except OptionConflict as error:
            remedy = (
                f"Leave the option out, or run {self._job.reset_command(topic)} to start new models. To keep"
                " the models, add `--keep-model` and the option to that command; this does not work for"
                " --learner, --detector, --set, or a change to --model-per topic. A threshold, a timeout or"
                " a limit can also be changed with `awoe set`"
            )
            raise self._refusal(str(error), remedy) from None

    @cached_property
    def _summaries(self) -> dict[Place, Stored]:
        return self._state.summaries(self._cancel)

    @cached_property
    def _manifests(self) -> dict[int, Manifest]:
        return manifests_of(self._summaries, self._place[0])

    @cached_property
    def _saved(self) -> Manifest | None:
        return group_manifest(self._manifests, self._place[1])

    @cached_property
    def _options(self) -> Options:
        """These are the options of a new model. A file cannot change the learner that siblings use."""
        job, saved = self._job, self._saved
        from_file = bool(job.initial and saved and not saved.progress.has_snapshot)
        return starting_options(inherited(saved, self._given, from_file), job.initial)

    def _take_options(self, control_state: ControlState) -> None:
        job = self._job
        self._given = up_to_date(job.given, control_state)
        self._control_state = started_with(control_state, job)
        given = {**job.given, **job.explaining}
        if names := sorted(given.keys() - up_to_date(given, control_state).keys()):
            told = "keeps what `awoe set` or a restore made of this worker's options"
            log.info("%s/%d %s: %s", *self._place, told, ", ".join(names))

    def _control_state_in(self, stored: Stored) -> ControlState:
        """A partition that was added follows the sibling whose options it takes."""
        if CONTROL in stored.entries or stored.progress() or not self._manifests:
            return stored.control_state()
        sibling = max(self._manifests, key=lambda number: self._manifests[number].progress.has_snapshot)
        return ControlState().following(self._summaries[self._place[0], sibling].control_state())

    def _refuse_to_drop_waiting_records(self) -> None:
        """Partitions recover apart from one another, so only a reset can move records between them."""
        for manifest in self._manifests.values():
            is_left_by_reset = manifest.waiting_records and not manifest.progress.has_snapshot
            if is_left_by_reset and is_regrouping(manifest.options["model_per"], self._options.model_per):
                option = f"--model-per {self._options.model_per}"
                raise self._refusal(
                    f"records wait for labels under --model-per {manifest.options['model_per']}",
                    f"Run {self._job.reset_command(self._place[0], option)} to move them to the new models",
                )

    def _restore(self, stored: Stored, progress: Progress) -> Recovered:
        job, manifest = self._job, stored.manifest()
        saved_label_topic = progress.label_topic
        if saved_label_topic and job.label_topic not in (None, saved_label_topic):
            raise OptionConflict(
                f"--label-topic {job.label_topic} conflicts with the model, which reads {saved_label_topic}"
            )
        lookup = self._look_up if job.lookup else None
        partition = Partition.restore(*self._place, stored.parts(manifest), self._given, lookup)
        replay = Replay(self._cluster, job.group, self._place, self._cancel)
        replay.run(partition, manifest.progress, progress, stored.journal())
        self._lookup = job.lookup
        replayed_to, progress = progress, self._with_added_partitions(progress)
        progress = self._with_labels(progress, job.label_topic or saved_label_topic, EARLIEST)
        writer = SnapshotWriter(stored.entries, manifest.parts)
        writer.has_base = progress == replayed_to and progress.digest_version == DIGEST_VERSION
        replayed = progress.messages - manifest.progress.messages
        return Recovered(
            self._place, partition, progress, writer, stored.state_partition, replayed, self._control_state
        )

    def _look_up(self, schema_id: SchemaId) -> list[str] | None:
        """A replay knows only the snapshot's schemas, as the run that it repeats did."""
        return self._lookup(schema_id) if self._lookup else None

    def _renew(self, stored: Stored, progress: Progress, is_added: bool = False) -> Recovered:
        """Starts a new model at a known position, with the records that waited when the group was reset."""
        job, saved = self._job, self._saved
        label_topic = job.label_topic or (saved.progress.label_topic if saved else None)
        progress = self._with_labels(progress, label_topic, self._start_time(is_added))
        partition = Partition(*self._place, self._options.flat(), job.initial, job.lookup)
        own = self._manifests.get(self._place[1])
        lost = carry_over(Partition.restore(*self._place, stored.parts(own), {}), partition) if own else 0
        others = (self._manifests.get(number) for number in range(1, len(progress.offsets)))
        lost += sum(one.waiting_records for one in others if one)
        if lost:
            log.warning("%s/%d: %d records that waited do not fit the new options", *self._place, lost)
        writer = SnapshotWriter(stored.entries, own.parts if own else None)
        return Recovered(
            self._place, partition, progress, writer, stored.state_partition, None, self._control_state
        )

    def _begin(self, stored: Stored, committed: int | None) -> Recovered:
        topic, number = self._place
        self._require_unused(committed)
        found = self._find(topic)
        older = {n: one for n, one in self._manifests.items() if one.progress.partitions <= number}
        for sibling, manifest in older.items():
            if bound := self._bound_to_keys((topic, sibling), manifest):
                raise self._refusal(
                    f"topic {topic} grew from {manifest.progress.partitions} to {found.partitions} "
                    f"partitions, which moves keys away from their {bound}",
                    f"Run {self._job.reset_command(topic, '--keep-model')} to let moved keys start anew",
                )
        (offset,) = offsets_at(self._cluster, topic, [number], self._start_time(bool(older)))
        gaps = () if older else self._gaps({self._place: offset})
        return self._renew(stored, Progress(found.id, found.partitions, offset, known_gaps=gaps), bool(older))

    def _gaps(self, starts: dict[Place, int]) -> tuple[KnownGaps, ...]:
        with closing(CompactionCheck(self._cluster, self._job.group, self._cancel)) as check:
            return find_gaps(check, starts)

    def _bound_to_keys(self, place: Place, manifest: Manifest) -> str | None:
        if manifest.options["model_per"] == "key" and manifest.progress.has_snapshot:
            return "models"
        if manifest.progress.labels:  # A label topic's labels reach every partition, whatever their keys.
            return None
        waiting, progress = manifest.waiting_records, self._summaries[place].progress()
        if not waiting and progress and progress.messages > manifest.progress.messages:
            # The snapshot may be older than all the records that wait, as a young group's is.
            waiting = latest.pending_records if (latest := read_partition(self._state, place)) else 0
        return "records that wait for labels" if waiting else None

    def _start_of_topic(self, own: Progress | None, own_committed: int | None) -> Progress:
        """Each partition starts where a reset left it or, in a new group, where `--start-from` says."""
        if self._options.model_per != "topic":
            raise self._refusal(
                "it was begun with --model-per topic, and stopped before its first snapshot",
                f"Give that option, or run {self._reset()} to start over",
            )
        if own and own.spans_topic:
            return self._with_added_partitions(self._checked(own, own_committed))
        topic, found = self._place[0], self._find(self._place[0])
        numbers = range(found.partitions)
        left = {
            number: progress
            for (name, number), stored in self._summaries.items()
            if name == topic and number in numbers and (progress := stored.progress())
        }
        if any(progress.has_snapshot for progress in left.values()):
            raise OptionConflict("--model-per topic conflicts with the models that its partitions have")
        committed = committed_offsets(self._cluster, self._job.group, topic, numbers)
        for number in set(numbers) - left.keys():
            self._require_unused(committed[number])
        offsets = offsets_at(self._cluster, topic, numbers, self._start_time(is_added=bool(left)))
        for number, progress in left.items():
            offsets[number] = progress.offset
        first = own or Progress(found.id, found.partitions, offsets[0])
        first = self._checked(first.spanning(offsets), own_committed)
        if left:
            return joined(topic, first, left.values())
        return replace(first, known_gaps=self._gaps({(topic, n): offsets[n] for n in numbers}))

    def _with_added_partitions(self, progress: Progress) -> Progress:
        topic = self._place[0]
        if progress.spans_topic and (added := range(progress.partitions, self._find(topic).partitions)):
            return progress.at([*progress.offsets, *offsets_at(self._cluster, topic, added, EARLIEST)])
        return progress

    def _require_unused(self, committed: int | None) -> None:
        if committed is not None:
            reset = self._job.reset_command(self._place[0])
            raise self._refusal(
                f"the group stands at offset {committed}, but {self._state.name} holds no state for it",
                f"Check --group and --state-topic, or run {reset} to start new models",
            )

    def _start_time(self, is_added: bool) -> int:
        """`--start-from` places a new group. It must not skip the first records of an added partition."""
        return EARLIEST if is_added or self._job.start_from is None else self._job.start_from

    def _checked(self, progress: Progress, committed: int | None) -> Progress:
        topic, own = self._place
        if self._find(topic).id != progress.topic_id:
            raise self._refusal("its topic was deleted and created again", self._remedy_for_gap())
        numbers = range(own, own + len(progress.offsets))
        others = committed_offsets(self._cluster, self._job.group, topic, numbers[1:]) if numbers[1:] else []
        firsts, ends = (offsets_at(self._cluster, topic, numbers, edge) for edge in (EARLIEST, LATEST))
        rows = zip(numbers, progress.offsets, [committed, *others], firsts, ends, strict=True)
        for number, offset, moved, first, end in rows:
            if moved not in (None, offset):
                where = f" in partition {number}" if progress.spans_topic else ""
                raise self._refusal(
                    f"the group's offset{where} was moved to {moved}, but its model stands at {offset}",
                    f"Move it back, or run {self._reset('--keep-model')} to accept the move",
                )
            if not first <= offset <= end:
                raise self._refusal(_gap((topic, number), offset, first, end), self._remedy_for_gap())
        return progress

    def _with_labels(self, progress: Progress, topic: str | None, start_time: int) -> Progress:
        gaps = tuple(one for one in progress.known_gaps if one.topic in (self._place[0], topic))
        if not topic:
            return replace(progress, labels=None, known_gaps=gaps)
        found = find_topics(self._cluster, [topic]).get(topic)
        saved = progress.labels if progress.label_topic == topic else None
        remedy = f"Run {self._reset('--keep-model')} to go on with the labels that are left"
        if not found or (saved and saved.topic_id != found.id):
            raise self._refusal(f"its label topic {topic} was deleted", remedy)
        offsets = offsets_at(self._cluster, topic, range(found.partitions), EARLIEST if saved else start_time)
        for number, offset in enumerate(saved.offsets if saved else ()):
            first, end = offset_range(self._cluster, topic, number)
            if not first <= offset <= end:
                raise self._refusal(_gap((topic, number), offset, first, end), remedy)
            offsets[number] = offset
        if not saved:
            gaps += self._gaps({(topic, number): offset for number, offset in enumerate(offsets)})
        return replace(progress, labels=LabelProgress(topic, found.id, tuple(offsets)), known_gaps=gaps)

    def _find(self, topic: str) -> FoundTopic:
        if found := find_topics(self._cluster, [topic]).get(topic):
            return found
        raise self._refusal("its topic was deleted", f"Create it again. {self._remedy_for_gap()}")

    def _remedy_for_gap(self) -> str:
        return f"Run {self._reset('--keep-model --start-from earliest')} to go on with what is left"

    def _reset(self, *options: str) -> str:
        narrowing = [] if self._spans_topic else [f"--partition {self._place[1]}"]
        return self._job.reset_command(self._place[0], *narrowing, *options)

    def _refusal(self, cause: str, remedy: str) -> UserError:
        name = self._place[0] if self._spans_topic else f"{self._place[0]}/{self._place[1]}"
        return UserError(f"cannot go on with {name}: {cause}. {remedy}.")


def has_one_model(summaries: dict[Place, Stored], topic: str) -> bool:
    with suppress(KeyError, UnreadableState):  # Partition 0's own recovery reports damage.
        return bool((first := summaries[topic, 0].progress()) and first.spans_topic)
    return False


def _gap(place: Place, offset: int, first: int, end: int) -> str:
    lost = f"offsets {offset} to {first - 1}" if offset < first else f"the offsets from {end} on"
    when = "before they were processed" if offset < first else "after they were processed"
    return f"{lost} of {place[0]}/{place[1]} were deleted {when}"

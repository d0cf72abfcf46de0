"""A partition turns input messages into output messages, with no I/O and no clock.

Outputs depend only on the sequence of inputs, so a partition that is restored from its exported parts and
given the later inputs again, in batches of any size, gives the same bytes.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from awoe.core.config.options import SETTING_NAMES, Given, OptionConflict, Options
from awoe.core.formats.schemas import Lookup, Schemas
from awoe.core.model.evicted import DamagedModel
from awoe.core.model.migrations import migrate_options, migrate_waiting
from awoe.core.model.saved import EVERY_MODEL, Arrays, SavedModels, from_array, starting_options, to_array
from awoe.core.records.batch import LABEL, RECORD, SHARED_LABEL, SKIPPED, Batch
from awoe.core.records.times import NO_TIME
from awoe.core.records.values import Key
from awoe.core.stream import stored_waiting
from awoe.core.stream.explanations import Explaining
from awoe.core.stream.health import Health
from awoe.core.stream.hot_swap import hand_over
from awoe.core.stream.ids import id_hashes
from awoe.core.stream.outcome import Outcome
from awoe.core.stream.pool import PoolState
from awoe.core.stream.stream import Stream
from awoe.core.stream.summary import Summary, summarise
from awoe.core.tasks.choice import task_of
from awoe.core.tasks.task import UNFIT
from awoe.pipeline.partition import splice
from awoe.pipeline.partition.inputs import Decoder, Inputs, require_registry
from awoe.pipeline.partition.outputs import OFFSET_BITS, Encoder, Headers
from awoe.pipeline.state.arrays import UnreadableState, pack, unpack
from awoe.pipeline.state.control import FIRST_VERSION
from awoe.pipeline.state.stored_models import MODEL, StoredModels

__all__ = ["Export", "Inputs", "Outputs", "Partition"]

_INDEX, _WAITING = "partition", "waiting"
_UNLABELLED_RECORDS_TO_WARN = 10_000
_ONE_OR_MANY = (
    "they were trained under --model-per {}, and --model-per {} needs other models: start anew, or start"
    " from one of them with `awoe reset --from FILE`, which `awoe inspect --save FILE` writes"
)


class Outputs(NamedTuple):
    prediction_keys: list[Key]
    prediction_values: list[bytes]
    alarms: list[tuple[Key, bytes]]
    dead_letters: list[tuple[Key, bytes, Headers]]
    outcome: Outcome  # It has the counts, the labels' delays and the warnings.
    decisions: tuple[list[bytes], list[bytes]]  # A replay's digest covers these, not the messages' bytes.


class Export(NamedTuple):
    changed: dict[str, bytes]
    names: list[str]  # These are all the parts that make up the state now.


class _Index(msgspec.Struct):
    options: dict[str, Any]
    pool: PoolState = msgspec.field(name="fleet")
    schemas: dict[str, list[str]]
    is_paused: bool = False
    has_other_topics: bool = False


def without_waiting(parts: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: data for name, data in parts.items() if name.partition("/")[0] != _WAITING}


def _model_name(topic: str, partition: int, options: Options) -> str:
    return topic if options.model_per == "topic" else f"{topic}/{partition}"


class Partition:
    def __init__(
        self,
        topic: str,
        partition: int,
        given: Given,
        initial: SavedModels | None = None,
        lookup: Lookup | None = None,
    ) -> None:
        options = starting_options(given, initial)
        initial = initial and initial.for_topic(topic, options)
        stream = Stream(options, _model_name(topic, partition, options), initial)
        self._start(topic, partition, stream, Schemas(lookup))

    @classmethod
    def restore(
        cls,
        topic: str,
        partition: int,
        parts: Mapping[str, bytes],
        given: Given,
        lookup: Lookup | None = None,
        override: bool = False,
    ) -> "Partition":
        """With `override`, given options replace the saved ones, so that a replay would no longer agree."""
        name = f"{topic}/{partition}"

        def read(part: str) -> Arrays:
            return unpack(parts[part], f"part {part!r} of the state of {topic}/{partition}")

        try:
            index = from_array(read(_INDEX)["index"], _Index)
            saved = Options.of(migrate_options(index.options))
            models = StoredModels(parts, index.pool.layouts, saved.settings, name)
            options = saved.updated(given, SETTING_NAMES if override else None)
            is_same, name = options == saved or not override, _model_name(topic, partition, saved)
            if name != _model_name(topic, partition, options):
                raise OptionConflict(_ONE_OR_MANY.format(saved.model_per, options.model_per))
            stream = Stream(saved if is_same else options, name, SavedModels(saved, models), is_empty=is_same)
            if is_same:
                stream.pool.restore(index.pool, models.as_stored)
            if _WAITING in parts or not override:  # A checkpoint has no waiting records.
                segments = (read(part) for part in parts if part.startswith(f"{_WAITING}/"))
                keeps_time = options.label_timeout == saved.label_timeout
                stored_waiting.restore(
                    stream.waiting, migrate_waiting(read(_WAITING)), segments, stream.models, keeps_time
                )
        except (KeyError, msgspec.DecodeError, DamagedModel) as error:
            raise UnreadableState(f"the state of {name} is incomplete: {error}") from error
        stream.is_paused = index.is_paused
        restored = cls.__new__(cls)
        restored._start(topic, partition, stream, Schemas(lookup, index.schemas))
        restored._is_seed_saved, restored._has_other_topics = True, index.has_other_topics
        return restored

    @classmethod
    def from_checkpoint(cls, place: tuple[str, int], parts: Mapping[str, bytes], given: Given) -> "Partition":
        """Loads models that were stored without their waiting records. `given` replaces their options."""
        return cls.restore(*place, without_waiting(parts), given, override=True)

    def _start(self, topic: str, partition: int, stream: Stream, schemas: Schemas) -> None:
        self.place, self._schemas = (topic, partition), schemas
        self.stream = stream
        self.decoder = Decoder(self.options, schemas)
        # These two decide nothing. They are set after the replay, which publishes nothing.
        self.explaining, self.version = Explaining(), FIRST_VERSION
        self._is_seed_saved = self._has_other_topics = self._has_unsaved_change = False
        self._records_since_label = 0

    @property
    def options(self) -> Options:
        return self.stream.options

    @property
    def model_bytes(self) -> int:
        return sum(model.size for model in self.stream.pool.by_key.values())

    @property
    def has_evicted_models(self) -> bool:
        return bool(self.stream.pool.cache.layouts)

    @property
    def pending_records(self) -> int:
        return len(self.stream.waiting)

    @property
    def labels_seen(self) -> int:
        return sum(model.labels_seen for model in self.stream.pool.by_key.values())

    @property
    def needs_snapshot(self) -> bool:
        """Tells whether outputs depend on something that a replay from the last export would not know."""
        return self._schemas.has_asked or self._has_unsaved_change

    def prepare(self, has_other_topics: bool, has_registry: bool) -> None:
        """Tells a recovered partition of the worker that it now runs in."""
        self._has_unsaved_change |= has_other_topics != self._has_other_topics
        self._has_other_topics = has_other_topics
        if not has_registry and (known := self._schemas.export()):
            # The registry's address is not saved, and forgetting it must not turn records into dead letters.
            self._schemas = Schemas(require_registry, known)
            self.decoder = Decoder(self.options, self._schemas)

    def warm_up(self) -> None:
        """Loads or compiles all that `process` runs."""
        self.stream.warm_up()
        splice.warm_up()
        id_hashes([None])

    def scores(self) -> Summary:
        return summarise(self.stream.pool.by_key.values())

    def health(self) -> Health:
        return self.stream.health()

    def process(self, inputs: Inputs) -> Outputs:
        """Decodes the messages and takes them. RegistryUnavailable is raised before anything changes."""
        return self.take(list(self.decoder.records(inputs)))

    def take(
        self, batches: list[Batch], label_topic: str | None = None, reports_labels: bool = True
    ) -> Outputs:
        """No message can make this raise.

        Every partition finds the same labels malformed, and only the one that `reports_labels` says so.
        """
        outputs = Outputs([], [], [], [], Outcome(), ([], []))
        for batch in batches:
            self._take(batch, label_topic, reports_labels, outputs)
        outputs.outcome.warnings += self.decoder.warnings.take()
        self._warn_if_unlabelled(outputs.outcome)
        return outputs

    def _take(self, batch: Batch, label_topic: str | None, reports_labels: bool, outputs: Outputs) -> None:
        are_labels, kinds = batch.are_from_label_topic, batch.all_kinds()
        assert are_labels is not None and batch.offsets is not None and batch.partitions is not None
        if self.decoder.spans_topic:
            if not self._has_other_topics:  # No other task reads the label topic.
                kinds = np.where(kinds == SHARED_LABEL, np.uint8(LABEL), kinds)
            offsets = batch.offsets | np.where(are_labels, 0, batch.partitions) << OFFSET_BITS
            batch = replace(batch, kinds=kinds, offsets=offsets)
        outcome = self.stream.process(batch, self.explaining.count, self.explaining.label)
        outcome.counts["tombstones"] += int(np.count_nonzero(kinds == SKIPPED))
        self._warn_if_timeless(batch, outcome)
        outputs.outcome.add(outcome)
        number = None if self.decoder.spans_topic else self.place[1]
        encoder = Encoder(self.place[0], number, batch, self.version, label_topic)
        for made in outcome.predictions:
            keys, encoded = encoder.predictions(made)
            outputs.prediction_keys.extend(keys)
            outputs.prediction_values.extend(encoded)
            outputs.decisions[0].append(encoder.decisions(made))
        for alarm in outcome.alarms:
            outputs.alarms.append(
                encoder.alarm(alarm, self.options.settings.detector, self.stream.pool.is_keyed)
            )
            outputs.decisions[1].append(encoder.decision(alarm))
        task = task_of(self.options.settings)
        for position, cause in outcome.refusals:
            is_malformed = position in batch.faults or task.encode(batch.labels[position])[0] == UNFIT
            if reports_labels or not (are_labels[position] and is_malformed):
                outputs.dead_letters.append(encoder.dead_letter(position, cause))

    def export(self, everything: bool = False) -> Export:
        """Returns the parts that changed since the last export. If that was lost, ask for everything."""
        pool, models = self.stream.pool, self.stream.models
        schemas, is_paused = self._schemas.export(), self.stream.is_paused
        index = _Index(self.options.flat(), pool.export(), schemas, is_paused, self._has_other_topics)
        changed = {
            _INDEX: pack({"index": to_array(index)}),
            _WAITING: pack(stored_waiting.export_head(self.stream.waiting)),
        }
        names = [*changed, *(MODEL + name for name in models)]
        for number, arrays in stored_waiting.export_segments(
            self.stream.waiting, pool.by_address, everything
        ):
            names.append(f"{_WAITING}/{number}")
            if arrays:
                changed[names[-1]] = pack(arrays)
        if pool.seed:
            names.append(MODEL + EVERY_MODEL)
            if everything or not self._is_seed_saved:
                changed[MODEL + EVERY_MODEL] = pack(pool.seed)
        for name, model in models.items():
            if everything or model.is_changed:
                changed[MODEL + name] = pool.cache.compressed(model) or pack(model.load().export())
                model.note_stored()
        self._is_seed_saved, self._schemas.has_asked, self._has_unsaved_change = True, False, False
        return Export(changed, names)

    def take_models(self, new_models: "Partition") -> int:
        """Returns how many waiting records are lost. The next export must be of everything."""
        return hand_over(self.stream, new_models.stream.pool)

    def _warn_if_timeless(self, batch: Batch, outcome: Outcome) -> None:
        if batch.times is not None and np.any((batch.all_kinds() == RECORD) & (batch.times == NO_TIME)):
            warning = "some records have no time, so they move no timeout: check --time-field"
            if warning not in self.stream.warned:
                self.stream.warned.add(warning)
                outcome.warnings.append(warning)

    def _warn_if_unlabelled(self, outcome: Outcome) -> None:
        has_label = any(outcome.labels[kind] for kind in ("inline", "learn_only", "matched"))
        before = self._records_since_label
        self._records_since_label = 0 if has_label else before + outcome.counts["records"]
        if before < _UNLABELLED_RECORDS_TO_WARN <= self._records_since_label:
            outcome.warnings.append(
                f"{_UNLABELLED_RECORDS_TO_WARN:,} records came without a label, and learning needs labels:"
                " check --label-field and --id-field"
            )

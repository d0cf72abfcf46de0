"""A partition turns input messages into output messages, with no I/O and no clock.

Outputs depend only on the sequence of inputs, so a partition that is restored from its exported parts and
given the later inputs again, in batches of any size, gives the same bytes.
"""

from collections.abc import Mapping
from dataclasses import replace
from math import isnan
from typing import Any, NamedTuple

import msgspec
import numpy as np

from awoe.core.config.limits import quoted
from awoe.core.config.options import SETTABLE_NAMES, SETTING_NAMES, Given, OptionConflict, Options
from awoe.core.formats.schemas import Lookup, Schemas
from awoe.core.model.evicted import DamagedModel
from awoe.core.model.migrations import migrate_options, migrate_waiting
from awoe.core.model.saved import EVERY_MODEL, Arrays, SavedModels, from_array, starting_options, to_array
from awoe.core.records.batch import LABEL, RECORD, SHARED_LABEL, SKIPPED, Batch
from awoe.core.records.times import NO_TIME
from awoe.core.records.values import Key
from awoe.core.stream import stored_waiting
from awoe.core.stream.explanations import Explaining
from awoe.core.stream.forgetting import forget_ignored
from awoe.core.stream.health import Health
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
from awoe.pipeline.partition.score_log import ScoreLog
from awoe.pipeline.state.arrays import UnreadableState, pack, unpack
from awoe.pipeline.state.control import FIRST_VERSION, ControlState
from awoe.pipeline.state.stored_models import MODEL, StoredModels

__all__ = ["Export", "Inputs", "Outputs", "Partition"]

_INDEX, _WAITING, _SCORED = "partition", "waiting", "scored"
_CLASS_SCORES = "roc_auc", "average_precision", "log_loss", "base_rate_log_loss"
_NUMBER_SCORES = "mae", "rmse", "r2", "coverage"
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
    scored: int = 0  # So many labels were added to the score log.


def only_models(parts: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: data for name, data in parts.items() if name.partition("/")[0] not in (_WAITING, _SCORED)}


def without_scores(parts: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: data for name, data in parts.items() if name.partition("/")[0] != _SCORED}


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
            options, name = options if override else saved, _model_name(topic, partition, saved)
            flat, saved_flat = options.flat(), saved.flat()
            if name != _model_name(topic, partition, options):
                raise OptionConflict(_ONE_OR_MANY.format(saved.model_per, options.model_per))
            keeps_pool = all(flat[one] == saved_flat[one] for one in flat.keys() - SETTABLE_NAMES)
            stream = Stream(options, name, SavedModels(saved, models), is_empty=keeps_pool)
            if keeps_pool:
                stream.pool.restore(index.pool, models.as_stored)
                if options.limits != saved.limits:
                    stream.pool.follow_limits()
            if _WAITING in parts or not override:  # A checkpoint has no waiting records.
                segments = (read(part) for part in parts if part.startswith(f"{_WAITING}/"))
                keeps_time = options.label_clock == saved.label_clock
                stored_waiting.restore(
                    stream.waiting, migrate_waiting(read(_WAITING)), segments, stream.models, keeps_time
                )
            logged = {
                int(part.partition("/")[2]): read(part)["rows"] for part in parts if part.startswith(_SCORED)
            }
        except (KeyError, msgspec.DecodeError, DamagedModel) as error:
            raise UnreadableState(f"the state of {name} is incomplete: {error}") from error
        stream.is_paused = index.is_paused
        restored = cls.__new__(cls)
        restored._start(topic, partition, stream, Schemas(lookup, index.schemas))
        restored._is_seed_saved, restored._has_other_topics = True, index.has_other_topics
        restored.score_log = ScoreLog(index.scored if logged else 0, logged)
        return restored

    @classmethod
    def from_checkpoint(cls, place: tuple[str, int], parts: Mapping[str, bytes], given: Given) -> "Partition":
        """Loads models that were stored without their waiting records. `given` replaces their options."""
        return cls.restore(*place, only_models(parts), given, override=True)

    def _start(self, topic: str, partition: int, stream: Stream, schemas: Schemas) -> None:
        self.place, self._schemas = (topic, partition), schemas
        self.stream = stream
        self.decoder = Decoder(self.options, schemas)
        # These two decide nothing. They are set after the replay, which publishes nothing.
        self.explaining, self.version = Explaining(), FIRST_VERSION
        self._is_seed_saved = self._has_other_topics = self._has_unsaved_change = False
        self.score_log, self._unlabelled_records = ScoreLog(), 0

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
        if has_registry:
            self._schemas.forget_invalid()
        elif known := self._schemas.export():
            # The registry's address is not saved, and forgetting it must not turn records into dead letters.
            self._schemas = Schemas(require_registry, known)
            self.decoder = Decoder(self.options, self._schemas)

    def follow(self, control_state: ControlState) -> None:
        self.explaining = Explaining(control_state.explain, control_state.explain_class)
        self.version = control_state.version

    def warm_up(self) -> None:
        """Loads or compiles all that `process` runs."""
        self.stream.warm_up()
        splice.warm_up()
        id_hashes([None])

    def scores(self) -> Summary:
        return summarise(self.stream.pool.by_key.values())

    def health(self) -> Health:
        return self.stream.health()

    def recent_scores(self) -> dict[str, float]:
        """Returns the chief ones by name, and leaves out those that are undefined."""
        health, recent = self.health(), self.scores()
        scores = {"accuracy": recent.accuracy}
        scores |= {name: getattr(health, name) for name in _CLASS_SCORES}
        scores |= {name: getattr(recent.numbers, name) for name in _NUMBER_SCORES}
        return {name: float(score) for name, score in scores.items() if not isnan(score)}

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
        self._warn_if_unlabelled(outputs.outcome, bool(label_topic))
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
        self.score_log.add(outcome, self.stream.pool.by_address, self.options.settings.regresses)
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
        index = _Index(
            self.options.flat(),
            pool.export(),
            schemas,
            is_paused,
            self._has_other_topics,
            self.score_log.count,
        )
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
        for number, rows in self.score_log.export(everything):
            names.append(f"{_SCORED}/{number}")
            if rows is not None:
                changed[names[-1]] = pack({"rows": rows})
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
        lost = self.stream.take_models(new_models.stream)
        self._follow_options()
        return lost

    def change_options(self, given: Given) -> None:
        """It changes nothing if it raises. Either way, the next export must be of everything.

        The stream is restored from its own export, so it goes on just as a successor's would.
        """
        parts = without_scores(self.export(everything=True).changed)
        stream = Partition.restore(*self.place, parts, given, override=True).stream
        if "ignore_field" in given:
            forget_ignored(stream)
        self.stream, stream.warned = stream, self.stream.warned
        self._follow_options()

    def _follow_options(self) -> None:
        if self.decoder.options != self.options:
            self.decoder = Decoder(self.options, self._schemas)

    def _warn_if_timeless(self, batch: Batch, outcome: Outcome) -> None:
        if batch.times is not None and np.any((batch.all_kinds() == RECORD) & (batch.times == NO_TIME)):
            warning = "some records have no time, so they move no timeout: check --time-field"
            if warning not in self.stream.warned:
                self.stream.warned.add(warning)
                outcome.warnings.append(warning)

    def _warn_if_unlabelled(self, outcome: Outcome, has_label_topic: bool) -> None:
        """Records that wait for labels are no fault, and labels that find no record raise an alarm."""
        has_label = any(outcome.labels[kind] for kind in ("inline", "learn_only", "matched"))
        before = self._unlabelled_records
        self._unlabelled_records = 0 if has_label else before + outcome.counts["records"]
        if not before < _UNLABELLED_RECORDS_TO_WARN <= self._unlabelled_records:
            return
        told = f"{_UNLABELLED_RECORDS_TO_WARN:,} records came without a label"
        if not self.pending_records:
            outcome.warnings.append(f"{told}, and none waits for one: check --label-field and --id-field")
        elif not (self.labels_seen or self.options.label_timeout or has_label_topic):
            outcome.warnings.append(
                f"{told}, and wait for theirs. That is right if labels come late. If each record holds its"
                f" own, it is not in the field {quoted(self.options.fields.label_field)}"
            )

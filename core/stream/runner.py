"""One encoded batch's way through a stream: running the compiled loop, and seeing to each of its stops."""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from awoe.core.compiled.jit import specialise
from awoe.core.config.limits import Refusal, quoted
from awoe.core.config.options import Options
from awoe.core.features.row import ALARM, DONE, NEEDS_ROOM
from awoe.core.model import upkeep
from awoe.core.model.contents import Classes, Full
from awoe.core.model.int_map import NOT_FOUND
from awoe.core.model.model import Model, News
from awoe.core.model.quantities import are_quantities
from awoe.core.monitors.incidents import Notice
from awoe.core.monitors.labels import FOUND, TAKEN
from awoe.core.records.batch import LEARN_ONLY
from awoe.core.records.values import Label, Value
from awoe.core.stream import loop as stops
from awoe.core.stream import outcome as tally
from awoe.core.stream.encoded_batch import EncodedBatch
from awoe.core.stream.explanations import Explaining, name_reasons, prepare_to_explain
from awoe.core.stream.loop import NOT_ASKED, SCORE, Loop, advance
from awoe.core.stream.outcome import Alarm, Drift, Origin, Outcome, Predictions, Reason, Scored
from awoe.core.stream.pool import ModelPool, NoRoomForKey
from awoe.core.stream.renumbering import prune
from awoe.core.stream.waiting import Waiting

ODD_VALUES = {
    "unparsed_values": "has values that are not numbers, which count as missing: consider --category-field",
    "wild_values": "has values far beyond its others, which count as missing unless they last: check them",
}
CLOCK_LEAP = (
    "timestamps have leapt months ahead, and timeouts follow only if that lasts: check the producers' clocks"
)
CLOCK_BACK = (
    "timestamps have stayed far behind earlier ones, so the clock went back and waits began anew;"
    " some records may have timed out too soon: check the producers' clocks"
)
REPLACED = (
    "a record came with the id of one that still waits for its label, and took its place:"
    " check that ids are unique in the whole topic"
)
_MOST_WARNINGS = 1_000
_LABELS_TO_MISS_A_CLASS = 1_000


class StreamState(Protocol):
    """A runner works on these parts of a stream."""

    options: Options
    name: str
    pool: ModelPool
    waiting: Waiting
    warned: set[str]
    is_watched: bool
    is_paused: bool


class BatchRunner:
    def __init__(
        self, stream: StreamState, encoded: EncodedBatch, explaining: Explaining | None = None
    ) -> None:
        self._stream, self.encoded = stream, encoded
        self._pool: ModelPool = stream.pool
        self._waiting: Waiting = stream.waiting
        self.events = Outcome()  # what happened at the stops
        self._class_versions: list[Classes] = []
        self._bound: dict[int, Classes] = {}  # the latest edition of each owner
        self._owners = {key: owner for owner, key in enumerate(encoded.model_keys)}
        rows = len(encoded.kinds)
        self.loop = loop = Loop(rows=rows, keys=len(self._owners))
        loop.encoded, loop.pending, loop.idle_models = encoded, self._waiting.pending, self._pool.idle_models
        loop.label_counts, loop.early, loop.unmatched_row = self._waiting.monitor.counts, NOT_FOUND, -1
        loop.has_default = stream.options.default_label is not None
        loop.is_paused = stream.is_paused
        loop.has_times = stream.options.fields.time_field is not None
        loop.is_watched = stream.is_watched
        loop.predictions[:], loop.scores = NOT_ASKED, np.empty(rows + len(self._waiting), SCORE)
        self._explaining = explaining or Explaining()
        self._explanations: dict[int, list[Reason]] = {}
        loop.reasons = self._explaining.reasons_for(rows)
        for cached in filter(None, map(self._pool.by_key.get, self._owners)):
            loop.models[self._owners[cached.key]] = cached.address
            if cached.loaded:
                self._bind(cached.loaded)
        self._advance = functools.partial(compiled_loop(), loop)

    def run(self) -> "BatchRunner":
        self._has_stopped = (stop := self._advance(True)) != DONE
        while stop != DONE:
            self._catch_up(needs_names=stop != stops.JUDGE)  # most stops are these, and few announce
            try:
                _AT_STOPS[stop](self)
            except Refusal as refusal:
                self._refuse(refusal)
            stop = self._advance(False)
        return self

    def run_in_full(self) -> "BatchRunner":
        """For a pass that is run again and again, on a record that may wait or end the waits of others."""
        if len(self.loop.scores) <= len(self._waiting):
            self.loop.scores = np.empty(2 * len(self._waiting) + 1, SCORE)
        self.run()._catch_up()
        self._has_stopped |= bool(self.events.warnings)
        return self

    @property
    def has_news(self) -> bool:
        """Whether the outcome would hold more than predictions, scores and counts."""
        return self._has_stopped or bool(self.loop.counts[tally.UNPARSED] or self.loop.counts[tally.OUTLIERS])

    def outcome(self) -> Outcome:
        self._catch_up()
        self._warn_of_unknown_classes()
        loop, outcome, self.events = self.loop, self.events, Outcome()
        outcome.add_counts(loop.counts.tolist())
        outcome.refusals += [
            (row, self.encoded.faults[row]) for row in np.flatnonzero(loop.is_refused).tolist()
        ]
        outcome.refusals.sort()
        outcome.label_delays_ms = loop.delays[: loop.delayed]
        if len(scores := loop.scores[: loop.counts[tally.SCORED]]):
            outcome.scored.append(Scored(*(scores[name] for name in SCORE.names or ())))
        if len(positions := np.flatnonzero(loop.predictions != NOT_ASKED)):
            some = slice(None) if len(positions) == len(loop.predictions) else positions
            columns: Any = (loop.row_versions, loop.predictions, loop.probabilities, loop.labels_seen)
            columns = (*(one[some] for one in columns), self._take_explanations())
            outcome.predictions.append(Predictions(positions, self._class_versions, *columns))
        return outcome

    def _take_explanations(self) -> dict[int, list[Reason]]:
        """A prediction that no feature moved has an empty one."""
        found, self._explanations, loop = self._explanations, {}, self.loop
        if not self._explaining.count:
            return found
        is_explained, label = loop.predictions >= 0, self._explaining.label
        if label is not None and is_explained.any():
            codes = [one.texts.index(label) if label in one.texts else -1 for one in self._class_versions]
            is_explained &= loop.predictions == np.take(codes, loop.row_versions)
        return {row: found.get(row, []) for row in np.flatnonzero(is_explained).tolist()}

    def _warn_of_unknown_classes(self) -> None:
        threshold = self._stream.options.threshold
        named = {"--threshold": threshold and threshold.label, "--explain-class": self._explaining.label}
        for option, label in named.items():
            is_unknown = label is not None and not any(label in one.texts for one in self._class_versions)
            if is_unknown and self.loop.labels_seen.max(initial=0) >= _LABELS_TO_MISS_A_CLASS:
                self._warn(f"no label has had {option}'s class {quoted(str(label))}: check its spelling")

    @property
    def _model(self) -> Model:
        return self._pool.by_address[self.loop.model].load()

    def _bind(self, model: Model) -> None:
        """For a model that is new to the loop, or has changed."""
        model.engine.prepare(self._pool.workspaces)
        model.codebook.needs_binding = False
        if self._explaining.count:
            prepare_to_explain(model)
        self.encoded.mapped = 0
        if (owner := self._owners.get(model.key)) is None:
            return
        loop = self.loop
        if self._bound.get(owner) is not model.classes:
            self._bound[owner] = model.classes
            loop.models[owner], loop.class_versions[owner] = model.address, len(self._class_versions)
            self._class_versions.append(model.classes)

    def _name_newcomers(self) -> None:
        self._waiting.name_newcomers(self.encoded.given_ids, self.encoded.batch.keys, self.loop.place)
        self._waiting.early.name_newcomers(self.encoded.label_column())
        if (row := self.loop.unmatched_row) >= 0:
            id_ = self.encoded.given_ids[row] if self.encoded.given_ids else None
            self._waiting.unmatched_id, self.loop.unmatched_row = None if id_ is None else str(id_), -1

    def _catch_up(self, needs_names: bool = True) -> None:
        """With what the loop has done since its last stop."""
        if needs_names:
            self._name_newcomers()
        if self.loop.reasons.count:
            time_field, models = self._stream.options.fields.time_field or "time", self._pool.by_address
            name_reasons(self.loop.reasons, self.encoded, models, time_field, self._explanations)
        counts = self.loop.counts.tolist()
        if counts[tally.UNPARSED] or counts[tally.OUTLIERS]:
            for name, oddity in self.encoded.take_oddities():
                self._warn(f"the numeric field {quoted(name)} {ODD_VALUES[oddity]}")
        if counts[tally.REPLACED]:
            self._warn(REPLACED)

    def _warn(self, warning: str) -> None:
        if warning not in (warned := self._stream.warned) and len(warned) < _MOST_WARNINGS:
            warned.add(warning)
            self.events.warnings.append(warning)

    def _tell(self, news: Iterable[News]) -> None:
        for warning, counter, amount in news:
            self._warn(warning)
            if counter:
                self.events.counts[counter] += amount

    def _refuse(self, refusal: Refusal) -> None:
        loop, row = self.loop, self.loop.row
        loop.has_refusal = 1
        if loop.early == NOT_FOUND:  # An early label's message is gone, so it cannot become a dead letter.
            self.events.refusals.append((row, str(refusal)))
            loop.row += 1
        # Or a partition that hears only from new keys would never retire the old ones.
        if isinstance(refusal, NoRoomForKey):
            self._pool.tick_idle(int(self.encoded.times[row]))
            self._retire()

    def _admit(self) -> None:
        row, pool = self.loop.row, self._pool
        key, (features, label) = (
            self.encoded.model_keys[self.encoded.owners[row]],
            self.encoded.record_at(row),
        )
        model = pool.by_key[key].load() if key in pool.by_key else pool.candidate(key)
        label = None if self.loop.is_paused else label
        self._grow(model, features, label)
        if self.encoded.kinds[row] == LEARN_ONLY and label is not None:
            model.add_class(label)
        self._bind(model)
        self.loop.is_admitted = 1

    def _add_class(self) -> None:
        self._model.add_class(self._label())
        self._bind(self._model)

    def _admit_label(self) -> None:
        self._grow(self._model, {}, self._label())
        self._add_class()

    def _label(self) -> Label:
        if self.loop.early != NOT_FOUND:
            return self._waiting.early.label_at(self.loop.early)
        label = self.encoded.label_column()[self.loop.row]
        assert label is not None
        return label

    def _grow(self, model: Model, features: Mapping[str, Value], label: Label | None) -> None:
        arguments = (features, label, self._pool.make_room, self.encoded.batch.codes)
        try:
            self._tell(model.grow(*arguments))
        except Full as full:
            is_member = model.address in self._pool.by_address
            if not (is_member and self._retire_names(model, upkeep.stale(model, full.limit))):
                raise
            self._tell(model.grow(*arguments))

    def _keep_up(self) -> None:
        self._tell(upkeep.review(self._model, self._pool.make_room))
        self._retire_names(self._model, upkeep.stale(self._model))
        self._bind(self._model)

    def _retire_names(self, model: Model, stale: upkeep.Stale) -> bool:
        if any(stale):
            self.events.labels["forgotten"] += prune(self._waiting, model, model.forget(*stale))
            self._tell(stale.news())
            self._bind(model)
        return any(stale)

    def _note_clock(self) -> None:
        queues = (self.loop.pending.queue, self.loop.idle_models.idle)
        is_leap = any(queue.corrections and queue.doubted > 0 for queue in queues)
        self._tell([News(CLOCK_LEAP if is_leap else CLOCK_BACK, "clock_corrections")])
        for queue in queues:
            queue.corrections = 0

    def _widen(self) -> None:
        held = self.loop.probabilities
        self.loop.probabilities = np.zeros(
            (len(held), max(self._model.engine.class_count, held.shape[1] * 5 // 4))
        )
        self.loop.probabilities[: self.loop.row, : held.shape[1]] = held[: self.loop.row]

    def _note_alarm(self) -> None:
        model, loop = self._model, self.loop
        alarm = model.engine.alarm()
        self.events.detections.append(alarm.labels_seen)
        if model.monitors.is_news(alarm.labels_seen):
            moved = [(model.features[column].name, score) for column, score in alarm.moved]
            self.events.alarms.append(Drift(loop.row - 1, model.name, *alarm[:-1], moved, self._origin()))

    def _judge(self) -> None:
        if notices := self._model.judge():
            self._name_newcomers()
            self._announce(self._model, notices, self._origin())

    def _origin(self) -> Origin | None:
        return self._waiting.origin(self.loop.place) if self.loop.place >= 0 else None

    def _announce(self, model: Model, notices: list[Notice], origin: Origin | None) -> None:
        scored = int(self.loop.counts[tally.SCORED])
        about = (self.loop.row - 1, model.name, model.key, model.monitors.watch.records, scored)
        self.events.alarms += [Alarm(*about, *notice, origin) for notice in notices]

    def _judge_labels(self) -> None:
        monitor = self._waiting.monitor
        due, monitor.counts.is_due = monitor.counts.is_due, 0
        if due & FOUND:
            self._announce_labels(monitor.judge_found(self._waiting.example()))
        if due & TAKEN:
            self._announce_labels(monitor.judge_taken(self._has_quantities()))

    def _has_quantities(self) -> bool:
        """Among many keys, the model of the label in hand stands for all."""
        pool = self._pool
        model = pool.by_address.get(self.loop.labelled_model) if pool.is_keyed else pool.by_key[None]
        return bool(model and are_quantities(model.load().classes.texts))

    def _thin(self) -> None:
        lost, notices = self._waiting.thin()
        self.events.labels["forgotten"] += lost
        self._announce_labels(notices)

    def _announce_labels(self, notices: list[Notice]) -> None:
        """They concern the whole stream, whatever models it has."""
        records, scored = self.loop.label_counts.records, int(self.loop.counts[tally.SCORED])
        about = (self.loop.row - 1, self._stream.name, None, records, scored)
        self.events.alarms += [Alarm(*about, *notice, None) for notice in notices]

    def _pack_pending(self) -> None:
        row = self._model.engine.row
        self._waiting.make_room(row.columns + len(row.cached_features))

    def _retire(self) -> None:
        self.encoded.mapped = 0  # another model may get a retired one's address
        for model in self._pool.retire_idle():
            self.events.counts["retired_models"] += 1
            if model.firing:  # Otherwise it would be loaded for nothing.
                loaded = model.load()
                self._announce(loaded, loaded.monitors.end_incidents("the model was retired"), None)
            self.events.labels["forgotten"] += self._waiting.forget_model(model)
            if (owner := self._owners.get(model.key)) is not None:
                self.loop.models[owner] = 0
                self._bound.pop(owner, None)


_AT_STOPS: dict[int, Callable[[BatchRunner], object]] = {
    NEEDS_ROOM: lambda it: it._model.engine.make_room(),
    ALARM: BatchRunner._note_alarm,
    stops.ADMIT: BatchRunner._admit,
    stops.ADD_CLASS: BatchRunner._add_class,
    stops.NEW_LABEL: BatchRunner._admit_label,
    stops.WIDEN: BatchRunner._widen,
    stops.PACK_PENDING: BatchRunner._pack_pending,
    stops.PACK_MODELS: lambda it: it._pool.pack(),
    stops.OVERFLOW: BatchRunner._thin,
    stops.RESAMPLE: lambda it: it._announce_labels(it._waiting.review_sample()),
    stops.JUDGE_LABELS: BatchRunner._judge_labels,
    stops.RETIRE: BatchRunner._retire,
    stops.JUDGE: BatchRunner._judge,
    stops.UPKEEP: BatchRunner._keep_up,
    stops.CLOCK: BatchRunner._note_clock,
    stops.BIND: lambda it: it._bind(it._model),
    stops.REVIEW: lambda it: it._pool.review(),
}


@functools.cache
def compiled_loop() -> Callable[[Loop, bool], int]:
    return specialise(advance, Loop(), True)

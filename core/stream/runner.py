"""A batch runner takes one encoded batch through the compiled loop, and handles each of the loop's stops."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from awoe.core.compiled.jit import specialise
from awoe.core.config.limits import Refusal
from awoe.core.features.row import ALARM, DONE, NEEDS_ROOM
from awoe.core.model import upkeep
from awoe.core.model.contents import Full
from awoe.core.model.int_map import NOT_FOUND
from awoe.core.model.model import Model
from awoe.core.model.quantities import are_quantities
from awoe.core.monitors.labels import FOUND, TAKEN
from awoe.core.records.batch import LEARN_ONLY
from awoe.core.records.values import Label, Value
from awoe.core.stream import delays, stops
from awoe.core.stream import outcome as tally
from awoe.core.stream.cursor import NOT_ASKED
from awoe.core.stream.encoded_batch import EncodedBatch
from awoe.core.stream.explanations import Explaining, prepare_to_explain
from awoe.core.stream.loop import Loop, advance
from awoe.core.stream.outcome import Outcome, Retired
from awoe.core.stream.pool import NoRoomForKey
from awoe.core.stream.renumbering import prune
from awoe.core.stream.reporter import Reporter
from awoe.core.stream.stream_state import StreamState
from awoe.core.stream.task_switch import calls_for_regression
from awoe.core.tasks.task import SCORE, Classes

_are_quantities = functools.lru_cache(64)(are_quantities)


class BatchRunner:
    def __init__(
        self, stream: StreamState, encoded: EncodedBatch, explaining: Explaining | None = None
    ) -> None:
        self._stream, self.encoded, self._explaining = stream, encoded, explaining or Explaining()
        self._pool, self._waiting = stream.pool, stream.waiting
        self.must_regress = False  # It has ended at a label that calls for regression.
        self._owners = {key: owner for owner, key in enumerate(encoded.model_keys)}
        rows = len(encoded.kinds)
        known = list(filter(None, map(self._pool.by_key.get, self._owners)))
        outputs = max([len(one.loaded.engine.row.outputs) for one in known if one.loaded], default=0)
        self.loop = loop = Loop(rows=rows, keys=len(self._owners), outputs=outputs)
        loop.encoded, loop.pending, loop.idle_models = encoded, self._waiting.pending, self._pool.idle_models
        loop.label_counts, loop.early, loop.unmatched_row = self._waiting.monitor.counts, NOT_FOUND, -1
        loop.has_default = stream.options.default_label is not None
        loop.is_paused = stream.is_paused
        loop.has_times = stream.options.fields.time_field is not None
        loop.is_watched = stream.is_watched
        loop.predictions.fill(NOT_ASKED)
        loop.scores = np.empty(rows + len(self._waiting), SCORE)
        loop.reasons = self._explaining.reasons_for(rows)
        self._reporter = Reporter(stream, loop, self._explaining)
        for cached in known:
            loop.models[self._owners[cached.key]] = cached.address
            if cached.loaded:
                self._bind(cached.loaded)
        self._advance = functools.partial(compiled_loop(), loop)

    def run(self) -> "BatchRunner":
        self._has_stopped = (stop := self._advance(True)) != DONE
        while stop != DONE:
            if stop != stops.CHECK_MONITORS:  # Most stops are for them, and seldom have anything to announce.
                self._reporter.catch_up()
            if stop == stops.UNFIT_LABEL and calls_for_regression(self._stream, self._label()):
                self.must_regress = True
                break
            try:
                _AT_STOPS[stop](self)
            except Refusal as refusal:
                self._refuse(refusal)
            stop = self._advance(False)
        return self

    def run_in_full(self) -> "BatchRunner":
        """Serves a runner that is used again and again, for records that may wait or end others' waits."""
        if len(self.loop.scores) <= len(self._waiting):
            self.loop.scores = np.empty(2 * len(self._waiting) + 1, SCORE)
        self.run()._reporter.catch_up()
        self._has_stopped |= bool(self._reporter.events.warnings)
        return self

    @property
    def has_news(self) -> bool:
        """Says whether the outcome would hold more than predictions, scores and counts."""
        return self._has_stopped or bool(self.loop.counts[tally.UNPARSED] or self.loop.counts[tally.OUTLIERS])

    def classes_at(self, row: int) -> Classes:
        """Returns the classes that the row's prediction knew. A label may have added one since."""
        return self._reporter.versions[self.loop.row_versions.item(row)]

    def outcome(self) -> Outcome:
        return self._reporter.outcome()

    @property
    def _model(self) -> Model:
        return self._pool.by_address[self.loop.model].load()

    def _bind(self, model: Model) -> None:
        """Makes a model runnable that is new to the loop, or has changed."""
        model.engine.prepare(self._pool.workspaces)
        model.codebook.needs_binding, model.codebook.classes_id = False, id(model.classes)
        model.codebook.has_quantities = _are_quantities(model.classes.texts)
        if self._explaining.count:
            prepare_to_explain(model)
        self.encoded.mapped = 0
        self.encoded.split_texts(model)
        if (owner := self._owners.get(model.key)) is None:
            return
        loop = self.loop
        if loop.classes_ids[owner] != id(model.classes):  # The reporter keeps them, so no id is used again.
            loop.classes_ids[owner] = id(model.classes)
            loop.models[owner], loop.versions[owner] = model.address, len(self._reporter.versions)
            self._reporter.versions.append(model.classes)

    def _refuse(self, refusal: Refusal) -> None:
        loop, row = self.loop, self.loop.row
        loop.has_refusal = 1
        if loop.early == NOT_FOUND:  # An early label's message is gone, so it cannot become a dead letter.
            self._reporter.events.refusals.append((row, str(refusal)))
            loop.row += 1
        # Otherwise a partition that hears only from new keys would never retire the old ones.
        if isinstance(refusal, NoRoomForKey):
            self._pool.tick_idle(int(self.encoded.times[row]))
            self._retire()

    def _admit(self) -> None:
        row, pool = self.loop.row, self._pool
        key = self.encoded.model_keys[self.encoded.owners[row]]
        features, label = self.encoded.record_at(row)
        model = pool.by_key[key].load() if key in pool.by_key else pool.candidate(key)
        label = None if self.loop.is_paused else label
        known = len(model.features)
        self._grow(model, features, label)
        if known:
            self._reporter.events.new_fields += [
                one.name for one in model.features[known:] if not one.flag_of
            ]
        if self.encoded.kinds[row] == LEARN_ONLY and label is not None:
            model.add_class(label)
        self._bind(model)
        self.loop.is_admitted = 1

    def _add_label(self) -> None:
        self._model.add_class(self._label())
        self._bind(self._model)

    def _admit_label(self) -> None:
        self._grow(self._model, {}, self._label())
        self._add_label()

    def _label(self) -> Label:
        if self.loop.early != NOT_FOUND:
            return self._waiting.early.label_at(self.loop.early)
        label = self.encoded.label_column()[self.loop.row]
        assert label is not None
        return label

    def _grow(self, model: Model, features: Mapping[str, Value], label: Label | None) -> None:
        arguments = (features, label, self._pool.make_room, self.encoded.batch.codes)
        try:
            self._reporter.tell(model.grow(*arguments))
        except Full as full:
            is_member = model.address in self._pool.by_address
            if not (is_member and self._retire_names(model, upkeep.stale(model, full.limit))):
                raise
            self._reporter.tell(model.grow(*arguments))

    def _review_model(self) -> None:
        self._reporter.tell(upkeep.review(self._model, self._pool.make_room))
        self._retire_names(self._model, upkeep.stale(self._model))
        self._bind(self._model)

    def _retire_names(self, model: Model, stale: upkeep.Stale) -> bool:
        if any(stale):
            self._reporter.events.labels["forgotten"] += prune(self._waiting, model, model.forget(*stale))
            self._reporter.tell(stale.news())
            self._bind(model)
        return any(stale)

    def _widen(self) -> None:
        held = self.loop.outputs
        self.loop.outputs = np.zeros((len(held), len(self._model.engine.row.outputs)))
        self.loop.outputs[: self.loop.row, : held.shape[1]] = held[: self.loop.row]

    def _refuse_label(self) -> None:
        raise Refusal(self.encoded.faults.get(self.loop.row) or self.encoded.task.why_unfit(self._label()))

    def _check_monitors(self) -> None:
        if notices := self._model.judge():
            self._reporter.copy_new_texts()
            self._reporter.announce(self._model, notices, self._reporter.origin())

    def _check_delays(self) -> None:
        """The keys of a topic may differ in their classes and delays, so none is presumed for them."""
        may_presume = not self._pool.is_keyed
        self._reporter.tell(delays.review(self.loop.pending.holding, self.loop.pending.added, may_presume))

    def _check_labels(self) -> None:
        monitor = self._waiting.monitor
        due, monitor.counts.is_due = monitor.counts.is_due, 0
        if due & FOUND:
            self._reporter.announce_labels(monitor.judge_found(self._waiting.example()))
        if due & TAKEN:
            self._reporter.announce_labels(monitor.judge_taken(self._has_quantities()))

    def _has_quantities(self) -> bool:
        """Among many keys, the model of the current label stands for all."""
        if self._stream.options.settings.task != "auto":
            return False
        pool = self._pool
        model = pool.by_address.get(self.loop.labelled_model) if pool.is_keyed else pool.by_key[None]
        return bool(model and _are_quantities(model.load().classes.texts))

    def _thin(self) -> None:
        lost, notices = self._waiting.thin()
        self._reporter.events.labels["forgotten"] += lost
        self._reporter.announce_labels(notices)

    def _pack_pending(self) -> None:
        row = self._model.engine.row
        self._waiting.make_room(row.columns + len(row.cached_features) + len(row.outputs))

    def _retire(self) -> None:
        self.encoded.mapped = 0  # Another model may get a retired one's address.
        for model in self._pool.retire_idle():
            self._reporter.events.counts["retired_models"] += 1
            scored = int(self.loop.counts[tally.SCORED])
            self._reporter.events.retired.append(Retired(scored, model.address, tuple(model.classes_ever)))
            if model.firing:  # Otherwise it would be loaded for nothing.
                loaded = model.load()
                self._reporter.announce(loaded, loaded.monitors.end_incidents("the model was retired"), None)
            self._reporter.events.labels["forgotten"] += self._waiting.forget_model(model)
            if (owner := self._owners.get(model.key)) is not None:
                self.loop.models[owner] = self.loop.classes_ids[owner] = 0


_AT_STOPS: dict[int, Callable[[BatchRunner], object]] = {
    NEEDS_ROOM: lambda it: it._model.engine.make_room(),
    ALARM: lambda it: it._reporter.note_drift(it._model),
    stops.ADMIT: BatchRunner._admit,
    stops.ADD_LABEL: BatchRunner._add_label,
    stops.ADMIT_LABEL: BatchRunner._admit_label,
    stops.UNFIT_LABEL: BatchRunner._refuse_label,
    stops.WIDEN: BatchRunner._widen,
    stops.PACK_PENDING: BatchRunner._pack_pending,
    stops.PACK_MODELS: lambda it: it._pool.pack(),
    stops.OVERFLOW: BatchRunner._thin,
    stops.RESAMPLE: lambda it: it._reporter.announce_labels(it._waiting.review_sample()),
    stops.CHECK_DELAYS: BatchRunner._check_delays,
    stops.CHECK_LABELS: BatchRunner._check_labels,
    stops.RETIRE: BatchRunner._retire,
    stops.CHECK_MONITORS: BatchRunner._check_monitors,
    stops.REVIEW_MODEL: BatchRunner._review_model,
    stops.CLOCK: lambda it: it._reporter.note_clock(),
    stops.BIND: lambda it: it._bind(it._model),
    stops.SHARE_MEMORY: lambda it: it._pool.share_memory(),
}


@functools.cache
def compiled_loop() -> Callable[[Loop, bool], int]:
    return specialise(advance, Loop(), True)

"""A stream has the models of one partition or file, and the records that wait for their labels.

What comes out depends on the sequence of rows alone: not on where batches begin and end, nor on the clock.
A refused record changes nothing.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from awoe.core.compiled.jit import is_cached
from awoe.core.config.options import Options
from awoe.core.config.settings import LEARNERS
from awoe.core.errors import UserError
from awoe.core.model.cache import CachedModel
from awoe.core.model.int_map import IntMap
from awoe.core.model.model import Model
from awoe.core.model.saved import EVERY_MODEL, SavedModels
from awoe.core.records.batch import SKIPPED, Batch
from awoe.core.records.values import Key, is_clean_label
from awoe.core.stream.encoded_batch import EncodedBatch
from awoe.core.stream.explanations import Explaining
from awoe.core.stream.health import Health, health_of
from awoe.core.stream.hot_swap import hand_over, refill_waiting
from awoe.core.stream.loop import Loop, advance
from awoe.core.stream.outcome import Outcome
from awoe.core.stream.pool import ModelPool
from awoe.core.stream.renumbering import prune, take_features
from awoe.core.stream.runner import BatchRunner, compiled_loop
from awoe.core.stream.task_switch import SWITCHED, regressors_for
from awoe.core.stream.waiting import Waiting
from awoe.core.tasks.choice import task_of

_NO_ROWS = Batch((), np.empty((0, 0)), [])


class Stream:
    def __init__(
        self,
        options: Options,
        name: str = "stream",
        initial: SavedModels | None = None,
        *,
        is_empty: bool = False,
    ) -> None:
        """`is_empty` is for a stream whose `pool` and `waiting` are about to be restored."""
        self.options, self.name = options, name
        saved = initial.models if initial else {}
        self.pool = ModelPool(name, options, saved.get(EVERY_MODEL))
        self.waiting = Waiting(options, self.pool.room_for_waiting)
        if not is_empty:
            self.pool.populate(saved)
        self.warned: set[str] = set()
        self._for_new_keys: Stream | None = None
        self.is_watched = True  # The monitors are off only to measure what they cost.
        self.is_paused = False  # Labels are scored, and not learnt.

    @property
    def model(self) -> Model:
        """Returns the only model of a stream that does not have one per key."""
        return self.pool.by_key[None].load()

    @property
    def models(self) -> dict[str, CachedModel]:
        return {model.name: model for model in self.pool.by_key.values()}

    def health(self) -> Health:
        health = health_of(self.pool.by_key.values())
        return health._replace(firing=health.firing + self.waiting.monitor.incidents.firing())

    def is_compiled(self) -> bool:
        """Says whether `warm_up` would be quick."""
        return is_cached(advance, Loop(), True) and self.pool.some_model().engine.is_compiled()

    def warm_up(self) -> None:
        """Loads the compiled code, or compiles it, which takes seconds once for each machine."""
        compiled_loop()
        self.pool.some_model().engine.prepare(self.pool.workspaces)
        self.process(replace(_NO_ROWS, timestamps=np.zeros(0, np.int64)))

    def process(self, batch: Batch, explain: int = 0, explain_class: str | None = None) -> Outcome:
        """Each prediction, or each of `explain_class`, comes with at most `explain` reasons."""
        timeout = self.options.label_timeout
        if timeout and timeout.is_duration and batch.timestamps is None and batch.times is None:
            raise UserError("these records have no timestamps: give --label-timeout as a count of records")
        explaining = Explaining(explain, explain_class)
        runner = BatchRunner(self, EncodedBatch(batch, self.options), explaining).run()
        outcome = runner.outcome()
        if runner.must_regress:
            outcome.warnings += self.start_regressing()
            rest = EncodedBatch(batch, self.options)
            rest.kinds[: runner.loop.row] = SKIPPED
            outcome.add(BatchRunner(self, rest, explaining).run().outcome())
        return outcome

    def start_regressing(self) -> list[str]:
        """Swaps the classifiers of `--task auto` for regressors. Returns a warning if labels are lost."""
        has_learnt = any(model.labels_seen for model in self.pool.by_key.values())
        options, pool = regressors_for(self)
        hand_over(self, pool)
        self.options = options
        self.waiting.early.encode_anew(task_of(options.settings))
        return [SWITCHED] * has_learnt

    def check_successor(self, options: Options) -> None:
        """Refuses models of the other task, unless it is still open which this stream has."""
        is_open = self.options.settings.task == "auto" and not any(
            one.labels_seen for one in self.models.values()
        )
        if options.settings.regresses != self.options.settings.regresses and not is_open:
            kinds = ("numbers", "classes") if options.settings.regresses else ("classes", "numbers")
            raise UserError(f"those models predict {kinds[0]}, and the present ones {kinds[1]}")

    def take_models(self, new: "Stream") -> int:
        """Takes the models and options out of the other stream. Returns how many waiting records are lost."""
        for model in new.pool.by_key.values():
            model.pending = 0
        lost, old, self.options = hand_over(self, new.pool), self.options, new.options
        if len(new.waiting):
            take_features(self.waiting, new.waiting)
        if old.settings.regresses != new.options.settings.regresses:
            self.waiting.early.encode_anew(task_of(new.options.settings))
        if old.label_clock != new.options.label_clock:
            refill_waiting(self, self.waiting, keeps_time=False)
        return lost

    def for_questions(self, key: Key) -> "Stream":
        """Returns this stream or, for a key without a model, one with the model that it would start from."""
        if not self.pool.is_keyed or key in self.pool.by_key:
            return self
        if not self._for_new_keys:
            options = replace(self.options, model_per="partition", key_timeout=None)
            seed = {EVERY_MODEL: self.pool.seed} if self.pool.seed else {}
            self._for_new_keys = Stream(options, self.name, SavedModels(options, seed))
        self._for_new_keys.model.rename(self.pool.name_for(key))
        return self._for_new_keys

    def finish(self) -> Outcome:
        """Times out every wait, at the end of a file. Its alarms have position -1."""
        last = BatchRunner(self, EncodedBatch(_NO_ROWS, self.options))
        queue = self.waiting.pending.queue
        last.loop.is_last = last.loop.has_work_due = 1
        last.loop.time = queue.now if queue.is_duration else -1
        return last.run().outcome()

    def replace_pool(self, pool: ModelPool) -> None:
        self.pool, self._for_new_keys = pool, None

    def forget(self, model: Model, fields: Collection[str], classes: Collection[str]) -> int:
        """Returns how many waiting records go with their label's class."""
        return prune(self.waiting, model, model.forget(fields, classes))

    def saved(self, single: bool = False) -> SavedModels:
        models = {EVERY_MODEL: self.pool.by_key[None]} if single else self.models
        exports, classes = {}, set[str]()
        for name, model in models.items():
            exports[name] = model.load().export()
            classes.update(model.load().classes.texts)
        # Python takes labels as they are given, and messages must go on matching the classes that they made.
        is_clean = all(map(is_clean_label, classes.difference(self.options.initial_classes)))
        return SavedModels(self.options if is_clean else replace(self.options, cleans_labels=False), exports)


def is_compiled(learner: str) -> bool:
    return Stream(Options.of({"learner": learner})).is_compiled()


def warm_up(learner: str) -> None:
    Stream(Options.of({"learner": learner})).warm_up()


def warm_up_all() -> None:
    for learner in LEARNERS:
        warm_up(learner)
    Stream(Options.of({"task": "regress"})).warm_up()
    Stream(Options()).waiting.warm_up()
    IntMap().update([], [])  # A model first calls this when it meets many categories.

"""Lets Python use a model, with one dict at a time or a table at once."""

import os
import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from awoe.core.config.limits import Refusal
from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.formats.objects import plain_id, plain_label
from awoe.core.learners.regression.intervals import ESTIMATE, HIGH, LOW
from awoe.core.model.migrations import migrate_waiting
from awoe.core.model.saved import Arrays, SavedModels, from_array, starting_options, to_array
from awoe.core.monitors.incidents import FIRING
from awoe.core.records.batch import LABEL, QUESTION, RECORD, Batch, objects
from awoe.core.records.values import Label
from awoe.core.stream import stored_waiting
from awoe.core.stream.explanations import Explaining
from awoe.core.stream.outcome import CORRECTED, MATCHED, Outcome
from awoe.core.stream.runner import BatchRunner
from awoe.core.stream.stream import Stream
from awoe.core.stream.task_switch import calls_for_regression
from awoe.core.stream.waiting_checks import check_waiting
from awoe.core.tasks.regression import NumberPredictions
from awoe.core.tasks.task import Classes, Reason
from awoe.frames import frame_like, series_like
from awoe.keywords import given_by
from awoe.pipeline.state.arrays import pack, unpack
from awoe.pipeline.state.model_file import (
    pack_models,
    read_model_file,
    refusing_damage,
    unpack_models,
    write_model_file,
)
from awoe.rows import RowReader, TimedRowReader
from awoe.tables import TableReader


class AWOE:
    """An online model of classes or numbers, which learns exactly as `awoe evaluate` and the worker do.

    It takes their options as keywords, and the names of `--set` and `--limit`. A record that cannot be taken
    raises ValueError and changes nothing.
    """

    def __init__(self, **options: Any) -> None:
        chosen = Options.of(given_by(options))
        self._start(SavedModels(chosen, {}), chosen)

    @classmethod
    def load(cls, path: str | os.PathLike[str], model: str | None = None, **options: Any) -> Self:
        """Reads a model file. `model` names one of a group's models, and `options` replace saved ones."""
        saved = read_model_file(Path(path), takes_pickle=True)
        if model is not None:
            saved = replace(saved, models={name: saved.models[name] for name in saved.named(str(model))})
        if len(saved.models) > 1:
            names = ", ".join(sorted(saved.models)[:5]) + ", ..." * (len(saved.models) > 5)
            raise UserError(f"{path} holds {len(saved.models):,} models: choose with model= from {names}")
        saved, loaded = saved.single(), cls.__new__(cls)
        loaded._start(saved, starting_options(given_by(options), saved), f"the model file {path}")
        return loaded

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `load` and `--initial-model`. Only `load` takes its waiting records."""
        write_model_file(Path(path), replace(self._stream.saved(single=True), python=self._extras()))

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes are in the order of `predict_proba_many`'s columns."""
        return self._model.classes.labels

    def learn_one(self, x: Mapping[Any, Any], y: Hashable) -> None:
        """Scores what the model would predict for `x`, tells the drift detector, and learns."""
        label = y if (type(y) is str and y) or type(y) is int else self._label(y)
        run = self._rows.loaded(RECORD, x, label)[1]
        if self._may_time_out:
            self._require_clock(self._stream.options.default_label is not None)
        if (run.run_in_full() if self._may_time_out else run.run()).has_news:
            _report(run.outcome())

    def observe_one(self, x: Mapping[Any, Any], id: Hashable) -> dict[Any, Any]:
        """Predicts a record that happened, which then waits for `label_one`.

        Returns the probabilities, or a number's "prediction" and "interval". It is {} before the first label.
        """
        self._require_clock(True)
        run = self._run_with_id(RECORD, x, None, id)
        if self._regresses and run.loop.predictions.item(0) >= 0:
            return {"prediction": run.loop.outputs.item(ESTIMATE), "interval": _interval(run)}
        return _probabilities(run, run.classes_at(0))

    def label_one(self, id: Hashable, y: Hashable, time: Any = None) -> bool:
        """Scores the prediction that `observe_one` made, and learns.

        Returns False if no record waits under `id`; a label that has come early then waits for its record.
        With a `time_field`, `time` is when the label became known.
        """
        label = y if (type(y) is str and y) or type(y) is int else self._label(y)
        run = self._run_with_id(LABEL, {self._time_field: time} if self._time_field else {}, label, id)
        return bool(run.loop.counts[MATCHED] or run.loop.counts[CORRECTED])

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """Returns the expected number, or the likeliest class or the threshold's. It changes nothing.

        It is None before the first label.
        """
        loop = self._rows.loaded(QUESTION, x, None)[1].run().loop
        if (code := loop.predictions.item(0)) < 0:
            return None
        return loop.outputs.item(code) if self._regresses else self._model.classes.labels[code]

    def predict_interval_one(self, x: Mapping[Any, Any]) -> tuple[float, float] | None:
        """Returns the interval that should hold the label, or None until there have been a few."""
        self._require_task(regresses=True)
        return _interval(self._rows.loaded(QUESTION, x, None)[1].run())

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[str | int | bool, float]:
        """Returns the probability of each class, or {} before the first label."""
        self._require_task(regresses=False)
        return _probabilities(self._rows.loaded(QUESTION, x, None)[1].run(), self._model.classes)

    def explain_one(self, x: Mapping[Any, Any], n: int = 3) -> list[Reason]:
        """Returns up to `n` features that move the prediction most, in log odds or the label's unit."""
        encoded = self._rows.loaded(QUESTION, x, None)[0]
        (made,) = BatchRunner(self._stream, encoded, Explaining(n)).run().outcome().predictions
        return made.explanations.get(0, [])

    def learn_many(self, X: Any, y: Any, categorical: Iterable[int | str] = ()) -> None:
        """Does what `learn_one` does for each row in turn."""
        _report(self._process(self._labelled(X, y, categorical)), is_table=True)

    def test_then_train(self, X: Any, y: Any, categorical: Iterable[int | str] = ()) -> NDArray[np.object_]:
        """Predicts each row of `X` and then learns it. Returns the predictions: None before the first label.

        An array's columns are the features "0", "1" and so on. `categorical` has the indices or names of
        columns that hold categories. A row whose label is missing is only predicted.
        """
        outcome = _report(self._process(self._labelled(X, y, categorical)), is_table=True)
        return objects([label for made in outcome.predictions for label in made.labels()])

    def predict_many(self, X: Any) -> Any:
        """Returns each row's prediction, in a column of the table's own library."""
        outcome = self._process(self._tables.questions(X))
        labels = [label for made in outcome.predictions for label in made.labels()]
        return series_like(X, labels, self._regresses)

    def predict_proba_many(self, X: Any) -> Any:
        """Returns a table of the same library, with a column for each class. It is NaN before any label."""
        self._require_task(regresses=False)
        batch, count = self._tables.questions(X), len(self.classes)
        probabilities = np.empty((0, count))
        for made in self._process(batch).predictions:
            probabilities = np.where(made.codes[:, None] < 0, np.nan, made.outputs[:, :count])
        return frame_like(X, probabilities, self.classes)

    def predict_interval_many(self, X: Any) -> Any:
        """Returns a table of the same library, with the columns "low" and "high". What is unknown is NaN."""
        self._require_task(regresses=True)
        ends = np.full((len(batch := self._tables.questions(X)), 2), np.nan)
        for made in self._process(batch).predictions:
            ends = made.numbers[:, LOW:] if isinstance(made, NumberPredictions) else ends
        return frame_like(X, ends, ("low", "high"))

    def __getstate__(self) -> tuple[bytes, bytes]:
        return pack_models(self._stream.saved(single=True)), pack(self._extras())

    def __setstate__(self, state: tuple[bytes, bytes]) -> None:
        saved = replace(unpack_models(state[0], "the pickle"), python=unpack(state[1], "the pickle"))
        self._start(saved, saved.options)

    def _extras(self) -> Arrays:
        """Returns what is stored beside the model."""
        waiting = stored_waiting.export_all(self._stream.waiting, self._stream.pool.by_address)
        return waiting | {"columns": to_array(self._tables.columns)}

    def _start(self, saved: SavedModels, options: Options, what: str = "the pickle") -> None:
        self._stream = stream = Stream(options, initial=saved)
        self._may_time_out, self._time_field = options.label_timeout is not None, options.fields.time_field
        self._tables = TableReader(stream)
        self._follow_model()
        if saved.python:
            keeps_time = options.label_timeout == saved.options.label_timeout
            with refusing_damage(what):
                stored_waiting.restore(
                    stream.waiting, migrate_waiting(saved.python), (), stream.models, keeps_time
                )
                check_waiting(stream.waiting, stream.model)
                self._tables.columns = from_array(saved.python["columns"], list[str])

    def _follow_model(self) -> None:
        """Under the task `auto`, a regressor may take the place of the stream's first model."""
        stream, reader = self._stream, RowReader if self._time_field is None else TimedRowReader
        self._model = self._tables.model = stream.model
        self._regresses = stream.options.settings.regresses
        self._rows, self._rows_with_ids = reader(stream, self._tables), reader(stream, self._tables)

    def _label(self, y: Any) -> Label:
        if (label := plain_label(y)) is None or label == "":
            raise Refusal("a record needs a label to be learnt")
        if not self._regresses and calls_for_regression(self._stream, label):
            _report(Outcome(warnings=self._stream.start_regressing()), stacklevel=4)
            self._follow_model()
        return label

    def _require_task(self, regresses: bool) -> None:
        if self._regresses and not regresses:
            raise UserError("a number has no probabilities: ask for its interval")
        if regresses and not self._regresses and self.classes:
            raise UserError("a class has no interval: AWOE(task='regress') predicts numbers")

    def _require_clock(self, will_wait: bool) -> None:
        options = self._stream.options
        is_timed = options.label_timeout and options.label_timeout.is_duration
        if will_wait and is_timed and self._time_field is None:
            raise UserError("a label_timeout that is a duration needs time_field: or give a count of records")

    def _run_with_id(self, kind: int, x: Mapping[Any, Any], label: Label | None, id: Hashable) -> BatchRunner:
        encoded, run = self._rows_with_ids.loaded(kind, x, label)
        encoded.identify(id if type(id) is str or type(id) is int else plain_id(id))
        if run.run_in_full().has_news:
            _report(run.outcome(), stacklevel=4)
        return run

    def _labelled(self, X: Any, y: Any, categorical: Iterable[int | str]) -> Batch:
        self._require_clock(self._stream.options.default_label is not None)
        columns, batch = self._tables.columns, self._tables.records(X, y, categorical)
        if self._tables.columns != columns:  # A record's "0" now stands for another feature.
            self._rows.clear()
            self._rows_with_ids.clear()
        return batch

    def _process(self, batch: Batch) -> Outcome:
        outcome = self._stream.process(replace(batch, timestamps=np.full(len(batch), -1)))
        if self._stream.model is not self._model:
            self._follow_model()
        return outcome


AWOE.__module__ = "awoe"  # Pickles keep this name, so the class may move.


def _probabilities(run: BatchRunner, classes: Classes) -> dict[Any, float]:
    if run.loop.predictions.item(0) < 0:
        return {}
    return dict(zip(classes.labels, run.loop.outputs.tolist()[0], strict=False))


def _interval(run: BatchRunner) -> tuple[float, float] | None:
    if run.loop.predictions.item(0) < 0:
        return None
    low, high = run.loop.outputs.item(LOW), run.loop.outputs.item(HIGH)
    return (low, high) if low == low else None


def _report(outcome: Outcome, is_table: bool = False, stacklevel: int = 3) -> Outcome:
    fired = [one.finding for one in outcome.incidents if one.state == FIRING]
    for warning in outcome.warnings + [one.summary for one in fired if one.kind == "labels"]:
        warnings.warn(warning.rpartition(": ")[0], stacklevel=stacklevel)  # The advice names command options.
    for row, cause in outcome.refusals:
        raise Refusal(
            f"row {row}: {cause}; every row that was not refused has been learnt" if is_table else cause
        )
    return outcome

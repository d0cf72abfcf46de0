"""`--predictions` writes a row for each record and learner, once every label has come."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from awoe.core.errors import UserError
from awoe.core.records.batch import Batch, Rows, objects
from awoe.core.records.times import iso_texts
from awoe.core.records.values import number_of, text_of
from awoe.core.tasks.classification import ClassPredictions
from awoe.core.tasks.regression import NumberPredictions
from awoe.pipeline.evaluate.classes import RunClasses, labels_by_text
from awoe.pipeline.evaluate.evaluation import Evaluation
from awoe.producers.spool import Spool

Columns = dict[str, list[Any]]
# Columns come with the probabilities by class, or the intervals' ends, which are NaN where there are none.
_Parts = Iterable[tuple[Columns, NDArray[np.float64]]]
_Classes = Sequence[str] | None  # A regressor has None.
_ENDS = ("interval_low", "interval_high")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class _Made(NamedTuple):
    """This holds one learner's predictions for one batch."""

    learner: int
    numbers: Rows
    columns: Columns
    probabilities: NDArray[np.float64]  # Numbers have their intervals here.
    are_numbers: bool = False


class PredictionsFile:
    def __init__(self, path: Path, evaluations: Sequence[Evaluation]) -> None:
        self._path, self._evaluations, self._classes = path, evaluations, RunClasses()
        self._spool: Spool[list[_Made]] = Spool()
        self._places: list[int] = []

    @property
    def _regresses(self) -> bool:
        return self._evaluations[0].stream.options.settings.regresses

    def add(self, batch: Batch) -> None:
        """Every evaluation must have taken this batch."""
        evaluations = enumerate(self._evaluations)
        if made := [self._made(at, batch, some) for at, one in evaluations for some in one.last_predictions]:
            self._places.append(self._spool.put(made))

    def write(self) -> None:
        try:
            classes = None if self._regresses else self._classes.texts
            WRITERS[self._path.suffix.lower()](self._path, classes, self._parts())
        except OSError as error:
            raise UserError(f"cannot write {self._path}: {error.strerror or error}") from None

    def _made(self, learner: int, batch: Batch, made: ClassPredictions | NumberPredictions) -> _Made:
        evaluation, rows = self._evaluations[learner], made.positions
        numbers = evaluation.last_numbers[rows]
        ids = objects(batch.ids or [None] * len(batch))[rows].tolist()
        columns: Columns = {
            "learner": [evaluation.stream.options.settings.learner] * len(rows),
            "id": [number if id_ is None else id_ for id_, number in zip(ids, numbers.tolist(), strict=True)],
        }
        if batch.times is not None:
            columns["time"] = iso_texts(batch.times[rows])
        if batch.keys is not None:
            columns["key"] = [(key or b"").decode() for key in objects(batch.keys)[rows]]
        columns["prediction"] = made.labels()
        if evaluation.explaining.count:
            columns["explanation"] = list(map(made.explanations.get, rows.tolist()))
        if isinstance(made, NumberPredictions):
            return _Made(learner, numbers, columns, made.numbers[:, 1:], are_numbers=True)
        table = self._classes.table([classes.texts for classes in made.classes])
        probabilities = np.full((len(rows), len(self._classes.texts)), np.nan)
        for own in range(min(table.shape[1], made.probabilities.shape[1])):
            some = np.flatnonzero((made.codes >= 0) & ((codes := table[made.owners, own]) >= 0))
            probabilities[some, codes[some]] = made.probabilities[some, own]
        return _Made(learner, numbers, columns, probabilities)

    def _parts(self) -> Iterator[tuple[Columns, NDArray[np.float64]]]:
        met = list(map(_labels_of, self._evaluations))
        width = len(_ENDS if self._regresses else self._classes.texts)
        for parts in map(self._spool.get, self._places):
            parts = [
                _as_numbers(part) if self._regresses and not part.are_numbers else part for part in parts
            ]
            for part in parts:
                part.columns["label"] = met[part.learner][part.numbers - 1].tolist()
            order = np.argsort(np.concatenate([part.numbers for part in parts]), kind="stable")
            columns = {
                name: np.concatenate([objects(part.columns[name]) for part in parts])[order].tolist()
                for name in parts[0].columns
            }
            yield columns, np.vstack([_widened(part.probabilities, width) for part in parts])[order]


def _labels_of(evaluation: Evaluation) -> NDArray[np.object_]:
    """Returns each record's label, or None."""
    if evaluation.stream.options.settings.regresses:
        return objects([one if one == one else None for one in evaluation.numbers_met().tolist()])
    labels = labels_by_text(evaluation.stream.models.values())
    return objects([*(labels.get(text, text) for text in evaluation.classes.texts), None])[
        evaluation.labels_met()
    ]


def _as_numbers(part: _Made) -> _Made:
    """Converts what a classifier predicted before a label with a fraction came."""
    numbers = [None if one is None else number_of(text_of(one)) for one in part.columns["prediction"]]
    return part._replace(
        columns=part.columns | {"prediction": numbers}, probabilities=part.probabilities[:, :0]
    )


def _widened(probabilities: NDArray[np.float64], width: int) -> NDArray[np.float64]:
    return np.pad(probabilities, ((0, 0), (0, width - probabilities.shape[1])), constant_values=np.nan)


def _write_json_lines(path: Path, classes: _Classes, parts: _Parts) -> None:
    encoder = msgspec.json.Encoder()
    with path.open("wb") as file:
        for columns, probabilities in parts:
            if classes is None:
                columns["interval"] = [
                    ends if ends[0] == ends[0] else None for ends in probabilities.tolist()
                ]
            else:
                columns["probabilities"] = [
                    {text: one for text, one in zip(classes, row, strict=True) if one >= 0}
                    for row in probabilities.tolist()
                ]
            rows = zip(*columns.values(), strict=True)
            file.write(encoder.encode_lines([dict(zip(columns, row, strict=True)) for row in rows]))


def _write_csv(path: Path, classes: _Classes, parts: _Parts) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for number, (columns, probabilities) in enumerate(parts):
            if not number:
                writer.writerow([*columns, *_output_names(classes)])
            numbers = np.where(np.isnan(probabilities), np.array(None), probabilities).T.tolist()
            writer.writerows(
                zip(*(map(_as_cell, column) for column in columns.values()), *numbers, strict=True)
            )


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that begins as a formula does."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) or value.lstrip().startswith("=") else value
    return _as_text(value) if isinstance(value, bool | list) else value


def _as_text(value: Any) -> str:
    return msgspec.json.encode(value).decode() if isinstance(value, list) else text_of(value)


def _write_parquet(path: Path, classes: _Classes, parts: _Parts) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    writer = None
    for columns, probabilities in parts:
        arrays = {
            name: pa.array([None if value is None else _as_text(value) for value in column], pa.string())
            for name, column in columns.items()
        }
        for name in ("prediction", "label") if classes is None else ():
            arrays[name] = pa.array(columns[name], pa.float64())
        if "time" in arrays:
            arrays["time"] = arrays["time"].cast(pa.timestamp("ms", "UTC"))
        for name, column in zip(_output_names(classes), probabilities.T, strict=True):
            arrays[name] = pa.array(column, mask=np.isnan(column))
        table = pa.table(arrays)
        writer = writer or parquet.ParquetWriter(path, table.schema)
        writer.write_table(table)
    if writer is None:
        parquet.write_table(pa.table({}), path)
    else:
        writer.close()


def _output_names(classes: _Classes) -> list[str]:
    return list(_ENDS) if classes is None else [f"probability_{text}" for text in classes]


WRITERS: dict[str, Callable[[Path, _Classes, _Parts], None]] = {
    ".jsonl": _write_json_lines,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
}

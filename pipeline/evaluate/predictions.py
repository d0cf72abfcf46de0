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
from awoe.core.records.values import text_of
from awoe.core.tasks.classification import ClassPredictions
from awoe.pipeline.evaluate.classes import RunClasses, labels_by_text
from awoe.pipeline.evaluate.evaluation import Evaluation
from awoe.producers.spool import Spool

Columns = dict[str, list[Any]]
# Columns come with the probabilities by class, which are NaN where there are none.
_Parts = Iterable[tuple[Columns, NDArray[np.float64]]]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class _Made(NamedTuple):
    """This holds one learner's predictions for one batch."""

    learner: int
    numbers: Rows
    columns: Columns
    probabilities: NDArray[np.float64]


class PredictionsFile:
    def __init__(self, path: Path, evaluations: Sequence[Evaluation]) -> None:
        self._path, self._evaluations, self._classes = path, evaluations, RunClasses()
        self._spool: Spool[list[_Made]] = Spool()
        self._places: list[int] = []

    def add(self, batch: Batch) -> None:
        """Every evaluation must have taken this batch."""
        evaluations = enumerate(self._evaluations)
        if made := [self._made(at, batch, some) for at, one in evaluations for some in one.last_predictions]:
            self._places.append(self._spool.put(made))

    def write(self) -> None:
        try:
            WRITERS[self._path.suffix.lower()](self._path, self._classes.texts, self._parts())
        except OSError as error:
            raise UserError(f"cannot write {self._path}: {error.strerror or error}") from None

    def _made(self, learner: int, batch: Batch, made: ClassPredictions) -> _Made:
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
        table = self._classes.table([classes.texts for classes in made.classes])
        probabilities = np.full((len(rows), len(self._classes.texts)), np.nan)
        for own in range(min(table.shape[1], made.probabilities.shape[1])):
            some = np.flatnonzero((made.codes >= 0) & ((codes := table[made.owners, own]) >= 0))
            probabilities[some, codes[some]] = made.probabilities[some, own]
        return _Made(learner, numbers, columns, probabilities)

    def _parts(self) -> Iterator[tuple[Columns, NDArray[np.float64]]]:
        met = [(_labels_of(one), one.labels_met()) for one in self._evaluations]
        width = len(self._classes.texts)
        for parts in map(self._spool.get, self._places):
            for part in parts:
                labels, codes = met[part.learner]
                part.columns["label"] = labels[codes[part.numbers - 1]].tolist()
            order = np.argsort(np.concatenate([part.numbers for part in parts]), kind="stable")
            columns = {
                name: np.concatenate([objects(part.columns[name]) for part in parts])[order].tolist()
                for name in parts[0].columns
            }
            yield columns, np.vstack([_widened(part.probabilities, width) for part in parts])[order]


def _labels_of(evaluation: Evaluation) -> NDArray[np.object_]:
    """Returns the labels by code, with None at -1."""
    labels = labels_by_text(evaluation.stream.models.values())
    return objects([*(labels.get(text, text) for text in evaluation.classes.texts), None])


def _widened(probabilities: NDArray[np.float64], width: int) -> NDArray[np.float64]:
    return np.pad(probabilities, ((0, 0), (0, width - probabilities.shape[1])), constant_values=np.nan)


def _write_json_lines(path: Path, classes: Sequence[str], parts: _Parts) -> None:
    encoder = msgspec.json.Encoder()
    with path.open("wb") as file:
        for columns, probabilities in parts:
            columns["probabilities"] = [
                {text: one for text, one in zip(classes, row, strict=True) if one >= 0}
                for row in probabilities.tolist()
            ]
            rows = zip(*columns.values(), strict=True)
            file.write(encoder.encode_lines([dict(zip(columns, row, strict=True)) for row in rows]))


def _write_csv(path: Path, classes: Sequence[str], parts: _Parts) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for number, (columns, probabilities) in enumerate(parts):
            if not number:
                writer.writerow([*columns, *_probability_names(classes)])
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


def _write_parquet(path: Path, classes: Sequence[str], parts: _Parts) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    writer = None
    for columns, probabilities in parts:
        arrays = {
            name: pa.array([None if value is None else _as_text(value) for value in column], pa.string())
            for name, column in columns.items()
        }
        if "time" in arrays:
            arrays["time"] = arrays["time"].cast(pa.timestamp("ms", "UTC"))
        for name, column in zip(_probability_names(classes), probabilities.T, strict=True):
            arrays[name] = pa.array(column, mask=np.isnan(column))
        table = pa.table(arrays)
        writer = writer or parquet.ParquetWriter(path, table.schema)
        writer.write_table(table)
    if writer is None:
        parquet.write_table(pa.table({}), path)
    else:
        writer.close()


def _probability_names(classes: Sequence[str]) -> list[str]:
    return [f"probability_{text}" for text in classes]


WRITERS: dict[str, Callable[[Path, Sequence[str], _Parts], None]] = {
    ".jsonl": _write_json_lines,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
}

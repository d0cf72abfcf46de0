"""This module keeps a random sample of a run's records with their labels, in bounded memory."""

from collections.abc import Collection

import numpy as np

from awoe.core.compiled.state import Floats
from awoe.core.records.batch import LABEL, Batch, Rows, joined
from awoe.core.stream.stream import Stream
from awoe.pipeline.evaluate.evaluation import Evaluation

MOST_RECORDS, LEAST_RECORDS = 50_000, 500
MOST_CELLS = 1_000_000
_ROW = np.dtype([("number", np.int64), ("draw", np.float64), ("label", np.float64)])


class RecordSample:
    """Each record draws a random number, and those with the lowest stay."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._rng = evaluation, np.random.default_rng(0)
        self._parts: list[Batch] = []
        self._rows = np.zeros(0, _ROW)
        self._highest_draw, self._are_numbers = 1.0, False

    def add(self, batch: Batch) -> None:
        """The evaluation must have taken this batch."""
        places = np.flatnonzero(batch.all_kinds() != LABEL)
        rows = np.empty(len(places), _ROW)
        rows["number"], rows["label"] = self._evaluation.last_numbers[places], np.nan
        rows["draw"] = self._rng.random(len(places))
        is_kept = rows["draw"] <= self._highest_draw
        if is_kept.any():
            self._parts.append(batch.take(places[is_kept]))
            self._rows = np.append(self._rows, rows[is_kept])
        self._note_labels()
        if len(self._rows) > 2 * (size := _size_for(len(batch.numeric_names) + len(batch.categories))):
            self._thin(size)

    def records(self, fields: Collection[str]) -> Batch:
        """Returns these fields of the sample so far, in the order of the records."""
        self._thin(_size_for(len(fields)))
        return joined([only(fields, part) for part in self._parts] or [Batch((), np.empty((0, 0)), [])])

    def labelled(self, fields: Collection[str]) -> tuple[Batch, Floats]:
        """Returns the records that met a label, with their numbers or classes. The run must have finished."""
        self._note_labels()
        records = self.records(fields)
        rows = np.flatnonzero(~np.isnan(self._rows["label"]))
        return records.take(rows), self._rows["label"][rows]

    def _note_labels(self) -> None:
        for scored in self._evaluation.last_scored:
            if scored.are_numbers != self._are_numbers:  # A regressor has replaced the classifier.
                self._rows["label"], self._are_numbers = np.nan, scored.are_numbers
            own, theirs = _matches(self._rows["number"], scored.numbers)
            self._rows["label"][own] = scored.labels[theirs]

    def _thin(self, size: int) -> None:
        if len(self._rows) > size:
            self._highest_draw = np.partition(self._rows["draw"], size - 1)[size - 1]
            is_kept = self._rows["draw"] <= self._highest_draw
            masks = np.split(is_kept, np.cumsum([len(part) for part in self._parts[:-1]], dtype=np.intp))
            pairs = zip(self._parts, masks, strict=True)
            self._parts = [part.take(np.flatnonzero(mask)) for part, mask in pairs if mask.any()]
            self._rows = self._rows[is_kept]


def _size_for(fields: int) -> int:
    return max(LEAST_RECORDS, min(MOST_RECORDS, MOST_CELLS // max(fields, 1)))


def _matches(rising: Rows, numbers: Rows) -> tuple[Rows, Rows]:
    """Returns the places of the numbers that both arrays hold, in each."""
    places = np.searchsorted(rising, numbers)
    found = np.flatnonzero(np.append(rising, -1)[places] == numbers)
    return places[found], found


def fields_of(stream: Stream) -> dict[str, bool]:
    """Returns the names of the fields that its models read, and says of each whether it holds free text."""
    features = [one for model in stream.models.values() for one in model.load().features if not one.flag_of]
    return {one.name: False for one in features} | {one.name: True for one in features if one.is_text}


def only(fields: Collection[str], batch: Batch) -> Batch:
    """Returns the records with these fields, their keys and their times, and with no ids or labels."""
    numeric = {name: at for at, name in enumerate(batch.numeric_names) if name in fields}
    categories = {name: column for name, column in batch.categories.items() if name in fields}
    numbers, labels = batch.numbers[:, list(numeric.values())], [None] * len(batch)
    return Batch(tuple(numeric), numbers, labels, categories, keys=batch.keys, times=batch.times)

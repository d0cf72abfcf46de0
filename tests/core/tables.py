"""Tables whose labels come late, as batches for a `Stream`, and the scores of what it predicts."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyarrow import csv, types

from awoe.core.config.options import Options
from awoe.core.model.saved import SavedModels
from awoe.core.records.batch import LABEL, Batch
from awoe.core.stream.stream import Stream
from awoe.producers.generators import cards

TABLES = {"flights": "late", "hotels": "cancelled", "commits": "buggy", "bank": "yes"}  # the rarer class
CARD_ENTITIES = ("customer", "terminal")


class Table(NamedTuple):
    numbers: dict
    texts: dict
    labels: np.ndarray  # whether it is of the rarer class
    times: np.ndarray
    label_times: np.ndarray

    def first(self, count: int) -> "Table":
        numbers, texts = ({name: column[:count] for name, column in kind.items()} for kind in self[:2])
        return Table(numbers, texts, *(column[:count] for column in self[2:]))

    def batches(self, size: int = 10_000) -> Iterator[Batch]:
        """A label comes before the first record whose time is later."""
        count, order = len(self.labels), np.argsort(self.label_times, kind="stable")
        numbers = np.column_stack([np.empty((count, 0)), *self.numbers.values()])
        records = Batch(tuple(self.numbers), numbers, [None] * count, self.texts, [*range(count)])
        labels = Batch((), numbers[:, :0], self.labels[order].tolist(), ids=order.tolist())
        labels = replace(labels, kinds=np.full(count, LABEL, np.uint8), times=self.label_times[order])
        before = np.searchsorted(self.times, labels.times, "right")
        whole = replace(records, times=self.times).with_labels(labels, before)
        return (whole.take(slice(start, start + size)) for start in range(0, 2 * count, size))


def read(name: str) -> Table:
    if name == "cards":
        return card_payments()
    path = Path(os.environ["AWOE_DATA_DIR"], "tables", f"{name}.csv.gz")
    table = csv.read_csv(path, convert_options=csv.ConvertOptions(strings_can_be_null=True))
    numbers, texts = {}, {}
    for field in table.drop_columns(["id", "time", "label_time", "label"]).schema:
        if types.is_string(field.type):
            texts[field.name] = table[field.name].to_pylist()
        else:
            numbers[field.name] = table[field.name].to_numpy().astype(float)
    times = (table[one].to_numpy().astype("datetime64[ms]").astype(int) for one in ("time", "label_time"))
    return Table(numbers, texts, table["label"].to_numpy() == TABLES[name], *times)


def card_payments(days: int = cards.DEFAULT_DAYS) -> Table:
    paid = cards.Payments(*map(np.concatenate, zip(*cards.days(np.random.default_rng(1), days), strict=True)))
    texts = {name: [f"{name[0]}{each}" for each in getattr(paid, name).tolist()] for name in CARD_ENTITIES}
    return Table({"amount": paid.amount}, texts, paid.label, paid.time, paid.label_time)


def plus_stream(saved: SavedModels | None = None, **options: Any) -> Stream:
    return Stream(Options.of({"learner": "awoe-plus", "time_field": "time", **options}), initial=saved)


def chances(stream: Stream, batches: Any) -> np.ndarray:
    """Of the rarer class, by record. It is 0 while that class is unknown."""
    found = []
    for batch in batches:
        outcome = stream.process(batch)
        assert not outcome.refusals
        for each in outcome.predictions:
            codes = np.array([(*classes.labels, True).index(True) for classes in each.classes], int)
            padded = np.pad(each.probabilities, ((0, 0), (0, 1)))
            found.append(padded[np.arange(len(padded)), codes[each.owners]])
    return np.concatenate(found)


def roc_auc(labels: np.ndarray, scores: np.ndarray) -> float:
    others = np.sort(scores[~labels])
    below = sum(np.searchsorted(others, scores[labels], side) for side in ("left", "right"))
    return float(np.mean(below) / 2 / len(others))


def average_precision(labels: np.ndarray, scores: np.ndarray) -> float:
    ranked = labels[np.argsort(-scores, kind="stable")]
    return float((np.cumsum(ranked) / np.arange(1, len(ranked) + 1))[ranked].mean())


def log_loss(labels: np.ndarray, scores: np.ndarray) -> float:
    return float(-np.log(np.maximum(np.where(labels, scores, 1 - scores), 1e-15)).mean())


def calibration_error(labels: np.ndarray, scores: np.ndarray) -> float:
    """Over ten bins of equal count."""
    bins = np.array_split(np.argsort(scores, kind="stable"), 10)
    return float(np.mean([abs(labels[rows].mean() - scores[rows].mean()) for rows in bins]))

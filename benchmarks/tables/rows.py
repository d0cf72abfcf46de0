"""The rows that every contender gets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from awoe.producers.generators import cards, clicks

RARER_CLASSES = {"flights": "late", "hotels": "cancelled", "commits": "buggy", "bank": "yes", "rain": "Yes"}
MANY_CLASSES = ("routing",)
NUMBERS = ("taxi", "bikes", "houses", "tickets")


@dataclass(frozen=True)
class Rows:
    """In order of time. Times are milliseconds."""

    features: pd.DataFrame  # text columns have the type `category`
    times: NDArray[np.int64]
    label_times: NDArray[np.int64]
    labels: NDArray[Any]  # Of two classes, the rarer is 1. Only numbers are floats.
    classes: tuple[str, ...] = ()  # It names the labels if there are more than two.

    @property
    def is_positive(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels == 1)

    @property
    def are_numbers(self) -> bool:
        return self.labels.dtype.kind == "f"

    def __len__(self) -> int:
        return len(self.times)

    def arrivals(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows in the order of their labels, and for each row how many labels came before it."""
        order = np.argsort(self.label_times, kind="stable")
        return order, np.searchsorted(self.label_times[order], self.times, side="left")


def of_file(path: Path, positive: str | None, count: int | None = None) -> Rows:
    """A table of many classes, or of numbers, has no `positive`."""
    frame = pd.read_csv(path, nrows=count, keep_default_na=False, na_values=[""], low_memory=False)
    times, label_times = (
        pd.to_datetime(frame[name]).dt.as_unit("ms").astype("int64").to_numpy()
        for name in ("time", "label_time")
    )
    features = frame.drop(columns=["id", "time", "label_time", "label"])
    texts = dict.fromkeys(features.select_dtypes(exclude="number"), "category")
    if positive:
        return Rows(
            features.astype(texts), times, label_times, (frame["label"] == positive).to_numpy(np.int64)
        )
    if pd.api.types.is_numeric_dtype(frame["label"]):
        return Rows(features.astype(texts), times, label_times, frame["label"].to_numpy(np.float64))
    labels, classes = pd.factorize(frame["label"])
    return Rows(features.astype(texts), times, label_times, labels, tuple(classes))


def of_cards(days: int) -> Rows:
    """Those of `awoe evaluate cards`."""
    whole = cards.Payments(
        *map(np.concatenate, zip(*cards.days(np.random.default_rng(1), days), strict=True))
    )
    features = pd.DataFrame({"customer": whole.customer, "terminal": whole.terminal}, dtype="category")
    return Rows(
        features.assign(amount=whole.amount), whole.time, whole.label_time, whole.label.astype(np.int64)
    )


def of_clicks(days: int, rate: float, seed: int = 1) -> Rows:
    """With the usual rate, these are the rows of `awoe evaluate clicks`."""
    made = clicks.days(np.random.default_rng(seed), days, rate)
    whole = clicks.Day(*map(np.concatenate, zip(*made, strict=True)))
    features = pd.DataFrame(whole.codes, columns=list(clicks.FIELDS)).astype("category")
    return Rows(features, whole.time, whole.label_time, whole.label.astype(np.int64))

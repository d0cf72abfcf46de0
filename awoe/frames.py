"""Puts predictions in the library of the caller's table, which has therefore been imported."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from awoe.core.formats.tables import library_of
from awoe.core.records.batch import objects
from awoe.core.records.values import Label, text_of


def series_like(table: Any, labels: Sequence[Label | None], are_numbers: bool) -> Any:
    """Among numbers, a prediction of None becomes NaN."""
    if not (name := library_of(table)):
        return np.array(labels, np.float64) if are_numbers else objects(labels)
    library = sys.modules[name]
    labels = [np.nan if one is None else one for one in labels] if are_numbers else labels
    if name == "pandas":
        return library.Series(labels, table.index, name="prediction")
    if len(set(map(type, labels)) - {type(None)}) > 1:  # These libraries' columns have one type.
        labels = [None if label is None else text_of(label) for label in labels]
    return library.Series("prediction", labels) if name == "polars" else library.array(labels)


def frame_like(table: Any, probabilities: NDArray[np.float64], classes: Sequence[Label]) -> Any:
    if not (name := library_of(table)):
        return probabilities
    library = sys.modules[name]
    if name == "pandas":
        return library.DataFrame(probabilities, table.index, list(classes))
    columns = dict(zip(map(text_of, classes), probabilities.T, strict=True))
    return library.DataFrame(columns) if name == "polars" else library.table(columns)

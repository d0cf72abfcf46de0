"""A run needs one numbering of its classes, since each model numbers them as it meets them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from awoe.core.model.cache import CachedModel
from awoe.core.records.values import Label
from awoe.core.tasks.classification import ScoredClasses


class RunClasses:
    def __init__(self) -> None:
        self._codes: dict[str, int] = {}

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(self._codes)

    def table(self, numberings: Sequence[Iterable[str]]) -> NDArray[np.int32]:
        """Returns a row of the run's codes for each numbering. It ends in -1, so that -1 stays what it is."""
        rows = [[self._codes.setdefault(text, len(self._codes)) for text in texts] for texts in numberings]
        table = np.full((len(rows), max(map(len, rows), default=0) + 1), -1, np.int32)
        for codes, row in zip(table, rows, strict=True):
            codes[: len(row)] = row
        return table

    def recode(self, scored: ScoredClasses, by_address: Mapping[int, CachedModel]) -> ScoredClasses:
        addresses, first, owners = np.unique(scored.models, return_index=True, return_inverse=True)
        order = np.argsort(first)  # Addresses differ from one run to the next.
        table = self.table([_texts(by_address[address]) for address in addresses[order].tolist()])
        owners, given = np.argsort(order)[owners], scored.probabilities
        probabilities = 0 * given  # This keeps the NaN of a null prediction.
        for own, codes in enumerate(table[owners, : given.shape[1]].T):
            rows = np.flatnonzero((codes >= 0) & (codes < given.shape[1]))
            probabilities[rows, codes[rows]] = given[rows, own]
        labels, published = table[owners, scored.labels], table[owners, scored.published]
        return scored._replace(labels=labels, published=published, probabilities=probabilities)

    def include(self, models: Iterable[CachedModel]) -> None:
        self.table(list(map(_texts, models)))


def labels_by_text(models: Iterable[CachedModel]) -> dict[str, Label]:
    """Returns each class's label in its own type, so that 1 is a number again and true a boolean."""
    return {
        text: label
        for classes in (one.load().classes for one in models)
        for text, label in zip(classes.texts, classes.labels, strict=True)
    }


def _texts(model: CachedModel) -> Iterable[str]:
    return model.classes_ever

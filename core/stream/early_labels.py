"""Labels that matched no waiting record. Each is kept for a while, since its record may still come."""

from collections.abc import Sequence

import numpy as np

from awoe.core.model.saved import Arrays, from_array, to_array
from awoe.core.records.batch import objects
from awoe.core.records.values import Label
from awoe.core.stream.recent_ids import RecentIds


class EarlyLabels:
    """The loop knows a label by its two tokens. The label itself is kept here, in case its class is new."""

    def __init__(self, most: int) -> None:
        self.ids = RecentIds(most)
        self._labels = objects([])
        self._named = 0  # So many of the ids have been given their labels.

    def label_at(self, slot: int) -> Label:
        return self._labels[slot]  # type: ignore[no-any-return]

    def make_room(self) -> None:
        self.ids.reserve(1_024)
        self._labels = np.resize(self._labels, len(self.ids.entries))

    def name_newcomers(self, labels: Sequence[Label | None]) -> None:
        """Takes the labels that the loop has just kept from their batch."""
        if self._named < (added := self.ids.added):
            new = np.arange(max(self._named, added - self.ids.most), added) % self.ids.most
            self._labels[new] = objects([labels[row] for row in self.ids.entries["row"].take(new).tolist()])
            self._named = added

    def export(self) -> Arrays:
        order = self.ids.order()
        labels = np.where(self.ids.entries["id"][order] != 0, self._labels[order], None)
        return {"early_ids": self.ids.export(), "early_labels": to_array(labels.tolist())}

    def restore(self, arrays: Arrays) -> None:
        self.ids.restore(arrays["early_ids"])
        labels = from_array(arrays["early_labels"], list[Label | None])[-self.ids.most :]
        self._labels, self._named = np.resize(objects(labels), len(self.ids.entries)), self.ids.added

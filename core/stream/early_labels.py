"""A label that matched no waiting record is kept for a while, since its record may still come."""

from collections.abc import Sequence

import numpy as np

from awoe.core.checks import require
from awoe.core.compiled.jit import entry
from awoe.core.model.saved import Arrays, from_array, to_array
from awoe.core.records.batch import objects
from awoe.core.records.tokens import NO_TOKEN
from awoe.core.records.values import Label
from awoe.core.stream.recent_ids import RecentIds
from awoe.core.tasks.task import UNFIT, PredictionTask


@entry
def _remove(ids: RecentIds, slot: int) -> None:
    ids.remove(slot)


class EarlyLabels:
    """The loop knows a label by its two tokens. The label itself is kept here, in case its class is new."""

    def __init__(self, most: int) -> None:
        self.ids = RecentIds(most)
        self._labels = objects([])  # They are listed by their slots.
        self._named = 0  # So many of the ids have been given their labels.

    def label_at(self, slot: int) -> Label:
        label: Label | None = self._labels[slot]
        assert label is not None
        return label

    def copy_new_texts(self, labels: Sequence[Label | None]) -> None:
        """Takes the labels that the loop has just kept from their batch."""
        if self._named < (added := self.ids.added):
            new = np.arange(max(self._named, added - self.ids.most), added) % self.ids.most
            rows = self.ids.entries["row"][new].tolist()  # `take` would first copy the whole column.
            if (lacking := self.ids.most - len(self._labels)) > 0:  # Most streams never need the room.
                self._labels = np.concatenate([self._labels, np.full(lacking, None)])
            self._labels[new] = objects([labels[row] for row in rows])
            self._named = added

    def encode_anew(self, task: PredictionTask) -> None:
        """Gives the labels the tokens of another task. One that it cannot take is dropped."""
        for slot, label in enumerate(self._labels[: self._named]):
            kept = self.ids.entries[slot]
            kept["value"], kept["other"] = task.encode(label)
            if kept["value"] == UNFIT:
                _remove(self.ids, slot)

    def check(self, task: PredictionTask) -> None:
        for slot, (id_, *words, _) in enumerate(self.ids.entries[: self.ids.added].tolist()):
            is_sound = not id_ or (
                words[0] not in (NO_TOKEN, UNFIT) and (*words,) == task.encode(self._labels[slot])
            )
            require(is_sound, "an early label does not match its tokens")

    def export(self) -> Arrays:
        ids = self.ids.export()
        slots = zip(self.ids.order().tolist(), ids[:, 0].tolist(), strict=True)
        labels = [self._labels[slot] if id_ else None for slot, id_ in slots]
        return {"early_ids": ids, "early_labels": to_array(labels)}

    def restore(self, arrays: Arrays) -> None:
        self.ids.restore(arrays["early_ids"])
        labels = from_array(arrays["early_labels"], list[Label | None])[-self.ids.most :]
        self._labels, self._named = objects(labels), self.ids.added

"""Keeps the experts' outputs of some records whose labels have not come yet.

The stack must learn from what the experts said when the prediction was made. By the time that a late label
comes they have seen the labels just before it, and would add the stack to trust the previous label. A
record is found again by a hash of its values, and a sample is enough for the stack's few weights.
"""

import numpy as np

from awoe.core.compiled.jit import kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Floats, Records, State, array, integer, real
from awoe.core.features.row import Row

PLACES = 512
ENTRY = np.dtype([("fingerprint", np.int64), ("predicted_at", np.int64), ("classes", np.int64)])


class PendingOutputs(State):
    predictions: int = integer("predictions")
    unanswered: int = integer("unanswered")  # This many predictions still lack their labels.
    patience: float = real("patience")  # An entry's label is given up after this many predictions.
    entries: Records = array(ENTRY, PLACES, saved="entries")  # One with no classes is free.
    expert_outputs: Floats = array(np.float64, PLACES, "classes", "expert_outputs", saved="opinions")

    def free(self, kept: Kept) -> None:
        """Entries last if just stray columns go from the end, since that leaves the other records' hashes."""
        super().free(kept)
        self.entries["classes"] = np.append(0, np.cumsum(kept["classes"]))[self.entries["classes"]]
        is_stray = kept["columns"][: kept["columns"].sum()].all() and kept["inputs"].all()
        if not (kept["columns"].all() or is_stray):
            self.entries["classes"] = 0

    def take_over(self, old: "PendingOutputs") -> None:
        """Only entries that the other still has are of records that still wait."""
        self.entries["classes"] *= self.entries == old.entries
        self.unanswered, self.patience = old.unanswered, old.patience

    @kernel
    def keep(self, row: Row, expert_outputs: Floats) -> None:
        self.predictions += 1
        self.unanswered += 1
        fingerprint = row.fingerprint()
        entry = self.entries[fingerprint % PLACES]
        if entry["classes"] and self.predictions - entry["predicted_at"] <= PLACES + self.patience:
            return
        entry["fingerprint"], entry["predicted_at"], entry["classes"] = (
            fingerprint,
            self.predictions,
            row.classes,
        )
        for label in range(row.classes):
            for expert in range(self.expert_outputs.shape[2]):
                self.expert_outputs[fingerprint % PLACES, label, expert] = expert_outputs[label, expert]

    @kernel
    def take(self, row: Row, expert_outputs: Floats) -> int:
        """Fills in the record's outputs, and returns how many classes they had, or 0 if it was not kept."""
        self.unanswered -= 1
        fingerprint = row.fingerprint()
        entry = self.entries[fingerprint % PLACES]
        classes = int(entry["classes"])
        if classes == 0 or entry["fingerprint"] != fingerprint:
            self.patience += 1
            return 0
        entry["classes"] = 0
        self.patience = max(2.0 * (self.predictions - entry["predicted_at"]), 0.99 * self.patience)
        for label in range(classes):
            for expert in range(self.expert_outputs.shape[2]):
                expert_outputs[label, expert] = self.expert_outputs[fingerprint % PLACES, label, expert]
        return classes

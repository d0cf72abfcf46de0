"""An explainer leaves here, for each record, the few features that moved its prediction most."""

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.state import Records, State, integer, scratch

LEAST_EFFECT = 1e-6  # A smaller effect is rounding.
REASON = np.dtype(
    [
        ("row", np.int64),
        ("model", np.int64),  # This is its codebook's address.
        ("feature", np.int64),  # This is a column, or -1 - n for the learner's derived input n.
        ("value", np.float64),
        ("effect", np.float64),
    ]
)


class Reasons(State):
    most: int = integer(saved=False)  # A record gets at most so many. With 0, none is explained.
    label: int = integer(saved=False)  # These are the two tokens of the only class to explain, or 0.
    plain_label: int = integer(saved=False)
    found: Records = scratch(REASON, "reasons")
    count: int = integer(saved=False)
    first: int = integer(saved=False)  # The current record's reasons start here.
    row: int = integer(saved=False)
    model: int = integer(saved=False)

    @inlined
    def begin(self, row: int, model: int) -> None:
        self.first, self.row, self.model = self.count, row, model

    @inlined
    def offer(self, feature: int, value: float, effect: float) -> None:
        """Keeps the record's strongest, in order."""
        if not abs(effect) >= LEAST_EFFECT:
            return
        at, end = self.count, self.first + self.most
        while at > self.first and abs(self.found[at - 1]["effect"]) < abs(effect):
            if at < end:
                self.found[at] = self.found[at - 1]
            at -= 1
        if at < end:
            reason = self.found[at]
            reason["row"], reason["model"], reason["feature"] = self.row, self.model, feature
            reason["value"], reason["effect"] = value, effect
            self.count = min(self.count + 1, end)

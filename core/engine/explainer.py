"""Explains a prediction by asking the whole model again, with one feature at a time made typical.

A feature's *effect* is how far the log odds of the predicted class then fall. Leaving the feature out would
not do: a tree sends a missing value down a real branch, which may well be the record's own.
"""

import math
from collections.abc import Callable

import numpy as np

from awoe.core.compiled.jit import entry, inlined, kernel
from awoe.core.compiled.maths import TINY
from awoe.core.compiled.state import Longs, State, integer, link, real, scratch
from awoe.core.engine.reasons import Reasons
from awoe.core.features.row import DONE, PEEK, Row
from awoe.core.learners.base import Learner
from awoe.core.learners.summaries import COUNT, MEAN, RECENT, Summaries
from awoe.core.records.tokens import NO_TOKEN

DOUBT = 1e-9  # It is added to both sides of the odds, so that certainty has a logarithm.


class Explainer(State):
    row: Row = link(Row)
    summaries: Summaries = link(Summaries)
    tokens: Longs = scratch(np.int64, "slots")  # A learner that reads tokens needs the categories'.
    label: int = integer(saved=False)
    published: float = real(saved=False)  # These are the label's published log odds.

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.row, self.summaries = learner.row, learner.summaries

    def note_tokens(self, token_of: Callable[[int, int], int]) -> None:
        """`token_of` takes a column and a category's code."""
        row, new = self.row, slice(len(self.tokens), self.row.slots)
        if new.start < new.stop:
            columns = row.column_of_categorical[row.categorical_of_slot[new]].tolist()
            self.tokens = np.append(self.tokens, list(map(token_of, columns, row.code_of_slot[new].tolist())))

    @inlined
    def begin(self) -> None:
        self.label, self.row.mode = self.row.prediction, PEEK
        self.published = self.log_odds()

    @inlined
    def log_odds(self) -> float:
        others = 0.0
        for label in range(self.row.classes):
            others += self.row.outputs[label] * (label != self.label)
        return math.log((self.row.outputs[self.label] + DOUBT) / (others + DOUBT))

    @kernel
    def _try(self, column: int, other: float, share: float, reasons: Reasons) -> None:
        """`other` stands for the `share` of recent records that differ from this one in the column."""
        row, own = self.row, self.row.values[column]
        if share > 0 and own != other:
            row.values[column] = other
            row.run()
            row.values[column] = own
            reasons.offer(column, own, share * (self.published - self.log_odds()))

    @inlined
    def try_numeric(self, numeric: int, reasons: Reasons) -> None:
        column, recent = self.row.column_of_numeric[numeric], self.summaries.gaussians[RECENT]
        own, other = self.row.values[column], recent[MEAN, numeric]
        share = recent[COUNT, numeric] / max(self.summaries.weights[RECENT], TINY)
        if share < 0.5:
            other, share = np.nan, (1 - share) * (abs(own) < np.inf)
        elif (own == 0 or own == 1) and not self.summaries.is_real[numeric]:
            other, share = 1 - own, share * abs(own - other)
        self._try(column, other, share, reasons)

    @inlined
    def try_categorical(self, categorical: int, reasons: Reasons) -> None:
        """Tries the commonest other category, where lacking one counts as a category."""
        row, tallies = self.row, self.summaries.tallies[RECENT]
        column, whole = row.column_of_categorical[categorical], self.summaries.weights[RECENT]
        own, other, same, most, rest = self.row.values[column], np.nan, 0.0, 0.0, whole
        for code in range(min(row.category_counts[categorical], row.most_tallied)):
            tally = tallies[row.slot_of[categorical, code]]
            rest -= tally
            if code == own:
                same = tally
            elif tally > most:
                other, most = float(code), tally
        if not (abs(own) < np.inf or self.row.tokens[column]):
            same = rest if 2 * rest < whole else whole
        elif rest > most:
            other = np.nan
        token, is_known = self.row.tokens[column], len(self.tokens) > 0 and not np.isnan(other)
        self.row.tokens[column] = self.tokens[row.slot_of[categorical, int(other)]] if is_known else NO_TOKEN
        self._try(column, other, 1 - same / max(whole, TINY), reasons)
        self.row.tokens[column] = token


@entry
def explain(explainer: Explainer, reasons: Reasons) -> int:
    """Follows a step that ended in HELD. The row keeps its record, and loses its prediction."""
    explainer.begin()
    for numeric in range(explainer.row.numerics):
        explainer.try_numeric(numeric, reasons)
    for categorical in range(explainer.row.categoricals):
        explainer.try_categorical(categorical, reasons)
    return DONE

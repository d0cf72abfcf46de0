"""Compiled: what the loop counts for a model's monitors. It only says when the rules are due."""

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import kernel
from awoe.core.compiled.maths import log_of
from awoe.core.compiled.state import Ints, State, array, integer, part, real
from awoe.core.features.row import Row
from awoe.core.monitors.fields import WINDOW, FieldStats

ROUND = 4 * WINDOW  # records, after which the rules are always due
CLASSES = 256  # later ones are left out
BINS, BINS_PER_LOGIT = 512, 16
_LEAST_PROBABILITY = 1e-15  # as in `evaluate`
_MOST_LOSS = 7.0  # of one label, for alarms: a few certain mistakes are no incident
# A block of labels ends once it has enough in all and enough outside its commonest class, or the most.
_BLOCK_LABELS, _BLOCK_RARE_LABELS, _MOST_BLOCK_LABELS = 1_000, 15, 1_000_000


class Block(State):
    """The latest labels whose records had a prediction."""

    labels: int = integer()
    commonest: int = integer()  # its count
    errors: int = integer()
    is_full: int = integer()
    loss: float = real()  # the sums of log loss, as if there were two classes
    capped_loss: float = real()
    by_class: Ints = array(np.int32, CLASSES)
    # Of the first two classes, by the log odds of the second. Earlier blocks fade from it.
    ranks: NDArray[np.float32] = array(np.float32, 2, BINS)

    @kernel
    def add(self, label: int, published: int, probability: float) -> bool:
        """Returns whether the block is full."""
        if published < 0 or label >= CLASSES:
            return False
        self.labels += 1
        self.errors += label != published
        self.by_class[label] += 1
        self.commonest = max(self.commonest, int(self.by_class[label]))
        if label < 2 and not np.isnan(probability):
            second = min(max(probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
            log_first, log_second = log_of(1 - second), log_of(second)
            loss = -(log_second if label else log_first)
            self.loss += loss
            self.capped_loss += min(loss, _MOST_LOSS)
            rank = (log_second - log_first) * BINS_PER_LOGIT + BINS / 2
            self.ranks[label, int(min(max(rank, 0.0), BINS - 1.0))] += 1
        is_enough = self.labels >= _BLOCK_LABELS and self.labels - self.commonest >= _BLOCK_RARE_LABELS
        self.is_full = is_enough or self.labels >= _MOST_BLOCK_LABELS
        return self.is_full != 0

    def start_next(self, fading: float) -> None:
        self.labels = self.commonest = self.errors = self.is_full = 0
        self.loss = self.capped_loss = 0
        self.by_class.fill(0)
        np.multiply(self.ranks, fading, out=self.ranks)


class Watch(State):
    inputs: FieldStats = part(FieldStats, saved=False)  # saved apart, by name
    block: Block = part(Block)
    records: int = integer()
    predicted: Ints = array(np.int32, CLASSES)  # in this round
    has_suspects: int = integer()  # then the rules are due after every window

    def __init__(self) -> None:
        super().__init__()
        self.inputs, self.block = FieldStats(), Block()

    @kernel
    def add_record(self, row: Row) -> bool:
        """Just after its step. Returns whether the rules are due."""
        side = self.records // WINDOW % 2
        if self.records % WINDOW == 0:
            self.inputs.open(side)
        self.inputs.add(row, side)
        self.records += 1
        if 0 <= row.prediction < CLASSES:
            self.predicted[row.prediction] += 1
        if self.records % WINDOW:
            return False
        return self.inputs.close(side) or self.has_suspects != 0 or self.records % ROUND == 0

"""The compiled loop keeps these counts for a model's monitors. They only say when the rules are due."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from awoe.core.checks import AMOUNT, Amounts, Count, Flag, Range, SmallCounts, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Ints, State, array, integer, part, real
from awoe.core.features.row import Row
from awoe.core.monitors.fields import WINDOW, FieldStats

ROUND = 4 * WINDOW  # The rules are always due after so many records.
CLASSES = 256  # Later classes are left out.
BINS, BINS_PER_LOGIT = 512, 16
FADING = 0.85  # In the live scores, each full block of labels leaves so much of the earlier ones.
_MOST_LOSS = 7.0  # Alarms cap a label's log loss here, since a few certain mistakes are no incident.
# A block of labels ends once it has enough in all and enough outside its commonest class, or the most.
_BLOCK_LABELS, _BLOCK_RARE_LABELS, _MOST_BLOCK_LABELS = 1_000, 15, 1_000_000
_LOSSES = Range(-1, AMOUNT.most)  # Rounding may leave a sum just below 0.


class Block(State):
    """A block sums up the latest labels whose records had a prediction."""

    labels: Count = integer()
    is_full: Flag = integer()
    loss: Annotated[float, _LOSSES] = real()
    # Only numbers have it, since that of classes follows from their counts.
    base_loss: Annotated[float, _LOSSES] = real()
    capped_loss: Annotated[float, _LOSSES] = real()
    commonest: Count = integer()  # This is the count of the commonest class.
    by_class: SmallCounts[Ints] = array(np.int32, CLASSES)
    # It counts the first two classes by the log odds of the second. Earlier blocks fade from it.
    ranks: Amounts[NDArray[np.float32]] = array(np.float32, 2, BINS)

    @kernel
    def add(self, row: Row) -> bool:
        """Takes a row that has just been scored, and returns whether the block is full."""
        if np.isnan(row.loss) or (row.classes and row.target >= CLASSES):
            return False
        self.labels += 1
        self.loss += row.loss
        if row.classes:
            self._add_class(row, int(row.target))
        else:
            self.base_loss += row.base_loss
        is_enough = self.labels >= _BLOCK_LABELS and self.labels - self.commonest >= _BLOCK_RARE_LABELS
        self.is_full = is_enough or self.labels >= _MOST_BLOCK_LABELS
        for at in range(BINS if self.is_full else 0):
            self.ranks[0, at] *= np.float32(FADING)
            self.ranks[1, at] *= np.float32(FADING)
        return self.is_full != 0

    @inlined
    def _add_class(self, row: Row, label: int) -> None:
        self.capped_loss += min(row.loss, _MOST_LOSS)
        self.by_class[label] += 1
        self.commonest = max(self.commonest, int(self.by_class[label]))
        if label < 2:
            rank = row.log_odds * BINS_PER_LOGIT + BINS / 2
            self.ranks[label, int(min(max(rank, 0.0), BINS - 1.0))] += 1

    def start_next(self) -> None:
        self.labels = self.commonest = self.is_full = 0
        self.loss = self.base_loss = self.capped_loss = 0
        self.by_class.fill(0)


class Watch(State):
    inputs: FieldStats = part(FieldStats, saved=False)  # It is saved apart, by name.
    block: Block = part(Block)
    records: Count = integer()
    predicted: SmallCounts[Ints] = array(np.int32, CLASSES)  # It counts this round's predictions by band.
    has_suspects: Flag = integer()  # The rules are then due after every window.

    def __init__(self) -> None:
        super().__init__()
        self.inputs, self.block = FieldStats(), Block()

    def check(self) -> None:
        windows, taken = divmod(self.records, WINDOW)
        strangers = self.inputs.stranger_counts[:, windows % 2]
        require(not taken or Range(0, taken).covers(strangers), "its monitors have more values than records")

    @kernel
    def add_record(self, row: Row) -> bool:
        """Takes a row just after its step, and returns whether the rules are due."""
        side = self.records // WINDOW % 2
        if self.records % WINDOW == 0:
            self.inputs.open(side)
        self.inputs.add(row, side)
        self.records += 1
        if 0 <= row.band < CLASSES:
            self.predicted[row.band] += 1
        if self.records % WINDOW:
            return False
        return self.inputs.close(side) or self.has_suspects != 0 or self.records % ROUND == 0

"""Chooses the bins of each column from a sample of the rows that are about to be fitted, and fills them."""

import math

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import entry, inlined, long_entry
from awoe.core.compiled.kept import Mask
from awoe.core.compiled.state import Floats, Longs
from awoe.core.learners.plus.refit.fit import Fit
from awoe.core.learners.plus.refit.trees import MOST_BINS, Singles, Trees
from awoe.core.learners.plus.refit.window import Window

MOST_SAMPLED_ROWS, MOST_SAMPLED_VALUES = 16_384, 1 << 20
BLOCK = 512
TARGET_STEPS = 1 << 30
LEAST_NUMBER_BINS, MOST_NUMBER_BINS = 16, 128
LEAST_CATEGORY_ROWS = 8  # A category needs so many of the sampled rows to have a bin of its own.


def sampled(places: Longs, columns: int) -> Longs:
    most = min(MOST_SAMPLED_ROWS, MOST_SAMPLED_VALUES // max(columns, 1))
    return places[:: -(-len(places) // most)]


def choose_bins(values: Singles, is_category: Mask, targets: Singles) -> tuple[Singles, Longs]:
    """Takes a matrix by column. Returns the edges, as `Trees` holds them, and each column's count of bins."""
    distances = targets.astype(np.float64) - targets.min()
    steps = np.rint(distances / (distances.max() or 1) * TARGET_STEPS)
    edges, bins = np.zeros((len(values), MOST_BINS), np.float32), np.ones(len(values), np.int64)
    digits = _digits_of(values)
    for column, own in enumerate(values):
        if is_category[column]:
            categories, counts = np.unique(own[~np.isnan(own)], return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[: MOST_BINS - 1]
            chosen = np.sort(categories[commonest[counts[commonest] >= LEAST_CATEGORY_ROWS]])
            bins[column], edges[column, 1 : 1 + len(chosen)] = 1 + len(chosen), chosen
        else:
            order = np.lexsort(digits[:, column])
            bins[column] = choose_edges(own.take(order), steps.take(order), edges[column])
    return edges[:, : bins.max(initial=1)] + 0, bins  # This turns -0 into 0.


def _digits_of(values: Singles) -> NDArray[np.int16]:
    """Splits each value into a low and a high digit that sort as it does. NumPy sorts those far sooner."""
    bits = np.fmin(values, np.float32(np.inf)).view(np.int32)  # NaN goes last, whatever its sign.
    ranks = bits ^ (bits >> 31 & 0x7FFFFFFF)  # A negative float's other bits count downwards.
    return np.array([ranks ^ 0x8000, ranks >> 16], np.int16)  # The low digit's top bit is no sign.


@inlined
def _best_split(ordered: Singles, targets: Floats, rows: int) -> int:
    """Finds where the values best part the targets, since a rule's threshold seldom lies on a bin's edge.

    The targets are whole numbers, so the order of equal values changes no sum.
    """
    best, most, whole, below = 0, 0.0, 0.0, 0.0
    for at in range(rows):
        whole += targets[at]
    for at in range(1, rows):
        below += targets[at - 1]
        if ordered[at] != ordered[at - 1]:
            lead = below - at * whole / rows
            gain = lead * lead / (at * (rows - at))
            if gain > most:
                best, most = at, gain
    return best


@entry
def choose_edges(ordered: Singles, targets: Floats, edges: Singles) -> int:
    """Takes a number's values in order, with NaN last. Fills in its edges, and returns its count of bins."""
    wanted = min(max(int(math.sqrt(len(ordered))), LEAST_NUMBER_BINS), MOST_NUMBER_BINS)
    rows = distinct = 0
    while rows < len(ordered) and not np.isnan(ordered[rows]):
        distinct += rows == 0 or ordered[rows] != ordered[rows - 1]
        rows += 1
    best, bins, seen, last = _best_split(ordered, targets, rows), 1, 0, -1
    for at in range(rows):
        if at == 0 or ordered[at] != ordered[at - 1]:
            # Bins are spread half by rows and half by distinct values, so a rare value can have its own.
            share = (at / rows + seen / distinct) / 2
            # The ends get finer bins, for the rare class there.
            step = int((1 + math.sqrt(share) - math.sqrt(1 - share)) * (wanted - 1) / 2)
            if step > last or at == best:
                edges[bins] = ordered[at]
                bins += 1
            seen, last = seen + 1, step
    return bins


@long_entry
def fill_bins(fit: Fit, trees: Trees, window: Window) -> None:
    """Bins the window's latest rows as the trees will bin a record. Blocks of rows stay in the cache."""
    for first in range(0, fit.rows, BLOCK):
        for column in range(fit.columns):
            source = trees.sources[column]
            low = window.low_half_of(source)
            for row in range(first, min(first + BLOCK, fit.rows)):
                value = window.value_at(fit.rows - row, source, low)
                fit.bins[column * fit.rows + row] = trees.bin_of(column, value)

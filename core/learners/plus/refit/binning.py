"""Chooses the bins of each column from a sample of the rows that are about to be fitted, and fills them."""

import numpy as np

from awoe.core.compiled.jit import entry
from awoe.core.compiled.kept import Mask
from awoe.core.compiled.state import Longs
from awoe.core.learners.plus.refit.fit import Fit
from awoe.core.learners.plus.refit.trees import MOST_BINS, Singles, Trees
from awoe.core.learners.plus.refit.window import Window

MOST_SAMPLED_ROWS, MOST_SAMPLED_VALUES = 16_384, 1 << 19
BLOCK = 512
LEAST_NUMBER_BINS, MOST_NUMBER_BINS = 16, 128
LEAST_CATEGORY_ROWS = 8  # A category needs so many of the sampled rows to have a bin of its own.


def sampled(places: Longs, columns: int) -> Longs:
    most = min(MOST_SAMPLED_ROWS, MOST_SAMPLED_VALUES // max(columns, 1))
    return places[:: -(-len(places) // most)]


def choose_bins(values: Singles, is_category: Mask) -> tuple[Singles, Longs]:
    """Takes a matrix by column. Returns the edges, as `Trees` holds them, and each column's count of bins."""
    ordered = np.sort(values, axis=1)
    is_known = ~np.isnan(ordered)
    starts = is_known.copy()  # These begin a run of equal values.
    starts[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    # A number's bins are spread half by rows and half by distinct values, so a rare value can have its own.
    distinct = starts.cumsum(axis=1) - 1
    shares = np.arange(ordered.shape[1]) / np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    shares += distinct / np.maximum(distinct[:, -1:] + 1, 1)
    number_bins = min(max(int(values.shape[1] ** 0.5), LEAST_NUMBER_BINS), MOST_NUMBER_BINS)
    steps = np.where(starts, (shares * (number_bins - 1) / 2).astype(np.int32), -1)
    is_edge = np.diff(np.maximum.accumulate(steps, axis=1), axis=1, prepend=-1) > 0
    for column in np.flatnonzero(is_category):
        firsts = np.flatnonzero(starts[column])
        counts = np.diff(firsts, append=is_known[column].sum())
        commonest = np.argsort(-counts, kind="stable")[: MOST_BINS - 1]
        is_edge[column] = False
        is_edge[column, firsts[commonest[counts[commonest] >= LEAST_CATEGORY_ROWS]]] = True
    bins = 1 + is_edge.sum(axis=1)
    edges = np.zeros((len(values), bins.max(initial=1)), np.float32)
    edges[:, 1:][np.arange(1, edges.shape[1]) < bins[:, None]] = ordered[is_edge] + 0  # This turns -0 into 0.
    return edges, bins


@entry
def fill_bins(fit: Fit, trees: Trees, window: Window) -> None:
    """Bins the window's latest rows as the trees will bin a record. Blocks of rows stay in the cache."""
    for first in range(0, fit.rows, BLOCK):
        for column in range(fit.columns):
            source = trees.sources[column]
            low = window.low_half_of(source)
            for row in range(first, min(first + BLOCK, fit.rows)):
                value = window.value_at(fit.rows - row, source, low)
                fit.bins[column * fit.rows + row] = trees.bin_of(column, value)

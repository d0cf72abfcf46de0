"""Chooses the bins of each column from the rows that are about to be fitted. Matrices are by column."""

import numpy as np

from awoe.core.compiled.kept import Mask
from awoe.core.compiled.state import Longs
from awoe.core.learners.plus.refit.trees import MISSING, MOST_BINS, Bytes, Singles

SAMPLED_ROWS = 16_384
LEAST_NUMBER_BINS, MOST_NUMBER_BINS = 16, 128
LEAST_CATEGORY_ROWS = 8  # A category needs so many of the sampled rows to have a bin of its own.


def choose_bins(values: Singles, is_category: Mask) -> tuple[Singles, Longs]:
    """Returns the edges, as `Trees` holds them, and each column's number of bins."""
    ordered = np.sort(values[:, :: -(-values.shape[1] // SAMPLED_ROWS)], axis=1)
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


def binned(values: Singles, edges: Singles, is_category: bool) -> Bytes:
    """Returns one column's bins, as `Trees` finds them for one record. `edges` has one for each bin."""
    found = 1 + np.searchsorted(edges[2:], values, "right")
    is_known = values == (edges[found] if is_category else values)
    return np.where(is_known, found, MISSING).astype(np.uint8)

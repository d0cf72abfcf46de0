"""A curve holds a score over time in a bounded number of points, however long the stream is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_POINTS = 160
LEAST_WIDTH = 25


class Curve:
    """Sums the scores in windows of equal width, and merges neighbours whenever the windows run out."""

    def __init__(self) -> None:
        self._sums = np.zeros((2, MOST_POINTS))  # The second row counts the scores that were not NaN.
        self._width = LEAST_WIDTH
        self._length = 0

    def add(self, scores: NDArray[Any]) -> None:
        while self._length + len(scores) > self._width * MOST_POINTS:
            self._sums = np.pad(self._sums.reshape(2, -1, 2).sum(axis=2), ((0, 0), (0, MOST_POINTS // 2)))
            self._width *= 2
        known = np.flatnonzero(scores == scores)
        windows = (self._length + known) // self._width
        self._sums += [np.bincount(windows, weights, MOST_POINTS) for weights in (scores[known], None)]
        self._length += len(scores)

    def points(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Returns where each window ends, and its mean score. The last one takes in what is left over."""
        windows = max(1, self._length // self._width)
        ends = np.append(np.arange(1, windows) * self._width, self._length)
        sums, counts = np.add.reduceat(self._sums, np.arange(windows), axis=1)
        return ends, sums / np.where(counts, counts, np.nan)

"""A curve holds accuracy over time in a bounded number of points, however long the stream is."""

import numpy as np
from numpy.typing import NDArray

MOST_POINTS = 160
LEAST_WIDTH = 25


class Curve:
    """Counts hits in windows of equal width, and merges neighbours whenever the windows run out."""

    def __init__(self) -> None:
        self._hits = np.zeros(MOST_POINTS, np.int64)
        self._width = LEAST_WIDTH
        self._length = 0

    def add(self, is_hit: NDArray[np.bool_]) -> None:
        while self._length + len(is_hit) > self._width * MOST_POINTS:
            self._hits = np.pad(self._hits.reshape(-1, 2).sum(axis=1), (0, MOST_POINTS // 2))
            self._width *= 2
        self._hits += np.bincount(
            (self._length + np.flatnonzero(is_hit)) // self._width, minlength=MOST_POINTS
        )
        self._length += len(is_hit)

    def points(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Returns where each window ends, and its accuracy. The last one takes in what is left over."""
        windows = max(1, self._length // self._width)
        ends = np.append(np.arange(1, windows) * self._width, self._length)
        hits = np.append(self._hits[: windows - 1], self._hits[windows - 1 :].sum())
        return ends, hits / np.maximum(np.diff(ends, prepend=0), 1)

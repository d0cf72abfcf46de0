"""Says how the columns and classes of one learner are numbered in the learner that takes its place."""

from typing import Any, NamedTuple

import numpy as np

from awoe.core.checks import Range, require
from awoe.core.compiled.state import Floats, Longs


class Translation(NamedTuple):
    """Each array gives the new number for each old one, or -1, and ends with a -1 for the index -1."""

    old: Any  # These two are learners.
    new: Any
    columns: Longs
    classes: Longs

    @property
    def shares_features(self) -> bool:
        """Says whether the new learner understands what the old one derived."""
        follows = getattr(self.new, "follows_classifier", False) and self.old.inputs is not None
        return follows or type(self.old) is type(self.new)

    def cached_features(self, cached_features: "CachedFeatures") -> "CachedFeatures":
        """Returns what the new learner would have noted for these records, as far as the old one knew it."""
        if not self.shares_features:
            return CachedFeatures.whole(cached_features.cells[:, :0])
        translated: CachedFeatures = self.new.translate_cached(cached_features, self)
        return translated


class CachedFeatures(NamedTuple):
    """These are the cached features of several records. A record has those of its cells that are used."""

    cells: Floats  # Each record has a row.
    is_used: Any

    @classmethod
    def whole(cls, cells: Floats) -> "CachedFeatures":
        return cls(cells, np.ones(cells.shape, bool))

    @classmethod
    def joined(cls, parts: list["CachedFeatures"]) -> "CachedFeatures":
        return cls(*map(np.hstack, zip(*parts, strict=True)))


class CachedReader:
    """Reads the cached features of several records at once, in the order of `Row.next_cached`."""

    def __init__(self, cached_features: CachedFeatures) -> None:
        """The used cells must come first in each row."""
        cells = np.where(cached_features.is_used, cached_features.cells, np.nan)
        self._cells = np.pad(cells, ((0, 0), (0, 1)), constant_values=np.nan)
        self._read = np.zeros((len(cells), 1), np.int64)

    def skip_rest(self, records: Any) -> None:
        """Nothing more is read of the records that this mask selects."""
        self._read[records] = self._cells.shape[1]

    def next_cached(self) -> Floats:
        return self.next_several(np.ones(len(self._read), np.int64), 1)[:, 0]

    def peek(self) -> Floats:
        places = np.minimum(self._read, self._cells.shape[1] - 1)
        return np.take_along_axis(self._cells, places, axis=1)[:, 0]

    def next_count(self) -> Longs:
        return np.nan_to_num(self.next_cached()).astype(np.int64)

    def next_count_up_to(self, most: int) -> Longs:
        return within(self.next_count(), most)

    def next_several(self, counts: Longs, width: int) -> Floats:
        """Reads each record's own count of cached features, and pads them with NaN to `width`."""
        reach, last = np.arange(width), self._cells.shape[1] - 1
        places = np.where(reach < counts[:, None], np.minimum(self._read + reach, last), last)
        self._read += counts[:, None]
        return np.take_along_axis(self._cells, places, axis=1)


def within(counts: Longs, most: int) -> Longs:
    """Returns cached counts or codes, unless one is out of range."""
    require(Range(0, most).covers(counts), "a waiting record's cached features are out of range")
    return counts

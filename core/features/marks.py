"""A stage that caches features for only some records starts them with a *marked* count.

No other cached feature is as low as a mark. So a record for which the stage cached nothing costs nothing.
"""

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.state import Longs
from awoe.core.features.row import Row
from awoe.core.features.translation import CachedFeatures, CachedReader

_MARK = -(2.0**52)  # The count is taken from it.


@inlined
def cache_marked(row: Row, count: int) -> None:
    row.cache_feature(_MARK - count)


@inlined
def next_marked(row: Row) -> int:
    """Returns the count, or 0 if there is no mark."""
    if row.cached_read < row.cached_count and row.cached_features[row.cached_read] <= _MARK:
        return int(_MARK - row.next_cached())
    return 0


def read_marked(reader: CachedReader) -> Longs:
    marks = reader.next_several((reader.peek() <= _MARK).astype(np.int64), 1)[:, 0]
    return np.nan_to_num(_MARK - marks).astype(np.int64)


def marked(counts: Longs) -> CachedFeatures:
    return CachedFeatures.whole(_MARK - counts[:, None].astype(np.float64))

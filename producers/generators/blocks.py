"""What every generator takes and gives: records in blocks of a fixed size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

BLOCK_RECORDS = 10_000
DECIMALS = 6  # finer than any split can use, and half the JSON of a full double

Phases = Iterator[NDArray[np.float64]]  # for each block, where its records lie in the cycle, from 0 up to 1
Block = tuple[NDArray[np.float64], NDArray[np.bool_] | NDArray[np.int64]]  # values, labels

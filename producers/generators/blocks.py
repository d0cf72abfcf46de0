"""Every generator makes its records in blocks of a fixed size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK_RECORDS = 10_000
DECIMALS = 6  # This is finer than any split can use, and takes half the JSON of a full double.

# Each array says where a block's records lie in the cycle, from 0 up to 1.
Phases = Iterator[NDArray[np.float64]]
Block = tuple[NDArray[np.float64], NDArray[Any]]  # A block has values and labels.

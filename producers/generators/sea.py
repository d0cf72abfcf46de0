"""SEA (Street and Kim 2001): is the sum of two of three features under a threshold that jumps?"""

from collections.abc import Iterator

import numpy as np

from awoe.producers.generators.blocks import DECIMALS, Block, Phases

THRESHOLDS = np.array([9, 8, 7, 9.5])  # Each holds for a quarter of the cycle.
NOISE = 0.1


def blocks(rng: np.random.Generator, phases: Phases) -> Iterator[Block]:
    for phase in phases:
        values = rng.uniform(0, 10, (len(phase), 3)).round(DECIMALS)
        is_under = values[:, 0] + values[:, 1] <= THRESHOLDS[(phase * 4).astype(np.intp)]
        yield values, is_under ^ (rng.random(len(phase)) < NOISE)

"""HyperPlane (Hulten, Spencer and Domingos 2001): on which side of a slowly turning plane is a point?"""

from collections.abc import Iterator

import numpy as np

from awoe.producers.generators.blocks import DECIMALS, Block, Phases

FEATURES = 10
STEP = 0.001  # Every weight moves so far with each record.
REVERSAL = 0.1  # This is the chance, with each record, that a weight turns round.
NOISE = 0.05


def blocks(rng: np.random.Generator, phases: Phases) -> Iterator[Block]:
    weights = rng.random((1, FEATURES))
    directions = np.ones((1, FEATURES))
    for phase in phases:
        shape = (len(phase), FEATURES)
        directions = directions[-1] * np.cumprod(np.where(rng.random(shape) < REVERSAL, -1, 1), axis=0)
        weights = weights[-1] + STEP * np.cumsum(directions, axis=0)
        values = rng.random(shape).round(DECIMALS)
        # The plane passes through the middle of the cube, which keeps the classes even.
        is_above = (weights * (values - 0.5)).sum(axis=1) >= 0
        yield values, is_above ^ (rng.random(len(phase)) < NOISE)

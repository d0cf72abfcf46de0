"""Friedman's first function (1991) gives a number. Each quarter of the cycle gives the features new roles."""

from collections.abc import Iterator

import numpy as np

from awoe.producers.generators.blocks import DECIMALS, Block, Phases

# Each row says which five of the seven features matter in a quarter.
ROLES = np.array([[0, 1, 2, 3, 4], [3, 4, 1, 0, 2], [5, 2, 4, 6, 0], [1, 6, 0, 2, 5]])
NOISES = np.array([0.08, 0.16, 0.05, 0.12])  # The noise's deviation is this share of the number.


def blocks(rng: np.random.Generator, phases: Phases) -> Iterator[Block]:
    for phase in phases:
        values, quarters = rng.random((len(phase), 7)).round(DECIMALS), (phase * 4).astype(np.intp)
        a, b, c, d, e = np.take_along_axis(values, ROLES[quarters], axis=1).T
        means = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
        yield values, (means * (1 + NOISES[quarters] * rng.standard_normal(len(phase)))).round(DECIMALS)

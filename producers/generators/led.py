"""LED (Breiman and others 1984): which digit do seven faulty segments show, among 17 irrelevant bits?"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from awoe.producers.generators.blocks import Block, Phases

# These are each digit's segments.
LIT = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")
SEGMENTS = np.array([[segment in lit for segment in "abcdefg"] for lit in LIT])
IRRELEVANT_BITS = 17
NOISE = 0.1
# In each concept, so many segments have changed places with irrelevant bits.
SWAPPED = np.array([1, 3, 5, 7])
WIDTH = 0.05  # A gradual change takes this fraction of the cycle.


def blocks(rng: np.random.Generator, phases: Phases) -> Iterator[Block]:
    for phase in phases:
        digits = rng.integers(10, size=len(phase))
        segments = SEGMENTS[digits] ^ (rng.random((len(phase), 7)) < NOISE)
        bits = rng.random((len(phase), IRRELEVANT_BITS)) < 0.5
        is_swapped = np.arange(7) < SWAPPED[_concepts(rng, phase), None]
        front = np.where(is_swapped, bits[:, :7], segments)
        middle = np.where(is_swapped, segments, bits[:, :7])
        yield np.hstack([front, middle, bits[:, 7:]]).astype(np.float64), digits


def blend(phase: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Returns a concept, and the chance of the next one instead, which grows along a sigmoid in each half."""
    half = (phase >= 0.5).astype(np.int64)
    return 2 * half, 1 / (1 + np.exp(-4 * (phase - 0.25 - 0.5 * half) / WIDTH))


def _concepts(rng: np.random.Generator, phase: NDArray[np.float64]) -> NDArray[np.int64]:
    first, chance_of_second = blend(phase)
    concepts: NDArray[np.int64] = first + (rng.random(len(phase)) < chance_of_second)
    return concepts

"""Waveform (Breiman and others 1984): which two of three triangular waves were mixed? It never changes."""

from collections.abc import Iterator

import numpy as np

from awoe.producers.generators.blocks import DECIMALS, Block, Phases

WAVE_FEATURES = 21
NOISE_FEATURES = 19
WAVES = np.maximum(6 - np.abs(np.arange(WAVE_FEATURES) - np.array([[6], [14], [10]])), 0)
PAIRS = np.array([[0, 1], [0, 2], [1, 2]])  # Each class mixes one pair of waves.


def blocks(rng: np.random.Generator, phases: Phases) -> Iterator[Block]:
    for phase in phases:
        labels = rng.integers(len(PAIRS), size=len(phase))
        share = rng.random((len(phase), 1))
        values = rng.standard_normal((len(phase), WAVE_FEATURES + NOISE_FEATURES))
        values[:, :WAVE_FEATURES] += share * WAVES[PAIRS[labels, 0]] + (1 - share) * WAVES[PAIRS[labels, 1]]
        yield values.round(DECIMALS), labels

"""This package makes the paper's four synthetic streams (section 4.1.1), and one of numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from awoe.core.records.batch import Batch
from awoe.producers.generators import friedman, hyperplane, led, sea, waveform
from awoe.producers.generators.blocks import BLOCK_RECORDS, Block, Phases

DEFAULT_RECORDS = 1_000_000
QUARTERS = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Generator:
    blocks: Callable[[np.random.Generator, Phases], Iterator[Block]]
    drift_phases: tuple[float, ...] = ()  # Each is the middle of a change, as a fraction of the cycle.

    def drifts(self, records: int) -> tuple[int, ...]:
        return tuple(round(phase * records) for phase in self.drift_phases)

    def batches(self, records: int, seed: int) -> Iterator[Batch]:
        """Yields an endless stream whose concepts repeat every `records` records.

        Random numbers are always drawn for a whole block, so a record never depends on how many are read.
        """
        positions = (np.arange(start, start + BLOCK_RECORDS) for start in count(0, BLOCK_RECORDS))
        phases = (block % records / records for block in positions)
        for values, labels in self.blocks(np.random.default_rng(seed), phases):
            # Leading zeros keep the columns in their own order wherever names are sorted.
            digits = len(str(values.shape[1]))
            names = tuple(f"x{column + 1:0{digits}}" for column in range(values.shape[1]))
            yield Batch(
                names, values, (labels if labels.dtype.kind == "f" else labels.astype(np.int64)).tolist()
            )


GENERATORS = {
    "sea": Generator(sea.blocks, QUARTERS),
    "led": Generator(led.blocks, QUARTERS),
    "hyperplane": Generator(hyperplane.blocks),
    "waveform": Generator(waveform.blocks),
    "friedman": Generator(friedman.blocks, QUARTERS),
}

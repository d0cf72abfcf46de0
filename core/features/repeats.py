"""Counts the last few hundred records that were just like this one, as in a group booking or a retry."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from awoe.core.checks import AnyValue, Checked
from awoe.core.compiled.jit import kernel
from awoe.core.compiled.state import Ints, Longs, Sizes, array, integer
from awoe.core.features.inputs import InputSource
from awoe.core.features.recipes import NONE, Kind, Recipe

SLOTS = 512  # A record is forgotten when another takes its slot.
MOST_REPEATS = 255


class Repeats(InputSource):
    # The low byte counts the fingerprint above it.
    slots: AnyValue[Longs] = array(np.int64, SLOTS, saved="slots")
    places: Checked[Ints] = array(np.int32, 1, fill=NONE, saved="places")
    fingerprint: int = integer(saved=False)
    repeats: int = integer(saved=False)

    def quota(self, schema: Sizes) -> int:
        return 1

    def wishes(self) -> Iterator[tuple[Ints, Any, list[Recipe]]]:
        yield self.places, 0, [Recipe(Kind.REPEATS)]

    @kernel
    def read(self) -> None:
        if self.row.is_late:
            return
        self.fingerprint = self.row.fingerprint()
        slot = self.slots[self.fingerprint % SLOTS]
        self.repeats = slot & MOST_REPEATS if slot >> 8 == self.fingerprint else 0
        if self.places[0] != NONE:
            self.inputs.values[self.places[0]] = self.repeats

    @kernel
    def arrive(self) -> None:
        count = min(self.repeats + 1, MOST_REPEATS)
        self.slots[self.fingerprint % SLOTS] = self.fingerprint << 8 | count

"""Derives each class's share of the latest labels, over four horizons."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from awoe.core.checks import Checked, Count
from awoe.core.compiled.jit import kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import WIDTH, least, load, store, where
from awoe.core.compiled.state import Floats, Ints, Sizes, array, integer
from awoe.core.features.inputs import TRACKED_CLASSES, InputSource, move_tracked, tracked
from awoe.core.features.recipes import NONE, Kind, Recipe

KINDS = (Kind.RATE_8, Kind.RATE_64, Kind.RATE_512, Kind.RATE_4096)
HORIZONS = np.array([8.0, 64.0, 512.0, 4096.0])
NEGLIGIBLE = 1e-9  # A share ends at zero, and not in the slow subnormal floats.


class ClassShares(InputSource):
    labels: Count = integer("labels")
    class_shares: Floats = array(np.float64, TRACKED_CLASSES, WIDTH, saved="shares")
    places: Checked[Ints] = array(np.int32, TRACKED_CLASSES, fill=NONE, saved="places")

    def quota(self, schema: Sizes) -> int:
        return len(KINDS) * len(tracked(schema["classes"]))

    def wishes(self) -> Iterator[tuple[Ints, Any, list[Recipe]]]:
        for label in tracked(self.inputs.classes):
            yield self.places, label - 1, [Recipe(kind, label=label) for kind in KINDS]

    def free(self, kept: Kept) -> None:
        super().free(kept)
        move_tracked(self.class_shares, kept)

    @kernel
    def read(self) -> None:
        for each in range(0 if self.row.is_late else TRACKED_CLASSES):
            if self.places[each] != NONE:
                store(load(self.class_shares, each, 0), self.inputs.values, self.places[each])

    @kernel
    def learn(self) -> None:
        if not self.inputs.knows_label():
            return
        self.labels += 1
        step = 1 / least(load(HORIZONS, 0), self.labels)
        for each in range(TRACKED_CLASSES):
            share = load(self.class_shares, each, 0)
            share += step * (int(self.row.label == each + 1) - share)
            store(where(share > NEGLIGIBLE, share, 0), self.class_shares, each, 0)

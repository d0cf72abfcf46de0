"""Target encoding derives how much more often than the stream each category has had each class."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from awoe.core.checks import Checked, Count, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import WIDTH, Lanes, least, load, store, where
from awoe.core.compiled.maths import exp
from awoe.core.compiled.state import Floats, Ints, Sizes, array, integer, link, scratch
from awoe.core.features.entity_store import NO_ENTRY, NO_KEY, EntityStore
from awoe.core.features.inputs import TRACKED_CLASSES, InputSource, InputVector, move_tracked, tracked
from awoe.core.features.recipes import NONE, Kind, Recipe

MOST_INPUTS = 96
KINDS = (Kind.LATEST_LIFT, Kind.RECENT_LIFT, Kind.LASTING_LIFT)
LASTING, UPDATED_AT = 2, 3  # An entry has counts for each kind and their date, then sums for each class.
HORIZONS = np.array([100.0, 2_000.0, 1e6, 1.0])  # These count the stream's labels.
SHARE_HORIZONS = np.minimum(HORIZONS, 5_000)
SHRINKAGE = np.array([3.0, 5.0, 8.0, 1.0])  # So many labels are imagined, at the stream's own shares.


class TargetEncoding(InputSource):
    entity_store: EntityStore = link(EntityStore)
    labels: Count = integer("labels")
    classes: Count = integer("classes")  # This many are tracked.
    class_shares: Floats = array(np.float64, TRACKED_CLASSES, WIDTH, saved="shares")
    tallies: Floats = array(np.float64, "entries", "lift_tallies", saved="tallies")
    places: Checked[Ints] = array(np.int32, "categoricals", 1 + TRACKED_CLASSES, fill=NONE, saved="places")
    encodings: Floats = scratch(np.float64, WIDTH)

    def __init__(self, inputs: InputVector, entity_store: EntityStore) -> None:
        super().__init__(inputs)
        self.entity_store = entity_store
        self.entity_store.owners.append(self)

    def quota(self, schema: Sizes) -> int:
        return min(schema["categoricals"] * (2 + len(KINDS) * len(tracked(schema["classes"]))), MOST_INPUTS)

    def lengths(self, schema: Sizes) -> Sizes:
        return {**super().lengths(schema), "lift_tallies": WIDTH * (1 + len(tracked(schema["classes"])))}

    def plan(self) -> None:
        self.classes = len(tracked(self.inputs.classes))
        super().plan()

    def wishes(self) -> Iterator[tuple[Ints, Any, list[Recipe]]]:
        categoricals = enumerate(self.row.column_of_categorical[: self.row.categoricals].tolist())
        columns = [(at, column) for at, column in categoricals if self.inputs.is_proven(column)]
        for label in tracked(self.inputs.classes):
            for at, column in columns:
                yield self.places, (at, label), [Recipe(kind, column, label=label) for kind in KINDS]
                yield self.places, (at, 0), [Recipe(Kind.LABELS, column), Recipe(Kind.IDLE, column)]

    def check(self) -> None:
        require(self.classes <= len(tracked(self.row.classes)), "it encodes more classes than it has")

    def free(self, kept: Kept) -> None:
        super().free(kept)
        move_tracked(self.class_shares, kept)
        move_tracked(self.tallies.reshape(len(self.tallies), -1, WIDTH).swapaxes(0, 1)[1:], kept)

    @inlined
    def _fading(self, entry: int) -> Lanes:
        fading = exp((self.tallies[entry, UPDATED_AT] - self.labels) / load(HORIZONS, 0))
        return where(fading > 1e-9, fading, 0)

    @kernel
    def read(self) -> None:
        row, values, tallies = self.row, self.inputs.values, self.tallies
        for categorical in range(0 if row.is_late else row.categoricals):
            column, places = row.column_of_categorical[categorical], self.places[categorical]
            # A missing field has missing inputs, as it had before it came and will have once it has retired.
            if places[1] == NONE or self.entity_store.keys[column] == NO_KEY:
                continue
            entry = self.entity_store.found[column]
            is_known = entry != NO_ENTRY
            entry = max(entry, 0)
            fading = self._fading(entry) * int(is_known)
            counts = load(tallies, entry, 0) * fading
            if places[0] != NONE:
                store(counts, self.encodings, 0)
                values[places[0]] = self.encodings[LASTING]
                values[places[0] + 1] = self.entity_store.idle(entry) if is_known else np.nan
            scale = fading / (counts + load(SHRINKAGE, 0))
            for label in range(1, 1 + self.classes):
                if places[label] != NONE:
                    store(load(tallies, entry, WIDTH * label) * scale + 0.0, self.encodings, 0)
                    for kind in range(UPDATED_AT):
                        values[places[label] + kind] = self.encodings[kind]

    @kernel
    def arrive(self) -> None:
        for categorical in range(self.row.categoricals):
            column = self.row.column_of_categorical[categorical]
            for at in range(WIDTH * (1 + self.classes) if self.entity_store.is_fresh[column] else 0):
                self.tallies[self.entity_store.found[column], at] = 0

    @kernel
    def learn(self) -> None:
        row, tallies = self.row, self.tallies
        self.labels += 1
        if not self.inputs.knows_label():
            return
        for categorical in range(row.categoricals):
            entry = self.entity_store.found[row.column_of_categorical[categorical]]
            if entry == NO_ENTRY or self.places[categorical, 1] == NONE:
                continue
            fading = self._fading(entry)
            store(load(tallies, entry, 0) * fading + 1, tallies, entry, 0)
            tallies[entry, UPDATED_AT] = self.labels
            for label in range(1, 1 + self.classes):
                lift = int(row.label == label) - load(self.class_shares, label - 1, 0)
                store(load(tallies, entry, WIDTH * label) * fading + lift, tallies, entry, WIDTH * label)
        step = 1 / least(load(SHARE_HORIZONS, 0), self.labels)
        for each in range(self.classes if row.categoricals else 0):
            share = load(self.class_shares, each, 0)
            share += step * (int(row.label == each + 1) - share)
            store(where(share > 1e-9, share, 0), self.class_shares, each, 0)

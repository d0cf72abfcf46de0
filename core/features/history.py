"""Derives from each entity's past how often and how lately it came, its usual numbers and its last labels."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from awoe.core.checks import Checked, Index, Range, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import WIDTH, load, store, where
from awoe.core.compiled.maths import TINY, exp
from awoe.core.compiled.state import Floats, Ints, Sizes, array, integer, link, scratch
from awoe.core.features.entity_store import NO_ENTRY, EntityStore
from awoe.core.features.inputs import TRACKED_CLASSES, InputSource, InputVector, move_tracked, tracked
from awoe.core.features.recipes import NONE, Kind, Recipe
from awoe.core.features.translation import Translation

MOST_INPUTS = 96
MOST_NUMERICS = 8  # This many are compared with the usual.
MOST_LAST_LABELS = 15
ACTIVITY = (Kind.HOURLY, Kind.DAILY, Kind.MONTHLY, Kind.IDLE, Kind.STREAK, Kind.STREAK_AGE)
COMPARISONS = (Kind.AGAINST_USUAL, Kind.LATELY_AGAINST_USUAL)
WINDOWS = np.array([3_600.0, 86_400.0, 30 * 86_400.0, 1.0])  # A count fades to 1/e in so many seconds.
USUAL_HORIZON, LATELY_HORIZON = 50, 4  # These count the entity's records or labels.
LARGEST = 1e30

# These are kept of an entity, after its three counts. STREAK_AGE is as of its last record.
RECORDS, LAST_LABEL, STREAK, STREAK_AGE, OWN_RATES = range(3, 8)
USUALS = OWN_RATES + TRACKED_CLASSES  # From here, each numeric has its usual and how it compared lately.


class History(InputSource):
    entity_store: EntityStore = link(EntityStore)
    numerics: Annotated[int, Range(0, MOST_NUMERICS)] = integer("numerics")  # This many are compared.
    compared: Checked[Ints] = array(np.int32, MOST_NUMERICS, saved="compared")  # These are their columns.
    pasts: NDArray[np.float32] = array(np.float32, "entries", "past", fill=np.nan, saved="pasts")
    activity_places: Checked[Ints] = array(np.int32, "entities", fill=NONE, saved="habit_places")
    usual_places: Checked[Ints] = array(np.int32, "entities", MOST_NUMERICS, fill=NONE, saved="usual_places")
    label_places: Checked[Ints] = array(
        np.int32, "entities", 1 + MOST_LAST_LABELS, fill=NONE, saved="label_places"
    )
    idle: Floats = scratch(np.float64, "entities")
    fadings: Floats = scratch(np.float64, "entities", WIDTH)

    def __init__(self, inputs: InputVector, entity_store: EntityStore) -> None:
        super().__init__(inputs)
        self.entity_store = entity_store
        self.entity_store.owners.append(self)

    def quota(self, schema: Sizes) -> int:
        labels = len(tracked(schema["classes"])) + len(tracked(schema["classes"], MOST_LAST_LABELS))
        each = len(ACTIVITY) + labels + len(COMPARISONS) * min(schema["numerics"], MOST_NUMERICS)
        return min(schema["entities"] * each, MOST_INPUTS)

    def lengths(self, schema: Sizes) -> Sizes:
        past = USUALS + 2 * min(schema["numerics"], MOST_NUMERICS)
        return {**super().lengths(schema), "past": past if schema["entities"] else 0}

    def plan(self) -> None:
        proven = filter(self.inputs.is_proven, self.row.column_of_numeric[: self.row.numerics].tolist())
        columns = [*self.compared[: self.numerics].tolist(), *islice(proven, 2 * MOST_NUMERICS)]
        columns = list(dict.fromkeys(columns))[:MOST_NUMERICS]
        self.numerics, self.compared[: len(columns)] = len(columns), columns
        super().plan()

    def wishes(self) -> Iterator[tuple[Ints, Any, list[Recipe]]]:
        entities = list(enumerate(self.row.column_of_entity[: self.row.entities].tolist()))
        for at, column in entities:
            yield self.activity_places, at, [Recipe(kind, column) for kind in ACTIVITY]
        for label in tracked(self.inputs.classes, MOST_LAST_LABELS):
            kinds = (Kind.LAST_LABEL, Kind.OWN_RATE)[: 1 + (label <= TRACKED_CLASSES)]
            for at, column in entities:
                yield self.label_places, (at, label), [Recipe(kind, column, label=label) for kind in kinds]
        for numeric, other in enumerate(self.compared[: self.numerics].tolist()):
            for at, column in entities:
                yield self.usual_places, (at, numeric), [Recipe(kind, column, other) for kind in COMPARISONS]

    def check(self) -> None:
        numerics = set(self.row.column_of_numeric[: self.row.numerics].tolist())
        require(
            len(numerics.intersection(self.compared[: self.numerics])) == self.numerics
            and Index(self.row.classes).covers(np.nan_to_num(self.pasts[:, LAST_LABEL : LAST_LABEL + 1])),
            "a history has an unknown feature or class",
        )

    def free(self, kept: Kept) -> None:
        super().free(kept)
        columns = kept.codes("columns")[self.compared[: self.numerics]]
        if self.row.entities:
            pasts = self.pasts[: kept["entries"].sum()]
            usuals = pasts[:, USUALS + np.flatnonzero((columns >= 0).repeat(2))]
            pasts[:, USUALS:] = np.nan
            pasts[:, USUALS : USUALS + usuals.shape[1]] = usuals
            move_tracked(pasts[:, OWN_RATES:USUALS].T, kept)
            labels = kept.codes("classes")[np.nan_to_num(pasts[:, LAST_LABEL]).astype(int)]
            pasts[:, LAST_LABEL] = np.maximum(labels, 0)
            pasts[labels < 0, STREAK] = 0
        self.numerics = int((columns >= 0).sum())
        self.compared[: self.numerics] = columns[columns >= 0]

    def take_over(self, old: Self, translation: Translation, spare_bytes: int) -> None:
        """Each entity gets the fuller of its two histories. What labels told of it stays this model's."""
        sources, idle = self.entity_store.merge(old.entity_store, translation, spare_bytes)
        if not self.row.entities:
            return
        own = self.pasts[: len(sources)]
        own[:, :USUALS] = np.nan_to_num(own[:, :USUALS])
        own[:, :RECORDS] *= np.exp(-idle[:, None] / WINDOWS[:RECORDS])
        own[:, STREAK_AGE] += idle
        if not old.row.entities:
            return
        shared = np.flatnonzero(sources != NO_ENTRY)
        others = old.pasts[sources[shared]]
        is_fuller = others[:, RECORDS] >= own[shared, RECORDS]
        idle = (
            self.entity_store.entries["seen_at"][shared]
            - old.entity_store.entries["seen_at"][sources[shared]]
        )
        others[:, :RECORDS] *= np.exp(-idle[:, None] / WINDOWS[:RECORDS])
        own[shared, : RECORDS + 1] = np.fmax(own[shared, : RECORDS + 1], others[:, : RECORDS + 1])
        columns = translation.columns[old.compared[: old.numerics]].tolist()
        for numeric, column in enumerate(self.compared[: self.numerics].tolist()):
            if column in columns:
                to, source = USUALS + 2 * numeric, USUALS + 2 * columns.index(column)
                own[shared[is_fuller], to : to + 2] = others[is_fuller, source : source + 2]

    @inlined
    def _compared(self, entry: int, numeric: int) -> float:
        """Returns from -1 to 1, so that five times the usual is 2/3, or NaN if either is unknown."""
        value, usual = self.row.clean[self.compared[numeric]], float(self.pasts[entry, USUALS + 2 * numeric])
        return float((value - usual) / (abs(value) + abs(usual) + TINY))

    @kernel
    def _write(self, entity: int, entry: int) -> None:
        values, past, place = self.inputs.values, self.pasts[entry], self.activity_places[entity]
        if place != NONE:
            for window in range(RECORDS):
                values[place + window] = past[window] * self.fadings[entity, window]
            values[place + 3], values[place + 4] = self.idle[entity], past[STREAK]
            values[place + 5] = past[STREAK_AGE] + self.idle[entity] if past[STREAK] else np.nan
        for label in range(1, min(self.inputs.classes, 1 + MOST_LAST_LABELS) if past[STREAK] else 0):
            place = self.label_places[entity, label]
            if place != NONE:
                values[place] = past[LAST_LABEL] == label
                if label <= TRACKED_CLASSES:
                    values[place + 1] = past[OWN_RATES + label - 1]
        for numeric in range(self.numerics):
            place, compared = self.usual_places[entity, numeric], self._compared(entry, numeric)
            if place != NONE and not np.isnan(compared):
                values[place], values[place + 1] = compared, past[USUALS + 2 * numeric + 1]

    @kernel
    def read(self) -> None:
        entity_store = self.entity_store
        for entity in range(0 if self.row.is_late else self.row.entities):
            column, place = self.row.column_of_entity[entity], self.activity_places[entity]
            entry = entity_store.found[column]
            if entry != NO_ENTRY:
                self.idle[entity] = entity_store.idle(entry)
                fading = exp(-self.idle[entity] / load(WINDOWS, 0))
                store(where(fading > 1e-9, fading, 0), self.fadings, entity, 0)
                self._write(entity, entry)
            elif entity_store.keys[column] and place != NONE:
                for window in range(RECORDS):
                    self.inputs.values[place + window] = 0

    @kernel
    def arrive(self) -> None:
        for entity in range(self.row.entities):
            column = self.row.column_of_entity[entity]
            if self.entity_store.found[column] != NO_ENTRY:
                self._count(entity, self.entity_store.found[column], self.entity_store.is_fresh[column])

    @kernel
    def _count(self, entity: int, entry: int, is_fresh: int) -> None:
        past = self.pasts[entry]
        if is_fresh:
            for at in range(USUALS):
                past[at] = 0
            for at in range(USUALS, USUALS + 2 * self.numerics):
                past[at] = np.nan
        for window in range(RECORDS):
            past[window] = past[window] * self.fadings[entity, window] + 1
        past[RECORDS] = min(past[RECORDS] + 1, USUAL_HORIZON)
        past[STREAK_AGE] += 0 if is_fresh else self.idle[entity]
        for numeric in range(self.numerics):
            value, at = self.row.clean[self.compared[numeric]], USUALS + 2 * numeric
            if np.isnan(value):
                continue
            value = min(max(value, -LARGEST), LARGEST)
            if np.isnan(past[at]):
                past[at], past[at + 1] = value, 0
            else:
                past[at + 1] += (self._compared(entry, numeric) - past[at + 1]) / LATELY_HORIZON
                past[at] += (value - past[at]) / past[RECORDS]

    @kernel
    def learn(self) -> None:
        label, entity_store = self.row.label, self.entity_store
        for entity in range(self.row.entities if self.inputs.knows_label() else 0):
            entry = entity_store.found[self.row.column_of_entity[entity]]
            if entry == NO_ENTRY:
                continue
            past = self.pasts[entry]
            for each in range(TRACKED_CLASSES):
                miss = (label == each + 1) - past[OWN_RATES + each]
                share = past[OWN_RATES + each] + miss / (LATELY_HORIZON if past[STREAK] else 1)
                past[OWN_RATES + each] = share if share > 1e-9 else 0
            if past[STREAK] == 0 or past[LAST_LABEL] != label:
                past[LAST_LABEL], past[STREAK] = label, 0
                past[STREAK_AGE] = entity_store.idle(entry)
            past[STREAK] += 1

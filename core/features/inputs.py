"""Inputs are the numbers that stand for a record. They are fixed when it arrives, and cached for its label.

Worked out when the label comes, they would hold what happened since, which no prediction could have known.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import compress
from typing import Annotated, Any, Self

import numpy as np

from awoe.core.checks import Checked, Count, Counts, Index, Range, Signed, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept, Mask
from awoe.core.compiled.state import Floats, Ints, Longs, Sizes, array, integer, link, scratch
from awoe.core.features.recipes import NONE, SHARES, Kind, Recipe
from awoe.core.features.row import Row
from awoe.core.features.stage import Stage
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation

MOST_NUMBERS = 512
TRACKED_CLASSES = 4  # They follow the first class, which the others imply when there are few.
KIND, COLUMN = 0, 1
YOUTH = 100  # A column or class that comes within so many records or labels needs no trial.
PROVEN_COLUMN, PROVEN_CLASS = 20, 5  # So many sightings end a trial.
# A third class changes how all are learnt, so it must also reach this share of the second, or so many labels.
THIRD_SHARE, PROVEN_THIRD = 0.01, 50
_WRONG_PLACES = "its inputs do not match their sources"


def tracked(classes: int, most: int = TRACKED_CLASSES) -> range:
    """Returns the classes that get inputs of their own."""
    return range(1, min(classes, 1 + most))


def move_tracked(by_class: Any, kept: Kept) -> None:
    """Renumbers the first axis, which has a place for each tracked class. One that had none starts at 0."""
    old = np.flatnonzero(kept["classes"])[1:] - 1
    old = old[old < len(by_class)]
    by_class[: len(old)] = by_class[old]
    by_class[len(old) :] = 0


class InputVector(Stage):
    """Inputs are only ever appended, so a record that waits, a weight and a tree all keep their meaning.

    A column or class that comes late is on trial, and has no inputs until it has recurred. So a stray field
    or a mistyped label takes no place from a real one, and changes nothing for those who read the inputs.
    """

    count: Annotated[int, Range(0, "inputs")] = integer("count")
    planned_for: Signed = integer("planned_for")  # It sums columns and classes. -1 asks for a new plan.
    records: Count = integer("records")
    # The classes from this code on are on trial.
    classes: Annotated[int, Range(0, "classes")] = integer("classes")
    column_sightings: Counts[Longs] = array(np.int64, "columns", saved="column_sightings")
    class_sightings: Counts[Longs] = array(np.int64, "classes", saved="class_sightings")
    recipes: Checked[Ints] = array(np.int32, "inputs", len(Recipe._fields), saved="recipes")
    values: Floats = scratch(np.float64, "inputs", fill=np.nan)

    def __init__(self, row: Row) -> None:
        super().__init__(row)
        self.sources: list[Any] = []
        self.writers: list[InputSource] = []
        self.planned_for = -1

    def described(self) -> list[Recipe]:
        return [Recipe(Kind(kind), *rest) for kind, *rest in self.recipes[: self.count].tolist()]

    def append(self, recipes: Iterable[Recipe]) -> int:
        """Returns the place of the first."""
        first = self.count
        for recipe in recipes:
            self.recipes[self.count] = recipe
            self.count += 1
        return first

    def lengths(self, schema: Sizes) -> Sizes:
        return {"inputs": min(schema["numerics"], MOST_NUMBERS), "cached_features": 1}

    def is_proven(self, column: int) -> bool:
        return bool(self.column_sightings[column] >= PROVEN_COLUMN)

    def make_room(self, spare_bytes: int) -> Sizes:
        if self.planned_for != self.row.columns + self.row.classes:
            self.plan()
        return {}

    def plan(self) -> None:
        """Gives inputs to the columns and classes that are due for them."""
        row = self.row
        self.planned_for = row.columns + row.classes
        untried = slice(row.columns) if self.records < YOUTH else row.column_of_entity[: row.entities]
        self.column_sightings[untried] = PROVEN_COLUMN
        second = self.class_sightings[:2].min() if self.classes == 2 else 0
        needed = np.clip(THIRD_SHARE * second, PROVEN_CLASS, PROVEN_THIRD)
        proven = np.flatnonzero(self.class_sightings >= needed).max(initial=1) + 1
        is_young = self.class_sightings.sum() < YOUTH
        self.classes = row.classes if is_young else min(max(self.classes, int(proven)), row.classes)
        recipes = self.recipes[: self.count]
        known, numerics = (
            recipes[recipes[:, KIND] == Kind.NUMBER, COLUMN],
            row.column_of_numeric[: row.numerics],
        )
        is_due = self.column_sightings >= PROVEN_COLUMN
        is_due[known] = False
        due = numerics[is_due[numerics]][: MOST_NUMBERS - len(known)]
        self.append(Recipe(Kind.NUMBER, column) for column in due)
        for plan in self.sources:
            plan()

    def check(self) -> None:
        """Each input is a numeric, or is written by the one source that wished for it."""
        recipes, numerics = self.described(), self.row.column_of_numeric[: self.row.numerics].tolist()
        numbers = [one for one in recipes if one.kind == Kind.NUMBER]
        known = {Recipe(Kind.NUMBER, column) for column in numerics}.intersection(numbers)
        derived = [place for place, one in enumerate(recipes) if one.kind != Kind.NUMBER]
        written = sorted(place for writer in self.writers for place in writer.checked_places(recipes))
        require(len(known) == len(numbers) <= MOST_NUMBERS and written == derived, _WRONG_PLACES)

    def check_cached(self, reader: CachedReader) -> None:
        kinds = self.recipes[: self.count, KIND]
        counts, cached = np.append(0, np.cumsum(kinds != Kind.NUMBER)), kinds[kinds != Kind.NUMBER]
        cells = reader.next_several(counts[reader.next_count_up_to(self.count)], len(cached))
        times = np.nan_to_num(cells[:, np.isin(cached, (Kind.HOUR, Kind.WEEKDAY))])
        require(Index(24).covers(times), "a waiting record's hour or weekday is out of range")

    def kept_axes(self, kept: Kept) -> Mapping[str, Mask]:
        columns, classes = kept.codes("columns"), kept.codes("classes")
        has_one_class, mask = kept["classes"][: self.classes].sum() < 2, list[bool]()
        for old in self.described():
            new = old.translated(columns, classes)
            stays = new is not None and new.label != 0
            if old.kind == Kind.LABELS:  # It is derived for the sake of the tracked classes.
                stays &= not has_one_class
            elif old.kind == Kind.IDLE:  # It goes with the input before it.
                stays = mask[-1]
            elif old.kind == Kind.LAST_LABEL and new:  # A class that is now tracked is planned anew.
                stays &= not new.label <= TRACKED_CLASSES < old.label
            mask.append(stays)
        return {"inputs": np.array(mask, bool)}

    def free(self, kept: Kept) -> None:
        columns, classes = kept.codes("columns"), kept.codes("classes")
        staying = [one.translated(columns, classes) for one in compress(self.described(), kept["inputs"])]
        super().free(kept)
        self.count, self.classes = 0, int(kept["classes"][: self.classes].sum())
        self.append(filter(None, staying))

    def take_over(self, old: Self, translation: Translation, spare_bytes: int) -> None:
        shared = np.flatnonzero(translation.columns >= 0)
        np.maximum.at(self.column_sightings, translation.columns[shared], old.column_sightings[shared])
        self.records = max(self.records, old.records)
        self.plan()

    def translate_cached(self, old: Self, reader: CachedReader, translation: Translation) -> CachedFeatures:
        noted = old._derived()
        counts = np.append(0, np.cumsum(old.recipes[: old.count, KIND] != Kind.NUMBER))
        cells = reader.next_several(counts[reader.next_count()], len(noted))
        found = {}
        for (recipe, before), values in zip(noted, cells.T, strict=True):
            new = recipe.translated(translation.columns, translation.classes)
            if new and new.label == 0 and old.classes == 2 and translation.classes[0] > 0:
                # The two classes have changed places, and what is known of one tells of the other.
                new, values = new._replace(label=int(translation.classes[0])), (new.kind in SHARES) - values
            found[new, before] = values
        missing = np.full(len(cells), np.nan)
        own = [found.get(key, missing) for key in self._derived()]
        return CachedFeatures.whole(np.column_stack([np.full(len(cells), float(self.count)), *own]))

    def _derived(self) -> list[tuple[Recipe, Kind | None]]:
        """An entity has two inputs of the kind IDLE, so that kind comes with the kind before it."""
        recipes = self.described()
        return [
            (recipe, recipes[at - 1].kind if recipe.kind == Kind.IDLE else None)
            for at, recipe in enumerate(recipes)
            if recipe.kind != Kind.NUMBER
        ]

    @inlined
    def knows_label(self) -> bool:
        return self.row.label < self.classes

    @inlined
    def can_teach(self) -> bool:
        """A record that another learner predicted has no derived inputs, and would teach to ignore them."""
        return self.knows_label() and not (self.row.is_late and self.row.cached_count == 0)

    @kernel
    def has_room(self) -> bool:
        return self.planned_for == self.row.columns + self.row.classes

    @kernel
    def read(self) -> None:
        row, values, recipes = self.row, self.values, self.recipes
        noted = row.next_count() if row.is_late else 0
        for at in range(self.count):
            if recipes[at, KIND] == Kind.NUMBER:
                values[at] = row.clean[recipes[at, COLUMN]]
            else:
                values[at] = row.next_cached() if at < noted else np.nan

    @kernel
    def arrive(self) -> None:
        self.records += 1
        for column in range(self.row.columns):
            if self.column_sightings[column] < PROVEN_COLUMN and not np.isnan(self.row.clean[column]):
                self.column_sightings[column] += 1
                if self.column_sightings[column] == PROVEN_COLUMN:
                    self.planned_for = -1
        if self.row.will_wait:
            self.row.cache_feature(self.count)
            for at in range(self.count):
                if self.recipes[at, KIND] != Kind.NUMBER:
                    self.row.cache_feature(self.values[at])

    @kernel
    def learn(self) -> None:
        self.class_sightings[self.row.label] += 1
        if not self.knows_label() and self.class_sightings[self.row.label] >= PROVEN_CLASS:
            self.planned_for = -1


class InputSource(Stage):
    """Writes some inputs in `read`, unless the record is late. What it leaves out is missing."""

    inputs: InputVector = link(InputVector)
    granted: Count = integer("granted")

    def __init__(self, inputs: InputVector) -> None:
        super().__init__(inputs.row)
        self.inputs = inputs
        self.inputs.sources.append(self.plan)
        self.inputs.writers.append(self)

    def quota(self, schema: Sizes) -> int:
        """Returns how many inputs it may have."""
        raise NotImplementedError

    def wishes(self) -> Iterator[tuple[Ints, Any, list[Recipe]]]:
        """Runs of inputs, each with the array and index that are to hold the place of its first."""
        raise NotImplementedError

    def lengths(self, schema: Sizes) -> Sizes:
        return dict.fromkeys(("inputs", "cached_features"), self.quota(schema))

    def free(self, kept: Kept) -> None:
        """The next plan finds the places again, since the inputs and the classes may both have moved."""
        super().free(kept)
        for places in self._place_arrays():
            places[:] = NONE
        self.granted = NONE

    def _place_arrays(self) -> list[Ints]:
        return [getattr(self, name) for name in self.fields if name.endswith("places")]

    def checked_places(self, described: list[Recipe]) -> list[int]:
        """Returns the places that it writes, and refuses any that holds another input than its own."""
        runs = {int(places[index]): recipes for places, index, recipes in self.wishes()}
        runs.pop(NONE, None)
        written = [first + at for first, recipes in runs.items() for at in range(len(recipes))]
        require(
            len(runs) == sum(np.count_nonzero(places != NONE) for places in self._place_arrays())
            and all(described[first : first + len(recipes)] == recipes for first, recipes in runs.items())
            and len(written) == self.granted <= self.quota(self.row.schema()),
            _WRONG_PLACES,
        )
        return written

    def plan(self) -> None:
        if self.granted == NONE:
            self.granted = 0
            known = {recipe: place for place, recipe in enumerate(self.inputs.described())}
            for places, index, recipes in self.wishes():
                if places[index] == NONE and recipes[0] in known:
                    places[index] = known[recipes[0]]
                    self.granted += len(recipes)
        quota = self.quota(self.row.schema())
        for places, index, recipes in self.wishes():
            if self.granted == quota:
                break
            if places[index] == NONE and self.granted + len(recipes) <= quota:
                places[index] = self.inputs.append(recipes)
                self.granted += len(recipes)

"""Derives the mean label of each group of records that share a value in one field, or in two.

A field here is a category, a number that has only been small and whole, or the hour of the record's time. The
two fields that tell most are paired with the others. Each group has a cell in a hash table, where the linear
models keep their weights for it too.
"""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from awoe.core.checks import AnyValue, Checked, Count, Flags, Index, Positive, Range, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.lanes import WIDTH, four, least, load, store
from awoe.core.compiled.maths import scramble
from awoe.core.compiled.state import Floats, Ints, Longs, Sizes, array, integer, link, scratch
from awoe.core.features.clock import Clock
from awoe.core.features.entity_store import NO_KEY, EntityStore
from awoe.core.features.inputs import InputSource
from awoe.core.features.recipes import NONE, Kind, Recipe
from awoe.core.learners.regression.label_stats import LASTING, LabelStats

HOUR, NO_FIELD = NONE, -2
MOST_SINGLES, MOST_PAIRS, NEW_PAIRS = 16, 20, 14
MOST_GROUPINGS = MOST_SINGLES + MOST_PAIRS
LARGEST_WHOLE = 64
NUMBERS_FROM, PAIRS_FROM, LONGEST_REVIEW = 64, 512, 65_536  # These count labels.
KINDS = (Kind.LASTING_MEAN, Kind.RECENT_MEAN, Kind.OWN_LAST_NUMBER)  # A pair has only the first two.
HORIZONS = np.array([2_000.0, 6.0, 1.0, 1.0])  # These count the group's own labels.
SHRINKAGE = np.array([4.0, 1.0, 0.0, 1.0])  # So many labels are imagined, at the stream's mean.
LAST, COUNT, WEIGHTS = 2, 3, WIDTH  # A cell has two means, its last label, its count and then the weights.
WAYS, FIRST_SIZE, MOST_CELLS = 4, 32, 1 << 18  # A key may stand in any of the ways of its bucket.
CELL_BYTES = 8 * 2 * WIDTH + 9
AGEING = 0.98  # A full bucket's counts fade by this for each newcomer, so that idle groups make way.
PATIENCE = 4_096  # It asks for memory again after this many labels.
MISS_HORIZON = 1_000
NO_CELL = -1


class Groups(InputSource):
    stats: LabelStats = link(LabelStats)
    entity_store: EntityStore = link(EntityStore)
    clock: Clock = link(Clock)
    # There are so many groupings, each by one field or two.
    count: Annotated[int, Range(0, MOST_GROUPINGS)] = integer("count")
    field_pairs: Checked[Ints] = array(np.int32, MOST_GROUPINGS, 2, saved="fields")
    gains: Floats = array(np.float64, MOST_GROUPINGS, saved="gains")  # They say how much each has explained.
    # Each says how far a label lies from its group's last one, less how far from the stream's mean.
    misses: Floats = array(np.float64, MOST_GROUPINGS, saved="misses")
    places: Checked[Ints] = array(np.int32, MOST_GROUPINGS, fill=NONE, saved="places")
    # The number has been large or not whole.
    is_fine: Flags[Ints] = array(np.int32, "columns", saved="is_fine")
    review_at: Positive = integer("review_at")
    size: Annotated[int, Range(WAYS, MOST_CELLS)] = integer("size")
    used: Count = integer("used")
    ask_at: Count = integer("ask_at")
    keys: AnyValue[Longs] = array(np.int64, "group_cells", saved="keys")
    # These are the cells' groupings.
    owners: Checked[np.ndarray] = array(np.uint8, "group_cells", saved="owners")
    cells: Floats = array(np.float64, "group_cells", 2 * WIDTH, saved="cells")

    # These describe the current record.
    column_keys: Longs = scratch(np.int64, "columns")
    group_keys: Longs = scratch(np.int64, MOST_GROUPINGS)
    found: Ints = scratch(np.int32, MOST_GROUPINGS)
    means: Floats = scratch(np.float64, WIDTH)

    def __init__(self, stats: LabelStats, entity_store: EntityStore, clock: Clock) -> None:
        super().__init__(stats.inputs)
        self.stats, self.entity_store, self.clock = stats, entity_store, clock
        self.size, self.review_at, self.max_bytes = FIRST_SIZE, 1, 0
        stats.dependants.append(lambda: self._keep_cells(np.zeros(self.size, bool)))

    def allow(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes

    def quota(self, schema: Sizes) -> int:
        fields = schema["columns"] + 1
        return 3 * min(fields, MOST_SINGLES) + 2 * min(fields * (fields - 1) // 2, MOST_PAIRS)

    def lengths(self, schema: Sizes) -> Sizes:
        return {**super().lengths(schema), "group_cells": self.size}

    def wishes(self) -> Iterator[tuple[Ints, Any, list[Recipe]]]:
        for at, (first, second) in enumerate(self.field_pairs[: self.count].tolist()):
            kinds = KINDS if second == NO_FIELD else KINDS[:2]
            yield self.places, at, [Recipe(kind, first, max(second, NONE)) for kind in kinds]

    def make_room(self, spare_bytes: int) -> Sizes:
        labels = self.stats.labels
        if labels >= self.review_at:
            self.review_at = min(2 * labels, labels + LONGEST_REVIEW)
            self._add_groupings()
            self.inputs.plan()
        if 2 * self.used > self.size and labels >= self.ask_at:
            added = self.size * CELL_BYTES
            if self.size < MOST_CELLS and added <= min(spare_bytes // 3, self.max_bytes // 6):
                self._double()
            else:
                self.ask_at = labels + PATIENCE
        return {"group_cells": self.size}

    def _add_groupings(self) -> None:
        row, labels = self.row, self.stats.labels
        known = list(map(tuple, self.field_pairs[: self.count].tolist()))
        numerics = row.column_of_numeric[: row.numerics if labels >= NUMBERS_FROM else 0]
        columns = [row.column_of_entity[: row.entities], row.column_of_categorical[: row.categoricals]]
        columns.append(numerics[self.is_fine[numerics] == 0])
        fields = [HOUR] * (NONE in self.clock.columns[: self.clock.clocks])
        fields += filter(self.inputs.is_proven, np.concatenate(columns).tolist())
        singles = [one for one in known if one[1] == NO_FIELD]
        ranked = [first for first, _ in sorted(singles, key=lambda one: -self.gains[known.index(one)])]
        new = [(one, NO_FIELD) for one in dict.fromkeys(fields) if (one, NO_FIELD) not in known]
        new = new[: MOST_SINGLES - len(singles)]
        best = [one for one in ranked[:2] if self.gains[known.index((one, NO_FIELD))] > 0]
        pairs = [(min(one, other), max(one, other)) for other in ranked for one in best if one != other]
        pairs = [one for one in list(dict.fromkeys(pairs))[:NEW_PAIRS] if one not in known]
        new += pairs[: MOST_PAIRS - len(known) + len(singles) if labels >= PAIRS_FROM else 0]
        self.field_pairs[self.count : self.count + len(new)] = np.reshape(new, (-1, 2))
        self.count += len(new)

    def _double(self) -> None:
        """Each bucket splits in two, and a cell keeps its way."""
        old = np.flatnonzero(self.keys[: self.size])
        self.size *= 2
        self.grow({"group_cells": self.size})
        new = self.keys[old] * WAYS % self.size + old % WAYS
        for values in (self.owners, self.cells, self.keys):
            moved, values[:] = values[old], 0
            values[new] = moved

    def _keep_cells(self, is_kept: Any) -> None:
        for values in (self.keys, self.owners, self.cells):
            values[: self.size][~is_kept] = 0
        self.used = int(np.count_nonzero(self.keys))

    def check(self) -> None:
        (firsts, seconds), last = self.field_pairs[: self.count].T, self.row.columns - 1
        seconds = seconds[seconds != NO_FIELD]
        require(
            self.size.bit_count() == 1
            and self.count - MOST_SINGLES <= len(seconds) <= MOST_PAIRS
            and Range(HOUR, last).covers(firsts)
            and Range(0, last).covers(seconds)
            and Index(self.count).covers(self.owners),
            "its groups do not match its features",
        )

    def free(self, kept: Kept) -> None:
        super().free(kept)
        old = self.field_pairs[: self.count]
        new = np.where(old < 0, old, kept.codes("columns")[np.maximum(old, NONE)])
        stays = ((new >= 0) | (old < 0)).all(axis=1)
        owners = np.append(np.where(stays, stays.cumsum() - 1, -1), -1)[self.owners[: self.size]]
        self.owners[: self.size] = np.maximum(owners, 0)
        self._keep_cells(owners >= 0)
        old[:] = new
        for values in (self.field_pairs, self.gains, self.misses):
            staying, values[:] = values[: self.count][stays], 0
            values[: len(staying)] = staying
        self.count = int(stays.sum())

    @kernel
    def has_room(self) -> bool:
        labels = self.stats.labels
        return labels < self.review_at and (2 * self.used <= self.size or labels < self.ask_at)

    @inlined
    def _hour_key(self) -> int:
        for clock in range(self.clock.clocks):
            place = self.clock.places[clock]
            if self.clock.columns[clock] == NONE and place != NONE and self.inputs.values[place] >= 0:
                return scramble(int(self.inputs.values[place]) + 1)
        return NO_KEY

    @inlined
    def _note_keys(self) -> None:
        row = self.row
        for categorical in range(row.categoricals):
            column = row.column_of_categorical[categorical]
            self.column_keys[column] = self.entity_store.keys[column]
        for numeric in range(row.numerics):
            column, number = row.column_of_numeric[numeric], row.numbers[numeric]
            is_small = abs(number) <= LARGEST_WHOLE
            self.column_keys[column] = (
                scramble(scramble(row.salts[column]) + int(number)) if is_small else NO_KEY
            )

    @inlined
    def _shrunk(self, cell: int) -> None:
        """Fills `means` with the cell's, drawn towards the stream's."""
        prior, count = self.stats.means[LASTING], self.cells[cell, COUNT]
        trust = count / (count + load(SHRINKAGE, 0))
        store(prior + trust * (load(self.cells, cell, 0) - prior), self.means, 0)

    @kernel
    def read(self) -> None:
        hour_key = self._hour_key()
        self._note_keys()
        for at in range(self.count):
            first, second = self.field_pairs[at, 0], self.field_pairs[at, 1]
            key, found = hour_key if first == HOUR else self.column_keys[first], NO_CELL
            if second != NO_FIELD and key != NO_KEY:
                other = self.column_keys[second]
                key = NO_KEY if other == NO_KEY else scramble(key + other)
            bucket = key * WAYS & (self.size - 1)
            for cell in range(bucket, bucket + WAYS if key != NO_KEY else 0):
                found = cell if self.keys[cell] == key else found
            self.group_keys[at], self.found[at], place = key, found, self.places[at]
            if found != NO_CELL and place != NONE and not self.row.is_late:
                self._shrunk(found)
                for kind in range(2 + (second == NO_FIELD)):
                    self.inputs.values[place + kind] = self.means[kind]

    @kernel
    def last_label(self) -> float:
        """Returns that of the record's group in the grouping whose last labels tell most, or NaN."""
        best = 0
        for at in range(self.count):
            best = at if self.misses[at] < self.misses[best] else best
        return self.cells[self.found[best], LAST] if self.count and self.found[best] != NO_CELL else np.nan

    @inlined
    def _judge(self, at: int, cell: int) -> None:
        stats = self.stats
        self._shrunk(cell)
        lift, surprise = self.means[0] - stats.means[LASTING], stats.label - stats.means[LASTING]
        self.gains[at] += lift / stats.unit * (2 * surprise - lift) / stats.unit
        miss = (abs(stats.label - self.means[LAST]) - abs(surprise)) / stats.unit
        self.misses[at] += (miss - self.misses[at]) / MISS_HORIZON

    @kernel
    def _open(self, at: int) -> int:
        """Gives the record's group a cell, at the cost of the one with the fewest labels in its bucket."""
        bucket = weakest = self.group_keys[at] * WAYS & (self.size - 1)
        for cell in range(bucket, bucket + WAYS):
            weakest = cell if self.cells[cell, COUNT] < self.cells[weakest, COUNT] else weakest
        for cell in range(bucket, bucket + WAYS if self.keys[weakest] else 0):
            self.cells[cell, COUNT] = max(self.cells[cell, COUNT] * AGEING, 1.0)
        self.used += self.keys[weakest] == NO_KEY
        self.keys[weakest], self.owners[weakest] = self.group_keys[at], at
        store(0.0, self.cells, weakest, 0)
        store(0.0, self.cells, weakest, WEIGHTS)
        return int(weakest)

    @kernel
    def learn(self) -> None:
        row, stats = self.row, self.stats
        for numeric in range(row.numerics):
            number = row.numbers[numeric]
            if abs(number) > LARGEST_WHOLE or number - np.floor(number) > 0:
                self.is_fine[row.column_of_numeric[numeric]] = True
        for at in range(self.count if stats.is_ready else 0):
            cell = self.found[at]
            if self.group_keys[at] == NO_KEY:
                continue
            if cell == NO_CELL or self.keys[cell] != self.group_keys[at]:
                cell = self.found[at] = self._open(at)
            elif stats.unit > 0:
                self._judge(at, cell)
            count, means = min(self.cells[cell, COUNT] + 1, HORIZONS[0]), load(self.cells, cell, 0)
            means += (stats.label - means) / least(load(HORIZONS, 0), count)
            store(means * four(1, 1, 1, 0) + four(0, 0, 0, count), self.cells, cell, 0)

"""Keeps the latest labelled rows in a ring, which grows as far as the model's memory allows."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike, NDArray

from awoe.core.checks import AnyValue, Checked, Count, Flag, Flags, Positive, Range, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept, Mask
from awoe.core.compiled.lanes import padded
from awoe.core.compiled.state import Ints, Longs, Sizes, State, array, integer, link, scratch
from awoe.core.features.entity_store import NO_KEY, EntityStore
from awoe.core.features.inputs import KIND, InputVector
from awoe.core.features.recipes import Kind
from awoe.core.learners.plus.refit.grower import MOST_ROWS
from awoe.core.learners.plus.refit.trees import Bytes, Singles

FIRST_SIZE = 32
MEMORY_SHARE = 0.2  # It gains rows until it takes this much of the model's allowance.
MOST_MEMORY_SHARE = 1 / 3  # New columns may soon retire, so up to this share they displace no rows.
PATIENCE = 4_096  # Once it could not grow, it takes this many rows before it asks again.
COLUMN_BYTES = 5
MOST_CATEGORICALS = 128
LARGEST = 1e38  # This is about the largest float32.
NAN_HALF = 0x7FC0

Halves = NDArray[np.uint16]


class Window(State):
    """A column is an input, or a categorical field whose value is 24 bits of the category's key.

    A row has the high half of each column's float32, and then the low halves of the record's own fields.
    What was derived from the stream needs no more than the high half's eight bits of precision.
    """

    inputs: InputVector = link(InputVector)
    entity_store: EntityStore = link(EntityStore)
    size: Positive = integer("size")
    most_rows: Count = integer("most_rows")  # It grows no further, since no fit would use the rows.
    head: Annotated[int, Range(0, "window_rows")] = integer("head")
    held: Annotated[int, Range(0, "window_rows")] = integer("held")
    patience: Count = integer("patience")
    columns: Count = integer("columns")
    width: Count = integer("width")  # A row has this many halves.
    needs_columns: Flag = integer("needs_columns")
    # A column has an input's number here, or the complement of a categorical field's column.
    sources: Checked[Ints] = array(np.int32, "window_columns", saved="sources")
    is_field: Flags[Bytes] = array(np.uint8, "window_columns", saved="is_field")
    halves: AnyValue[Halves] = array(np.uint16, "window_halves", saved="halves")
    targets: Singles = array(np.float32, "window_rows", saved="targets")
    weights: Singles = array(np.float32, "window_rows", saved="weights")
    values: Singles = scratch(np.float32, "window_columns")  # These are the current record's.

    def __init__(self, inputs: InputVector, entity_store: EntityStore) -> None:
        super().__init__()
        self.inputs, self.entity_store, self.size, self.max_bytes = inputs, entity_store, FIRST_SIZE, 0
        self.most_rows = MOST_ROWS
        self.has_lost_values = False  # `free` says whether a field that went was still being sent.
        inputs.sources.append(self._note_plan)

    def lengths(self, schema: Sizes) -> Sizes:
        return {
            "window_columns": self.columns,
            "window_rows": self.size,
            "window_halves": self.size * self.width,
        }

    def _note_plan(self) -> None:
        self.needs_columns = True

    def make_room(self, spare_bytes: int) -> Sizes:
        """Adds the columns that are due. At the end of the ring, it grows or starts over."""
        if not self.needs_columns and self.head < self.size:
            return {}
        sources, is_field = self._due_columns()
        row_bytes, self.needs_columns = 2 * (self.width + len(sources) + is_field.sum()) + 8, False
        affordable = self.size * (2 * self.width + 8) + max(spare_bytes, 0) // 3 - COLUMN_BYTES * len(sources)
        share = np.clip(
            self.size * row_bytes, *np.multiply((MEMORY_SHARE, MOST_MEMORY_SHARE), self.max_bytes)
        )
        most = int(min(affordable, share) // row_bytes)
        wanted = max(min(2 * self.size, self.most_rows), self.size) if self.head == self.size else self.size
        if (size := min(wanted, most)) >= FIRST_SIZE and (len(sources) or size > self.size):
            self._rearrange(size, self.latest(self.held), np.ones(self.columns, bool), sources, is_field)
        if self.head == self.size:
            self.head, self.patience = 0, PATIENCE
        return {}

    def _due_columns(self) -> tuple[Longs, Mask]:
        inputs, row, known = self.inputs, self.inputs.row, self.sources[: self.columns].tolist()
        categoricals = filter(inputs.is_proven, row.column_of_categorical[: row.categoricals].tolist())
        room, count = MOST_CATEGORICALS - sum(one < 0 for one in known), sum(one >= 0 for one in known)
        due = [~column for column in categoricals if ~column not in known][:room]
        is_field = [True] * len(due) + (inputs.recipes[count : inputs.count, KIND] <= Kind.WEEKDAY).tolist()
        return np.array([*due, *range(count, inputs.count)], np.int64), np.array(is_field, bool)

    def check(self) -> None:
        require(
            Range(-self.inputs.row.columns, self.inputs.count - 1).covers(self.sources[: self.columns])
            and self.width == self.columns + np.count_nonzero(self.is_field[: self.columns]),
            "its window has an unknown column",
        )

    def kept_axes(self, kept: Kept) -> Mapping[str, Mask]:
        sources = self.sources[: self.columns].tolist()
        stays = [kept["columns"][~one] if one < 0 else kept["inputs"][one] for one in sources]
        return {"window_columns": np.array(stays, bool)}

    def free(self, kept: Kept) -> None:
        gone = np.flatnonzero(~kept["window_columns"] & (self.is_field[: self.columns] > 0))
        self.has_lost_values = not np.isnan(self.read(self.latest(min(self.held, FIRST_SIZE)), gone)).all()
        self._rearrange(self.size, self.latest(self.held), kept["window_columns"])
        columns, inputs, sources = kept.codes("columns"), kept.codes("inputs"), self.sources[: self.columns]
        sources[:] = [~columns[~one] if one < 0 else inputs[one] for one in sources.tolist()]

    def is_category(self) -> Mask:
        return self.sources[: self.columns] < 0

    def salts(self) -> Longs:
        """Returns a number for each column that depends on its fields' names, and on no other column."""
        salts, recipes = self.inputs.row.salts.tolist(), self.inputs.described()
        found = []
        for source in self.sources[: self.columns].tolist():
            salt, columns = (
                (-1, (~source,)) if source < 0 else (recipes[source].kind, recipes[source].columns)
            )
            for column in columns:
                salt = (salt * 1_000_003 + salts[column]) % (1 << 61)
            found.append(salt)
        return np.array(found, np.int64)

    def latest(self, count: int) -> Longs:
        """Returns the places of the latest rows, from the oldest on."""
        return np.arange(self.head - count, self.head) % self.size

    def read(self, places: Longs, columns: Longs) -> Singles:
        """Returns the values of these rows, by column."""
        rows, is_field = self._rows().take(places, 0), self.is_field[: self.columns].astype(bool)
        bits = np.ascontiguousarray(rows[:, columns].T, np.uint32) << 16
        lows = self.columns - 1 + is_field.cumsum()[columns[is_field[columns]]]
        bits[is_field[columns]] |= rows[:, lows].T
        return bits.view(np.float32)

    def keep_rows(self, places: Longs) -> None:
        self._rearrange(self.size, places, np.ones(self.columns, bool))

    def _rows(self) -> Halves:
        return self.halves[: self.size * self.width].reshape(self.size, self.width)

    def _rearrange(
        self, size: int, places: Longs, stays: Mask, added: ArrayLike = (), are_fields: ArrayLike = ()
    ) -> None:
        """Keeps the latest of these rows and the columns that stay. An added column is missing in them."""
        places, is_field = places[-size:], self.is_field[: self.columns].astype(bool)
        sources = np.append(self.sources[: self.columns][stays], added)
        rows, targets, weights = self._rows().take(places, 0), self.targets[places], self.weights[places]
        highs = rows.take(np.flatnonzero(stays), 1)  # A mask would take several times as long.
        lows = rows.take(self.columns + np.flatnonzero(stays[is_field]), 1)
        is_field = np.append(is_field[stays], are_fields)
        self.size, self.columns, self.width = size, len(sources), len(sources) + int(is_field.sum())
        self.head, self.held, self.patience = len(places), len(places), 0
        self.grow({axis: padded(length) for axis, length in self.lengths({}).items()})
        self.sources[: self.columns], self.is_field[: self.columns] = sources, is_field
        self.halves[:] = self.targets[:] = self.weights[:] = 0
        self.targets[: self.held], self.weights[: self.held], rows = (
            targets,
            weights,
            self._rows()[: self.held],
        )
        rows[:, : highs.shape[1]], rows[:, highs.shape[1] : self.columns] = highs, NAN_HALF
        rows[:, self.columns : self.columns + lows.shape[1]] = lows

    @inlined
    def low_half_of(self, column: int) -> int:
        """Returns its place in a row, or 0 if the column has none."""
        place = self.columns
        for earlier in range(column):
            place += self.is_field[earlier]
        return place if self.is_field[column] else 0

    @inlined
    def value_at(self, age: int, column: int, low_half: int) -> float:
        """The latest row has an age of 1."""
        first = (self.head - age + self.size * (age > self.head)) * self.width
        bits = self.halves[first + column] << 16 | (self.halves[first + low_half] if low_half else 0)
        return float(np.uint32(bits).view(np.float32))

    @kernel
    def gather(self) -> None:
        """Takes the current record's values from the inputs and the entity store, as they stand."""
        for column in range(self.columns):
            source = self.sources[column]
            if source < 0:
                key = self.entity_store.keys[~source]
                self.values[column] = np.nan if key == NO_KEY else key & 0xFFFFFF
            else:
                value = self.inputs.values[source]
                self.values[column] = np.nan if np.isnan(value) else min(max(value, -LARGEST), LARGEST)

    @kernel
    def add(self, target: float, weight: float) -> None:
        high = self.head * self.width
        low = high + self.columns
        self.gather()
        for column in range(self.columns):
            bits = np.float32(self.values[column]).view(np.uint32)
            self.halves[high + column] = bits >> 16
            if self.is_field[column]:
                self.halves[low] = bits & 0xFFFF
                low += 1
        self.targets[self.head], self.weights[self.head] = target, weight
        self.head += 1
        self.held, self.patience = max(self.held, self.head), max(self.patience - 1, 0)
        if self.patience and self.head == self.size:
            self.head = 0

"""Derives the hour and weekday of the record's own time, in UTC, and of text fields that hold timestamps."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np

from awoe.core.checks import Checked, Range, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Ints, Longs, Sizes, array, integer
from awoe.core.features.inputs import PROVEN_COLUMN, InputSource
from awoe.core.features.recipes import NONE, Kind, Recipe
from awoe.core.features.translation import Translation
from awoe.core.records.tokens import hour_of_week

MOST_CLOCKS = 4
HOUR_MS, WEEK_HOURS = 3_600_000, 168
EPOCH_HOUR = 72  # 1970 began on a Thursday.


class Clock(InputSource):
    # They stand in the order in which they were met.
    clocks: Annotated[int, Range(0, MOST_CLOCKS)] = integer("clocks")
    columns: Checked[Ints] = array(np.int32, MOST_CLOCKS, saved="columns")
    places: Checked[Ints] = array(np.int32, MOST_CLOCKS, fill=NONE, saved="places")

    def quota(self, schema: Sizes) -> int:
        return 2 * min(1 + schema["categoricals"], MOST_CLOCKS)

    def wishes(self) -> Iterator[tuple[Ints, Any, list[Recipe]]]:
        for clock, column in enumerate(self.columns[: self.clocks]):
            yield self.places, clock, [Recipe(Kind.HOUR, column), Recipe(Kind.WEEKDAY, column)]

    def check(self) -> None:
        possible = {NONE, *self.row.column_of_categorical[: self.row.categoricals].tolist()}
        require(
            len(possible.intersection(self.columns[: self.clocks])) == self.clocks, "a clock has no field"
        )

    def free(self, kept: Kept) -> None:
        super().free(kept)
        columns = self._translated(kept.codes("columns"))
        self.clocks, self.columns[: len(columns)] = len(columns), columns

    def take_over(self, old: Self, translation: Translation, spare_bytes: int) -> None:
        columns = [*self.columns[: self.clocks].tolist(), *old._translated(translation.columns)]
        columns = list(dict.fromkeys(columns))[:MOST_CLOCKS]
        self.clocks, self.columns[: len(columns)] = len(columns), columns
        self.inputs.plan()

    def _translated(self, codes: Longs) -> list[int]:
        return [int(codes[one]) for one in self.columns[: self.clocks] if one == NONE or codes[one] != NONE]

    @inlined
    def _hour(self, column: int) -> int:
        if column != NONE:
            return hour_of_week(self.row.tokens[column])
        return (self.row.time // HOUR_MS + EPOCH_HOUR) % WEEK_HOURS if self.row.time >= 0 else -1

    @kernel
    def read(self) -> None:
        for clock in range(0 if self.row.is_late else self.clocks):
            hour, place = self._hour(self.columns[clock]), self.places[clock]
            if hour >= 0 and place != NONE:
                self.inputs.values[place], self.inputs.values[place + 1] = hour % 24, hour // 24

    @kernel
    def arrive(self) -> None:
        for categorical in range(-1, self.row.categoricals):
            column = NONE if categorical < 0 else self.row.column_of_categorical[categorical]
            is_new = self.clocks < MOST_CLOCKS and self._hour(column) >= 0
            is_new &= column == NONE or self.inputs.column_sightings[column] >= PROVEN_COLUMN
            for clock in range(self.clocks if is_new else 0):
                is_new &= self.columns[clock] != column
            if is_new:
                self.columns[self.clocks] = column
                self.clocks += 1
                self.inputs.planned_for = -1

"""This expert asks the nearest few of the most recent records."""

from typing import Any

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, Lanes, any_of, least, load, store
from awoe.core.compiled.state import Floats, Ints, Records, array, integer, scratch
from awoe.core.learners.plus.expert import Expert, ExpertOutput
from awoe.core.learners.summaries import COUNT, LEAST_VARIANCE, MEAN, RECENT, SQUARES

WINDOW = 512
NEIGHBOURS = 5
FURTHEST = 16.0  # A real adds at most this to a squared distance, as does one that a stored record lacks.
AGE_COST = 1e-6  # Each record since adds this, so the later of two equal neighbours is nearer.
UNANIMOUS = 1e-3  # A binary that recent records share with this one, but for so few, is passed over.
BLOCK, TERMS_PER_LOOK = 4 * WIDTH, 8
TERM = np.dtype([("column", np.uint64), ("value", float), ("scale", float), ("furthest", float)])


class Neighbours(Expert):
    """A real counts in its recent standard deviations. A binary or a category that differs counts as one."""

    records: Count = integer("records")
    values: Floats = array(np.float64, "columns", WINDOW, fill=np.nan, saved="values")
    labels: Ints = array(np.int32, WINDOW, saved="labels", holds="classes")
    arrivals: Floats = array(np.float64, WINDOW, fill=-np.inf, saved="arrivals")
    count: int = integer(saved=False)
    terms: Records = scratch(TERM, "columns")
    distances: Floats = scratch(np.float64, BLOCK)
    nearest: Floats = scratch(np.float64, NEIGHBOURS)
    nearest_labels: Ints = scratch(np.int32, NEIGHBOURS)

    def __init__(self, learner: Any) -> None:
        super().__init__(learner, ExpertOutput("neighbours", is_logged=False))

    @inlined
    def _add_term(self, column: int, scale: float, furthest: float) -> None:
        if not np.isnan(self.row.clean[column]):
            term = self.terms[self.count]
            term["column"], term["value"] = column, self.row.clean[column]
            term["scale"], term["furthest"] = scale, furthest
            self.count += 1

    @kernel
    def _list_terms(self) -> None:
        row, recent, self.count = self.row, self.summaries.gaussians[RECENT], 0
        for numeric in range(row.numerics):
            column = row.column_of_numeric[numeric]
            if not self.summaries.is_real[numeric]:
                if abs(row.numbers[numeric] - recent[MEAN, numeric]) > UNANIMOUS:
                    self._add_term(column, 1.0, 1.0)
            elif recent[SQUARES, numeric] > LEAST_VARIANCE:
                self._add_term(column, recent[COUNT, numeric] / recent[SQUARES, numeric], FURTHEST)
        for categorical in range(row.categoricals):
            self._add_term(row.column_of_categorical[categorical], 1.0, 1.0)

    @inlined
    def _age(self, at: int) -> Lanes:
        return (self.records - load(self.arrivals, at)) * AGE_COST

    @inlined
    def _term(self, each: int, at: int) -> Lanes:
        term = self.terms[each]
        gap = load(self.values, term["column"], at) - term["value"]
        return least(gap * gap * term["scale"], term["furthest"])

    @inlined
    def _measure(self, at: int) -> bool:
        """Measures a block's distances. It gives up and returns False once none can be among the nearest."""
        a, b, c, d = self._age(at), self._age(at + 4), self._age(at + 8), self._age(at + 12)
        for first in range(0, self.count, TERMS_PER_LOOK):
            for each in range(first, min(first + TERMS_PER_LOOK, self.count)):
                a, b = a + self._term(each, at), b + self._term(each, at + 4)
                c, d = c + self._term(each, at + 8), d + self._term(each, at + 12)
            if not any_of(least(least(a, b), least(c, d)) < self.nearest[NEIGHBOURS - 1]):
                return False
        store(a, self.distances, 0)
        store(b, self.distances, 4)
        store(c, self.distances, 8)
        store(d, self.distances, 12)
        return True

    @inlined
    def _rank(self, stored: int) -> None:
        place, distance = NEIGHBOURS, self.distances[stored % BLOCK]
        while place > 0 and distance < self.nearest[place - 1]:
            place -= 1
            if place + 1 < NEIGHBOURS:
                self.nearest[place + 1] = self.nearest[place]
                self.nearest_labels[place + 1] = self.nearest_labels[place]
        if place < NEIGHBOURS:
            self.nearest[place], self.nearest_labels[place] = distance, self.labels[stored]

    @kernel
    def predict(self) -> None:
        """Each neighbour votes with one over its squared distance."""
        self._list_terms()
        for place in range(NEIGHBOURS):
            self.nearest[place] = np.inf
        # The latest are often near, so they go first.
        for back in range(0, min(WINDOW, self.records), BLOCK):
            block = (self.records - 1 - back) % WINDOW // BLOCK * BLOCK
            for at in range(BLOCK - WIDTH, -1, -WIDTH) if self._measure(block) else range(0):
                if any_of(load(self.distances, at) < self.nearest[NEIGHBOURS - 1]):
                    for lane in range(WIDTH):
                        self._rank(block + at + WIDTH - 1 - lane)
        for label in range(self.row.classes):
            self.set_output(0, label, 0.0)
        found, whole = min(NEIGHBOURS, self.records), 0.0
        for place in range(found):
            whole += 1 / self.nearest[place]
        for place in range(found):
            self.expert_outputs.output_values[self.nearest_labels[place], self.place] += 1 / (
                self.nearest[place] * whole
            )

    @kernel
    def learn(self) -> None:
        row, at = self.row, self.records % WINDOW
        for column in range(row.columns):
            self.values[column, at] = row.clean[column]
        self.labels[at], self.arrivals[at] = row.label, self.records
        self.records += 1

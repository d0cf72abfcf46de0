"""Adds a weight for each pair of a record's categories, such as a route, to the plain logistic's scores."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from awoe.core.checks import Count, Counts, Positive
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.maths import softmax
from awoe.core.compiled.state import Floats, Longs, Sizes, array, integer, link, scratch
from awoe.core.features.entity_store import NO_ENTRY, ONCE, EntityStore
from awoe.core.features.inputs import PROVEN_COLUMN, InputVector
from awoe.core.learners.plus.expert import Expert, ExpertOutput
from awoe.core.learners.plus.logistic import PLAIN, Logistic

MOST_FIELDS = 10
FIRST_REVIEW = 128  # The table's size is reviewed after so many labels, and each time that they double.
CELLS_PER_PAIR, MOST_CELLS = 8, 1 << 19
RATE = 0.3  # A record's pairs share it, so that many of them take no larger a step than one.
MOST_SQUARES = 1e3
LEAST_MISS = 0.02  # Of many classes, those that miss by less take no step.
WEIGHT, SQUARES = range(2)


class Pairs(Expert):
    """The weights are hashed into one table, and learnt by AdaGrad. A category seen once is in no pair."""

    inputs: InputVector = link(InputVector)
    entity_store: EntityStore = link(EntityStore)
    logistic: Logistic = link(Logistic)
    labels: Count = integer("labels")
    review_at: Positive = integer("review_at")
    size: Count = integer("size")  # It is 0 or a power of two.
    cells: NDArray[np.float32] = array(np.float32, "pair_cells", 2, saved="cells")
    # A class's cell lies so far past its pair's, and stays there when other classes go. A new class has 0.
    offsets: Counts[Longs] = array(np.int64, "classes", saved="offsets")
    last_offset: Count = integer("last_offset")

    keys: Longs = scratch(np.int64, MOST_FIELDS)
    count: int = integer(saved=False)
    hashes: Longs = scratch(np.int64, MOST_FIELDS * (MOST_FIELDS - 1) // 2)
    scores: Floats = scratch(np.float64, "classes")

    def __init__(self, learner: Any) -> None:
        super().__init__(learner, ExpertOutput("pairs", is_logged=False))
        self.inputs, self.entity_store = learner.inputs, learner.entity_store
        self.logistic, self.review_at = learner.by_name["logistic"], FIRST_REVIEW

    def lengths(self, schema: Sizes) -> Sizes:
        return {"pair_cells": self.size}

    def make_room(self, spare_bytes: int) -> Sizes:
        """A larger table repeats the smaller one, so every pair keeps its weight."""
        if self.labels < self.review_at:
            return {}
        row, self.review_at = self.row, self.labels + min(self.labels, 1 << 15)
        is_proven = (
            self.inputs.column_sightings[row.column_of_categorical[: row.categoricals]] >= PROVEN_COLUMN
        )
        counts = row.category_counts[: row.categoricals][is_proven][:MOST_FIELDS].tolist()
        pairs = sum(min(one * other, self.labels) for one, other in combinations(counts, 2))
        most = min(CELLS_PER_PAIR * pairs, MOST_CELLS, max(spare_bytes, 0) // 8 // self.cells.itemsize // 2)
        if (size := 1 << most.bit_length() >> 1) > self.size:
            self.grow({"pair_cells": size})
            self.cells[:size] = np.resize(self.cells[: self.size], (size, 2))
            self.size = size
        return {}

    @kernel
    def has_room(self) -> bool:
        return self.labels < self.review_at

    @inlined
    def _cell(self, pair: int, label: int) -> int:
        return int((self.hashes[pair] + self.offsets[label]) & (self.size - 1))

    @kernel
    def read(self) -> None:
        row, store, fields, self.count = self.row, self.entity_store, 0, 0
        for categorical in range(row.categoricals if self.size else 0):
            column = row.column_of_categorical[categorical]
            entry, is_proven = store.found[column], self.inputs.column_sightings[column] >= PROVEN_COLUMN
            if (
                fields < MOST_FIELDS
                and is_proven
                and entry != NO_ENTRY
                and store.entries[entry]["queue"] != ONCE
            ):
                for other in range(fields):
                    self.hashes[self.count] = self.keys[other] ^ store.keys[column]
                    self.count += 1
                self.keys[fields] = store.keys[column]
                fields += 1
        for label in range(self.inputs.classes if self.size else 0):
            score = self.logistic.scores[PLAIN, label]
            for pair in range(self.count if self.offsets[label] else 0):
                score += self.cells[self._cell(pair, label), WEIGHT]
            self.scores[label] = score

    @kernel
    def predict(self) -> None:
        for label in range(self.inputs.classes):
            self.set_output(0, label, self.scores[label] if self.size else np.nan)

    @kernel
    def learn(self) -> None:
        self.labels += 1
        if not (self.count and self.inputs.can_teach()):
            return
        classes, rate = self.inputs.classes, RATE / math.sqrt(self.count)
        softmax(self.scores, classes)
        for label in range(classes):
            miss = (label == self.row.label) - self.scores[label]
            if not self.offsets[label]:
                self.offsets[label] = self.last_offset = self.last_offset + 1
            for pair in range(self.count if classes == 2 or abs(miss) >= LEAST_MISS else 0):
                cell = self.cells[self._cell(pair, label)]
                cell[SQUARES] = min(cell[SQUARES] + miss * miss, MOST_SQUARES)
                cell[WEIGHT] += rate * miss / math.sqrt(cell[SQUARES] + 1)

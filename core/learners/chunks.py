"""AWE, AUE1 and AUE2 all keep a chunk of `buffer_size` records, and act when it is full."""

import numpy as np

from awoe.core.checks import Count, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Floats, Ints, array, integer
from awoe.core.config.settings import Settings
from awoe.core.learners.ensemble import UNKNOWN_TREE, Ensemble
from awoe.core.learners.errors import random_error


class ChunkLearner(Ensemble):
    stored: Count = integer("stored")
    values: Floats = array(np.float64, "chunk", "columns", fill=np.nan, saved="values")
    labels: Ints = array(np.int32, "chunk", saved="labels", holds="classes")
    class_counts: Floats = array(np.float64, "classes", saved="class_counts")
    # Each tree's mean squared error, summed as the chunk fills.
    errors: Floats = array(np.float64, "trees", saved="errors")
    candidate: Count = integer("candidate")
    started: Count = integer("planted")

    def __init__(self, settings: Settings, trees: int) -> None:
        super().__init__(settings, trees, chunk=settings.buffer_size)
        self.started = 1
        self.weights[0] = 1  # Until there is a member, the candidate answers.

    def check(self) -> None:
        require(self.candidate < self.started <= self.members + 1, UNKNOWN_TREE)
        require(self.stored < self.buffer_size, "its chunk has too many records")

    def free(self, kept: Kept) -> None:
        super().free(kept)
        self.class_counts[:] = np.bincount(self.labels[: self.stored], minlength=len(self.class_counts))

    @kernel
    def store(self, label: int) -> bool:
        """Members stand still during a chunk, so they are scored as it comes. Returns whether it is full."""
        self.row.write(self.values, self.stored)
        self.labels[self.stored] = label
        self.class_counts[label] += 1
        self.stored += 1
        for tree in range(self.started):
            self.errors[tree] += self.squared_error(tree, label) / self.buffer_size
        return self.stored == self.buffer_size

    @inlined
    def squared_error(self, tree: int, label: int) -> float:
        miss = 1 - self.forest.votes[label, tree]
        return float(miss * miss)

    @inlined
    def chance_error(self) -> float:
        return random_error(self.class_counts, self.row.classes, self.stored)

    @kernel
    def revisit(self, at: int) -> int:
        """Has the trees vote on a stored record, and returns its label."""
        self.row.read(self.values[at])
        self.forest.vote()
        return int(self.labels[at])

    @kernel
    def begin_chunk(self, dropped: int, kept: int) -> None:
        """The next candidate takes a new tree while no more than `kept` are started, and then `dropped`'s."""
        self.candidate = self.started if self.started <= kept else dropped
        self.started = max(self.started, self.candidate + 1)
        self.forest.reset(self.candidate)
        self.weights[self.candidate] = 0
        self.stored = 0
        for label in range(len(self.class_counts)):
            self.class_counts[label] = 0
        for tree in range(len(self.errors)):
            self.errors[tree] = 0

    @kernel
    def update_members(self, newest: int, least_weight: float) -> None:
        """After `begin_chunk`, those above this weight learn the last chunk, which `newest` already has."""
        for at in range(self.buffer_size):
            label = self.revisit(at)
            for tree in range(self.started):
                if tree != newest and self.weights[tree] > least_weight:
                    self.forest.select(tree, 1.0)
            self.forest.train(label)

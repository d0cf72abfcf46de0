"""Streaming Ensemble Algorithm (Street and Kim, 2001) takes a plain majority of frozen trees' choices.

A tree learns one chunk and is on trial during the next. It then replaces a member that is no better, if any.
"""

import numpy as np

from awoe.core.checks import Count, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Floats, array, integer
from awoe.core.config.settings import Settings
from awoe.core.learners.ensemble import UNKNOWN_TREE, Ensemble, weakest


class SeaEnsemble(Ensemble):
    candidate: Count = integer("candidate")
    on_trial: Count = integer("on_trial")
    started: Count = integer("planted")
    buffered: Count = integer("buffered")
    qualities: Floats = array(np.float64, "trees", saved="qualities")  # They count votes, and so are exact.

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, trees=settings.members + 2)
        self.started = 1
        self.weights[0] = 1  # The first tree answers until it is a member.

    def check(self) -> None:
        require(max(self.candidate, self.on_trial) < self.started <= len(self.qualities), UNKNOWN_TREE)

    @kernel
    def predict(self) -> None:
        for label in range(self.row.classes):
            self.row.support[label] = 0
        for tree in range(self.started):
            choice = self.forest.choice(tree)
            if choice >= 0:
                self.row.support[choice] += self.weights[tree]

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self._judge(label)
        self.forest.select(self.candidate, 1.0)
        self.forest.train(label)
        self.buffered += 1
        if self.buffered == self.buffer_size:
            self._end_chunk()

    @inlined
    def _judge(self, label: int) -> None:
        """A tree gains or loses most on a record on which the vote was close."""
        self.predict()
        votes, voters, rival = self.row.support, 0.0, 0.0
        for other in range(self.row.classes):
            voters += votes[other]
            rival = max(rival, votes[other] * (other != label))
        for tree in range(self.started):
            choice = self.forest.choice(tree)
            if choice == label:
                self.qualities[tree] += voters - abs(votes[label] - rival)
            elif choice >= 0:
                self.qualities[tree] -= voters - abs(votes[label] - votes[choice])

    @inlined
    def _end_chunk(self) -> None:
        if self.started < len(self.qualities):
            dropped = self.started
            self.started += 1
        else:
            # It wins a tie. Members that always agree score 0 like any other tree, and would stay for good.
            self.qualities[self.on_trial] += 0.5
            dropped = weakest(self.qualities, self.started, self.candidate)
        self.weights[self.on_trial], self.weights[dropped] = 1, 0
        self.on_trial, self.candidate, self.buffered = self.candidate, dropped, 0
        self.forest.reset(dropped)
        for tree in range(self.started):
            self.qualities[tree] = 0

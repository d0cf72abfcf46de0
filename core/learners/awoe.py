"""This is Algorithm 2 of Sun, Wang, Liu, Du and Yuan (2016): an online ensemble using adaptive windowing.

The paper builds the candidate C' from the buffer B. The online learner C0 has learnt exactly those records,
so it is promoted instead, and only the buffer's length is kept. Line numbers are the paper's.
"""

from awoe.core.checks import Count, require
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import integer, part
from awoe.core.config.settings import Settings
from awoe.core.learners.ensemble import UNKNOWN_TREE, Ensemble, weakest
from awoe.core.learners.errors import RecentErrors


class Awoe(Ensemble):
    errors: RecentErrors = part(RecentErrors, "errors")
    online: Count = integer("online")  # This tree is C0. Those before it are E until all k + 1 are started.
    started: Count = integer("planted")
    buffered: Count = integer("buffered")  # This is |B|.

    def __init__(self, settings: Settings, other_trees: int = 0) -> None:
        trees = settings.members + 1 + other_trees
        super().__init__(settings, trees)
        self.errors = RecentErrors(trees=trees, window=settings.buffer_size)
        self.started = 1

    def check(self) -> None:
        require(self.online < self.started <= self.members + 1, UNKNOWN_TREE)

    @kernel
    def learn(self, label: int, has_drifted: bool) -> None:
        self.score_and_train(label)
        if self.buffered == self.buffer_size or has_drifted:  # line 4
            self.promote_online()

    @inlined
    def score_and_train(self, label: int) -> None:
        forest = self.forest
        self.errors.add(forest.votes, label)
        for tree in range(self.started):  # line 2. The members learn too (section 3.3).
            forest.select(tree, 1.0)
        forest.train(label)
        self.buffered += 1  # line 3
        self.errors.weigh(self.weights, forest.row.classes)  # lines 5 and 6, after every record

    @kernel
    def promote_online(self) -> None:
        if self.started <= self.members:  # line 7
            self.online = self.started
            self.started += 1
        else:  # line 8
            self.online = weakest(self.weights, self.started, self.online)
        self.forest.reset(self.online)  # line 9
        self.errors.forget(self.online)
        self.weights[self.online] = 0
        self.buffered = 0  # line 11

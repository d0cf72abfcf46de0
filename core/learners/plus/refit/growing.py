"""Grows a fit's trees on a second thread, while the model goes on with its old ones.

The thread works on copies, and the model takes the trees at a fixed count of labels. So whichever thread
grew them, and when, shows neither in a prediction nor in a saved model.
"""

import functools
import os
import weakref
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, TypeVar

import numpy as np

from awoe.core.compiled.jit import long_entry
from awoe.core.compiled.lanes import WIDTH, padded
from awoe.core.compiled.state import Sizes, State
from awoe.core.learners.plus.refit.fit import Fit
from awoe.core.learners.plus.refit.grower import Grower
from awoe.core.learners.plus.refit.trees import Trees

AnyState = TypeVar("AnyState", bound=State)


class Growing:
    def __init__(self, fit: Fit, trees: Trees, loss: Any) -> None:
        self._sizes = sizes = {**fit.lengths({}), **trees.sizes()}
        self.fit, self.trees, self._loss = _copy(fit, sizes), _copy(trees, sizes), _copy(loss, sizes)
        self.trees.count, self._lock, self._process = 0, Lock(), os.getpid()

    def start(self) -> None:
        with suppress(RuntimeError):  # If no thread can start, `finish` does the work.
            _queue_of(self._process).put(weakref.ref(self))

    def is_for(self, fit: Fit, trees: Trees, loss: Any) -> bool:
        """The model cache puts one model in another's objects, and a forked process lacks the thread."""
        own, other = self._inputs(self.fit, self.trees, self._loss), self._inputs(fit, trees, loss)
        return self._process == os.getpid() and all(map(np.array_equal, own, other))

    def finish(self, grower: Grower) -> None:
        """Waits if another thread is growing the trees, and grows them if none has."""
        with self._lock:
            fit, trees = self.fit, self.trees
            if trees.count < trees.planned:
                fit.grow({"fit_scores": padded(fit.rows * fit.outputs + WIDTH)})  # A loss reads whole lanes.
                fit.scores[: fit.rows * fit.outputs].reshape(fit.rows, -1)[:] = trees.baseline[: fit.outputs]
                fit.grower, fit.tree_seed = grower, fit.seed
                trees.count = fit.gain = fit.gains[:] = 0  # The thread may have failed halfway.
                grow_trees(fit, trees, self._loss)

    def copy_to(self, trees: Trees) -> None:
        own, other = self.trees.views(self._sizes), trees.views(self._sizes)
        for name in ("count", "nodes", "values"):
            other[name][...] = own[name]

    def _inputs(self, fit: Fit, trees: Trees, loss: Any) -> list[Any]:
        plan = trees.views(self._sizes)
        names = "planned", "most_leaves", "most_bins", "bins", "is_category", "baseline"
        return [*fit.views(self._sizes).values(), *loss.views(self._sizes).values(), *map(plan.get, names)]


@long_entry
def grow_trees(fit: Fit, trees: Trees, loss: Any) -> None:
    while trees.count < trees.planned:
        fit.add_tree(trees, loss)


def _copy(state: AnyState, sizes: Sizes) -> AnyState:
    copy = type(state)()
    copy.grow({axis: padded(size) for axis, size in sizes.items()})
    for own, other in zip(copy.views(sizes).values(), state.views(sizes).values(), strict=True):
        own[...] = other
    return copy


@functools.cache
def _queue_of(process: int) -> "SimpleQueue[weakref.ref[Growing]]":
    """All the models of a process share one thread. It passes over a fit that has been given up."""

    def serve() -> None:
        while True:
            if growing := queue.get()():
                with suppress(Exception):  # The model tries again, and its caller gets the error.
                    growing.finish(grower)
                del growing

    queue, grower = SimpleQueue[weakref.ref[Growing]](), Grower()
    Thread(target=serve, name="refit", daemon=True).start()
    return queue

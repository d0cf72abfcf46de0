"""Gives the log loss's gradients. Two classes share one output, and more have one each in every leaf."""

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, four, lanes, load, store, total, where
from awoe.core.compiled.maths import exp
from awoe.core.compiled.state import Floats, State, scratch
from awoe.core.learners.plus.refit.fit import Fit, four_from
from awoe.core.learners.plus.refit.grower import HESSIAN
from awoe.core.learners.plus.refit.trees import Singles

MOST_STEP = 4.0
LEAST_PENALTY = 2.0  # The classes share the penalty on a leaf's values, down to this much for each.
GRADIENTS, HESSIANS = range(2)


class LogLoss(State):
    chances: Floats = scratch(np.float64, "refit_outputs")
    totals: Floats = scratch(np.float64, 2, "refit_outputs")
    signs: Floats = scratch(np.float64, HESSIAN, "refit_outputs")

    def baseline(self, targets: Singles, weights: Singles) -> Floats:
        """The first trees mend what the rough logarithm misses, which is the same on every machine."""
        counts = np.bincount(targets.astype(np.int64), weights, minlength=2) + 0.5
        fractions, exponents = np.frexp(counts / counts.max())
        logs: Floats = 0.6931 * exponents + 2 * (fractions - 1) / (fractions + 1)
        return logs[1:] - logs[0] if len(logs) == 2 else logs

    @inlined
    def _find_odds(self, fit: Fit, row: int) -> float:
        """Fills `chances` in proportion to a row's, and returns what scales them to a sum of 1."""
        whole = lanes(0.0)
        for at in range(0, fit.outputs, WIDTH):
            odds = where(
                four(0, 1, 2, 3) + at < fit.outputs, exp(four_from(fit.scores, row * fit.outputs + at)), 0
            )
            store(odds, self.chances, at)
            whole += odds
        return 1 / total(whole)

    @kernel
    def differentiate(self, fit: Fit) -> None:
        if fit.outputs > 1:
            self._sketch(fit)
            return
        for at in range(0, fit.rows, WIDTH):
            chances = 1 / (1 + exp(0 - four_from(fit.scores, at)))
            fit.note_sums(at, four_from(fit.targets, at) - chances, chances * (1 - chances))

    @kernel
    def _sketch(self, fit: Fit) -> None:
        """Projects each row's gradients on three directions of random signs, and sums its hessians."""
        signs = self.signs
        for lane in range(HESSIAN):
            for output in range(signs.shape[1]):
                signs[lane, output] = 1 if fit.draw(output * WIDTH + lane) < 0.5 else -1
        for row in range(fit.rows):
            scale, label = self._find_odds(fit, row), int(fit.targets[row])
            a = b = c = hessian = lanes(0.0)
            for at in range(0, fit.outputs, WIDTH):
                chance = load(self.chances, at) * scale
                a, b = a + chance * load(signs, 0, at), b + chance * load(signs, 1, at)
                c, hessian = c + chance * load(signs, 2, at), hessian + chance * (chance - 1)
            sums = four(signs[0, label], signs[1, label], signs[2, label], 0)
            sums -= four(total(a), total(b), total(c), total(hessian))
            store(sums * fit.weights[row], fit.grower.sums, row, 0)

    @kernel
    def fit_leaf(self, fit: Fit, leaf: int, values: Singles) -> None:
        grower, totals = fit.grower, self.totals
        if fit.outputs == 1:
            values[0] = fit.rate * min(max(grower.newton_step(leaf), -MOST_STEP), MOST_STEP)
            return
        for output in range(totals.shape[1]):
            totals[GRADIENTS, output] = totals[HESSIANS, output] = 0
        for each in range(grower.leaves[leaf]["start"], grower.leaves[leaf]["stop"]):
            row = int(grower.order[each])
            scale, weight = self._find_odds(fit, row), fit.weights[row]
            for at in range(0, fit.outputs, WIDTH):
                chance = load(self.chances, at) * scale
                store(load(totals, GRADIENTS, at) - weight * chance, totals, GRADIENTS, at)
                store(load(totals, HESSIANS, at) + weight * chance * (1 - chance), totals, HESSIANS, at)
            totals[GRADIENTS, int(fit.targets[row])] += weight
        penalty = max(2 * fit.penalty / fit.outputs, LEAST_PENALTY)
        for output in range(fit.outputs):
            step = totals[GRADIENTS, output] / (totals[HESSIANS, output] + penalty)
            values[output] = fit.rate * min(max(step, -MOST_STEP), MOST_STEP)

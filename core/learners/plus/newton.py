"""Fits a few weights, none below 0, by online Newton steps.

The blend's members say much the same, so plain gradient steps take thousands of labels to tell them apart.
"""

import numpy as np

from awoe.core.compiled.jit import kernel
from awoe.core.compiled.state import Floats, State, array, real, scratch

FIRST_CURVATURE = 40.0  # This holds the first weights in place, until it fades.
# This holds their sum. Late labels judge what young members said, and a sum fitted to that skews the rates.
FIRST_SUM_CURVATURE = 400.0
LEAST_CURVATURE = 1.0
# The past fades with the labels' information, so a rare class is remembered for longer. This much is kept.
LEAST_MEMORY, MEMORY_SHARE, MOST_MEMORY = 100.0, 0.3, 2_000.0
# Weights are drawn to their anchors, so that none takes all on slight evidence. It is this much curvature.
DRAW_SHARE, MOST_DRAW = 0.1, 50.0
NEGLIGIBLE = 1e-30  # What fades ends at zero, and not in the slow subnormal floats.


class Newton(State):
    """It holds the loss's fading curvature, which several sets of weights may share."""

    curvature: Floats = array(np.float64, "members", "members", saved="curvature")
    information: float = real("information")
    anchors: Floats = array(np.float64, "members", saved="anchors")
    retention: float = real(saved=False)
    draw: float = real(saved=False)
    # The caller fills these.
    distances: Floats = scratch(np.float64, "members")
    gradients: Floats = scratch(np.float64, "members")  # They point downhill.
    may_rise: Floats = scratch(np.float64, "members")

    def __init__(self, members: int) -> None:
        super().__init__(members=members)
        self.curvature[:] = FIRST_CURVATURE * np.eye(members) + FIRST_SUM_CURVATURE

    @kernel
    def fade(self, information: float, pace: float) -> None:
        """A `pace` below 1 lengthens the memory."""
        self.information += information
        fading = pace * information / min(LEAST_MEMORY + MEMORY_SHARE * self.information, MOST_MEMORY)
        self.retention, self.draw = 1 - fading, fading * min(DRAW_SHARE * self.information, MOST_DRAW)
        for one in range(len(self.curvature)):
            for other in range(len(self.curvature)):
                kept = self.curvature[one, other] * self.retention
                self.curvature[one, other] = kept if abs(kept) > NEGLIGIBLE else 0.0
            self.curvature[one, one] += self.draw

    @kernel
    def add_curvature(self, weight: float) -> None:
        """Adds the outer product of `distances`, so weighted."""
        for one in range(len(self.curvature)):
            scaled = weight * self.distances[one]
            for other in range(len(self.curvature)):
                self.curvature[one, other] += scaled * self.distances[other]

    @kernel
    def step(self, weights: Floats, pulls: Floats) -> None:
        """Moves each weight in turn. `pulls` holds the gradients that the moves have yet to answer."""
        for one in range(len(weights)):
            pull = pulls[one] * self.retention + self.gradients[one]
            pull += self.draw * (self.anchors[one] - weights[one])
            pulls[one] = pull if abs(pull) > NEGLIGIBLE else 0.0
        for one in range(len(weights)):
            move = max(pulls[one] / (self.curvature[one, one] + LEAST_CURVATURE), -weights[one])
            if move < 0 or (move > 0 and self.may_rise[one]):
                weights[one] += move
                for other in range(len(weights)):
                    pulls[other] -= move * self.curvature[one, other]

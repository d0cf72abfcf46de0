"""Decides when the trees describe a world that has gone, so that their rows had better be forgotten.

They must have become much worse, and even when corrected be worse than the linear model alone. If the labels
still rise with their score, as in a new season, they must be far worse.
"""

import numpy as np

from awoe.core.checks import Count, Flag
from awoe.core.compiled.jit import inlined
from awoe.core.compiled.lanes import WIDTH, Lanes, four, greatest, load, store
from awoe.core.compiled.state import Floats, State, array, integer, real

ALONE, SLOW, FAST, TREES = range(WIDTH)
SCORE, LABEL, SQUARE, PRODUCT = range(WIDTH)
RECENT_LABELS, LASTING_LABELS = 256, 8_192
RISE = 1.5  # The trees' recent error must be so many times their lasting one.
# Their corrected error must be so many times the linear model's. The second holds above `LEAST_SLOPE`.
LEAD, FAR_LEAD = 1.05, 1.2
LEAST_SLOPE = 0.7  # Labels still rise with the trees' score if their regression on it has this slope.


class Staleness(State):
    labels: Count = integer("labels")
    judged: Count = integer("judged")  # So many labels have come since trees were last given up.
    errors: Floats = array(np.float64, WIDTH, saved="errors")  # These and the moments are recent means.
    moments: Floats = array(np.float64, WIDTH, saved="moments")
    lasting_error: float = real("lasting_error")  # This is the trees'.
    is_stale: Flag = integer("is_stale")

    @inlined
    def judge(self, label: float, score: float, linear_errors: Lanes, may_give_up: bool) -> None:
        errors, moments = self.errors, self.moments
        self.labels += 1
        self.judged += 1
        rate = 1 / min(self.labels, RECENT_LABELS)
        own = linear_errors * four(1, 1, 1, 0) + four(0, 0, 0, label - score)
        store(load(errors, 0) * (1 - rate) + rate * greatest(own, 0 - own), errors, 0)
        own = four(score, label, score * score, score * label)
        store(load(moments, 0) * (1 - rate) + rate * own, moments, 0)
        self.lasting_error += (errors[TREES] - self.lasting_error) / min(self.judged, LASTING_LABELS)
        variance = moments[SQUARE] - moments[SCORE] * moments[SCORE]
        covariance = moments[PRODUCT] - moments[SCORE] * moments[LABEL]
        lead = FAR_LEAD if covariance > LEAST_SLOPE * variance else LEAD
        has_risen = errors[TREES] > RISE * self.lasting_error and self.judged > 2 * RECENT_LABELS
        if may_give_up and has_risen and min(errors[SLOW], errors[FAST]) > lead * errors[ALONE]:
            self.is_stale, self.judged = True, 0

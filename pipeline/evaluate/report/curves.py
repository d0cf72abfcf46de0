"""This module works out what a review would catch, and how well the outputs keep their word."""

from typing import NamedTuple

import numpy as np

from awoe.core.compiled.state import Floats

# The last groups are small, since a rare class has all of its high probabilities there.
_GROUP_STARTS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96, 0.99)
_LEAST_GROUP = 50


class Review(NamedTuple):
    """People check the records in falling order of priority. Each array has a place for each priority."""

    priorities: Floats
    reviewed: Floats
    caught: Floats

    @classmethod
    def of(cls, priorities: Floats, catches: Floats) -> "Review":
        """`catches` has what the review of each record is worth."""
        distinct, places, counts = np.unique(-priorities, return_inverse=True, return_counts=True)
        caught = np.cumsum(np.bincount(places, catches))
        return cls(-distinct, np.cumsum(counts) / len(places), caught / (caught[-1] or np.nan))

    def caught_at(self, budgets: Floats) -> Floats:
        """Records of one priority are taken in no order, so each is worth their mean."""
        caught: Floats = np.interp(budgets, np.append(0, self.reviewed), np.append(0, self.caught))
        return caught

    def priority_at(self, budgets: Floats) -> Floats:
        return self.priorities[np.searchsorted(self.reviewed, budgets)]


def calibration(stated: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """Returns the means of both, in groups from the lowest statement to the highest."""
    ranks = np.searchsorted(np.sort(stated), stated) / len(stated)
    starts = [start for start in _GROUP_STARTS if not start or (1 - start) * len(stated) >= _LEAST_GROUP]
    groups = np.unique(np.searchsorted(starts, ranks, "right"), return_inverse=True)[1]
    counts = np.bincount(groups)
    return np.bincount(groups, stated) / counts, np.bincount(groups, outcomes) / counts

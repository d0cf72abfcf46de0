"""Finds the columns whose recent values differ beyond chance from those since the detector's last alarm.

A column's shift is in standard deviations: that of a numeric's mean or half that of its spread, whichever is
greater, or the greatest shift of one category's share.
"""

import math
from itertools import compress

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.features.row import Row
from awoe.core.learners.summaries import COUNT, LEAST_VARIANCE, MEAN, RECENT, REFERENCE, SQUARES, Summaries

MOST_MOVED = 5
SIGNIFICANT_DEVIATIONS = 3.0
LEAST_RECORDS = 10
_Moments = tuple[float, float, float]  # These are a count, a mean and a variance.


@inlined
def _of_numeric(summaries: Summaries, summary: int, at: int) -> _Moments:
    gaussians, count = summaries.gaussians, summaries.gaussians[summary, COUNT, at]
    return count, gaussians[summary, MEAN, at], gaussians[summary, SQUARES, at] / max(count, 1)


@inlined
def _of_slot(summaries: Summaries, summary: int, slot: int) -> _Moments:
    count = summaries.weights[summary]
    share = summaries.tallies[summary, slot] / max(count, 1)
    return count, share, max(share * (1 - share), 0.01)  # A rare category is no evidence.


@kernel
def _shift(recent: _Moments, earlier: _Moments) -> float:
    (count, mean, variance), (old_count, old_mean, old_variance) = recent, earlier
    if min(count, old_count) < LEAST_RECORDS:
        return 0.0
    shift = max(abs(mean - old_mean), abs(math.sqrt(variance) - math.sqrt(old_variance)) / 2)
    distance = shift / math.sqrt(max((variance + old_variance) / 2, LEAST_VARIANCE))
    chance = math.sqrt((1 / count + 1 / old_count) / 2)
    return distance if distance > SIGNIFICANT_DEVIATIONS * chance else 0.0


@kernel
def measure_shifts(summaries: Summaries, row: Row) -> None:
    shifts = summaries.shifts
    for column in range(row.columns):
        shifts[column] = 0
    for at in range(row.numerics):
        shift = _shift(_of_numeric(summaries, RECENT, at), _of_numeric(summaries, REFERENCE, at))
        shifts[row.column_of_numeric[at]] = shift
    for at in range(row.slots):
        shift = _shift(_of_slot(summaries, RECENT, at), _of_slot(summaries, REFERENCE, at))
        column = row.column_of_categorical[row.categorical_of_slot[at]]
        shifts[column] = max(shifts[column], shift)


def moved_columns(summaries: Summaries, row: Row) -> list[tuple[int, float]]:
    """Returns the columns that `measure_shifts` found to have moved furthest, each with its shift."""
    shifts = summaries.shifts[: row.columns].tolist()
    moved = sorted(compress(range(len(shifts)), shifts), key=shifts.__getitem__, reverse=True)
    return [(column, round(shifts[column], 3)) for column in moved[:MOST_MOVED]]

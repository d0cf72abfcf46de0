"""Compares a detector's alarms with a generator's known changes. The paper does not define its rates."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from awoe.producers.generators.led import WIDTH

GRACE = 0.05  # A change may still be found this long after its middle, as a share of the stream.
# Each change starts this long before its middle.
LEADS = {"sea": (0, 0, 0), "led": (WIDTH, 0, WIDTH), "hyperplane": ()}


class Detection(NamedTuple):
    alarms_per_million: float
    false_positive_rate: float  # This share of alarms are not the first in a change's window.
    false_negative_rate: float  # This share of changes have no alarm in their window.
    mean_delay: float  # It counts the records from a window's start to its first alarm.


def detection(stream: str, records: int, drifts: Sequence[int], runs: Iterable[Sequence[int]]) -> Detection:
    """`runs` holds the alarms of each seed."""
    windows = [
        (drift - lead * records, drift + GRACE * records)
        for drift, lead in zip(drifts, LEADS[stream], strict=True)
    ]
    delays: list[float] = []
    alarms = seeds = 0
    for run in runs:
        alarms, seeds = alarms + len(run), seeds + 1
        for start, end in windows:
            delays += [alarm - start for alarm in run if start < alarm <= end][:1]
    per_million = 1e6 * alarms / (records * seeds)
    if not windows:
        return Detection(per_million, math.nan, math.nan, math.nan)
    return Detection(
        per_million,
        1 - len(delays) / alarms if alarms else math.nan,
        1 - len(delays) / (len(windows) * seeds),
        sum(delays) / len(delays) if delays else math.nan,
    )

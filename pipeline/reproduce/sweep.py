"""Measures how `entropy` and ADWIN trade delay for false alarms, on simulated errors that rise once."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.detectors import find_alarms

DETECTORS = ("entropy", "adwin")
CHANGES = ("sudden", "gradual")
CONFIDENCES = (0.999, 0.9, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.002, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-12)
SEEDS = 100
ERROR_BEFORE, ERROR_AFTER = 0.1, 0.18  # A drift of SEA does about this to a learner.
RAMP_RECORDS = 10_000  # A gradual change takes this long.
RECORDS_AFTER = 20_000  # These follow the change's start, and are the delay of one that is missed.
LEAST_FALSE_ALARMS = 20  # Fewer are too few to compare.


class Point(NamedTuple):
    """The counts are over all seeds."""

    change: str
    detector: str
    confidence: float
    false_alarms: int  # These come before the change.
    repeats: int  # Once the error has finished rising, every alarm but the first is one.
    mean_delay: float
    missed: int


Measure = Callable[[Point], int]
MEASURES: dict[str, Measure] = {
    "false alarms": lambda point: point.false_alarms,
    "false and repeated alarms": lambda point: point.false_alarms + point.repeats,
}


def sweep(change: str, detector: str, steady_records: int) -> list[Point]:
    """Every detector and confidence meets the same errors."""
    ramp = RAMP_RECORDS if change == "gradual" else 1
    rise = np.clip((np.arange(-steady_records, RECORDS_AFTER) + 1) / ramp, 0, 1)
    rates = ERROR_BEFORE + (ERROR_AFTER - ERROR_BEFORE) * rise
    lags: dict[float, list[NDArray[np.int64]]] = {confidence: [] for confidence in CONFIDENCES}
    for seed in range(SEEDS):
        errors = np.random.default_rng([seed, CHANGES.index(change)]).random(len(rates)) < rates
        for confidence, runs in lags.items():
            runs.append(find_alarms(detector, confidence, errors.view(np.uint8)) - steady_records)
    return [
        Point(change, detector, confidence, *count_alarms(runs, ramp)) for confidence, runs in lags.items()
    ]


def count_alarms(runs: Sequence[NDArray[np.int64]], ramp: int) -> tuple[int, int, float, int]:
    """Returns a point's figures. Each seed's alarms are given in records since the change began."""
    delays = [int(lags[lags >= 0].min(initial=RECORDS_AFTER)) for lags in runs]
    false_alarms = sum(len(lags[lags < 0]) for lags in runs)
    repeats = sum(len(lags[lags >= ramp - 1][1:]) for lags in runs)
    return false_alarms, repeats, fmean(delays), delays.count(RECORDS_AFTER)


def frontier(points: Sequence[Point], change: str, detector: str, measure: Measure) -> list[Point]:
    """Returns the detector's points that none of its others beats, by delay."""
    curve = (point for point in points if (point.change, point.detector) == (change, detector))
    best: list[Point] = []
    for point in sorted(curve, key=lambda point: (point.mean_delay, measure(point))):
        if not best or measure(point) < measure(best[-1]):
            best.append(point)
    return best


def at_equal_delay(points: Sequence[Point], measure: Measure) -> Iterator[tuple[Point, float]]:
    """Yields each point on ADWIN's frontier that has enough alarms, with those of `entropy` at its delay.

    These are interpolated in a straight line, which overstates a convex curve. They are NaN where no
    confidence makes `entropy` so quick.
    """
    for change in CHANGES:
        ours = frontier(points, change, "entropy", measure)
        delays, alarms = [point.mean_delay for point in ours], list(map(measure, ours))
        for point in frontier(points, change, "adwin", measure):
            if measure(point) >= LEAST_FALSE_ALARMS:
                yield point, float(np.interp(point.mean_delay, delays, alarms, left=np.nan))

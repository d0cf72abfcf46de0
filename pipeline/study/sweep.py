"""How `entropy` and ADWIN trade delay for false alarms, on simulated errors that rise once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.detectors import find_alarms

DETECTORS = ("entropy", "adwin")
CHANGES = ("sudden", "gradual")
CONFIDENCES = (0.999, 0.9, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.002, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-12)
SEEDS = 100
ERROR_BEFORE, ERROR_AFTER = 0.1, 0.18  # about what a change of SEA's does to a learner
RAMP_RECORDS = 10_000  # of a gradual change
RECORDS_AFTER = 20_000  # from the start of the change; also the delay of one that is missed
LEAST_FALSE_ALARMS = 20  # fewer are too few to compare


class Point(NamedTuple):
    change: str
    detector: str
    confidence: float
    false_alarms: int  # before the change, over all seeds
    mean_delay: float
    missed: int


def sweep(change: str, detector: str, steady_records: int) -> list[Point]:
    """Every detector and confidence meets the same errors."""
    rise = np.clip((np.arange(RECORDS_AFTER) + 1) / (RAMP_RECORDS if change == "gradual" else 1), 0, 1)
    rates = ERROR_BEFORE + (ERROR_AFTER - ERROR_BEFORE) * np.append(np.zeros(steady_records), rise)
    false_alarms = np.zeros(len(CONFIDENCES), np.int64)
    delays = np.zeros((len(CONFIDENCES), SEEDS))
    for seed in range(SEEDS):
        errors = (np.random.default_rng([seed, CHANGES.index(change)]).random(len(rates)) < rates).astype(
            np.uint8
        )
        for row, confidence in enumerate(CONFIDENCES):
            lags = find_alarms(detector, confidence, errors) - steady_records
            false_alarms[row] += (lags < 0).sum()
            delays[row, seed] = lags[lags >= 0].min(initial=RECORDS_AFTER)
    return [
        Point(
            change, detector, confidence, int(alarms), float(lags.mean()), int((lags == RECORDS_AFTER).sum())
        )
        for confidence, alarms, lags in zip(CONFIDENCES, false_alarms, delays, strict=True)
    ]


def at_equal_delay(points: Sequence[Point]) -> Iterator[tuple[Point, float]]:
    """ADWIN's points that have enough false alarms, each with the false alarms of `entropy` at its delay.

    These are interpolated in a straight line, which overstates a convex curve. They are NaN where no
    confidence makes `entropy` so quick.
    """
    for point in points:
        if point.detector == "adwin" and point.false_alarms >= LEAST_FALSE_ALARMS:
            ours = (other for other in points if (other.change, other.detector) == (point.change, "entropy"))
            delays, alarms = zip(
                *sorted((other.mean_delay, other.false_alarms) for other in ours), strict=True
            )
            yield point, float(np.interp(point.mean_delay, delays, alarms, left=np.nan))

"""The paper's detector (Algorithm 1) compares by relative entropy, both as printed and as calibrated."""

import math

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import WIDTH, Lanes, any_of, greatest, lanes, least, load, store, total, where
from awoe.core.compiled.maths import TINY, exp, first_greatest, log, log_of
from awoe.core.detectors.windows import Windows

INTERVAL = 16  # A cut is sought after every so many records. ADWIN's interval is a multiple.
USUAL_CHANGE = 0.2  # This is the expected size of a change, in standard deviations of one record's error.
LEAST_CHI_SQUARED = 4.0  # Cuts below it would add next to no evidence, and are spared the logarithms.
FIRM_CONFIDENCE = 0.002  # A needless cut blinds the detector for a while, so none is made on less.
FALL_CAUTION = 20.0  # A fall in error is never urgent, so it needs stronger odds.

_LANE = np.arange(WIDTH, dtype=np.float64)


@inlined
def relative_entropy(p: Lanes, q: Lanes) -> Lanes:
    """Computes equation 5, between two error rates, in nats."""
    return p * log(greatest(p / q, TINY)) + (1 - p) * log(greatest((1 - p) / (1 - q), TINY))


@inlined
def _threshold(confidence: float) -> float:
    """A steady stream runs some four times this many records between false alarms."""
    return 200 / (confidence * math.sqrt(confidence))


@kernel
def _weigh_cuts(windows: Windows, direction: float, skipped: int) -> float:
    """Sets each cut's log odds that errors rose there (for direction -1, fell), and returns the summed odds.

    n0 KL(p0, p) + n1 KL(p1, p) is the log likelihood ratio of a change. It is discounted as a Gaussian
    prior on the change's size demands, and a cut stands for as many moments of change as its bucket has
    records. Cuts within the oldest `skipped` records do not count.
    """
    records, errors, rate = windows.totals[0]["records"], windows.totals[0]["errors"], windows.error_rate(0)
    odds = lanes(0.0)
    for at in range(0, windows.cuts, WIDTH):
        older, older_errors = load(windows.older_records, at), load(windows.older_errors, at)
        newer, surplus = records - older, direction * (older * rate - older_errors)
        effective = older * newer / records
        is_notable = (surplus > 0) & (surplus * surplus > LEAST_CHI_SQUARED * rate * (1 - rate) * effective)
        is_notable = is_notable & (older >= skipped) & (load(_LANE, 0) + at < windows.cuts)
        log_odds = lanes(-np.inf)
        if any_of(is_notable):
            ratio = older * relative_entropy(older_errors / older, lanes(rate))
            ratio += newer * relative_entropy((errors - older_errors) / newer, lanes(rate))
            clarity = 1 + effective * (USUAL_CHANGE * USUAL_CHANGE)
            moments = least(load(windows.bucket_sizes, at), effective)
            log_odds = where(
                is_notable, ratio - ratio / clarity + 0.5 * log(moments * moments / clarity), log_odds
            )
            odds += where(is_notable, exp(log_odds), 0)
        store(log_odds, windows.log_odds, at)
    return total(odds)


@kernel
def search_by_entropy(windows: Windows, confidence: float) -> int:
    """Returns the cut at which errors rose, once the odds of a rise anywhere are high enough, or else -1.

    Summing over the cuts, and not taking the best, is the rule of Shiryaev (1963) and Roberts (1966). What is
    older than a change is dropped only on firm odds. Until then, only a later change can raise another alarm.
    """
    totals, threshold = windows.totals[0], _threshold(confidence)
    windows.list_cuts(0)
    odds, rise = _weigh_cuts(windows, 1.0, totals["reported"]), -1
    if odds > threshold:
        rise = first_greatest(windows.log_odds, windows.cuts)
    if totals["reported"]:
        odds = _weigh_cuts(windows, 1.0, 0)
    firm = max(threshold, _threshold(FIRM_CONFIDENCE))
    if odds > firm or _weigh_cuts(windows, -1.0, 0) > FALL_CAUTION * firm:
        windows.drop_oldest(0, first_greatest(windows.log_odds, windows.cuts) + 1)
        totals["reported"] = 0
    elif rise >= 0:
        totals["reported"] = totals["records"]
    return rise


@kernel
def search_as_printed(windows: Windows, confidence: float) -> int:
    """Returns the middle cut if KL(older, newer) passes equation 4's bound either way, or else -1."""
    records, errors = windows.totals[0]["records"], windows.totals[0]["errors"]
    windows.list_cuts(0)
    cut = 0
    while cut + 1 < windows.cuts and 2 * windows.older_records[cut + 1] <= records:
        cut += 1
    older, older_errors = windows.older_records[cut], windows.older_errors[cut]
    # Half an error is added to each side: a half with none would make the distance infinite.
    older_rate = (older_errors + 0.5) / (older + 1)
    newer_rate = (errors - older_errors + 0.5) / (records - older + 1)
    distance = relative_entropy(lanes(older_rate), lanes(newer_rate))
    return cut if any_of(distance > math.sqrt(-2 * log_of(confidence) / records)) else -1

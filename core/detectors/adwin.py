"""This is ADWIN (Bifet and Gavaldà, 2007), with the variance-aware bound of its section 3.2."""

import math

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.maths import log_of
from awoe.core.detectors.windows import Windows

INTERVAL = 32  # A cut is sought after every so many records.
LEAST_PART = 5  # Each side of a cut needs this many records.


@kernel
def _has_cut(windows: Windows, window: int, confidence: float) -> bool:
    records, errors = windows.totals[window]["records"], windows.totals[window]["errors"]
    if records < 2 * LEAST_PART:
        return False
    rate = windows.error_rate(window)
    log_term = log_of(2 * log_of(records) / confidence)
    windows.list_cuts(window)
    for cut in range(windows.cuts):
        older, older_errors = windows.older_records[cut], windows.older_errors[cut]
        newer = records - older
        if min(older, newer) >= LEAST_PART:
            reach = log_term * (1 / (older - LEAST_PART + 1) + 1 / (newer - LEAST_PART + 1))
            bound = math.sqrt(2 * reach * rate * (1 - rate)) + 2 / 3 * reach
            if abs(older_errors / older - (errors - older_errors) / newer) > bound:
                return True
    return False


@inlined
def shrink_by_adwin(windows: Windows, window: int, confidence: float) -> bool:
    """Drops the oldest bucket while some cut parts two different means. Returns whether errors rose."""
    if not windows.is_due(window, INTERVAL):
        return False
    rate = windows.error_rate(window)
    while _has_cut(windows, window, confidence):
        windows.drop_oldest(window, 1)
    return windows.error_rate(window) > rate

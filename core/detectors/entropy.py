"""The paper's detector (Algorithm 1), as printed and as calibrated. Both compare by relative entropy."""

import math

from core.compiled.jit import inlined, kernel
from core.compiled.maths import TINY, log_of
from core.detectors.windows import Windows

# A window is tested at many cuts, many times over. With this margin, in nats, a steady stream raises a false
# alarm about once in 10,000 / confidence records.
REPEATED_TEST_MARGIN = 7.8


@inlined
def relative_entropy(p: float, q: float) -> float:
    """Equation 5, between two error rates, in nats."""
    return p * log_of(max(p / q, TINY)) + (1 - p) * log_of(max((1 - p) / (1 - q), TINY))


@kernel
def shrink_by_entropy(windows: Windows, confidence: float) -> None:
    """Drop the older part at the cut where n0 KL(p0, p) + n1 KL(p1, p) is greatest, if it is significant."""
    records, errors, rate = windows.totals[0]["records"], windows.totals[0]["errors"], windows.error_rate(0)
    best, evidence = -1, REPEATED_TEST_MARGIN - log_of(confidence)
    windows.list_cuts(0)
    for cut in range(windows.cuts):
        older, older_errors = windows.older_records[cut], windows.older_errors[cut]
        newer, excess = records - older, older_errors - older * rate
        # Chi-squared is never less than the statistic, and rules most cuts out with no logarithm.
        if excess * excess * records <= evidence * rate * (1 - rate) * older * newer:
            continue
        statistic = older * relative_entropy(older_errors / older, rate)
        statistic += newer * relative_entropy((errors - older_errors) / newer, rate)
        if statistic > evidence:
            best, evidence = cut, statistic
    if best >= 0:
        windows.drop_oldest(0, best + 1)


@kernel
def shrink_as_printed(windows: Windows, confidence: float) -> None:
    """Drop the older half if KL(older, newer) passes equation 4's bound."""
    records, errors = windows.totals[0]["records"], windows.totals[0]["errors"]
    windows.list_cuts(0)
    cut = 0
    while cut + 1 < windows.cuts and 2 * windows.older_records[cut + 1] <= records:
        cut += 1
    older, older_errors = windows.older_records[cut], windows.older_errors[cut]
    # Half an error is added to each side: a half with none would make the distance infinite.
    older_rate = (older_errors + 0.5) / (older + 1)
    newer_rate = (errors - older_errors + 0.5) / (records - older + 1)
    if relative_entropy(older_rate, newer_rate) > math.sqrt(-2 * log_of(confidence) / records):
        windows.drop_oldest(0, cut + 1)

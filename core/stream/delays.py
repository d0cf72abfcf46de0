"""Judges from the delays of late labels whether one class comes sooner, and tells `Holding` what to do.

It compares the commonest class with all the others together.
"""

import math

import numpy as np

from awoe.core.compiled.state import Floats
from awoe.core.model.model import News
from awoe.core.stream.holding import BINS, GROUPS, LEAST_OTHER_LABELS, NEVER, Holding

_BIN_ENDS = np.cumprod(np.full(BINS, 1.0644944589178593))  # The factor is e to the power of a sixteenth.
# These are Kolmogorov-Smirnov distances between the two sides' delays. The margin is for a single label.
_DISTANCE_TO_BEGIN, _DISTANCE_TO_GO_ON, _MARGIN = 0.7, 0.6, 1.5
_LEAST_GAP = 256  # A lead of fewer records does no harm.
_HARMLESS_RUN = 64  # So many labels of one class may be learnt in a row.
_COVERED = 0.99  # The cursor waits for this share of a side's labels.
_MOST_OBSERVED = 0.9  # The longest delay is believed once it is no more than this share of the stream.
_LEAST_LABELLED = 0.9  # A class is presumed only if this share of the records gets a label.
_LEAST_SLOW_LABELS, _LEAST_QUICK_LABELS = 256, 16
_REMEMBERED_LABELS, _REMEMBERED_DELAYS = 256, 4  # Counts are halved once they cover both.
_REVIEW_LABELS = 128, 1_024  # Reviews are so far apart at first, and at last.
_LABELS_TO_WARN = 256
ONE_CLASS = (
    "all late labels have one class and most records have none, so they are held until another class"
    " comes: if none will, use --label-timeout and --default-label"
)


def review(holding: Holding, now: int, may_presume: bool) -> list[News]:
    holding.until_review = min(max(holding.labels // 16, _REVIEW_LABELS[0]), _REVIEW_LABELS[1])
    if holding.totals[1:].sum() < LEAST_OTHER_LABELS:
        is_lasting = holding.is_holding and holding.spans[0] >= 2 * holding.labels >= 2 * _LABELS_TO_WARN
        return [News(ONE_CLASS)] if is_lasting else []
    _compare(holding, now, may_presume)
    return []


def _compare(holding: Holding, now: int, may_presume: bool) -> None:
    holding.commonest, holding.least_labels = int(holding.totals.argmax()), 0
    is_common = np.arange(GROUPS) == holding.commonest
    common, others = (
        holding.delays[holding.commonest].cumsum(),
        holding.delays[~is_common].cumsum(0)[-1].cumsum(),
    )
    fewest, leads = min(common[-1], others[-1]), others / others[-1] - common / common[-1]
    is_common_slow = leads.max() >= -leads.min()
    quick, slow = (others, common) if is_common_slow else (common, others)
    needed = _DISTANCE_TO_GO_ON if holding.is_holding else _DISTANCE_TO_BEGIN + _MARGIN / math.sqrt(fewest)
    usual = _quantile(slow, 0.5)
    is_holding = bool(np.abs(leads).max() >= needed and usual - _quantile(quick, 0.5) >= _LEAST_GAP)
    is_presuming = may_presume and is_holding and is_common_slow and _waiting_tells(holding, quick, slow)
    holding.is_holding, holding.is_presuming = is_holding, bool(is_presuming)
    holding.is_quick[:] = is_holding & (is_common != is_common_slow)
    if is_holding:
        holding.age = _quantile(quick if is_presuming else slow, _COVERED)
    else:  # Labels that are held already still wait for their neighbours, or they would come in one long run.
        holding.age = _quantile(quick + slow, _COVERED) if holding.labels > _HARMLESS_RUN else 0
    if holding.age > _MOST_OBSERVED * now and not is_presuming:  # Longer delays could not have been seen yet.
        holding.age = NEVER
    if fewest >= _REMEMBERED_LABELS and now - holding.halved_at >= _REMEMBERED_DELAYS * usual:
        holding.halved_at = now
        for counts in (holding.delays, holding.totals, holding.spans):
            counts[:] = np.where(counts > 1e-9, counts / 2, 0)


def _quantile(cumulative: Floats, share: float) -> int:
    return math.ceil(float(_BIN_ENDS[cumulative.searchsorted(share * cumulative[-1])]))


def _waiting_tells(holding: Holding, quick: Floats, slow: Floats) -> bool:
    """Says whether a record that outlasts the quick labels is all but sure to get the commonest class."""
    spans = np.maximum(holding.spans, max(holding.spans[holding.commonest], 1))
    return bool(
        holding.commonest < GROUPS - 1
        and slow[-1] >= _LEAST_SLOW_LABELS
        and quick[-1] >= _LEAST_QUICK_LABELS
        and 2 * _quantile(quick, _COVERED) <= _quantile(slow, 0.5)
        and math.fsum(holding.totals / spans) >= _LEAST_LABELLED
    )

"""This module says whether one model leads another by more than chance.

Neighbouring records are alike, so whole blocks of time are resampled, and both models get the same ones.
"""

from typing import Literal, NamedTuple

import numpy as np

from awoe.core.compiled.state import Floats
from awoe.core.records.batch import Rows
from awoe.pipeline.evaluate.measures import Measure, evidence_in

MOST_BLOCKS, LEAST_BLOCKS = 20, 3
LEAST_RECORDS, LEAST_EVIDENCE = 100, 20
RESAMPLES = 2_000
# These are the 97.5% points of Student's t for 3 to 20 blocks. Few blocks understate their own spread.
_T = (4.3, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.2, 2.18, 2.16, 2.14, 2.13, 2.12, 2.11, 2.1, 2.09)


class Verdict(NamedTuple):
    rows: Rows  # Both models were scored on these records,
    blocks: Rows  # which lie in these blocks.
    ours: float
    theirs: float
    lead: float  # It is above 0 if ours is better.
    margin: (
        float  # This is half the width of the lead's 95% interval, or NaN if there is too little to go by.
    )
    ours_by_block: Floats
    theirs_by_block: Floats

    @property
    def outcome(self) -> Literal["better", "worse", "level", "unknown"]:
        if np.isnan(self.margin):
            return "unknown"
        return "better" if self.lead > self.margin else "worse" if self.lead < -self.margin else "level"


def judge(measure: Measure, labels: Floats, ours: Floats, theirs: Floats, times: Rows | None) -> Verdict:
    """Each array has a place for every record. Those with a NaN are left out."""
    rows = np.flatnonzero(np.isfinite(labels) & np.isfinite(ours) & np.isfinite(theirs))
    labels, blocks = labels[rows], _blocks(rows if times is None else times[rows])
    count = int(blocks.max(initial=0)) + 1
    resamples = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(count), np.eye(count), resamples])
    own, other = (measure.weighted(labels, outputs[rows], blocks, weights) for outputs in (ours, theirs))
    leads, margin = measure.sign * (own - other), np.nan
    if (
        count >= LEAST_BLOCKS
        and len(rows) >= LEAST_RECORDS
        and evidence_in(labels, measure) >= LEAST_EVIDENCE
    ):
        margin = _T[count - LEAST_BLOCKS] * np.nanstd(leads[-RESAMPLES:]) * np.sqrt(count / (count - 1))
    by_block = slice(1, 1 + count)
    return Verdict(rows, blocks, own[0], other[0], leads[0], margin, own[by_block], other[by_block])


def _blocks(times: Rows) -> Rows:
    """The blocks hold about equally many records, and those of one time stay together."""
    starts = np.searchsorted(times, times) * MOST_BLOCKS // max(len(times), 1)
    return np.unique(starts, return_inverse=True)[1]

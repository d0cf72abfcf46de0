"""Estimates how labels' delays are distributed, from the labels so far and the records that still wait.

Up to the stream's age this is a life table (Kaplan and Meier, 1958), in which later times weigh more. Beyond
that age a broad, smooth density goes on as a lognormal one would, but never rises. The waiting records only
bound that tail, since some of them may never get a label. A narrow or lumpy density may end anywhere, so it
gets no tail. Delays are counted in records. Roots are square roots, which round alike anywhere.
"""

import math
from typing import NamedTuple

import numpy as np

from awoe.core.compiled.state import Floats, Longs

BINS, BINS_PER_LOG = 56, 2 / math.log(2)  # A bin is half an octave.
OCTAVE, BAND, TAIL = 2, 4, 6  # These count bins.
ENDS = np.cumprod(np.full(BINS + TAIL, math.sqrt(2)))
MIDDLES = ENDS / math.sqrt(math.sqrt(2))
IMAGINED_LABELS = 10  # They keep a stray label from giving the tail a slope.
LEAST_BEND = 0.99  # From bin to bin, the ratio of neighbours falls at least by this factor.
LEAST_BREADTH, FULL_BREADTH = 0.1, 0.4  # The density five octaves back has these shares of the last one's.
LEAST_DIP, FULL_DIP = 0.6, 0.85  # The density between two peaks has these shares of the lower one's.
MOST_GAIN = 1.8  # The tail is a guess, so it multiplies the mean delay by no more than this.
_STEEPER = np.cumprod(np.append(1, np.full(255, 0.995)))


class Delays(NamedTuple):
    seen: Floats  # These shares of the records get a label in each bin up to the stream's age.
    tail: Floats  # These are expected in the next bins.

    def mean(self) -> float:
        shares = np.append(self.seen, self.tail)
        return min(_mean_delay(shares), MOST_GAIN * _mean_delay(self.seen))

    def seen_means(self, ages: Floats) -> Floats:
        """Returns the mean delay of the labels that come while the stream has each of these ages."""
        bins = len(self.seen)
        means: Floats = (self.seen * MIDDLES[:bins]).cumsum() / np.maximum(self.seen.cumsum(), 1e-12)
        places: Longs = np.clip(MIDDLES.searchsorted(ages), 1, bins) - 1
        return means[places]


def estimate_delays(counts: Longs, width: int, age: int) -> Delays:
    """`counts` has the labels by cohort and bin. A cohort is `width` records, and `age` is over 64."""
    bins = min(int(ENDS.searchsorted(age)), BINS)
    labels, middles, starts = counts[:, :bins], MIDDLES[:bins], width * np.arange(len(counts))[:, None]
    old_enough = np.clip(age - middles - starts, 0, width)
    shares = labels / np.maximum(old_enough, 1)
    at_risk = np.maximum(old_enough * (1 - shares.cumsum(axis=1) + shares), labels)
    times = starts + old_enough / 2 + middles
    waiting = np.cumprod(1 - (times * labels).sum(axis=0) / np.maximum((times * at_risk).sum(axis=0), 1))
    seen = abs(np.diff(waiting, prepend=1)).astype(np.float64)
    imagined = IMAGINED_LABELS / age
    return Delays(seen, _smoothness(seen, imagined) * _tail(seen, float(waiting[-1]), imagined))


def ramp(number: float, least: float, full: float) -> float:
    """It rises from 0 to 1 between the two."""
    return float(np.clip((number - least) / (full - least), 0, 1))


def _smoothness(seen: Floats, imagined: float) -> float:
    """It is 0 if the density of the last three bands has risen steeply or has a deep dip."""
    octaves = seen[-3 * BAND :].reshape(-1, OCTAVE).sum(axis=1) + imagined
    peaks = np.minimum(np.maximum.accumulate(octaves), np.maximum.accumulate(octaves[::-1])[::-1])
    breadth, dip = octaves[0] / octaves[-1], (octaves / peaks).min()
    return ramp(breadth, LEAST_BREADTH, FULL_BREADTH) * ramp(dip, LEAST_DIP, FULL_DIP)


def _tail(seen: Floats, waiting: float, imagined: float) -> Floats:
    """It goes on from the last two octaves, and bends as the last three bands do.

    It bends further if it would otherwise hold more records than wait.
    """
    first, second, third = seen[-3 * BAND :].reshape(3, BAND).sum(axis=1) + imagined
    bend = _fourth_root(_fourth_root(third * first / (second * second)))
    before, last = seen[-2 * OCTAVE :].reshape(2, OCTAVE).sum(axis=1)
    ratios = np.repeat(min(bend, LEAST_BEND) * _STEEPER[:, None], OCTAVE + TAIL, axis=1)
    ratios[:, 0] = min(math.sqrt((last + imagined) / (before + imagined)), 1)
    shapes = ratios.cumprod(axis=1).cumprod(axis=1)
    tails = last * shapes[:, OCTAVE:] / shapes[:, :OCTAVE].sum(axis=1, keepdims=True)
    return np.asarray(tails[min(np.count_nonzero(tails.sum(axis=1) > waiting), len(tails) - 1)])


def _mean_delay(shares: Floats) -> float:
    return float((shares * MIDDLES[: len(shares)]).sum() / shares.sum())


def _fourth_root(number: float) -> float:
    return math.sqrt(math.sqrt(number))

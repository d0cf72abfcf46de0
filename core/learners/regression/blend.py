"""The blend adds to the trees' mean score a share of each other model's difference from it.

The shares are the bounded least squares fit to recent labels. They are fitted to what the models said when
each record was predicted, so a correction that is out of date by the time that labels come gets little.
"""

from typing import NamedTuple

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Floats, array, integer, link, real, scratch
from awoe.core.learners.plus.refit.booster import ALL_INPUTS, OWN_FIELDS
from awoe.core.learners.regression.caching import CachingStage
from awoe.core.learners.regression.label_stats import LAST, MARGIN, RECENT
from awoe.core.learners.regression.linear import ALONE, FAST, MOST_SURPRISE, SLOW, LinearModels
from awoe.core.learners.regression.words import SCALE, WordCorrection


class Term(NamedTuple):
    name: str
    first: float = 0.0  # Its share starts here, and stays between the next two.
    least: float = 0.0
    most: float = 1.0
    follows_latest: bool = True  # It counts only as far as the latest labels are trusted.


TERMS = (
    Term("linear model"),
    Term("last label"),
    Term("group's last label"),
    Term("recent mean"),
    Term("lasting mean", follows_latest=False),
    Term("tilt", -0.2, -1.0, follows_latest=False),  # It moves weight to the trees on all inputs.
    Term("slow correction", 0.3, most=1.5, follows_latest=False),
    Term("fast correction", 0.1, most=1.5),
    Term("last error"),
    Term("offset", 0.0, -100.0, 100.0),  # It makes up for the lag behind a trend.
    Term("text", 0.3, most=1.5, follows_latest=False),
)
LINEAR, LAST_LABEL, GROUP_LABEL, RECENT_MEAN, LASTING_MEAN = ESTIMATES = range(5)
TILT, SLOW_FIX, FAST_FIX, LAST_ERROR, OFFSET, TEXT = range(len(ESTIMATES), len(TERMS))
_, FIRST, LEAST, MOST, FOLLOWS_LATEST = map(np.array, zip(*TERMS, strict=True))
BASE = COUNT = len(TERMS)  # The base is cached after the terms.
HORIZON, PENALTY = 3_000.0, 20.0
USUAL_NOISE, MOST_NOISE = 1.6, 400.0  # These are squares of usual errors. A normal error has the first.
MOST_ERROR = 10.0  # An error is capped at so many times the largest term, so that no label decides alone.
EFFORTS = [1.0, 0.5]  # The trees on all inputs have several times the columns.
FULL_WEIGHT, LEAST_EFFORT = 0.5, 0.4
FULL_GAIN = 0.25  # Among zeros, the terms fade where the trees give less than this share of the mean.


class NumberBlend(CachingStage):
    linear: LinearModels = link(LinearModels)
    text: WordCorrection = link(WordCorrection)
    labels: Count = integer("labels")
    shares: Floats = array(np.float64, COUNT, fill=FIRST, saved="shares")
    # It sums the terms' products with each other and, in the last column, with the base's error.
    products: Floats = array(np.float64, COUNT, COUNT + 1, saved="products")
    noise: float = real("noise")  # This is the mean square of the error that the shares leave.

    estimate: float = real(saved=False)
    terms: Floats = scratch(np.float64, COUNT + 1)
    scaled: Floats = scratch(np.float64, COUNT + 1)

    def __init__(self, linear: LinearModels, text: WordCorrection) -> None:
        super().__init__(linear.stats, COUNT + 1)
        self.linear, self.text = linear, text

    def restart(self) -> None:
        self.labels, self.noise, self.products[:], self.shares[:] = 0, 0.0, 0, FIRST

    def _tree_weights(self) -> list[float]:
        both, tilt = 1 - sum(self.shares[: len(ESTIMATES)].tolist()), float(self.shares[TILT])
        return [(both - tilt) / 2, (both + tilt) / 2]

    def weights(self) -> dict[str, float]:
        hidden = {TILT, OFFSET} if self.text.terms.texts else {TILT, OFFSET, TEXT}
        trees = dict(zip(("trees on the fields", "trees on all inputs"), self._tree_weights(), strict=True))
        return trees | {one.name: float(self.shares[at]) for at, one in enumerate(TERMS) if at not in hidden}

    def tree_efforts(self) -> list[float]:
        """Trees that have little weight are refitted less often, as are those of a small window."""
        earned = np.clip(np.divide(self._tree_weights(), FULL_WEIGHT), LEAST_EFFORT, 1)
        maturity = self.linear.refit.booster.maturity()
        return list(earned * maturity * EFFORTS * (1, self.linear.refit.trust * np.sqrt(maturity)))

    @inlined
    def _note_terms(self, base: float) -> None:
        stats, linear, refit, terms = self.stats, self.linear, self.linear.refit, self.terms
        terms[LINEAR], terms[LASTING_MEAN] = linear.scores[ALONE] - base, refit.lasting_mean() - base
        terms[LAST_LABEL], terms[RECENT_MEAN] = stats.means[LAST] - base, stats.means[RECENT] - base
        terms[GROUP_LABEL] = linear.groups.last_label() - base
        terms[TILT] = (refit.scores[ALL_INPUTS] - refit.scores[OWN_FIELDS]) / 2
        terms[SLOW_FIX], terms[FAST_FIX] = linear.scores[SLOW], linear.scores[FAST]
        terms[LAST_ERROR], terms[OFFSET], terms[TEXT] = linear.last_error, stats.unit, self.text.correction
        # Among zeros, a term's noise could only lift a score near 0, since an estimate keeps its sign.
        gain = min(linear.gain / FULL_GAIN, 1.0) if stats.rarity() > 1 else 1.0
        for at in range(COUNT):
            weight = gain * (refit.trust if FOLLOWS_LATEST[at] else 1)
            terms[at] = 0.0 if np.isnan(terms[at]) else terms[at] * weight
        terms[BASE] = stats.origin + base

    @kernel
    def predict(self) -> None:
        self.estimate = self.stats.centre
        if not self.stats.is_ready:
            return
        self._note_terms(self.linear.base)
        correction = 0.0
        for at in range(COUNT):
            correction += self.shares[at] * self.terms[at]
        self.estimate = self.stats.signed(self.terms[BASE] + correction)
        for at in range(0 if self.row.is_late else COUNT + 1):
            self.cached[at] = self.terms[at]

    @inlined
    def _note_products(self, error: float) -> None:
        """A label counts in usual errors, so that a time of large ones is soon forgotten.

        Its weight must not depend on its own size, or rare large labels among zeros would count too little.
        The usual error says nothing of their size, so there the labels' range takes its place.
        """
        scaled, stats, size = self.scaled, self.stats, MOST_SURPRISE * self.linear.earlier_error
        if stats.are_mostly_equal:
            size = max(size, (1 + MARGIN) * (stats.high - stats.low) / MOST_ERROR)
        for at in range(COUNT):
            scaled[at] = self.cached[at]
            size = max(size, abs(scaled[at]))
        scaled[COUNT] = min(max(error, -MOST_ERROR * size), MOST_ERROR * size)
        for at in range(COUNT + 1):
            scaled[at] *= MOST_SURPRISE / size
        left = scaled[COUNT]
        for at in range(COUNT):
            left -= self.shares[at] * scaled[at]
        kept = 1 - 1 / min(HORIZON * stats.rarity(), 50 + self.labels / 2)
        self.noise += (1 - kept) * (min(left * left, MOST_NOISE) - self.noise)
        for at in range(COUNT):
            for other in range(COUNT + 1):
                product = scaled[at] * scaled[other] + 1e-100  # Subnormal floats are slow.
                self.products[at, other] = kept * self.products[at, other] + product

    @kernel
    def learn(self) -> None:
        """Takes one sweep of coordinate descent."""
        stats, products, shares = self.stats, self.products, self.shares
        if np.isnan(self.cached[BASE]) or self.linear.earlier_error == 0 or self.linear.refit.is_outdated():
            return
        if stats.high == stats.low:  # Any other label has been clipped away, and only the trees know of it.
            return
        self.labels += 1
        self._note_products(stats.origin + stats.label - self.cached[BASE])
        penalty = PENALTY * max(self.noise / USUAL_NOISE, 1.0)  # Labels with a heavy tail tell less.
        for at in range(COUNT):
            slope = products[at, COUNT] + penalty * (FIRST[at] - shares[at])
            for other in range(COUNT):
                slope -= products[at, other] * shares[other]
            shares[at] = min(max(shares[at] + slope / (products[at, at] + penalty), LEAST[at]), MOST[at])

    @kernel
    def weigh_words(self) -> None:
        self.text.scores[0] = self.shares[TEXT] * SCALE * self.stats.unit
        self.text.linear.weigh_words(self.text.scores)

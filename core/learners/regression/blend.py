"""The blend adds to the trees' mean score a share of each other model's difference from it.

The shares are the bounded least squares fit to recent labels. They are fitted to what the models said when
each record was predicted, so a correction that is out of date by the time that labels come gets little.
"""

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import Floats, array, integer, link, real, scratch
from awoe.core.learners.plus.refit.booster import ALL_INPUTS, OWN_FIELDS
from awoe.core.learners.regression.caching import CachingStage
from awoe.core.learners.regression.label_stats import RECENT
from awoe.core.learners.regression.linear import ALONE, FAST, LEAST_ERROR, SLOW, LinearModels
from awoe.core.learners.regression.words import SCALE, WordCorrection

# Each term has a first share, a least and a greatest.
TERMS = {
    "trees on all inputs": (0.0, -1.0, 1.0),
    "linear model": (0.0, 0.0, 1.0),
    "slow correction": (0.3, 0.0, 1.5),
    "fast correction": (0.1, 0.0, 1.5),
    "recent mean": (0.0, 0.0, 1.0),
    "lasting mean": (0.0, 0.0, 1.0),
    "text": (0.3, 0.0, 1.5),
    "offset": (0.0, -100.0, 100.0),  # It makes up for the lag behind a trend.
}
BOUNDS = np.array([*TERMS.values()])
FOLLOWS_LATEST = np.array([name not in ("trees on all inputs", "lasting mean", "text") for name in TERMS])
TEXT = [*TERMS].index("text")
FIRST, LEAST, GREATEST = range(3)
BASE = COUNT = len(TERMS)  # The base is cached after the terms.
HORIZON, PENALTY = 3_000.0, 20.0
ERROR_HORIZON, MOST_ERRORS = 256, 20.0


class NumberBlend(CachingStage):
    linear: LinearModels = link(LinearModels)
    text: WordCorrection = link(WordCorrection)
    horizon: float = real(saved=False)
    penalty: float = real(saved=False)
    labels: Count = integer("labels")
    shares: Floats = array(np.float64, COUNT, fill=BOUNDS[:, FIRST], saved="shares")
    # It sums the terms' products with each other and, in the last column, with the base's error.
    products: Floats = array(np.float64, COUNT, COUNT + 1, saved="products")
    usual_error: float = real("usual_error")

    estimate: float = real(saved=False)
    scaled: Floats = scratch(np.float64, COUNT + 1)

    def __init__(self, linear: LinearModels, text: WordCorrection) -> None:
        super().__init__(linear.stats, COUNT + 1)
        self.linear, self.text, self.horizon, self.penalty = linear, text, HORIZON, PENALTY

    def restart(self) -> None:
        self.labels, self.products[:], self.shares[:] = 0, 0, BOUNDS[:, FIRST]

    def weights(self) -> dict[str, float]:
        shares = dict(zip(TERMS, self.shares.tolist(), strict=True))
        trees = 1 - shares["linear model"] - shares["recent mean"] - shares["lasting mean"]
        if not self.text.terms.texts:
            del shares["text"]
        tilt, _ = shares.pop("trees on all inputs"), shares.pop("offset")
        return {
            "trees on the fields": (trees - tilt) / 2,
            "trees on all inputs": (trees + tilt) / 2,
            **shares,
        }

    @kernel
    def predict(self) -> None:
        stats, terms, base, scores = self.stats, self.cached, self.linear.base, self.linear.scores
        self.estimate = stats.centre
        if self.row.is_late or not stats.is_ready:
            return
        tilt = (self.linear.refit.scores[ALL_INPUTS] - self.linear.refit.scores[OWN_FIELDS]) / 2
        terms[0], terms[1] = 0.0 if np.isnan(tilt) else tilt, scores[ALONE] - base
        terms[2], terms[3] = scores[SLOW], scores[FAST]
        terms[4], terms[5] = stats.means[RECENT] - base, self.linear.refit.lasting_mean() - base
        terms[TEXT], terms[7], terms[BASE] = self.text.correction, stats.unit, stats.origin + base
        for at in range(COUNT):
            terms[at] *= self.linear.refit.trust if FOLLOWS_LATEST[at] else 1.0
            base += self.shares[at] * terms[at]
        self.estimate = stats.origin + base if stats.has_negatives else max(stats.origin + base, 0.0)

    @inlined
    def _note_products(self, error: float) -> None:
        """A label counts in usual errors, so that a time of large ones is soon forgotten."""
        scaled, size = self.scaled, MOST_ERRORS * self.usual_error
        for at in range(COUNT + 1):
            scaled[at] = self.cached[at] if at < COUNT else error
            size = max(size, abs(scaled[at]))
        for at in range(COUNT + 1):
            scaled[at] *= MOST_ERRORS / size
        kept = 1 - 1 / min(self.horizon, 50 + self.labels / 2)
        for at in range(COUNT):
            for other in range(COUNT + 1):
                self.products[at, other] = (
                    kept * self.products[at, other] + scaled[at] * scaled[other] + 1e-100
                )

    @kernel
    def learn(self) -> None:
        """Takes one sweep of coordinate descent."""
        stats, products, shares = self.stats, self.products, self.shares
        if np.isnan(self.cached[BASE]) or stats.unit == 0:
            return
        self.labels += 1
        error = missed = stats.origin + stats.label - self.cached[BASE]
        for at in range(COUNT):
            missed -= shares[at] * self.cached[at]
        self.usual_error += (abs(missed) - self.usual_error) / min(self.labels, ERROR_HORIZON)
        self.usual_error = min(max(self.usual_error, LEAST_ERROR * stats.unit), MOST_ERRORS * stats.unit)
        self._note_products(error)
        for at in range(COUNT):
            slope = products[at, COUNT] + self.penalty * (BOUNDS[at, FIRST] - shares[at])
            for other in range(COUNT):
                slope -= products[at, other] * shares[other]
            share = shares[at] + slope / (products[at, at] + self.penalty)
            shares[at] = min(max(share, BOUNDS[at, LEAST]), BOUNDS[at, GREATEST])

    @kernel
    def weigh_words(self) -> None:
        self.text.scores[0] = self.shares[TEXT] * SCALE * self.stats.unit
        self.text.linear.weigh_words(self.text.scores)

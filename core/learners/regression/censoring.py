"""Scales the estimates up where a label grows with its delay, as a duration that is known at its end does.

The other stages learn from labels, so they know nothing of durations that are longer than the stream is old.
The mean delay of all records and the labels' regression on their delays give the mean that they should have.
The regression is within cohorts of consecutive records, so that a trend cannot pass for such a relation.
Where the fields already tell the slow records apart, the estimates of the others are right. So the estimates
are scaled only as far as the delays explain their errors.
"""

import numpy as np

from awoe.core.checks import Count, Counts, Flag, Positive
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.lanes import four, load, store
from awoe.core.compiled.maths import log_of
from awoe.core.compiled.state import Floats, Longs, Sizes, array, integer, link, real
from awoe.core.features.stage import Stage
from awoe.core.learners.regression.blend import NumberBlend
from awoe.core.learners.regression.label_stats import LabelStats
from awoe.core.learners.regression.life_table import BINS, BINS_PER_LOG, estimate_delays, ramp
from awoe.core.learners.regression.refit import NumberRefit

COHORTS = 16
# A cohort sums these over its labels. An error is that of today's model, before it is scaled.
LABELS, DELAY, LABEL, ERROR, DELAY_SQUARE, DELAY_LABEL, DELAY_ERROR, ERROR_SQUARE = range(8)
RECORDS, ESTIMATE, SIZED_ESTIMATE = range(8, SUMS := 11)  # It sums these over its records.
FIRST_REVIEW, LEAST_PERIOD, REVIEWS_PER_AGE = 128, 64, 32
MOST_TRUST = 0.95  # With more, the labels are a fair sample as they come.
LEAST_FIT, FULL_FIT = 0.5, 0.65  # The delays explain these shares of the errors' variance.
LAG = 0.75  # The estimates are about those that the labels gave when the stream had this share of its age.
FULL_SEEN = 0.5  # The shortfall counts in full once this share of the records is seen to get a label.
MOST_SHORTFALL, MOST_SIZE = 2.0, 2.0


class Censoring(Stage):
    stats: LabelStats = link(LabelStats)
    blend: NumberBlend = link(NumberBlend)
    refit: NumberRefit = link(NumberRefit)
    has_late_labels: Flag = integer("has_late_labels")
    # So many records came before the first late label. They have no cohort.
    earlier_records: Count = integer("earlier_records")
    width: Positive = integer("width")  # A cohort has so many records.
    counts: Counts[Longs] = array(np.int64, COHORTS, BINS, saved="counts")  # They count labels by delay.
    sums: Floats = array(np.float64, COHORTS, SUMS, saved="sums")
    review_at: Count = integer("review_at")
    shortfall: float = real("shortfall")  # An estimate lacks this share of itself, times its size.

    def __init__(self, blend: NumberBlend) -> None:
        super().__init__(blend.row)
        self.stats, self.blend, self.refit, self.width = blend.stats, blend, blend.linear.refit, 1
        self.stats.dependants.append(self._restart)

    def _restart(self) -> None:
        self.sums[:] = self.shortfall = 0

    def lengths(self, schema: Sizes) -> Sizes:
        return {}  # Only a part that declares its axes is asked to make room.

    def make_room(self, spare_bytes: int) -> Sizes:
        age = self.refit.inputs.records - self.earlier_records
        if age >= self.review_at and self.refit.trust < MOST_TRUST:
            self.review_at = age + max(age // REVIEWS_PER_AGE, LEAST_PERIOD)
            with np.errstate(all="ignore"):  # With no labels, or no spread in them, it is NaN.
                shortfall = self._estimate_shortfall(age) if age >= FIRST_REVIEW else 0.0
            self.shortfall = float(np.nan_to_num(shortfall))
        return {}

    def _estimate_shortfall(self, age: int) -> float:
        """Each cohort weighs as much as its time, so that a change is followed."""
        times = np.minimum(self.width * (np.arange(COHORTS) + 0.5), age)
        totals, delays = (times * self.sums.T).sum(axis=1), estimate_delays(self.counts, self.width, age)
        slope, fit = self._regression(times)
        intercept = self.stats.origin + (totals[LABEL] - slope * totals[DELAY]) / totals[LABELS]
        mean_label = intercept + slope * delays.mean()
        # The earlier estimates were lower than today's would be, since fewer long labels had been seen.
        seen = intercept + slope * delays.seen_means(LAG * np.append(times, age))
        mean_estimate = totals[ESTIMATE] * seen[-1] / (times * self.sums[:, RECORDS] * seen[:-1]).sum()
        mean_size = totals[SIZED_ESTIMATE] / totals[ESTIMATE]
        shortfall = np.clip((mean_label / mean_estimate - 1) / mean_size, 0, MOST_SHORTFALL)
        return float(shortfall * ramp(fit, LEAST_FIT, FULL_FIT) * ramp(delays.seen.sum(), 0, FULL_SEEN))

    def _regression(self, weights: Floats) -> tuple[float, float]:
        """Returns the labels' slope on the delays, and the share of the errors' variance that delays explain.

        That share is 0 unless later labels lie further from 0, and further than they were predicted to.
        """
        sums, sign = self.sums.T, (self.stats.low >= 0) - (self.stats.high <= 0)
        firsts, seconds = sums[[DELAY, DELAY, DELAY, ERROR]], sums[[DELAY, LABEL, ERROR, ERROR]]
        within = sums[DELAY_SQUARE:RECORDS] - firsts * seconds / np.maximum(sums[LABELS], 1)
        of_delays, with_labels, with_errors, of_errors = (weights * within).sum(axis=1)
        fit = with_errors * with_errors / (of_delays * of_errors)
        return with_labels / of_delays, fit * (sign * with_labels > 0 and sign * with_errors > 0)

    @inlined
    def _size(self) -> float:
        """The longer a record is expected to take, the greater the share of it that has not been seen."""
        mean = self.stats.origin + self.refit.lasting_mean()
        return min(abs(self.blend.estimate / mean), MOST_SIZE) if mean != 0 else 1.0

    @inlined
    def factor(self) -> float:
        return 1 + self.shortfall * self._size() * max(1 - self.refit.trust / MOST_TRUST, 0.0)

    @inlined
    def _age(self) -> int:
        return self.refit.inputs.records - self.earlier_records

    @inlined
    def _cohort_of(self, number: float) -> int:
        return int(min(max(number / self.width, 0), COHORTS - 1))

    @kernel
    def has_room(self) -> bool:
        return not (self._age() >= self.review_at and self.refit.trust < MOST_TRUST)

    @kernel
    def _join_cohorts(self) -> None:
        self.width *= 2
        for cohort in range(1, COHORTS):
            for at in range(BINS):
                self.counts[cohort // 2, at] += self.counts[cohort, at]
                self.counts[cohort, at] = 0
            for at in range(SUMS):
                self.sums[cohort // 2, at] += self.sums[cohort, at]
                self.sums[cohort, at] = 0

    @kernel
    def arrive(self) -> None:
        while self._age() > COHORTS * self.width:
            self._join_cohorts()
        if self.row.is_predicted and self.has_late_labels:
            cohort = self._cohort_of(self._age() - 1)
            self.sums[cohort, RECORDS] += 1
            self.sums[cohort, ESTIMATE] += self.blend.estimate
            self.sums[cohort, SIZED_ESTIMATE] += self.blend.estimate * self._size()

    @kernel
    def learn(self) -> None:
        sums, delay, label = self.sums, self.refit.delay, self.stats.label
        self.has_late_labels |= self.row.is_late
        if not self.has_late_labels:
            self.earlier_records = self.refit.inputs.records
        elif self.stats.is_ready and 1 <= delay <= self._age():
            cohort = self._cohort_of(self._age() - delay)
            self.counts[cohort, min(int(log_of(delay) * BINS_PER_LOG + 1e-9), BINS - 1)] += 1
            error = self.stats.origin + label - self.blend.estimate
            products = four(delay * delay, delay * label, delay * error, error * error)
            store(load(sums, cohort, LABELS) + four(1, delay, label, error), sums, cohort, LABELS)
            store(load(sums, cohort, DELAY_SQUARE) + products, sums, cohort, DELAY_SQUARE)

"""DDM (Gama et al., 2004) and EDDM (Baena-García et al., 2006) compare the present with their best moment."""

import math

from awoe.core.checks import Count
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import State, integer, real

WARM_UP = 30  # DDM counts this in records, and EDDM in errors.
DDM_DEVIATIONS = 3.0
EDDM_SHARE = 0.9


class ControlChart(State):
    records: Count = integer("records")
    errors: Count = integer("errors")
    best_records: Count = integer("best_records")
    best_errors: Count = integer("best_errors")
    best_mean: float = real("best_mean")
    best_deviation: float = real("best_deviation")
    last_error_at: Count = integer("last_error_at")
    gap_squares: float = real("gap_squares")

    @kernel
    def clear(self) -> None:
        self.records = self.errors = self.best_records = self.best_errors = self.last_error_at = 0
        self.best_mean = self.best_deviation = self.gap_squares = 0.0

    @inlined
    def _mark_best(self, mean: float, deviation: float) -> None:
        self.best_records, self.best_errors = self.records, self.errors
        self.best_mean, self.best_deviation = mean, deviation

    @kernel
    def add_ddm(self, error: int) -> bool:
        """Returns whether the error rate is three deviations above its least."""
        self.records += 1
        self.errors += error
        if self.records <= WARM_UP:
            return False
        rate = self.errors / self.records
        deviation = math.sqrt(rate * (1 - rate) / self.records)
        if self.best_records == 0 or rate + deviation <= self.best_mean + self.best_deviation:
            self._mark_best(rate, deviation)
        return rate + deviation > self.best_mean + DDM_DEVIATIONS * self.best_deviation

    @kernel
    def add_eddm(self, error: int) -> bool:
        """Returns whether the gap between errors, plus two deviations, is under 90% of its greatest."""
        self.records += 1
        if not error:
            return False
        gap, earlier_mean = self.records - self.last_error_at, self.last_error_at / max(self.errors, 1)
        self.errors += 1
        self.last_error_at = self.records
        mean = self.records / self.errors
        self.gap_squares += (gap - earlier_mean) * (gap - mean)
        if self.records <= WARM_UP:
            return False
        deviation = math.sqrt(max(self.gap_squares, 0.0) / max(self.errors - 1, 1))
        best = self.best_mean + 2 * self.best_deviation
        if mean + 2 * deviation > best:
            self._mark_best(mean, deviation)
        return self.errors > WARM_UP and mean + 2 * deviation < EDDM_SHARE * best

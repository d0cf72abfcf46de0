"""Puts all detectors behind one type, so that a learner is compiled once for them all."""

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import entry, inlined, kernel
from awoe.core.compiled.state import Longs, State, integer, part, real
from awoe.core.config.settings import DETECTORS, Settings
from awoe.core.detectors.adwin import shrink_by_adwin
from awoe.core.detectors.control_charts import ControlChart
from awoe.core.detectors.entropy import INTERVAL, search_as_printed, search_by_entropy
from awoe.core.detectors.windows import Windows

ENTROPY, ENTROPY_PAPER, ADWIN, DDM, EDDM = map(
    DETECTORS.index, ("entropy", "entropy-paper", "adwin", "ddm", "eddm")
)


class Detector(State):
    kind: int = integer(saved=False)
    confidence: float = real(saved=False)
    buffer_size: int = integer(saved=False)
    windows: Windows = part(Windows, "windows")
    chart: ControlChart = part(ControlChart, "chart")

    # The two sides of the last change.
    records_before: int = integer(saved=False)
    errors_before: int = integer(saved=False)
    records_after: int = integer(saved=False)
    errors_after: int = integer(saved=False)

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.kind = DETECTORS.index(settings.detector)
        self.confidence, self.buffer_size = settings.drift_confidence, settings.buffer_size
        self.windows, self.chart = Windows(windows=1), ControlChart()

    @kernel
    def add(self, error: int) -> bool:
        """Returns whether this record raises an alarm."""
        if self.kind in (DDM, EDDM):
            return self._add_to_chart(error)
        self.windows.add(0, error)
        is_alarm = self.windows.is_due(0, INTERVAL) and self._search()
        # Line 10 of Algorithm 2 empties the window whenever a tree is promoted.
        if self.kind == ENTROPY_PAPER and (is_alarm or self.windows.totals[0]["added"] >= self.buffer_size):
            self.windows.clear(0)
        return is_alarm

    @inlined
    def _describe(self, records: int, errors: int, records_after: int, errors_after: int) -> None:
        self.records_before, self.errors_before = records - records_after, errors - errors_after
        self.records_after, self.errors_after = records_after, errors_after

    @kernel
    def _search(self) -> bool:
        windows, totals = self.windows, self.windows.totals[0]
        records, errors = totals["records"], totals["errors"]
        if self.kind == ADWIN:
            has_risen = shrink_by_adwin(windows, 0, self.confidence)
            self._describe(records, errors, totals["records"], totals["errors"])
            return has_risen
        if self.kind == ENTROPY:
            cut = search_by_entropy(windows, self.confidence)
        else:
            cut = search_as_printed(windows, self.confidence)
        if cut >= 0:
            older, older_errors = int(windows.older_records[cut]), int(windows.older_errors[cut])
            self._describe(records, errors, records - older, errors - older_errors)
        return cut >= 0

    @kernel
    def _add_to_chart(self, error: int) -> bool:
        chart = self.chart
        is_alarm = chart.add_ddm(error) if self.kind == DDM else chart.add_eddm(error)
        if is_alarm:
            records, errors = chart.records, chart.errors
            self._describe(records, errors, records - chart.best_records, errors - chart.best_errors)
            chart.clear()
        return is_alarm


@entry
def _mark_alarms(detector: Detector, marks: NDArray[np.uint8]) -> None:
    for at in range(len(marks)):
        marks[at] = detector.add(marks[at] != 0)


def find_alarms(name: str, confidence: float, errors: NDArray[np.uint8]) -> Longs:
    """Returns the positions, from 0, at which a new detector raises alarms on these ones and zeros."""
    marks = np.array(errors, np.uint8)
    _mark_alarms(Detector(Settings(detector=name, drift_confidence=confidence)), marks)
    return np.flatnonzero(marks)

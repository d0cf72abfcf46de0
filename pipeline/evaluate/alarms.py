"""This module keeps a run's alarms, both as the drift topic's messages and as lines for people."""

from collections.abc import Iterator
from typing import NamedTuple

from awoe.core.monitors.incidents import FIRING, Finding
from awoe.core.records.batch import Rows
from awoe.core.stream.outcome import Drift, Outcome
from awoe.pipeline.terminal import printable

MOST_INCIDENTS_LISTED = 20


class AlarmSpan(NamedTuple):
    model: str
    finding: Finding
    records: list[int]  # The model had seen so many when the alarm fired and, if it did, when it resolved.
    labels: list[int]  # The run had scored so many at the same moments.
    numbers: list[int]  # The run had taken so many records then.


class AlarmLog:
    def __init__(self, detector: str, is_keyed: bool) -> None:
        self._detector, self.is_keyed = detector, is_keyed
        self.messages: list[dict[str, object]] = []
        self.incidents: list[AlarmSpan] = []
        self._open: dict[tuple[object, ...], AlarmSpan] = {}

    def add(self, outcome: Outcome, times: Rows | None, numbers: Rows, labels_before: int) -> None:
        """`numbers` has the count of records at each position."""
        for alarm in outcome.alarms:
            time = None if times is None or times[alarm.position] < 0 else int(times[alarm.position])
            if isinstance(alarm, Drift):
                self.messages.append(alarm.fields(self._detector) | {"timestamp": time})
                continue
            self.messages.append(alarm.fields() | {"timestamp": time})
            found = alarm.finding
            key = alarm.model, found.kind, found.subject, found.problem
            if alarm.state == FIRING:
                self._open[key] = AlarmSpan(alarm.model, found, [], [], [])
                self.incidents.append(self._open[key])
            self._open[key].records.append(alarm.records_seen)
            self._open[key].labels.append(labels_before + alarm.scored)
            self._open[key].numbers.append(max(int(numbers[alarm.position]), 1))

    def lines(self, learner: str) -> Iterator[str]:
        for model, found, (start, *end), *_ in self.incidents[:MOST_INCIDENTS_LISTED]:
            who = f"{learner} ({model})" if self.is_keyed else learner
            span = f"at records {start:,} to {end[0]:,}" if end else f"from record {start:,} on"
            yield printable(f"{who}: {found.kind} alarm {span}: {found.text}")
        if (more := len(self.incidents) - MOST_INCIDENTS_LISTED) > 0:
            yield f"{learner}: {more:,} more, which --json lists"

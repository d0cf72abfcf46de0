"""Works out the demo's table from the messages of the output topics alone."""

import time
from dataclasses import dataclass, field

import msgspec
from rich.box import SIMPLE_HEAD
from rich.console import Group
from rich.table import Table
from rich.text import Text

from awoe.core.monitors.incidents import KINDS
from awoe.core.records.values import Label

BARS = "▁▂▃▄▅▆▇█"
TREND_BARS = 20
ALARMS_PER_STREAM = 3
LEGEND = "No-change repeats the previous label. A red bar holds a drift alarm."


class Source(msgspec.Struct):
    topic: str


class Prediction(msgspec.Struct):
    prediction: Label | None
    label: Label
    source: Source


class DriftMessage(msgspec.Struct):
    labels_seen: int
    error_before: float
    error_after: float
    source: Source


@dataclass
class Tally:
    """Counts one stream's outputs so far."""

    name: str
    expected: int
    records: int = 0
    unchanged: int = 0
    previous_label: Label | None = None
    correct_by_bar: list[int] = field(default_factory=lambda: [0] * TREND_BARS)
    records_by_bar: list[int] = field(default_factory=lambda: [0] * TREND_BARS)
    alarms: dict[int, DriftMessage] = field(default_factory=dict)
    seconds: float = 0

    def add(self, output: Prediction) -> None:
        bar = self.records * TREND_BARS // self.expected
        self.correct_by_bar[bar] += output.prediction == output.label
        self.records_by_bar[bar] += 1
        self.unchanged += output.label == self.previous_label
        self.previous_label = output.label
        self.records += 1

    def trend(self) -> Text:
        """Draws the accuracy along the stream, scaled to its range. A bar is red where an alarm fired."""
        bars = enumerate(zip(self.correct_by_bar, self.records_by_bar, strict=True))
        accuracies = {bar: correct / records for bar, (correct, records) in bars if records}
        lowest, highest = min(accuracies.values()), max(accuracies.values())
        alarmed = {(seen - 1) * TREND_BARS // self.expected for seen in self.alarms}
        trend = Text()
        for bar, accuracy in accuracies.items():
            height = round((len(BARS) - 1) * (accuracy - lowest) / (highest - lowest or 1))
            trend.append(BARS[height], "red" if bar in alarmed else "green")
        return trend

    def cells(self) -> list[str | Text]:
        if not self.records:
            return [self.name, "0"]
        return [
            self.name,
            f"{self.records:,}",
            Text(f"{sum(self.correct_by_bar) / self.records:.1%}", "bold"),
            f"{self.unchanged / self.records:.1%}",
            str(len(self.alarms)),
            f"{self.records / self.seconds:,.0f}" if self.seconds else "",
            self.trend(),
        ]


class Board:
    def __init__(self, tallies: dict[str, Tally]) -> None:
        """`tallies` is by input topic."""
        self.tallies = tallies
        self._began = 0.0
        self._decode_prediction = msgspec.json.Decoder(Prediction).decode

    def add_predictions(self, values: list[bytes]) -> None:
        if not values:
            return
        now = time.monotonic()
        self._began = self._began or now  # The worker's start is no part of its rate.
        for value in values:
            output = self._decode_prediction(value)
            tally = self.tallies[output.source.topic]
            tally.add(output)
            tally.seconds = now - self._began

    def add_alarm(self, value: bytes) -> None:
        """An alarm that is read twice counts once. Only those of the detector are shown."""
        if (fields := msgspec.json.decode(value)).get("kind") in KINDS:
            return
        alarm = msgspec.convert(fields, DriftMessage)
        self.tallies[alarm.source.topic].alarms[alarm.labels_seen] = alarm

    @property
    def is_complete(self) -> bool:
        return all(tally.records == tally.expected for tally in self.tallies.values())

    def __rich__(self) -> Group:
        table = Table("Stream", box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading in ("Records", "Accuracy", "No-change", "Alarms", "Records/s"):
            table.add_column(heading, justify="right")
        table.add_column("Accuracy over time", min_width=TREND_BARS)
        for tally in self.tallies.values():
            table.add_row(*tally.cells())
        return Group(table, "", *self._latest_alarms(), Text(LEGEND, "dim"))

    def _latest_alarms(self) -> list[Text]:
        return [
            Text.assemble(
                ("drift ", "red"),
                f"in {tally.name} at record {alarm.labels_seen:,}: "
                f"error rose from {alarm.error_before:.1%} to {alarm.error_after:.1%}",
            )
            for tally in self.tallies.values()
            for alarm in list(tally.alarms.values())[-ALARMS_PER_STREAM:]
        ]

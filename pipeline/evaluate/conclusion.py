"""A backtest's conclusion is its verdict and its warnings, for the terminal and the report alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from awoe.pipeline.evaluate.backtest import MOST_JUDGED, Backtest
from awoe.pipeline.evaluate.contest import Contest, contest_of
from awoe.pipeline.terminal import printable

MOST_PRINTED = 10
_COLOURS = {"better": "green", "worse": "red", "doubted": "yellow"}
_OPENINGS = ("the", "column", "each", "in", "more", "a", "no", "new")


class Conclusion(NamedTuple):
    contest: Contest | None  # There is none if the run was too long for its records to be kept.
    late: tuple[str, Contest] | None  # This is a delay, and the contest with labels that come so late.
    doubts: list[str]  # These warnings say that the scores may be too good.
    warnings: list[str]  # These are all the others.

    @property
    def outcome(self) -> str:
        outcome = self.contest.verdict.outcome if self.contest else "unknown"
        return "doubted" if outcome == "better" and self.doubts else outcome

    @property
    def headline(self) -> str:
        if not self.contest:
            return f"A verdict on more than {MOST_JUDGED:,} records needs --report"
        return self.contest.headline + ", but the test may flatter it" * (self.outcome == "doubted")


def conclusion_of(backtest: Backtest, logged: Sequence[str]) -> Conclusion:
    contest, cost = contest_of(backtest) if backtest.records else None, backtest.delay_costs[0]
    return Conclusion(
        contest,
        (cost.delay, contest.with_records(cost.records)) if contest and cost else None,
        [*backtest.suspects.values(), *filter(None, [backtest.at_once])],
        [*filter(None, [backtest.plan.label_guess]), *dict.fromkeys(logged)],
    )


def closing_lines(conclusion: Conclusion) -> Iterator[RenderableType]:
    """These come after the tables, so that they are what stays on the screen."""
    yield Text(f"{conclusion.headline}.", f"bold {_COLOURS.get(conclusion.outcome, '')}")
    if contest := conclusion.contest:
        if contest.verdict.outcome != "unknown":
            yield contest.figures
        yield Text(printable(contest.rival), "dim")
    if conclusion.late:
        yield f"The verdict with labels {conclusion.late[0]} late is: {conclusion.late[1].headline}."
    if warnings := conclusion.doubts + conclusion.warnings:
        yield Text("\nWarnings", "bold yellow")
        bullets = Table.grid(Column(), Column(overflow="fold"), padding=(0, 1))
        for warning in warnings[:MOST_PRINTED]:
            bullets.add_row("-", printable(as_sentence(warning)))
        if len(warnings) > MOST_PRINTED:
            bullets.add_row("-", f"The log above the tables has {len(warnings) - MOST_PRINTED:,} more.")
        yield bullets


def as_sentence(line: str) -> str:
    """Logs begin in lower case and have no final point. One that begins with a name keeps its spelling."""
    start = line[0].upper() if line.partition(" ")[0] in _OPENINGS else line[0]
    return start + line[1:] + "." * (line[-1] not in ".?")

"""A panel is a chart with the sentence that explains it, and sometimes a table. Each task has its own."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.state import Floats
from awoe.core.config.options import COVERAGE
from awoe.core.records.batch import Rows
from awoe.pipeline.evaluate.contest import Contest
from awoe.pipeline.evaluate.evaluation import Result
from awoe.pipeline.evaluate.measures import ACCURACY, MAE, RMSE, shown
from awoe.pipeline.evaluate.report.charts import Chart, ChartLine, Unit
from awoe.pipeline.evaluate.report.curves import Review, calibration

BUDGETS = np.array([0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5])
_REVIEWED: tuple[str, Unit] = ("Share of records reviewed", "share")


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


class Panel(NamedTuple):
    title: str
    text: str
    chart: Chart
    table: Table | None = None


def over_time(contest: Contest, late: tuple[str, Contest] | None, result: Result) -> Panel:
    measure, verdict, places = contest.measure, contest.verdict, _places(contest)
    lines = [
        ChartLine("ours", contest.ours, _middles(contest), verdict.ours_by_block),
        ChartLine("theirs", contest.theirs, _middles(contest), verdict.theirs_by_block),
    ]
    if late:
        delay, rerun = late
        name = f"{contest.ours}, labels {delay} late"
        lines.append(ChartLine("late", name, _middles(rerun), rerun.verdict.ours_by_block))
    first, last = verdict.rows[[0, -1]]
    spans = [(one.numbers[0] - 1, (*one.numbers, len(places))[1] - 1) for one in result.alarms.incidents]
    bands = [(places[max(start, first)], places[end]) for start, end in spans if end > first and start < last]
    leads = measure.sign * (verdict.ours_by_block - verdict.theirs_by_block)
    text = (
        f"{contest.ours} was ahead in {np.sum(leads > 0)} of {np.sum(~np.isnan(leads))} consecutive blocks of"
        f" records. {'Higher' if measure.sign > 0 else 'Lower'} is better."
    )
    y: tuple[str, Unit] = (
        measure.name[0].upper() + measure.name[1:],
        "share" if measure is ACCURACY else "number",
    )
    return Panel("Scores over time", text, Chart(lines, _time_axis(contest), y, bands))


def task_panels(contest: Contest, result: Result, coverage: float | None) -> Iterator[Panel]:
    records, rows = contest.records, contest.verdict.rows
    labels, outputs = records.labels[rows], records.outputs[rows]
    if result.ranking:
        rare = result.classes[result.ranking.positive]
        rival = None if contest.is_guessing else contest.rival_outputs[rows]
        yield _recall(contest, labels, outputs, rival, rare)
        text = f"Among the records that were given a probability of {rare!r}, this share turned out so."
        is_probability = rival is not None and rival.min() >= 0 and rival.max() <= 1
        yield _calibration(contest, text, labels, outputs, rival if is_probability else None)
    elif contest.measure is ACCURACY:
        is_wrong, confidences = 1.0 * (labels != outputs), records.confidences[rows]
        text = "If people check the least confident predictions, they catch this share of the mistakes."
        yield _doubts(contest, text, -confidences, is_wrong)
        text = "Among the predictions that were given a probability, this share was right."
        yield _calibration(contest, text, 1 - is_wrong, confidences, None)
    elif (has_interval := ~np.isnan(records.lows[rows])).any():
        widths = (records.highs - records.lows)[rows][has_interval]
        text = "If people check the records with the widest intervals, they meet this share of all the error."
        yield _doubts(contest, text, widths, abs(labels - outputs)[has_interval])
        yield _coverage(contest, has_interval, coverage or COVERAGE)


def _recall(contest: Contest, labels: Floats, scores: Floats, rival: Floats | None, rare: str) -> Panel:
    largest = min(max(2 * labels.mean(), 0.1), BUDGETS[-1])
    budgets = BUDGETS[: np.searchsorted(BUDGETS, largest) + 1][-6:]
    review, along = Review.of(scores, labels), np.linspace(0, budgets[-1], 200)
    other = Review.of(np.zeros(len(labels)) if rival is None else rival, labels)
    recalls = review.caught_at(budgets)
    table = _table(
        {
            "Reviewed": [f"{100 * one:g}%" for one in budgets],
            "Threshold": [f"{one:.3g}" for one in review.priority_at(budgets)],
            "Precision": _shares(recalls * labels.mean() / budgets),
            "Recall": _shares(recalls),
        }
        | ({} if rival is None else {f"Recall of {contest.theirs}": _shares(other.caught_at(budgets))})
    )
    lines = [
        ChartLine("ours", contest.ours, along, review.caught_at(along)),
        ChartLine("theirs", contest.theirs, along, other.caught_at(along)),
    ]
    text = (
        f"{labels.mean():.1%} of the records are {rare!r}."
        " If people check those with the highest scores, they catch this share of them."
    )
    return Panel(
        "Recall at a review budget", text, Chart(lines, _REVIEWED, ("Recall", "share"), (), False), table
    )


def _doubts(contest: Contest, text: str, doubts: Floats, errors: Floats) -> Panel:
    budgets, along, review = BUDGETS[2:], np.linspace(0, BUDGETS[-1], 200), Review.of(doubts, errors)
    caught = review.caught_at(budgets)
    rest = errors.mean() * np.nan_to_num(1 - caught) / (1 - budgets)
    if contest.measure in (MAE, RMSE):
        name, others = "Error met", {"Mean error of the rest": list(map(MAE.shown, rest))}
    else:
        name, others = "Mistakes caught", {"Accuracy of the rest": _shares(1 - rest)}
    table = _table({"Reviewed": [f"{one:.0%}" for one in budgets], name: _shares(caught), **others})
    lines = [
        ChartLine("ours", contest.ours, along, review.caught_at(along)),
        ChartLine("ideal", "at random", along, along),
    ]
    return Panel(
        "What a review would catch", text, Chart(lines, _REVIEWED, (name, "share"), (), False), table
    )


def _calibration(
    contest: Contest, text: str, outcomes: Floats, stated: Floats, rival: Floats | None
) -> Panel:
    said, happened = calibration(stated, outcomes)
    lines = [ChartLine("ours", contest.ours, said, happened)]
    if rival is not None:
        lines.append(ChartLine("theirs", contest.theirs, *calibration(rival, outcomes)))
    ends = np.array([0, max(max(line.x.max(), line.y.max()) for line in lines)])
    lines.append(ChartLine("ideal", "ideal", ends, ends))
    chart = Chart(lines, ("Probability given", "share"), ("Share that came true", "share"))
    some = np.unique(np.linspace(0, len(said) - 1, 6).round().astype(np.intp))
    columns = {"Probability given": _shares(said[some]), "Came true": _shares(happened[some])}
    return Panel("Calibration", text, chart, _table(columns))


def _coverage(contest: Contest, has_interval: NDArray[np.bool_], promised: float) -> Panel:
    records, rows, blocks = contest.records, contest.verdict.rows, contest.verdict.blocks
    labels, lows, highs = records.labels[rows], records.lows[rows], records.highs[rows]
    counts, middles = np.bincount(blocks, has_interval), _middles(contest)
    held = np.bincount(blocks, (lows <= labels) & (labels <= highs))
    lines = [
        ChartLine("ours", contest.ours, middles, held / np.where(counts, counts, np.nan)),
        ChartLine("ideal", "promised", middles[[0, -1]], np.full(2, promised)),
    ]
    text = f"Each interval should hold its label {100 * promised:g}% of the time."
    sides = {
        "Within its interval": held.sum(),
        "Below it": np.sum(labels < lows),
        "Above it": np.sum(labels > highs),
    }
    table = _table(
        {"The label lay": list(sides), "Share": _shares(np.array([*sides.values()]) / counts.sum())}
    )
    return Panel(
        "Coverage", text, Chart(lines, _time_axis(contest), ("Labels within the interval", "share")), table
    )


def _places(contest: Contest) -> NDArray[Any]:
    """Returns each record's time, or else its number."""
    times = contest.records.times
    return np.arange(1, len(contest.records.labels) + 1) if times is None else times.astype("datetime64[ms]")


def _middles(contest: Contest) -> NDArray[Any]:
    counts = np.bincount(contest.verdict.blocks)
    rows: Rows = contest.verdict.rows[np.cumsum(counts) - (counts + 1) // 2]
    return _places(contest)[rows]


def _time_axis(contest: Contest) -> tuple[str, Unit]:
    return ("Record", "number") if contest.records.times is None else ("", "time")


def _shares(shares: Floats) -> list[str]:
    return [shown(share, ".1%") for share in shares]


def _table(columns: dict[str, list[str]]) -> Table:
    return Table(list(columns), list(zip(*columns.values(), strict=True)))

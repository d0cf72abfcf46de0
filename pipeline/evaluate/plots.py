"""This module draws the accuracy or the absolute error over time."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from awoe.core.errors import UserError
from awoe.pipeline.evaluate.alarms import MOST_INCIDENTS_LISTED
from awoe.pipeline.evaluate.evaluation import Result
from awoe.pipeline.terminal import printable

ALARM_ROW = 0.022  # This is a share of the plot's height.


def plot_accuracy(path: Path, title: str, results: Sequence[Result]) -> None:
    """Each learner's error alarms are a row of ticks under the curves, and its incidents are bands."""
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    for row, result in enumerate(results):
        ends, accuracy = result.curve.points()
        width, layer = (1.8, 3) if row == 0 else (1, 2)
        style = ".-" if len(ends) < 10 else "-"
        axes.plot(ends, accuracy, style, label=result.learner, linewidth=width, zorder=layer)
        heights = [ALARM_ROW * (row + 1)] * len(result.drifts)
        axes.plot(result.drifts, heights, "|", color=f"C{row}", transform=axes.get_xaxis_transform())
    numbers = results[0].numbers
    score = (
        f"{numbers.no_change_sums.scores().mae:,.4g}"
        if numbers
        else f"{results[0].scores.no_change_accuracy:.1%}"
    )
    baseline, measure = f"no change ({score})", "mean absolute error" if numbers else "accuracy"
    ends, accuracy = results[0].no_change_curve.points()
    least, most = axes.get_ylim()  # A baseline far below would flatten the curves, so it may fall outside.
    axes.plot(ends, accuracy, ":", color="black", linewidth=1, label=baseline)
    axes.plot([], [], "|", color="black", label="error alarms")
    _shade_incidents(axes, results, int(ends[-1]))
    most = most if numbers else min(max(most, accuracy.max()) + 0.002, 1.005)
    axes.set_ylim(least - (most - least) * ALARM_ROW * (len(results) + 1), most)
    axes.set_title(printable(title), parse_math=False)
    axes.set(xlabel="labelled records", ylabel=f"{measure} in each {ends[0]:,} records")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if not numbers:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", frameon=False)
    save_figure(figure, path)


def _shade_incidents(axes: Axes, results: Sequence[Result], end: int) -> None:
    names = defaultdict[int, list[str]](list)  # Learners share their input alarms, which start together.
    for row, result in enumerate(results):
        for _, found, _, labels, _ in result.alarms.incidents[:MOST_INCIDENTS_LISTED]:
            subject = found.subject or found.kind
            name = f"{subject}: {found.problem}" if found.problem else f"{found.kind} ({result.learner})"
            if name not in names[labels[0]]:
                names[labels[0]].append(name)
                colour = "red" if found.problem else f"C{row}"
                axes.axvspan(labels[0], (*labels, end)[1], color=colour, alpha=0.15)
    place = axes.get_xaxis_transform()
    for start, named in names.items():
        text = shorten(printable(", ".join(named)), 70)
        axes.text(
            start, 0.98, text, transform=place, rotation=90, ha="right", va="top", size=7, parse_math=False
        )


def save_figure(figure: Figure, path: Path) -> None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The font may lack the letters of a file's name.
            figure.savefig(path, dpi=100)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None

"""This module fills the report's template. Jinja escapes every text that goes into it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from awoe.core.errors import UserError
from awoe.core.records.times import iso_texts
from awoe.pipeline import __version__
from awoe.pipeline.evaluate.backtest import Backtest
from awoe.pipeline.evaluate.conclusion import Conclusion, as_sentence
from awoe.pipeline.evaluate.contest import Contest
from awoe.pipeline.evaluate.features import MOST_LISTED
from awoe.pipeline.evaluate.measures import shown
from awoe.pipeline.evaluate.report.charts import WIDE
from awoe.pipeline.evaluate.report.panels import Table, over_time, task_panels
from awoe.pipeline.evaluate.summary import MOST_CLASSES, all_fields
from awoe.pipeline.terminal import printable

MOST_INCIDENTS = 50
_SCORES = (
    ("ROC AUC", "roc_auc", ".3f"),
    ("Average precision", "average_precision", ".3f"),
    ("Accuracy", "accuracy", ".1%"),
    ("Balanced accuracy", "balanced_accuracy", ".1%"),
    ("Log loss", "log_loss", ".3f"),
    ("Calibration error", "calibration_error", ".3f"),
    ("Mean absolute error", "mae", "amount"),
    ("Root mean squared error", "rmse", "amount"),
    ("R²", "r2", ".3f"),
    ("Coverage of the intervals", "coverage", ".1%"),
    ("Mean width of the intervals", "interval_width", "amount"),
)


class Setting(NamedTuple):
    """This is what the page tells of the command that ran the backtest."""

    worker_command: Sequence[str]  # It has a line for each option.
    is_saved: bool
    coverage: float | None


def write_report(path: Path, backtest: Backtest, conclusion: Conclusion, setting: Setting) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["sentence"] = _sentence
    page = environment.get_template("page.html").render(_contents(backtest, conclusion, setting))
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def _contents(backtest: Backtest, conclusion: Conclusion, setting: Setting) -> dict[str, Any]:
    result, contest = backtest.results[0], conclusion.contest
    assert contest
    has_charts, times = contest.verdict.outcome != "unknown", contest.records.times
    return {
        "version": __version__,
        "backtest": backtest,
        "setting": setting,
        "result": result,
        "span": None if times is None else [_moment(time) for time in iso_texts(times[[0, -1]])],
        "conclusion": conclusion,
        "interval": _interval(contest) if has_charts else None,
        "over_time": has_charts and over_time(contest, conclusion.late, result),
        "panels": list(task_panels(contest, result, setting.coverage)) if has_charts else [],
        "wide": WIDE,
        "scores": _scores(backtest),
        "classes": None if result.numbers else _classes(backtest),
        "features": backtest.features[0][:MOST_LISTED],
        "incidents": list(_incidents(backtest)),
    }


def _interval(contest: Contest) -> dict[str, float]:
    """Places zero, the lead and its interval's ends on a bar, in percent of its width."""
    lead, margin = contest.verdict.lead, contest.verdict.margin
    reach = 1.15 * (abs(lead) + margin) or 1
    places = {"low": lead - margin, "lead": lead, "high": lead + margin}
    return {name: round(50 + 50 * place / reach, 2) for name, place in places.items()}


def _scores(backtest: Backtest) -> Table:
    lines = all_fields(backtest)
    rows = [
        [name, *(shown(np.nan if line[key] is None else line[key], form) for line in lines)]
        for name, key, form in _SCORES
        if lines[0].get(key) is not None and not np.isnan(lines[0][key])
    ]
    rows.append(["Records scored", *(f"{line['scored']:,}" for line in lines)])
    return Table(["Score", *(line["learner"] for line in lines)], rows)


def _classes(backtest: Backtest) -> Table:
    result = backtest.results[0]
    columns = zip(
        result.classes, result.class_counts, result.scores.precision, result.scores.recall, strict=True
    )
    commonest = sorted(columns, key=lambda row: -row[1])[:MOST_CLASSES]
    rows = [
        [text, f"{count:,}", *(shown(one, ".1%") for one in scores)] for text, count, *scores in commonest
    ]
    return Table(["Class", "Labels", "Precision", "Recall"], rows)


def _incidents(backtest: Backtest) -> Iterator[tuple[str, str, str]]:
    times, alarms = backtest.records[0].times, backtest.results[0].alarms
    for incident in alarms.incidents[:MOST_INCIDENTS]:
        if times is None:
            start, *end = (f"record {number:,}" for number in incident.numbers)
        else:
            start, *end = map(_moment, iso_texts(times[np.array(incident.numbers) - 1]))
        model = f"{incident.model}: " * alarms.is_keyed
        yield (
            incident.finding.kind,
            f"{start} to {end[0] if end else 'the end'}",
            model + incident.finding.text,
        )


def _moment(iso_text: str | None) -> str:
    return (iso_text or "")[:16].replace("T", " ")


def _sentence(line: str) -> Markup:
    """An option is set as code, so that no line breaks at its hyphens."""
    text = str(escape(printable(as_sentence(line))))
    return Markup(re.sub(r"(?<= )--[a-z-]{1,24}", r'<code class="whole">\g<0></code>', text))

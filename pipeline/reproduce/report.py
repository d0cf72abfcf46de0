"""Writes the study as a page in HTML and in Markdown, with its pictures and CSV beside it."""

import csv
import math
import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from awoe.pipeline import __version__
from awoe.pipeline.evaluate.plots import plot_accuracy
from awoe.pipeline.reproduce import paper, sweep
from awoe.pipeline.reproduce.experiments import Run, Study
from awoe.pipeline.reproduce.findings import findings
from awoe.pipeline.reproduce.plots import plot_sweep
from awoe.pipeline.reproduce.tables import (
    AVERAGE_RANK,
    StudyTable,
    detector_tables,
    learner_tables,
    sweep_table,
)
from awoe.producers.generators import DEFAULT_RECORDS

TITLE = "The AWOE study, reproduced"
FIGURE_STREAMS = ("sea", "led", "covertype")
STYLE = """body { font: 15px/1.5 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } img { max-width: 100% } td { white-space: nowrap }
td, th { padding: .25em .6em; border-bottom: 1px solid #ddd; text-align: right }
td:first-child { text-align: left }"""


class Section(NamedTuple):
    title: str
    note: str
    name: str = ""  # It names the CSV file, and the picture if there is no grid.
    grid: Sequence[Sequence[str]] = ()  # The first row is the header.
    points: Sequence[str] = ()


def write_report(study: Study, folder: Path) -> Path:
    sections = [Section("Findings", _setup(study), points=findings(study))]
    sections += [_table(table, folder) for table in (*detector_tables(study), *learner_tables(study))]
    sections += [
        _figure(study, number, stream, folder)
        for number, stream in enumerate(FIGURE_STREAMS, 1)
        if stream in study.streams
    ]
    sections += [
        _sweep(study, folder),
        *(_table(sweep_table(study, name), folder) for name in sweep.MEASURES),
    ]
    (folder / "report.md").write_text("\n".join(_markdown(sections)), encoding="utf-8")
    (folder / "index.html").write_text("\n".join(_html(sections)), encoding="utf-8")
    return folder / "index.html"


def _setup(study: Study) -> str:
    is_whole = study.records == DEFAULT_RECORDS
    command = "awoe reproduce" if is_whole else f"awoe reproduce --records {study.records}"
    text = (
        f"Written by {command} (version {__version__}) on {os.cpu_count()} {platform.machine()} cores. "
        "In brackets are the figures of Sun, Wang, Liu, Du and Yuan (2016), doi:10.1155/2016/4218973."
    )
    if not is_whole:
        text += " These streams differ in length from the paper's, so the figures do not compare."
    if absent := [name for stream, name in paper.STREAMS.items() if stream not in study.streams]:
        text += f" Left out, since their files could not be had: {', '.join(absent)}."
    return text


def _table(table: StudyTable, folder: Path) -> Section:
    columns = list(dict.fromkeys(column for row in table.ours.values() for column in row))
    rows = list(table.printed | table.ours)
    cells = [
        (row, column, table.ours.get(row, {}).get(column), table.printed.get(row, {}).get(column))
        for row in rows
        for column in columns
    ]
    if not rows:
        return Section(table.title, "There is nothing to compare on streams this short.")
    _write_csv(folder / f"{table.name}.csv", ("row", "column", "ours", "paper"), cells)
    grid = {row: [paper.STREAMS.get(row, row)] for row in rows}
    for row, _, ours, printed in cells:
        decimals = 2 if row == AVERAGE_RANK else table.decimals
        text = "-" if ours is None or math.isnan(ours) else f"{ours:,.{decimals}f}"
        grid[row].append(text if printed is None else f"{text} ({printed:,.{decimals}f})")
    return Section(table.title, table.note, table.name, [["", *columns], *grid.values()])


def _figure(study: Study, number: int, stream: str, folder: Path) -> Section:
    name = f"figure{number}-{stream}"
    learners = sorted(study.learners, key=lambda learner: learner != "awoe")
    results = [study.results[Run(stream, learner)] for learner in learners]
    plot_accuracy(folder / f"{name}.png", paper.STREAMS[stream], results)
    ends, baseline = results[0].no_change_curve.points()
    curves = (result.curve.points()[1].round(5) for result in results)
    rows = zip(ends, *curves, baseline.round(5), strict=True)
    _write_csv(folder / f"{name}.csv", ("records", *learners, "no change"), rows)
    note = "The ticks mark the alarms of entropy on each learner's errors."
    return Section(f"Figure {number}. Accuracy on {paper.STREAMS[stream]}", note, name)


def _sweep(study: Study, folder: Path) -> Section:
    plot_sweep(folder / "sweep.png", study.sweep)
    _write_csv(folder / "sweep.csv", sweep.Point._fields, study.sweep)
    note = (
        f"Simulated errors stay at a rate of {sweep.ERROR_BEFORE} for {study.steady_records:,} records, "
        f"then rise to {sweep.ERROR_AFTER}, at once or over {sweep.RAMP_RECORDS:,} records. Each point is "
        f"one confidence, from {sweep.CONFIDENCES[0]:g} to {sweep.CONFIDENCES[-1]:g}, over {sweep.SEEDS} "
        "seeds. A false alarm is a rise reported before the change, and a change that is missed counts as "
        f"a delay of {sweep.RECORDS_AFTER:,}; crosses mark points with a miss. Once the error has finished "
        "rising, every alarm but the first is a repeat. Our ADWIN is the published one, which shrinks its "
        "window bit by bit and so repeats itself; River's starts afresh. Lines join the points that no other "
        "of the same detector beats."
    )
    return Section("Delay against false alarms", note, "sweep")


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        defined = (
            ["" if isinstance(cell, float) and math.isnan(cell) else cell for cell in row] for row in rows
        )
        csv.writer(file, lineterminator="\n").writerows([header, *defined])


def _markdown(sections: Iterable[Section]) -> Iterator[str]:
    yield f"# {TITLE}\n"
    for title, note, name, grid, points in sections:
        yield f"## {title}\n\n{note}" + (f" [CSV]({name}.csv)\n" if name else "\n")
        yield from (f"- {point}" for point in points)
        if grid:
            rule = ["---", *["--:"] * (len(grid[0]) - 1)]
            yield from (f"| {' | '.join(row)} |" for row in (grid[0], rule, *grid[1:]))
        elif name:
            yield f"![{title}]({name}.png)"
        yield ""


def _html(sections: Iterable[Section]) -> Iterator[str]:
    yield f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{TITLE}</title>'
    yield f"<style>{STYLE}</style><h1>{TITLE}</h1>"
    for title, note, name, grid, points in sections:
        link = f' <a href="{name}.csv">CSV</a>' if name else ""
        yield f"<h2>{escape(title)}</h2><p>{escape(note)}{link}</p>"
        if points:
            yield f"<ul>{_elements('li', points)}</ul>"
        elif grid:
            rows = (f"<tr>{_elements('td' if number else 'th', row)}</tr>" for number, row in enumerate(grid))
            yield "\n".join(["<table>", *rows, "</table>"])
        elif name:
            yield f'<img src="{name}.png" alt="{escape(title)}">'
    yield "</html>\n"


def _elements(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

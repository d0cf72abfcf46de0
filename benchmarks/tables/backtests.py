"""This module checks that a backtest names leaks, ignores the order of ties, and claims only real leads."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from awoe.pipeline.cli.main import run
from benchmarks.report import table
from benchmarks.tables.flights import raw_flights, write_flights

ROWS, SEEDS, TRUE_LEAD = 30_000, 20, 0.02
TIMED = ("--time-field=time", "--label-time-field=label_time")
QUANTITIES = ("taxi", "bikes", "houses", "tickets")
SCORES = ("roc_auc", "average_precision", "accuracy", "log_loss")
GAP_FOR_95 = 2.326  # Two normal distributions that lie so many deviations apart have a ROC AUC of 0.95.


class Backtest(NamedTuple):
    line: dict[str, Any]
    suspects: list[str]
    predictions: pd.DataFrame
    outcome: str | None


def backtests(scale: float) -> None:
    rows, text = round(scale * ROWS), io.StringIO()
    write_flights(text, rows)
    flights = pd.read_csv(io.StringIO(text.getvalue()))
    header = ("Table", "Warned of", "First feature", "Its share", "Its score alone", "The model's")
    table("Leaks", header, _leaks(flights, rows if scale < 1 else None))
    table(
        "The largest change of a score when each time's rows are sorted by label",
        ("", "Change"),
        [*_ties(flights), *_long_ties(rows)],
    )
    table("Verdicts", ("Baseline", "Better", "No clear difference", "Worse"), _verdicts(flights))


def _leaks(flights: pd.DataFrame, rows: int | None) -> Iterator[list[str]]:
    """Leaks are planted in `flights`. The other tables are whole, unless `rows` cuts them."""
    rng, is_late = np.random.default_rng(1), flights["label"] == "late"
    raw = raw_flights()[:rows].drop(columns=["arr_delay", "arr_time", "air_time", "time_hour"])
    yield _leak_row("raw flights", _backtest(raw, "--time-field=time", "--label-delay=3h"))
    planted = {
        "a number": rng.normal(GAP_FOR_95 * is_late),
        "a category": np.where(is_late ^ (rng.random(len(flights)) < 0.05), "open", "closed"),
        "a missing value": np.where(is_late & (rng.random(len(flights)) < 0.9), 1, np.nan),
    }
    for kind, column in planted.items():
        yield _leak_row(f"flights with {kind}", _backtest(flights.assign(planted=column), *TIMED))
    for path in sorted(_tables().glob("*.csv.gz")):
        name, cells = (
            path.name.partition(".")[0],
            pd.read_csv(path, dtype=str, keep_default_na=False, nrows=rows),
        )
        yield _leak_row(
            name, _backtest(cells, *TIMED, f"--task={'regress' if name in QUANTITIES else 'auto'}")
        )


def _leak_row(name: str, backtest: Backtest) -> list[str]:
    line, first = backtest.line, backtest.line["features"][0]
    score = line.get("r2") or line["roc_auc"] or line["accuracy"]
    alone = "" if first["alone"] is None else f"{first['alone']:.3f}"
    return [name, ", ".join(backtest.suspects), first["name"], f"{first['share']:.0%}", alone, f"{score:.3f}"]


def _ties(flights: pd.DataFrame) -> Iterator[list[str]]:
    without_ids = flights.drop(columns="id")
    for name, rows, options in (
        ("flights", flights, ()),
        ("flights without ids", without_ids, ()),
        ("flights, with `--keep-order`", flights, ("--keep-order",)),
    ):
        usual, hinting = (
            _backtest(one, *TIMED, *options).line for one in (rows, rows.sort_values(["time", "label"]))
        )
        yield [name, _largest_change([usual, hinting])]


def _long_ties(rows: int) -> Iterator[list[str]]:
    """A day's bookings share a time. Without ids, sorting them gives another shuffle, as a seed does."""
    if not (path := _tables() / "hotels.csv.gz").exists():
        return
    hotels = pd.read_csv(path, dtype=str, keep_default_na=False, nrows=rows)
    without_ids = hotels.drop(columns="id")
    for name, own in (("hotels", hotels), ("hotels without ids", without_ids)):
        orders = (own, own.sort_values(["time", "label"]))
        yield [name, _largest_change([_backtest(one, *TIMED).line for one in orders])]
    lines = [_backtest(without_ids, *TIMED, f"--seed={seed}").line for seed in range(1, 6)]
    yield ["hotels without ids, unsorted, among five seeds", _largest_change(lines)]


def _largest_change(lines: list[dict[str, Any]]) -> str:
    return f"{max(np.ptp([line[score] for line in lines]) for score in SCORES):.4f}"


def _tables() -> Path:
    return Path(os.environ.get("AWOE_DATA_DIR", ""), "tables")


def _verdicts(flights: pd.DataFrame) -> Iterator[list[str]]:
    """Each seed orders the ties anew, and is judged against the model of the seed before it."""
    scores, outcomes = _log_odds(flights, _backtest(flights, *TIMED, "--seed=0")), Counter[str | None]()
    for seed in range(1, SEEDS + 1):
        backtest = _backtest(flights.assign(old=scores), *TIMED, f"--seed={seed}", "--baseline-field=old")
        scores = _log_odds(flights, backtest)
        outcomes[backtest.outcome] += 1
    yield [
        "The same learner under another seed",
        *(str(outcomes[one]) for one in ("better", "level", "worse")),
    ]

    weak = _log_odds(flights, _backtest(flights, *TIMED, "--learner=awoe"))
    rows = ~np.isnan(scores + weak)
    is_late, blends = (
        (flights["label"] == "late")[rows],
        [scores + part * weak for part in np.geomspace(0.01, 10, 60)],
    )
    goal = roc_auc_score(is_late, scores[rows]) - TRUE_LEAD
    old = min(blends, key=lambda blend: abs(roc_auc_score(is_late, blend[rows]) - goal))
    outcome = _backtest(flights.assign(old=old), *TIMED, "--baseline-field=old").outcome
    yield [
        f"A blend with `awoe` that is {TRUE_LEAD} behind",
        *(str(int(outcome == one)) for one in ("better", "level", "worse")),
    ]


def _log_odds(flights: pd.DataFrame, backtest: Backtest) -> Any:
    late = (
        backtest.predictions.set_index("id")["probability_late"][flights["id"]]
        .clip(1e-9, 1 - 1e-9)
        .to_numpy()
    )
    return np.log(late / (1 - late))


def _backtest(rows: pd.DataFrame, *options: str) -> Backtest:
    with (
        TemporaryDirectory() as folder,
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
    ):
        source, made, page = (Path(folder, name) for name in ("rows.csv", "made.parquet", "report.html"))
        rows.to_csv(source, index=False)
        report = [f"--report={page}"] * ("old" in rows)
        if run(["evaluate", str(source), *options, "--json", f"--predictions={made}", *report]):
            raise RuntimeError(err.getvalue())
        return Backtest(
            json.loads(out.getvalue().splitlines()[0]),
            re.findall(r"column '(.*?)' .* Is it known", err.getvalue()),
            pd.read_parquet(made),
            _outcome_in(page.read_text()) if report else None,
        )


def _outcome_in(page: str) -> str:
    """A win that comes with a doubt is still claimed."""
    return str(re.findall(r'class="verdict (\w+)"', page)[0]).replace("doubted", "better")

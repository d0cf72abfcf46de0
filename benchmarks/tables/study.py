"""The tables that `make bench` prints. Our learners run as `awoe evaluate`, in a process of their own."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from awoe.producers.generators.cards import DEFAULT_DAYS
from benchmarks.report import count, megabytes, table
from benchmarks.tables import peers
from benchmarks.tables.flights import shuffled_within_minutes, write_flights
from benchmarks.tables.peers import Run
from benchmarks.tables.rows import MANY_CLASSES, RARER_CLASSES, Rows, of_cards, of_file
from benchmarks.tables.tuned import tuned_lightgbm

TIMED = ("--time-field=time", "--label-time-field=label_time")
ENTITIES = ("--entity-field=customer", "--entity-field=terminal")
HEADER = ("", "ROC AUC", "First half", "Second half", "Log loss", "Average precision", "Calibration error")
MANY_HEADER = ("", "Accuracy", "Log loss")
LEAST_PROBABILITY = 1e-6  # Of many classes, a learner may not have met the true one.
SPEED = ("Records/s", "Over Vowpal Wabbit", "Model, MB")


def real_tables(scale: float) -> None:
    for name, positive in (RARER_CLASSES | dict.fromkeys(MANY_CLASSES)).items():
        with TemporaryDirectory() as folder:
            path = Path(os.environ.get("AWOE_DATA_DIR", folder), "tables", f"{name}.csv.gz")
            if name == "flights" and not path.exists():
                with (path := Path(folder, "flights.csv")).open("w", newline="") as file:
                    write_flights(file)
            if not path.exists():
                print(f"\n{name} is left out: AWOE_DATA_DIR has no tables/{path.name}.")
                continue
            if name == "flights":  # The order within a minute hints at the labels.
                cells = pd.read_csv(path, dtype=str, keep_default_na=False)
                shuffled_within_minutes(cells).to_csv(path := Path(folder, "shuffled.csv"), index=False)
            rows = of_file(path, positive)
            rows = of_file(path, positive, int(scale * len(rows))) if scale < 1 else rows
            hows = (
                ("defaults", "careful") if positive else ()
            )  # With a tree for each class they take too long.
            runs = {f"LightGBM, {how}": peers.refitted_lightgbm(rows, how == "careful") for how in hows}
            runs["LightGBM, tuned"] = tuned_lightgbm(rows)
            _report(name, rows, runs, [str(path), *TIMED], positive)


def cards(scale: float) -> None:
    rows = of_cards(max(30, round(scale * DEFAULT_DAYS)))
    runs = {
        f"Weekly LightGBM, {how}": peers.weekly_lightgbm(rows, how == "careful")
        for how in ("defaults", "careful")
    }
    _report("cards", rows, runs, ["cards", *ENTITIES], "fraud")


def _report(name: str, rows: Rows, runs: dict[str, Run], source: Sequence[str], positive: str | None) -> None:
    wabbit = peers.vowpal_wabbit(rows)

    def row(title: str, run: Run, size: str = "") -> list[str]:
        speed = count(len(rows) / run.seconds), f"{wabbit.seconds / run.seconds:.2f}"
        scores = (
            _scores(rows.is_positive, run.probabilities) if positive else _of_many(rows, run.probabilities)
        )
        return [title, *scores, *speed, size]

    def lines() -> Iterator[list[str]]:
        for learner in ("awoe-plus", "awoe"):
            run, size = backtest(
                [*source, f"--records={len(rows)}", f"--learner={learner}"], positive or rows.classes
            )
            yield row(f"`{learner}`", run, megabytes(size))
        yield from (row(title, run) for title, run in {"Vowpal Wabbit": wabbit, **runs}.items())

    table(
        f"{name}: the last 80% of {len(rows):,} records",
        (*(HEADER if positive else MANY_HEADER), *SPEED),
        lines(),
    )


def evaluated(arguments: Sequence[str]) -> tuple[dict[str, Any], pd.DataFrame]:
    """Returns the line of JSON that `awoe evaluate` prints, and its predictions."""
    with TemporaryDirectory() as folder:
        made = Path(folder, "made.parquet")
        command = [sys.executable, "-m", "awoe", "evaluate", *arguments, "--json", f"--predictions={made}"]
        command.append("--keep-order")  # The peers get the rows in the file's order, and so do the scores.
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return json.loads(done.stdout), pd.read_parquet(made)


def backtest(arguments: Sequence[str], classes: str | tuple[str, ...]) -> tuple[Run, int]:
    """Returns the probabilities of one class or of several, and the size of the model at the end."""
    line, columns = evaluated(arguments)
    columns = columns.filter(like="probability_").rename(
        columns=lambda name: name.removeprefix("probability_")
    )
    probabilities = columns[classes] if isinstance(classes, str) else columns.reindex(columns=list(classes))
    return Run(probabilities.to_numpy(), line["records"] / line["records_per_second"]), line["model_bytes"]


def _scores(is_positive: NDArray[np.bool_], probabilities: NDArray[np.float64]) -> list[str]:
    """A record that got no probability counts as an even guess. The first half lacks the warm-up too."""
    probabilities = np.nan_to_num(probabilities, nan=0.5)
    start, middle = round(len(probabilities) / 5), len(probabilities) // 2
    spans = (slice(start, None), slice(start, middle), slice(middle, None))
    areas = [roc_auc_score(is_positive[span], probabilities[span]) for span in spans]
    labels, scores = is_positive[start:], probabilities[start:]
    gaps = np.array_split((scores - labels)[np.argsort(scores, kind="stable")], 10)
    error = sum(abs(gap.sum()) for gap in gaps) / len(scores)
    return [
        f"{one:.3f}"
        for one in (*areas, log_loss(labels, scores), average_precision_score(labels, scores), error)
    ]


def _of_many(rows: Rows, probabilities: NDArray[np.float64]) -> list[str]:
    start = round(len(rows) / 5)
    labels, scores = rows.labels[start:], np.nan_to_num(probabilities[start:])
    chances = scores[np.arange(len(labels)), labels].clip(LEAST_PROBABILITY)
    return [f"{np.mean(scores.argmax(axis=1) == labels):.3f}", f"{-np.log(chances).mean():.3f}"]

"""Scores generated clicks, whose installs are known in minutes and the rest after a day."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import roc_auc_score

from awoe.producers.generators.cards import DAY_MS
from awoe.producers.generators.clicks import CLICKS_A_DAY, DEFAULT_DAYS
from benchmarks.report import table
from benchmarks.tables.peers import Run, vowpal_wabbit
from benchmarks.tables.rows import Rows, of_clicks
from benchmarks.tables.study import TIMED, backtest

RATES, SEEDS = (0.002, 0.05), (1, 2)
HEADER = ("Installs", "Seed", "", "Flagged wrongly on day 1", "Then: mean over the rate", "ROC AUC")


def clicks(scale: float) -> None:
    days = max(2, round(scale * DEFAULT_DAYS))

    def lines() -> Iterator[list[str]]:
        for rate, seed in product(RATES, SEEDS):
            rows = of_clicks(days, rate, seed)
            runs = {
                "`awoe-plus`": ours(rows),
                "Every label held for a day": ours(replace(rows, label_times=rows.times + DAY_MS)),
                "Vowpal Wabbit": vowpal_wabbit(rows),
            }
            yield from ([f"{rate:.1%}", str(seed), name, *scores(rows, run)] for name, run in runs.items())

    table(f"clicks: {days} days", HEADER, lines())


def ours(rows: Rows) -> Run:
    frame = ("v" + rows.features.astype(str)).assign(
        time=rows.times, label_time=rows.label_times, label=np.where(rows.is_positive, "install", "none")
    )
    with TemporaryDirectory() as folder:
        frame.to_parquet(path := Path(folder, "clicks.parquet"))
        return backtest([str(path), *TIMED], "install")[0]


def scores(rows: Rows, run: Run) -> list[str]:
    """A click with no prediction is not flagged."""
    first, later = np.split(np.nan_to_num(run.probabilities), [CLICKS_A_DAY])
    was_install, is_install = np.split(rows.is_positive, [CLICKS_A_DAY])
    flagged, ratio = np.mean((first > 0.5) & ~was_install), later.mean() / is_install.mean()
    return [f"{flagged:.2%}", f"{ratio:.2f}", f"{roc_auc_score(is_install, later):.3f}"]

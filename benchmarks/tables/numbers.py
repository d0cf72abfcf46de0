"""Tables whose label is a number, beside the peers, and the intervals after the generator's changes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from awoe.producers.generators import QUARTERS
from benchmarks.report import count, percent, table
from benchmarks.tables import peers
from benchmarks.tables.peers import Run
from benchmarks.tables.river_peer import best_regressor
from benchmarks.tables.rows import NUMBERS, Rows, of_file
from benchmarks.tables.study import TIMED, evaluated
from benchmarks.tables.tuned import tuned_lightgbm

HEADER = ("", "R²", "MAE", "Records/s", "Over Vowpal Wabbit")
INTERVAL_HEADER = ("", "Coverage", "Lowest third", "Middle", "Highest", "Mean width", "Constant width")
REFITS = 50
RIVER_RECORDS = 25_000  # River would take too long for more.
QUARTER, WINDOW = 10_000, 1_000  # These count the generator's records.

Floats = NDArray[np.float64]


def numbers(scale: float) -> None:
    intervals = []
    for name in NUMBERS:
        if not (path := Path(os.environ.get("AWOE_DATA_DIR", ""), "tables", f"{name}.csv.gz")).exists():
            print(f"\n{name} is left out: AWOE_DATA_DIR has no tables/{path.name}.")
            continue
        rows = of_file(path, None)
        rows = of_file(path, None, int(scale * len(rows))) if scale < 1 else rows
        line, made = evaluated([str(path), *TIMED, "--task=regress", f"--records={len(rows)}"])
        own = Run(made["prediction"].to_numpy(), line["records"] / line["records_per_second"])
        table(f"{name}: the last 80% of {len(rows):,} records", HEADER, _beside_peers(path, rows, own))
        columns = made[["label", "prediction", "interval_low", "interval_high"]].to_numpy()
        intervals.append([name, *_interval_scores(*columns[round(len(rows) / 5) :].T)])
    table("The 90% intervals", INTERVAL_HEADER, intervals)
    windows = [f"{start:,} to {start + WINDOW:,}" for start in range(0, 4 * WINDOW, WINDOW)]
    table("Coverage by the labels since a sudden change", ("", *windows), after_changes())


def _beside_peers(path: Path, rows: Rows, own: Run) -> Iterator[list[str]]:
    wabbit = _standardised_wabbit(rows)

    def line(title: str, run: Run) -> list[str]:
        rate = len(run.probabilities) / run.seconds
        scores = _scores(rows.labels[: len(run.probabilities)], run.probabilities)
        return [title, *scores, count(rate), f"{rate * wabbit.seconds / len(rows):.2f}"]

    yield line("`awoe-plus`", own)
    yield line("Vowpal Wabbit", wabbit)
    starts = np.linspace(0, len(rows), REFITS, endpoint=False).astype(np.int64)[REFITS // 5 :]
    yield line("LightGBM, defaults", peers.refitted(rows, starts, False, len(rows)))
    yield line("LightGBM, tuned", tuned_lightgbm(rows))
    name, run = best_regressor(first := of_file(path, None, min(len(rows), RIVER_RECORDS)))
    if len(first) == len(rows):
        yield line(f"River, {name}", run)
    else:
        yield line(f"River, {name}, first {len(first):,}", run)
        yield [f"`awoe-plus`, first {len(first):,}", *_scores(first.labels, own.probabilities[: len(first)])]


def _standardised_wabbit(rows: Rows) -> Run:
    """Its steps suit labels near 1, so they are scaled by those that are known when scoring begins."""
    order, known = rows.arrivals()
    early = rows.labels[order[: known[len(rows) // 5]]]
    run = peers.vowpal_wabbit(replace(rows, labels=(rows.labels - early.mean()) / early.std()))
    return Run(run.probabilities * early.std() + early.mean(), run.seconds)


def _scores(labels: Floats, estimates: Floats) -> list[str]:
    start = round(len(labels) / 5)
    errors = estimates[start:] - labels[start:]
    return [f"{1 - np.square(errors).mean() / labels[start:].var():.3f}", _amount(abs(errors).mean())]


def _amount(number: float) -> str:
    return count(number) if number >= 100 else f"{number:#.3g}"


def _interval_scores(labels: Floats, estimates: Floats, lows: Floats, highs: Floats) -> list[str]:
    """The constant width lies around the same estimates, and is chosen in hindsight to hold as many."""
    is_held = (lows <= labels) & (labels <= highs)
    thirds = np.array_split(is_held[np.argsort(estimates, kind="stable")], 3)
    widths = (highs - lows).mean(), 2 * np.quantile(abs(labels - estimates), is_held.mean())
    return [*(percent(part.mean(), 1) for part in (is_held, *thirds)), *map(_amount, widths)]


def after_changes(delays: Sequence[int] = (0, 1_000)) -> Iterator[list[str]]:
    """A window has the records that came once so many labels of the new concept were known."""
    for delay in delays:
        _, made = evaluated(["friedman", f"--records={4 * QUARTER}", f"--label-delay={delay}"])
        is_held = made["label"].between(made["interval_low"], made["interval_high"]).to_numpy()
        for number, change in enumerate(QUARTERS, 1):
            windows = is_held[round(change * len(is_held)) + delay :][: 4 * WINDOW].reshape(4, WINDOW)
            yield [f"Change {number}, delay {delay:,}", *(percent(one.mean(), 1) for one in windows)]

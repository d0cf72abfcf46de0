"""Each peer gives every row a probability or a number, from the labels that came before that row's time."""

import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from awoe.core.records.batch import woven
from awoe.producers.generators.cards import DAY_MS, LABEL_DELAY_MS
from benchmarks.tables.rows import Rows

VOWPAL_WABBIT = "-b 22"
REFITS, ROUNDS, RECENT_LABELS = 100, 100, 50_000
CAREFUL = {
    "learning_rate": 0.05,
    "num_leaves": 15,
    "min_data_in_leaf": 40,
    "lambda_l2": 10,
    "feature_fraction": 0.7,
    "cat_smooth": 30,
    "cat_l2": 30,
}
WINDOW_DAYS = (1, 7, 30)
CACHE = Path(__file__).parents[2] / "build" / "peers"


class Run(NamedTuple):
    probabilities: NDArray[np.float64]  # These are the rarer class's, or a column for each of many.
    seconds: float  # of processor time


def vowpal_wabbit(rows: Rows) -> Run:
    """It reads one file of records and their late labels, which is thrice as fast as calls from Python."""
    from vowpalwabbit import Workspace

    columns = [_words(name, rows.features[name]) for name in rows.features]
    lines = ["| " + " ".join(words) for words in zip(*columns, strict=True)]
    order, known = rows.arrivals()
    labels, output = _wabbit_task(rows)
    lines += [f"{labels[row]} {lines[row]}" for row in order.tolist()]
    places = woven(len(rows), np.searchsorted(known, np.arange(len(rows)), side="right"))
    with TemporaryDirectory() as folder:
        data, made = Path(folder, "data"), Path(folder, "made")
        data.write_text("".join(lines[place] + "\n" for place in places.tolist()))
        began = time.process_time()
        Workspace(
            f"{VOWPAL_WABBIT} {output}", arg_list=["--quiet", "-d", str(data), "-p", str(made)]
        ).finish()
        seconds = time.process_time() - began
        cells = np.array([cell.rpartition(":")[2] for cell in made.read_text().split()], np.float64)
    return Run((cells.reshape(len(places), -1) if rows.classes else cells)[places < len(rows)], seconds)


def _wabbit_task(rows: Rows) -> tuple[list[float], str]:
    """Returns the labels as it spells them, and the options for them."""
    if rows.are_numbers:
        return rows.labels.tolist(), "--loss_function squared"
    if rows.classes:
        return (
            rows.labels + 1
        ).tolist(), f"--loss_function logistic --oaa {len(rows.classes)} --probabilities"
    return (2 * rows.labels - 1).tolist(), "--loss_function logistic --link logistic"


def _words(name: str, column: Any) -> list[str]:
    if isinstance(column.dtype, pd.StringDtype):
        return list(column.fillna("").str.lower().str.replace(r"[\s:|]+", " ", regex=True))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return ["" if code < 0 else f"{name}={code}" for code in column.cat.codes.tolist()]
    return ["" if np.isnan(number) else f"{name}:{number}" for number in column.tolist()]


def refitted_lightgbm(rows: Rows, is_careful: bool) -> Run:
    starts = np.linspace(0, len(rows), REFITS, endpoint=False).astype(np.int64)
    return refitted(rows, starts, is_careful, RECENT_LABELS if is_careful else len(rows))


def weekly_lightgbm(payments: Rows, is_careful: bool) -> Run:
    starts = np.searchsorted(payments.times, np.arange(payments.times[0], payments.times[-1], 7 * DAY_MS))
    return refitted(replace(payments, features=windows(payments)), starts, is_careful, len(payments))


def refitted(rows: Rows, starts: NDArray[np.int64], is_careful: bool, most: int) -> Run:
    settings = {"num_iterations": ROUNDS, **(CAREFUL if is_careful else {})}
    return cached(rows, (starts.tolist(), settings, most), lambda: refits(rows, starts, settings, most))


def cached(rows: Rows, method: object, run: Callable[[], NDArray[np.float64]]) -> Run:
    """The refits take minutes, so a run is kept under the hash of all that decides it."""
    digest = hashlib.sha256(repr((version("lightgbm"), method)).encode())
    for array in (pd.util.hash_pandas_object(rows.features), rows.times, rows.label_times, rows.labels):
        digest.update(np.asarray(array).tobytes())
    if not (path := CACHE / f"{digest.hexdigest()[:16]}.npz").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        began = time.process_time()
        np.savez(path, run(), time.process_time() - began)
    with np.load(path) as kept:
        return Run(kept["arr_0"], float(kept["arr_1"]))


def objective(rows: Rows) -> dict[str, Any]:
    loss = (
        {"objective": "multiclass", "num_class": len(rows.classes)}
        if rows.classes
        else {"objective": "regression" if rows.are_numbers else "binary"}
    )
    return {**loss, "num_threads": 1, "verbose": -1, "seed": 1}


def refits(
    rows: Rows, starts: NDArray[np.int64], settings: Mapping[str, float], most: int
) -> NDArray[np.float64]:
    """Fits anew at each start, on so many of the latest labels."""
    import lightgbm

    order, known = rows.arrivals()
    probabilities = np.full((len(rows), len(rows.classes)) if rows.classes else len(rows), np.nan)
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        labelled = order[: known[start]][-most:]
        if len(set(labels := rows.labels[labelled])) > 1:
            data = lightgbm.Dataset(rows.features.iloc[labelled], labels)
            model = lightgbm.train({**objective(rows), **settings}, data)
            probabilities[start:end] = model.predict(rows.features.iloc[start:end], num_threads=1)
    return probabilities


def windows(payments: Rows) -> pd.DataFrame:
    """The book's features: a customer's spending up to now, and a terminal's frauds up to a week ago."""
    amount, days = payments.features["amount"].to_numpy(), payments.times // DAY_MS
    made = {
        "amount": amount,
        "weekend": (days + 3) % 7 >= 5,
        "night": payments.times % DAY_MS < DAY_MS * 7 // 24,
    }
    for name, values, lag in (
        ("customer", amount, 0),
        ("terminal", payments.is_positive, LABEL_DELAY_MS + 1),
    ):
        keys = (payments.features[name].cat.codes.to_numpy().astype(np.int64) << 42) + payments.times
        order = np.argsort(keys, kind="stable")
        ordered, sums = keys[order], np.append(0, np.cumsum(values[order]))
        ends = np.searchsorted(ordered, keys - lag, side="right") if lag else np.argsort(order) + 1
        for length in WINDOW_DAYS:
            begins = np.searchsorted(ordered, keys - lag - length * DAY_MS, side="right")
            made[f"{name}_count_{length}"] = ends - begins
            made[f"{name}_mean_{length}"] = (sums[ends] - sums[begins]) / np.maximum(ends - begins, 1)
    return pd.DataFrame(made)

"""This peer is LightGBM with features of history, tuned on the fifth of a table that is never scored."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.tables.peers import Run, cached, objective, refits
from benchmarks.tables.rows import Rows

REFITS, RECENT_LABELS = 16, 100_000
MOST_ROUNDS, PATIENCE, LEAST_ROUNDS = 300, 15, 30
COMMON = {"learning_rate": 0.08, "lambda_l2": 10, "feature_fraction": 0.6, "max_bin": 63, "cat_smooth": 30}
SIZES = ((7, 20), (24, 40), (63, 80))  # Each has a tree's most leaves, and a leaf's least rows.
STREAM_WINDOWS, CATEGORY_WINDOWS = (16, 256, 4_096), (16, 1 << 30)  # These count labels.
IMAGINED_LABELS = 5


def tuned_lightgbm(rows: Rows) -> Run:
    starts = np.linspace(len(rows) // 5, len(rows), REFITS, endpoint=False).astype(np.int64)

    def run() -> NDArray[np.float64]:
        features, settings = _tuned(rows, starts[0])
        return refits(replace(rows, features=features), starts, settings, RECENT_LABELS)

    search = COMMON, SIZES, MOST_ROUNDS, PATIENCE, LEAST_ROUNDS
    return cached(
        rows, (REFITS, RECENT_LABELS, search, STREAM_WINDOWS, CATEGORY_WINDOWS, IMAGINED_LABELS), run
    )


def _tuned(rows: Rows, end: int) -> tuple[pd.DataFrame, dict[str, float]]:
    """Of the rows whose labels are known at `end`, the last quarter judges fits to the others."""
    import lightgbm

    order, known = rows.arrivals()
    labelled = np.sort(order[: known[end]])
    parts = np.split(labelled, [len(labelled) * 3 // 4])
    derived = history(rows)
    choices = rows.features.join(derived), rows.features.select_dtypes("number").join(derived), rows.features
    trials = []
    for features, (leaves, least) in product(choices, SIZES):
        settings = {**COMMON, "num_leaves": leaves, "min_data_in_leaf": least}
        train, judge = (lightgbm.Dataset(features.iloc[part], rows.labels[part]) for part in parts)
        stop = lightgbm.early_stopping(PATIENCE, verbose=False)
        model = lightgbm.train({**objective(rows), **settings}, train, MOST_ROUNDS, [judge], callbacks=[stop])
        (loss,) = model.best_score["valid_0"].values()
        trials.append(
            (loss, features, {**settings, "num_iterations": max(model.best_iteration, LEAST_ROUNDS)})
        )
    return min(trials, key=lambda trial: trial[0])[1:]


def history(rows: Rows) -> pd.DataFrame:
    """Derives what the labels that came before each row say of the stream, and of the row's categories."""
    order, known = rows.arrivals()
    labels, made = rows.labels[order], {}
    if not rows.classes:
        sums = np.append(0, np.cumsum(labels))
        for window in STREAM_WINDOWS:
            made[f"share_{window}"] = (sums[known] - sums[np.maximum(known - window, 0)]) / known.clip(
                1, window
            )
    for name in rows.features.select_dtypes("category"):
        firsts = rows.features[name].cat.codes.to_numpy().astype(np.int64) << 32
        keys = firsts[order] + np.arange(len(rows))
        ordered, own = np.sort(keys), labels[np.argsort(keys)]
        begins, ends = np.searchsorted(ordered, firsts), np.searchsorted(ordered, firsts + known)
        if rows.classes:
            made[f"{name}_last"] = pd.Categorical(np.where(ends > begins, own[ends - 1], -1))
            continue
        sums, imagined = np.append(0, np.cumsum(own)), IMAGINED_LABELS * made[f"share_{STREAM_WINDOWS[-1]}"]
        for window in CATEGORY_WINDOWS:
            count = np.minimum(ends - begins, window)
            made[f"{name}_{window}"] = (sums[ends] - sums[ends - count] + imagined) / (
                count + IMAGINED_LABELS
            )
    return pd.DataFrame(made)

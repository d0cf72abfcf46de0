"""This peer is the best of River's regressors, chosen on records that are never scored."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import compose, forest, linear_model, preprocessing, tree

from benchmarks.tables.peers import Run, cached
from benchmarks.tables.rows import Rows

TRIAL_LABELS = 1_500


def _linear(categories: list[str]) -> Any:
    numbers = compose.Discard(*categories) | preprocessing.StandardScaler()
    inputs = numbers + (compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True))
    return inputs | preprocessing.TargetStandardScaler(linear_model.LinearRegression())


# Each takes the names of the categorical fields.
REGRESSORS: dict[str, Callable[[list[str]], Any]] = {
    "linear": _linear,
    "adaptive tree": lambda names: tree.HoeffdingAdaptiveTreeRegressor(
        nominal_attributes=names, leaf_prediction="mean", seed=1
    ),
    "adaptive forest": lambda names: forest.ARFRegressor(
        nominal_attributes=names, leaf_prediction="mean", seed=1
    ),
}


def best_regressor(rows: Rows) -> tuple[str, Run]:
    """The trial scores the second half of the records that come before so many labels are known."""
    end = min(int(np.searchsorted(rows.arrivals()[1], TRIAL_LABELS)), len(rows) // 5)

    def run(name: str, count: int) -> Run:
        return cached(rows, (version("river"), name, count), lambda: _predictions(rows, name, count))

    def trial_error(name: str) -> float:
        return float(np.square(run(name, end).probabilities - rows.labels[:end])[end // 2 :].mean())

    best = min(REGRESSORS, key=trial_error)
    return best, run(best, len(rows))


def _predictions(rows: Rows, name: str, count: int) -> NDArray[np.float64]:
    model = REGRESSORS[name](list(rows.features.select_dtypes("category")))
    records = [
        {field: value for field, value in record.items() if value == value}
        for record in rows.features[:count].to_dict("records")
    ]
    (order, known), labels, learnt, made = rows.arrivals(), rows.labels.tolist(), 0, []
    for record, due in zip(records, known.tolist(), strict=False):
        for row in order[learnt:due].tolist():
            model.learn_one(records[row], labels[row])
        learnt = due
        made.append(model.predict_one(record))
    return np.array(made, np.float64)

"""River's adaptive random forest on the payments, with the labels and the moments that a worker has."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from math import nan
from multiprocessing import get_context

import numpy as np
from numpy.typing import NDArray
from river.forest import ARFClassifier

from benchmarks.payments.generator import Payment
from benchmarks.payments.trial import PARTITIONS, TIMEOUT


def _predict_partition(own: Sequence[Payment]) -> list[float]:
    nominal = {name for one in own for name, value in one.features.items() if isinstance(value, str | bool)}
    forest, probabilities = ARFClassifier(n_models=10, seed=1, nominal_attributes=sorted(nominal)), []
    for n, payment in enumerate(own):
        said = forest.predict_proba_one(payment.features)
        probabilities.append(said.get(True, 0) if said else nan)
        if n > TIMEOUT:  # by now the report, if there is one, has come
            due = own[n - TIMEOUT - 1]
            forest.learn_one(due.features, due.is_fraud)
    return probabilities


def through_river(stream: Sequence[Payment]) -> NDArray[np.float64]:
    """Each payment's probability of fraud, from a forest per partition."""
    places = [[n for n, one in enumerate(stream) if one.card % PARTITIONS == k] for k in range(PARTITIONS)]
    probabilities = np.empty(len(stream))
    with ProcessPoolExecutor(PARTITIONS, get_context("spawn")) as pool:
        results = pool.map(_predict_partition, ([stream[n] for n in own] for own in places))
        probabilities[np.concatenate(places)] = np.concatenate(list(results))
    return probabilities

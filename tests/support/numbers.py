"""Seeded records whose label is a number, and what was published for them."""

import random
from itertools import chain

import numpy as np

from tests.support.records import label_for, unlabelled

SHOPS = {"a": 0, "b": 5, "c": 10}


def sales(count, seed=1):
    """The label is 10 plus 20 times the size plus the shop's share, and its noise grows with the size."""
    rng, documents = random.Random(seed), []
    for at in range(count):
        features = {"size": rng.random(), "idle": rng.random(), "shop": rng.choice("abc")}
        label = 10 + 20 * features["size"] + SHOPS[features["shop"]] + rng.gauss(0, 0.2 + features["size"])
        documents.append({"id": f"s{seed}-{at}", "features": features, "label": round(label, 3) + 0.0001})
    return documents


def delayed(documents, delay=40):
    pairs = zip(map(unlabelled, documents[delay:]), map(label_for, documents), strict=False)
    return [*map(unlabelled, documents[:delay]), *chain(*pairs)]


def answers(driver):
    """Returns a row for each prediction, with the estimate and the interval's ends."""
    rows = [[one["prediction"], *(one.get("interval") or [None, None])] for one in driver.predictions]
    return np.array(rows, np.float64)


def labels_of(documents):
    return np.array([one["label"] for one in documents])


def mean_error(driver, documents, last=300):
    return abs(answers(driver)[-last:, 0] - labels_of(documents)[-last:]).mean()

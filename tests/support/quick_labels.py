"""Payments whose frauds are known sooner than the rest."""

import random
from collections import defaultdict

import numpy as np

DAY = 3_000  # records


def sooner(rng, is_fraud):
    return rng.randint(5, 50) if is_fraud else DAY


def payments(count, delay_of=sooner, rate=0.2, labelled=1.0, history=0):
    """Returns the messages, and which records are fraud. The best possible ROC AUC is about 0.7."""
    rng, messages, due, frauds = random.Random(2), [], defaultdict(list), []
    for at in range(-history, count):
        features = {"a": rng.random(), "b": rng.random()}
        is_fraud = rng.random() < 2 * rate * features["a"]
        label = {"label": "fraud" if is_fraud else "ok"}
        if at < 0:
            messages.append(features | label | {"learn_only": True})
            continue
        frauds.append(is_fraud)
        if rng.random() < labelled:
            due[at + delay_of(rng, is_fraud)].append({"id": f"r{at}", **label})
        messages += [{"id": f"r{at}", **features}, *due.pop(at, [])]
    return messages, np.array(frauds)

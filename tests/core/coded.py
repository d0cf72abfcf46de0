"""Streams of numbered columns and classes, for driving an `Engine` directly."""

from typing import NamedTuple

import numpy as np

from awoe.core.config.settings import Settings
from awoe.core.features.row import BOTH, LATE, PREDICT, FieldKind
from tests.core.rows import Engine, Rows

MAX_BYTES = 64 << 20


class Coded(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    categories: list  # by column; 0 for a numeric
    classes: int

    def engine(self, settings=None, max_bytes=MAX_BYTES):
        engine = Engine(settings or Settings("awoe"), max_bytes)
        for count in self.categories:
            column = engine.add_feature(FieldKind.CATEGORY if count else FieldKind.NUMBER)
            for _ in range(count):
                engine.add_category(column)
        for _ in range(self.classes):
            engine.add_class()
        return engine

    def rows(self, start=0, stop=None, mode=BOTH):
        labels = self.labels[start:stop]
        return Rows(self.values[start:stop], labels, np.full(len(labels), mode), np.full(len(labels), -1))

    def late_rows(self, delay):
        """Every record twice: to be predicted, and with its label `delay` records later."""
        count = len(self.labels)
        order = np.argsort(np.r_[np.arange(count), np.arange(count) + delay + 0.5], kind="stable")
        record, is_late = order % count, order >= count
        published = np.where(is_late, -2 - np.argsort(order)[record], -1)
        return Rows(self.values[record], self.labels[record], np.where(is_late, LATE, PREDICT), published)


def mixed(records, seed=0):
    """Reals, binaries, a binary that turns real, a constant, categories, gaps, and a drift half way."""
    rng = np.random.default_rng(seed)
    reals = rng.normal(size=(records, 2)) * [1, 1000] + [0, 5000]
    bits = rng.integers(2, size=(records, 2)) * 1.0
    bits[records // 3 :, 1] *= rng.integers(1, 4, size=records - records // 3)
    codes = np.c_[rng.integers(5, size=records), rng.integers(2, size=records)]
    labels = (reals[:, 0] > 0.3) * 1 + ((codes[:, 0] == 2) | ((bits[:, 0] == 1) & (reals[:, 1] > 5500)))
    labels[records // 2 :] = (labels[records // 2 :] + 1) % 3
    labels = np.where(rng.random(records) < 0.05, rng.integers(3, size=records), labels)
    values = np.c_[reals[:, 0], codes[:, 0], bits, np.full(records, 7.0), codes[:, 1], reals[:, 1]]
    values[rng.random(values.shape) < 0.05] = np.nan
    return Coded(values, labels, [0, 5, 0, 0, 0, 2, 0], 3)


def numeric(values, labels):
    return Coded(np.asarray(values, float), np.asarray(labels), [0] * np.shape(values)[1], max(labels) + 1)

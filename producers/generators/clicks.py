"""This module makes clicks on adverts. An install is known within minutes, and its absence after a day.

Every field is a category with a few common values and many rare ones. A few apps and channels have most of
the installs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.records.batch import Batch
from awoe.core.records.values import Value
from awoe.producers.generators.cards import DAY_MS, START_MS, Longs

DEFAULT_DAYS = 3
CLICKS_A_DAY = 33_333
INSTALL_RATE = 0.002
MEAN_INSTALL_MS = 10 * 60_000
# A field has so many values, whose shares fall by this power of their rank, and whose log odds vary so much.
FIELDS = {
    "app": (200, 1.2, 2.0),
    "channel": (200, 0.9, 1.2),
    "device": (100, 2.0, 0.7),
    "os": (120, 1.3, 0.4),
    "ip": (50_000, 0.6, 0.0),
}
_CALIBRATION_CLICKS = 200_000


class Day(NamedTuple):
    """A day holds its clicks in order of time. Times are milliseconds since 1970."""

    codes: Longs  # It has a column for each field.
    time: Longs
    label_time: Longs
    label: NDArray[np.bool_]  # It is true for an install.


def days(rng: np.random.Generator, count: int = DEFAULT_DAYS, rate: float = INSTALL_RATE) -> Iterator[Day]:
    """A day does not depend on how many follow it."""
    effects = [rng.normal(0, spread, values) for values, _, spread in FIELDS.values()]

    def draw(clicks: int) -> tuple[Longs, NDArray[np.float64]]:
        shares = (np.arange(1, values + 1) ** -power for values, power, _ in FIELDS.values())
        codes = [rng.choice(len(one), clicks, p=one / one.sum()) for one in shares]
        return np.column_stack(codes), np.exp(np.sum(list(map(np.take, effects, codes)), axis=0))

    odds, scale = draw(_CALIBRATION_CLICKS)[1], rate
    for _ in range(50):
        scale *= rate / float(np.mean(scale * odds / (1 + scale * odds)))
    for day in range(count):
        codes, odds = draw(CLICKS_A_DAY)
        label = rng.random(CLICKS_A_DAY) < scale * odds / (1 + scale * odds)
        hours = rng.beta(1.5, 1.5, CLICKS_A_DAY)  # There are fewer clicks at night.
        time = START_MS + day * DAY_MS + np.sort(hours * DAY_MS).astype(np.int64)
        delay = np.where(label, 1 + rng.exponential(MEAN_INSTALL_MS, CLICKS_A_DAY).astype(np.int64), DAY_MS)
        yield Day(codes, time, time + delay, label)


def batches(seed: int, count: int = DEFAULT_DAYS) -> Iterator[Batch]:
    for day in days(np.random.default_rng(seed), count):
        fields = zip(FIELDS, day.codes.T.tolist(), strict=True)
        texts: dict[str, Sequence[Value]] = {
            name: [f"{name}-{code}" for code in codes] for name, codes in fields
        }
        labels = np.where(day.label, "install", "none").tolist()
        yield Batch((), np.empty((len(labels), 0)), labels, texts, times=day.time, label_times=day.label_time)

"""This module makes card payments with three kinds of fraud, whose labels come a week late.

It follows the simulator of Le Borgne, Siblini, Lebichot and Bontempi, *Reproducible Machine Learning for
Credit Card Fraud Detection* (2022).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.records.batch import Batch

FIELD_OPTIONS = {"time_field": "time", "label_time_field": "label_time"}
DEFAULT_DAYS = 90
DAY_MS = 86_400_000
START_MS = 1_522_540_800_000  # This is 1 April 2018, as in the book.
LABEL_DELAY_MS = 7 * DAY_MS

CUSTOMERS, TERMINALS = 5_000, 10_000
SIDE, REACH = 100, 5  # All lie on a square of this side, and a customer uses the terminals within reach.
DAY_SECONDS, DEVIATION_SECONDS = 86_400, 20_000

LARGEST_HONEST_AMOUNT = 220
# So many are drawn each day, and all their payments are fraud for so long.
SKIMMED_TERMINALS, SKIMMED_DAYS = 2, 28
STOLEN_CARDS, STOLEN_DAYS, STOLEN_SHARE, STOLEN_FACTOR = 3, 14, 1 / 3, 5

Longs = NDArray[np.int64]


class Payments(NamedTuple):
    """A day holds its payments in order of time. Times are milliseconds since 1970."""

    customer: Longs
    terminal: Longs
    amount: NDArray[np.float64]
    time: Longs
    label_time: Longs
    label: NDArray[np.bool_]  # It is true for fraud.


def days(rng: np.random.Generator, count: int = DEFAULT_DAYS) -> Iterator[Payments]:
    """A day does not depend on how many follow it."""
    nearby = _nearby_terminals(rng)
    choices = np.array([len(terminals) for terminals in nearby])
    first_choice, listed = np.cumsum(choices) - choices, np.concatenate(nearby)
    means = rng.uniform(5, 100, CUSTOMERS)
    rates = rng.uniform(0, 4, CUSTOMERS) * (choices > 0)
    skimmed_until, stolen_until = np.zeros(TERMINALS, np.int64), np.zeros(CUSTOMERS, np.int64)
    for day in range(count):
        skimmed_until[rng.choice(TERMINALS, SKIMMED_TERMINALS, replace=False)] = day + SKIMMED_DAYS
        stolen_until[rng.choice(CUSTOMERS, STOLEN_CARDS, replace=False)] = day + STOLEN_DAYS
        customer, seconds = _payments(rng, rates)
        terminal = listed[first_choice[customer] + rng.integers(choices[customer])]
        amount = _amounts(rng, means[customer])
        is_stolen = (day < stolen_until[customer]) & (rng.random(len(customer)) < STOLEN_SHARE)
        label = is_stolen | (day < skimmed_until[terminal]) | (amount > LARGEST_HONEST_AMOUNT)
        amount = np.where(is_stolen, STOLEN_FACTOR * amount, amount).round(2)
        time = START_MS + day * DAY_MS + 1000 * seconds
        yield Payments(customer, terminal, amount, time, time + LABEL_DELAY_MS, label)


def batches(seed: int, count: int = DEFAULT_DAYS) -> Iterator[Batch]:
    customers = np.array([f"c{number}" for number in range(CUSTOMERS)], object)
    terminals = np.array([f"t{number}" for number in range(TERMINALS)], object)
    for day in days(np.random.default_rng(seed), count):
        entities = {
            "customer": customers[day.customer].tolist(),
            "terminal": terminals[day.terminal].tolist(),
        }
        labels = np.array(["genuine", "fraud"], object)[day.label.astype(np.intp)].tolist()
        yield Batch(
            ("amount",), day.amount[:, None], labels, entities, times=day.time, label_times=day.label_time
        )


def _nearby_terminals(rng: np.random.Generator) -> list[Longs]:
    homes, (x, y) = rng.uniform(0, SIDE, (CUSTOMERS, 2)), rng.uniform(0, SIDE, (2, TERMINALS))
    return [np.flatnonzero((x - east) ** 2 + (y - north) ** 2 < REACH**2) for east, north in homes]


def _payments(rng: np.random.Generator, rates: NDArray[np.float64]) -> tuple[Longs, Longs]:
    """Returns who pays, and at which second. A payment that would fall outside the day is not made."""
    customer = np.repeat(np.arange(CUSTOMERS), rng.poisson(rates))
    seconds = np.floor(rng.normal(DAY_SECONDS / 2, DEVIATION_SECONDS, len(customer))).astype(np.int64)
    order = np.argsort(seconds, kind="stable")
    order = order[(seconds[order] >= 0) & (seconds[order] < DAY_SECONDS)]
    return customer[order], seconds[order]


def _amounts(rng: np.random.Generator, means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Amounts are normal, and one that would be negative is drawn again from a uniform distribution."""
    amounts = rng.normal(means, means / 2)
    return np.where(amounts < 0, rng.uniform(0, 2 * means), amounts).round(2)

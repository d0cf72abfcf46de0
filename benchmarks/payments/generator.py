"""Seeded card payments: 20 nested features, and 1% fraud by a noisy rule that changes twice."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FRAUD_RATE = 0.01
UNEXPLAINED = 0.05  # the share of frauds that strike any payment, whatever the rule
CARDS = 20_000
MISSING = {"card.age_days": 0.03, "device.os": 0.1, "device.age_days": 0.1, "session.seconds": 0.2}
COUNTRIES = {"DE": 30, "FR": 20, "GB": 15, "ES": 10, "IT": 10, "NL": 6, "US": 5, "PL": 2, "BR": 1, "TR": 1}
TRADES = {"groceries": 28, "food": 20, "fuel": 12, "clothes": 11, "travel": 8, "health": 7, "electronics": 6}
TRADES |= {"games": 4, "gift cards": 2, "jewellery": 2}

Columns = dict[str, NDArray[Any]]


class Payment(NamedTuple):
    id: str
    card: int
    features: dict[str, Any]  # by dotted name, without the missing ones
    is_fraud: bool

    def document(self) -> dict[str, Any]:
        nested: dict[str, Any] = {"id": self.id}
        for name, value in self.features.items():
            parent, _, leaf = name.rpartition(".")
            (nested.setdefault(parent, {}) if parent else nested)[leaf] = value
        return nested


def _columns(rng: np.random.Generator, cards: NDArray[np.int64]) -> Columns:
    size = len(cards)

    def choice(shares: Mapping[str, int], size: int = size) -> NDArray[np.str_]:
        return rng.choice(list(shares), size, p=np.array([*shares.values()]) / sum(shares.values()))

    def skewed(median: float, spread: float, size: int = size) -> NDArray[np.float64]:
        return median * rng.lognormal(0, spread, size)

    home, usual = choice(COUNTRIES, CARDS)[cards], skewed(30, 0.6, CARDS)[cards]
    channel = choice({"shop": 50, "web": 30, "app": 17, "phone": 3})
    is_abroad = rng.random(size) < np.where(channel == "shop", 0.08, 0.3)
    return {
        "amount": (usual * skewed(1, 1)).round(2),
        "channel": channel,
        "hour": rng.normal(14, 4.5, size).astype(int) % 24,
        "weekend": rng.random(size) < 2 / 7,
        "card.brand": choice({"visa": 55, "mastercard": 38, "amex": 7}, CARDS)[cards],
        "card.kind": choice({"debit": 60, "credit": 33, "prepaid": 7}, CARDS)[cards],
        "card.country": home,
        "card.age_days": skewed(500, 1, CARDS).astype(int)[cards],
        "merchant.trade": choice(TRADES),
        "merchant.country": np.where(is_abroad, choice(COUNTRIES), home),
        "merchant.refund_rate": rng.beta(1.5, 40, size).round(3),
        "history.usual_amount": usual.round(2),
        "history.payments_today": rng.negative_binomial(2, 0.5, size),
        "history.declines_this_week": rng.poisson(0.2, size),
        "history.minutes_since_last": rng.exponential(600, size).round(1),
        "device.os": choice({"android": 42, "ios": 33, "windows": 17, "macos": 6, "linux": 2}),
        "device.age_days": rng.exponential(200, size).astype(int),
        "session.seconds": skewed(90, 0.8).round(1),
        "session.km_from_home": (skewed(8, 1.2) + is_abroad * skewed(700, 0.7)).round(1),
        "session.verified": rng.random(size) < 0.6,
    }


def _suspects(of: Columns) -> list[NDArray[np.bool_]]:
    """The payments that each third's rule matches: 1 to 2% of all. Thieves always want large amounts."""
    is_large = of["amount"] > 100
    is_resold = np.isin(of["merchant.trade"], ["electronics", "gift cards", "jewellery", "travel"])
    return [
        is_large & (of["channel"] == "web") & ~of["session.verified"],
        is_large & is_resold & (of["history.payments_today"] >= 2),
        is_large & (of["session.km_from_home"] > 300) & (of["device.age_days"] < 150),
    ]


def payments(count: int, seed: int = 1) -> Iterator[Payment]:
    rng = np.random.default_rng(seed)
    cards = rng.integers(CARDS, size=count)
    columns = _columns(rng, cards)
    chances = [
        FRAUD_RATE * (UNEXPLAINED + (1 - UNEXPLAINED) * one / one.mean()) for one in _suspects(columns)
    ]
    is_fraud = rng.random(count) < np.choose(3 * np.arange(count) // count, chances)
    # Values go missing after the rule has seen them, which is more noise.
    for name, share in MISSING.items():
        columns[name] = np.where(rng.random(count) < share, np.array(None), columns[name])
    for n, row in enumerate(zip(*(column.tolist() for column in columns.values()), strict=True)):
        features = {name: value for name, value in zip(columns, row, strict=True) if value is not None}
        yield Payment(f"p{n}", int(cards[n]), features, bool(is_fraud[n]))


if __name__ == "__main__":  # the file of docs/guide.md
    for payment in payments(90_000):
        print(json.dumps(payment.document() | {"label": "fraud" if payment.is_fraud else "ok"}))

"""What `awoe-plus` derives for a record, against naive code that looks back over the whole past."""

import math

import numpy as np
import pytest

from awoe.core.config.settings import Settings
from awoe.core.features import entity_store
from awoe.core.features.row import BOTH, LATE, PEEK, PREDICT, FieldKind
from awoe.core.records.tokens import token_of
from tests.core.rows import Engine

NAMES, CLASSES = ["amount", "card", "shop", "tip"], ["fine", "fraud"]
HOUR = 3_600_000


class Till:
    def __init__(self, max_bytes=64 << 20):
        self.engine = engine = Engine(Settings("awoe-plus"), max_bytes)
        for kind in (FieldKind.NUMBER, FieldKind.ENTITY, FieldKind.CATEGORY):
            engine.add_feature(kind)
        engine.add_class(), engine.add_class()

    def run(self, mode, amount=1.0, card="c", shop="s", time=-1, label=0, cached_features=()):
        """Returns the inputs by name."""
        row, inputs = self.engine.row, self.engine.learner.inputs
        row.mode, row.target, row.time, row.cached_count = mode, label, time, len(cached_features)
        row.values[:3], row.tokens[1:3] = (amount, np.nan, np.nan), (token_of(card), token_of(shop))
        row.cached_features[: len(cached_features)] = cached_features
        self.engine.step()
        self.cached_features = row.cached_features[: row.cached_count].copy()
        names = [recipe.name(NAMES, CLASSES) for recipe in inputs.described()]
        return dict(zip(names, inputs.values.tolist(), strict=False))

    def knows(self, card):
        return self.run(PEEK, card=card)["card's records in the last month"] > 0


def payments(count):
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.integers(1, 2 * HOUR, count)).tolist()
    cards, shops = ([f"x{each}" for each in rng.integers(most, size=count)] for most in (12, 40))
    labels = rng.integers(2, size=count).tolist()
    return list(zip(rng.uniform(1, 99, count).tolist(), cards, shops, times, labels, strict=True))


def test_an_entity_is_compared_with_its_own_past():
    till, past = Till(), payments(400)
    for at, (amount, card, shop, time, label) in enumerate(past):
        found = till.run(BOTH, amount, card, shop, time, label)
        own = [payment for payment in past[:at] if payment[1] == card]
        day = sum(math.exp((payment[3] - time) / (24 * HOUR)) for payment in own)
        assert found["card's records in the last day"] == pytest.approx(day, rel=1e-4)
        if not own:
            assert math.isnan(found["amount vs card's usual"])
            continue
        usual, labels = np.mean([payment[0] for payment in own]), [payment[4] for payment in own]
        streak = [*labels[::-1], 1 - labels[-1]].index(1 - labels[-1])
        assert found["amount vs card's usual"] == pytest.approx((amount - usual) / (amount + usual), abs=1e-5)
        assert found["seconds since card's last record"] == pytest.approx((time - own[-1][3]) / 1000)
        assert found["card's last label is fraud"] == labels[-1]
        assert found["card's equal labels in a row"] == streak
        assert found["seconds since card's label changed"] == pytest.approx((time - own[-streak][3]) / 1000)


def test_a_record_without_a_time_comes_a_second_after_the_last():
    till, start = Till(), 1_700_000_000_000
    for minute in range(5):
        till.run(PREDICT, time=start + 60_000 * minute)
    assert till.run(PREDICT)["seconds since card's last record"] == 1
    assert till.run(PEEK, time=start + 300_000)["card's records in the last day"] == pytest.approx(
        6, abs=0.02
    )


def test_a_category_has_its_labels_against_the_streams():
    till, past = Till(), payments(600)
    labels = [payment[4] for payment in past]
    for at, payment in enumerate(past):
        found = till.run(BOTH, *payment)
        own = [earlier for earlier in range(at) if past[earlier][2] == payment[2]]
        weights = np.exp((np.array(own) + 1 - at) / 2_000)
        encodings = [labels[earlier] - sum(labels[:earlier]) / max(earlier, 1) for earlier in own]
        expected = weights @ encodings / (weights.sum() + 5)
        assert found["shop's recent share of fraud vs all"] == pytest.approx(expected)
        assert found["shop's number of labels"] == pytest.approx(len(own), rel=1e-3)
        assert found["share of fraud in the last 4,096 labels"] == pytest.approx(
            sum(labels[:at]) / max(at, 1)
        )


def test_times_give_their_hour_and_weekday_and_take_no_entry():
    till = Till()
    for second in range(2):
        found = till.run(BOTH, shop=f"2024-02-29T17:05:0{second}+09:00", time=1_700_000_000_000)
    assert (found["hour of time"], found["weekday of time"]) == (22, 1)  # a Tuesday
    assert (found["hour of shop"], found["weekday of shop"]) == (17, 3)
    assert till.engine.learner.entity_store.used == 1


def test_equal_records_are_counted():
    till = Till()
    counts = [till.run(PREDICT, amount)["recent records just like this one"] for amount in (1, 1, 2, 1)]
    assert counts == [0, 1, 0, 2]


def test_a_late_label_meets_the_inputs_of_its_prediction_whatever_was_added_since():
    till = Till()
    for payment in payments(100):
        till.run(BOTH, *payment)
    predicted, cached_features = till.run(PREDICT, 5.0, "x1", "x2", 200 * HOUR), till.cached_features
    till.engine.add_feature(FieldKind.NUMBER)
    till.engine.row.values[3] = np.nan
    for payment in payments(100):
        till.run(BOTH, *payment)
    recalled = till.run(LATE, 5.0, "unread", "unread", label=1, cached_features=cached_features)
    np.testing.assert_equal({name: recalled[name] for name in predicted}, predicted)
    assert till.run(PEEK, card="x1")["card's last label is fraud"] == 1


def test_the_idlest_entities_are_forgotten_past_the_limit():
    till, used = Till(), {}
    till.engine.learner.row.most_entities = 50
    for card in map(str, np.random.default_rng(0).integers(120, size=2_000)):
        till.run(PREDICT, card=card)
        used[card] = used.pop(card, None)
    assert {card for card in used if till.knows(card)} == set(list(used)[-50:])


def test_a_flood_of_ids_pushes_out_neither_categories_nor_entities():
    till = Till()
    for _ in range(2):
        till.run(BOTH, card="old", shop="regular")
    for number in range(entity_store.MOST_ONCE + 500):
        till.run(PREDICT, shop=f"id{number}")
    assert till.engine.learner.entity_store.counts.tolist() == [entity_store.MOST_ONCE, 1, 2]
    assert till.knows("old") and till.run(PEEK, shop="regular")["shop's number of labels"] > 1.9


def test_without_memory_the_latest_entities_are_still_known():
    limit = Till().engine.model_bytes
    till = Till(limit)
    for number in range(300):
        till.run(BOTH, card=f"c{number}", shop=f"s{number}")
    assert till.engine.model_bytes <= limit and till.knows("c299") and not till.knows("c200")

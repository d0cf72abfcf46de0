import numpy as np
import pytest

from awoe.producers.generators import cards


def joined(seed, *count):
    days = cards.days(np.random.default_rng(seed), *count)
    return cards.Payments(*map(np.concatenate, zip(*days, strict=True)))


@pytest.fixture(scope="module")
def payments():
    return joined(1)


def day_of(payments):
    return (payments.time - cards.START_MS) // cards.DAY_MS


def test_a_seed_fixes_the_days_however_many_follow(payments):
    early = joined(1, 2)
    assert all((some == whole[: len(some)]).all() for some, whole in zip(early, payments, strict=True))
    assert (joined(2, 1).amount[:100] != early.amount[:100]).any()


def test_ninety_days_are_as_many_and_as_fraudulent_as_the_authors(payments):
    assert np.unique(day_of(payments)).tolist() == list(range(90))
    assert len(payments.label) == pytest.approx(863_006, rel=0.03)
    assert payments.label.mean() == pytest.approx(0.0078, abs=0.0007)


def test_payments_are_in_order_around_noon_with_labels_a_week_late(payments):
    assert (np.diff(payments.time) >= 0).all()
    assert (payments.label_time - payments.time == 7 * 86_400_000).all()
    seconds = payments.time % 86_400_000 / 1000
    assert seconds.mean() == pytest.approx(43_200, abs=100)
    assert seconds.std() == pytest.approx(18_190, abs=100)  # of 20,000, cut off at both midnights


def test_customers_keep_to_their_own_amounts_and_nearby_terminals(payments):
    customer, amount = payments.customer[~payments.label], payments.amount[~payments.label]
    counts = np.bincount(customer, minlength=5000)
    busy = counts > 200
    means = np.bincount(customer, amount, 5000)[busy] / counts[busy]
    deviations = np.sqrt(np.bincount(customer, amount**2, 5000)[busy] / counts[busy] - means**2)
    drawn = means / 1.027  # drawing negative amounts again lifts a mean by so much
    assert np.quantile(drawn, [0.1, 0.5, 0.9]) == pytest.approx([14.5, 52.5, 90.5], rel=0.08)
    assert np.median(deviations / means) == pytest.approx(0.47, abs=0.02)
    assert np.quantile(counts / 90, [0.25, 0.75]) == pytest.approx([1, 3], rel=0.1)
    terminals = np.bincount(np.unique(payments.customer * 10_000 + payments.terminal) // 10_000, None, 5000)
    assert 65 < np.median(terminals[busy]) < 80  # 78.5 lie within reach, away from the edges


def test_fraud_is_large_amounts_skimmed_terminals_and_stolen_cards(payments):
    assert payments.label[payments.amount > 220].all() and payments.amount.min() >= 0
    day, is_skimmed, spans = day_of(payments), np.zeros(len(payments.label), bool), []
    for terminal in np.flatnonzero(np.bincount(payments.terminal, payments.label) >= 8):
        rows = np.flatnonzero(payments.terminal == terminal)
        first, *_, last = np.flatnonzero(payments.label[rows])
        if payments.label[rows[first:last]].all():
            spans.append(day[rows[last]] - day[rows[first]] + 1)
        is_skimmed[rows] = True
    assert 100 < len(spans) <= 180 and 25 <= np.median(spans) <= 28
    rest = payments.label & ~is_skimmed
    usual = np.bincount(payments.customer, payments.amount * ~payments.label)
    usual /= np.maximum(np.bincount(payments.customer, ~payments.label), 1)
    victims = np.bincount(payments.customer[rest], minlength=5000) >= 5
    stolen = rest & victims[payments.customer]
    assert 150 < victims.sum() <= 270
    assert np.median(payments.amount[stolen] / usual[payments.customer[stolen]]) == pytest.approx(5, abs=0.4)

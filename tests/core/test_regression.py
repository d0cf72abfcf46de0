"""The regressor on streams whose right answers are known."""

import numpy as np
import pytest

from awoe.core.config.options import Options
from awoe.core.records.batch import LABEL, RECORD, Batch
from awoe.core.stream.stream import Stream
from awoe.producers.generators import friedman

COUNT = 4_000
RNG = np.random.default_rng(1)
X, NOISE = RNG.random((3 * COUNT, 3)), RNG.standard_normal(3 * COUNT)
MEANS = 10 * X[:, 0] * X[:, 1] + 5 * X[:, 2]
DURATIONS = {
    "exponential": np.random.default_rng(2).exponential(800, len(X)) * (0.5 + X[:, 0]),
    "lognormal": np.random.default_rng(2).lognormal(6, 1.3, len(X)) * (0.5 + X[:, 0]),
    "pareto": np.random.default_rng(2).pareto(2.5, len(X)) * 1_500 * (0.5 + X[:, 0]),
}


def published(labels, delays=0, values=X, categories=None, **given):
    """Returns the estimates, the lows and the highs. Each label comes after so many more records."""
    count = len(labels)
    order = np.argsort(np.append(np.arange(count), np.arange(count) + delays + 0.5), kind="stable")
    rows, is_label = order % count, order >= count
    batch = Batch(
        tuple(f"x{at}" for at in range(values.shape[1])),
        np.where(is_label[:, None], np.nan, values[rows]),
        np.where(is_label, labels[rows], None).tolist(),
        {name: np.where(is_label, None, one[rows]).tolist() for name, one in (categories or {}).items()},
        ids=rows.tolist(),
        kinds=np.where(is_label, LABEL, RECORD).astype(np.uint8),
    )
    outcome = Stream(Options.of({"task": "regress", **given})).process(batch)
    assert not outcome.refusals
    return np.concatenate([one.numbers for one in outcome.predictions]).T


def rare_amounts(zeros, count):
    rng = np.random.default_rng(2)
    values = rng.random((count, 3))
    return values, (rng.random(count) < 2 * (1 - zeros) * values[:, 0]) * rng.exponential(
        1 + 5 * values[:, 1]
    )


def coverage(labels, made, rows):
    return ((made[1] <= labels) & (labels <= made[2]))[rows].mean()


def error(estimates, truths, last=1_000):
    return abs(estimates - truths[: len(estimates)])[-last:].mean()


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (1e-12, 0), (1e20, 0), (-1, 0), (1, -5), (1, 1e9), (-1e6, -1e7)]
)
def test_labels_may_have_any_scale_and_sign(scale, shift):
    labels = (MEANS + 0.5 * NOISE)[:COUNT] * scale + shift
    made = published(labels, 50)
    assert error((made[0] - shift) / scale, MEANS) < 0.25
    assert 0.86 < coverage(labels, made, slice(1_000, None)) < 0.94


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("zeros", [0, 0.7])
def test_skewed_labels_get_their_mean_and_keep_their_sign(sign, zeros):
    factors = np.exp(NOISE - 0.5) * (np.random.default_rng(2).random(len(X)) >= zeros) / (1 - zeros)
    means = np.exp(4 * X[:, 0])
    made = sign * published(sign * (means * factors)[: 2 * COUNT], 50)[:, COUNT:]
    assert made.min() >= 0
    assert made[0].mean() == pytest.approx((means * factors)[COUNT : 2 * COUNT].mean(), rel=0.1)
    assert np.corrcoef(made[0], means[COUNT : 2 * COUNT])[0, 1] > 0.9


@pytest.mark.parametrize(("zeros", "factor", "miss"), [(0.9, 1, 0.04), (0.99, 1, 0.1), (0.95, 1_000, 0.15)])
def test_predictions_add_up_where_most_labels_are_zero(zeros, factor, miss):
    values, labels = rare_amounts(zeros, 24_000)
    labels[4_000:] *= factor
    assert published(labels, 50, values)[0, 9_000:].sum() == pytest.approx(labels[9_000:].sum(), rel=miss)


def test_predictions_add_up_where_one_label_in_500_is_not_zero_and_one_is_wild():
    values, labels = rare_amounts(0.998, 70_000)
    estimates = published(np.where(np.arange(70_000) == 10_000, 1e20, labels), 50, values)[0, 20_000:]
    sampling_error = np.sqrt(np.square(labels[20_000:]).sum())  # It is 15% of the total.
    assert estimates.sum() == pytest.approx(labels[20_000:].sum(), abs=1.5 * sampling_error)
    assert estimates.max() < 20 * labels.mean()


def test_rare_amounts_that_a_field_determines_are_predicted_there_alone():
    is_due = X[:, 0] > 0.995
    labels = is_due * (100 + 200 * X[:, 1]) * (1 + 0.1 * NOISE)
    estimates, labels, is_due = (one[COUNT:] for one in (published(labels)[0], labels, is_due))
    assert estimates.sum() == pytest.approx(labels.sum(), rel=0.1)
    assert estimates[~is_due].sum() < 0.1 * labels.sum()


def test_rare_amounts_that_are_known_sooner_than_the_zeros_are_not_overrated():
    values, labels = rare_amounts(0.98, 16_000)
    delays = np.where(labels > 0, np.random.default_rng(3).uniform(0, 2_000, len(labels)), 2_000)
    ratios = published(labels, delays, values)[0, COUNT:].reshape(3, -1).mean(axis=1) / labels.mean()
    assert ratios.max() < 1.3 and ratios.mean() > 0.7


def test_a_constant_label_is_predicted_exactly():
    assert published(np.full(300, 7.5))[:, 20:].tolist() == [[7.5] * 280] * 3


@pytest.mark.parametrize(("place", "wild"), [(0, 1e25), (5, -1e12), (40, 1e12), (2_000, 1e25), (2_000, -1e9)])
def test_one_wild_label_does_no_lasting_harm(place, wild):
    labels = (MEANS + 0.5 * NOISE)[:3_000]
    clean, spoilt = published(labels), published(np.where(np.arange(3_000) == place, wild, labels))
    assert error(spoilt[0], MEANS, 800) < 1.25 * error(clean[0], MEANS, 800)
    assert np.diff(spoilt[1:, -800:], axis=0).mean() < 1.15 * np.diff(clean[1:, -800:], axis=0).mean()


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_a_change_of_unit_is_followed(factor):
    labels = (MEANS + 0.5 * NOISE)[: 2 * COUNT] * np.where(np.arange(2 * COUNT) < 2_000, 1, factor)
    made = published(labels)
    assert error(made[0] / factor, MEANS) < 0.3
    assert 0.85 < coverage(labels, made, slice(-2_000, None)) < 0.95


@pytest.mark.parametrize("slope", [0.02, -0.02])
def test_a_trend_is_followed_past_the_range(slope):
    means = MEANS + slope * np.arange(len(MEANS))
    assert error(published((means + 0.5 * NOISE)[:COUNT], 20)[0], means, 2_000) < 1.2


def test_a_number_past_its_range_is_followed():
    values = np.column_stack([np.arange(COUNT) + 300 * X[:COUNT, 0], X[:COUNT, 1]])
    largest_known = np.maximum.accumulate(values[:, 0])[-1_201:-201]
    estimates = published(values[:, 0] + 5 * NOISE[:COUNT], 200, values)[0]
    is_past = values[-1_000:, 0] > largest_known + 100
    assert is_past.mean() > 0.2 and (estimates[-1_000:] > largest_known)[is_past].all()
    assert error(estimates, values[:, 0]) < 50  # The labels rise by 200 while one is awaited.


def test_each_entitys_own_level_is_followed():
    cards = np.random.default_rng(2).integers(100, size=COUNT)
    steps = np.where(cards[:, None] == np.arange(100), NOISE[:COUNT, None], 0)
    labels = (50 * NOISE[-100:] + steps.cumsum(axis=0))[np.arange(COUNT), cards]
    made = published(
        labels, 5, categories={"card": np.char.add("c", cards.astype(str))}, entity_field=["card"]
    )
    assert error(made[0], labels) < 1.5  # A step is 0.8 on average.


@pytest.mark.parametrize(("kind", "sign"), [("exponential", 1), ("lognormal", 1), ("pareto", -1)])
def test_durations_that_are_known_at_their_end_do_not_lean_short(kind, sign):
    durations = DURATIONS[kind]
    made, is_known = published(sign * durations, durations), np.arange(len(X)) + durations < COUNT
    assert durations[is_known].mean() < 0.8 * durations.mean()
    for estimates in np.split(sign * made[0, 3_000:], 3):
        assert estimates.mean() == pytest.approx(durations.mean(), rel=0.1)
    assert 0.87 < coverage(sign * durations, made, slice(COUNT, 2 * COUNT)) < 0.93


def test_records_that_never_get_a_label_are_not_taken_for_long_durations():
    durations = DURATIONS["exponential"]
    estimates = published(durations, np.where(NOISE < 0, 1e9, durations))[0]
    assert estimates[COUNT:].mean() == pytest.approx(durations.mean(), rel=0.1)


def test_intervals_hold_long_durations_that_vary_little():
    durations = 2_000 * (0.4 + 1.2 * X[:, 0]) * np.exp(0.2 * NOISE)
    assert 0.87 < coverage(durations, published(durations, durations), slice(COUNT, None)) < 0.93


def without_a_fifth(delays):
    return np.where(NOISE[::-1] > 0.84, 1e9, delays)


def test_prices_are_not_raised_where_large_ones_settle_late_and_some_never_do():
    means = 50 * np.exp(1.5 * X[:, 0])
    prices = means * np.exp(0.3 * NOISE - 0.045)
    delays = np.where(prices > 170, 3_000, 100) * np.random.default_rng(2).lognormal(0, 0.5, len(X))
    ratios = published(prices, without_a_fifth(delays))[0] / means
    assert ratios[3_000:].reshape(3, -1).mean(axis=1) == pytest.approx(1, abs=0.05)


def test_durations_are_not_raised_where_a_field_tells_the_slow_ones():
    means = np.array([300, 1_000, 2_000, 4_000])[(4 * X[:, 0]).astype(int)]
    durations = means * np.exp(0.15 * NOISE)
    ratios = published(durations, without_a_fifth(durations))[0] / means
    assert ratios[6_000:].reshape(3, -1).mean(axis=1) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("slow_share", [0.2, 1])
def test_records_without_labels_are_not_taken_for_more_of_a_slow_group(slow_share):
    durations = np.where(np.random.default_rng(2).random(len(X)) < slow_share, 3_000, 100) * (
        0.5 + X[::-1, 0]
    )
    ratios = published(durations, without_a_fifth(durations))[0] / durations.mean()
    assert ratios[3_000:].reshape(9, -1).mean(axis=1).max() < 1.12
    assert ratios[6_000:].mean() == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("fall", [0, 0.7])
def test_long_delays_do_not_raise_a_label_that_is_unrelated_to_them(fall):
    means = (1 + MEANS) * np.linspace(1, 1 - fall, len(X))  # In a fall, the later labels are the larger.
    estimates = published(means * (1 + 0.1 * NOISE), DURATIONS["lognormal"][::-1])[0]
    assert estimates[2_000:].mean() == pytest.approx(means[2_000:].mean(), rel=0.05)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.99])
def test_an_interval_holds_its_share_and_follows_the_records_noise(share):
    labels = (MEANS + (0.2 + 2 * X[:, 1]) * NOISE)[: 2 * COUNT]
    made, noises = published(labels, 500, coverage=share), X[COUNT : 2 * COUNT, 1]
    assert 1 - coverage(labels, made, slice(COUNT, None)) == pytest.approx(1 - share, rel=0.1, abs=0.005)
    widths = (made[2] - made[1])[COUNT:]
    assert widths[noises > 0.8].mean() > 2 * widths[noises < 0.2].mean()


def test_coverage_and_error_recover_within_2000_labels_of_the_generators_changes():
    values, labels = next(friedman.blocks(np.random.default_rng(1), iter([np.arange(20_000) / 20_000])))
    made = published(labels, 100, values)
    for change in (5_000, 10_000, 15_000):
        assert coverage(labels, made, slice(change, change + 100)) < 0.7
        assert 0.87 <= coverage(labels, made, slice(change + 2_000, change + 4_000)) <= 0.93
        since = slice(change, change + 3_000)
        fresh = published(labels[since], 100, values[since])
        assert error(made[0, since], labels[since]) < 1.1 * error(fresh[0], labels[since])


def test_no_prediction_sees_its_own_label_or_a_later_record():
    labels, is_later = (MEANS + 0.5 * NOISE)[:1_500], np.arange(len(X)) >= 1_000
    changed = np.where(is_later[:1_500], -100 * labels, labels)
    for delay in (0, 60):
        first, second = published(labels, delay), published(changed, delay)
        assert np.flatnonzero((np.nan_to_num(first - second) != 0).any(axis=0))[0] == 1_001 + delay
    second = published(labels, 60, np.where(is_later[:, None], 1e3 * X, X))
    assert np.flatnonzero((np.nan_to_num(first - second) != 0).any(axis=0))[0] == 1_000


def test_noise_cannot_be_predicted():
    made = published(NOISE[:COUNT])
    assert -0.03 < 1 - np.square(made[0] - NOISE[:COUNT])[1_000:].mean() / NOISE[1_000:COUNT].var() < 0.005

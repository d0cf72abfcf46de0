from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from awoe.pipeline.evaluate.measures import ACCURACY, MAE, ROC_AUC
from awoe.pipeline.evaluate.report.curves import Review, calibration
from awoe.pipeline.evaluate.verdict import judge


def test_a_resampled_roc_auc_is_that_of_the_resampled_records():
    rng = np.random.default_rng(1)
    labels, blocks = 1.0 * (rng.random(600) < 0.3), np.arange(600) // 100
    scores, weights = np.round(labels + rng.normal(size=600), 1), np.array([[0.0, 2, 1, 0, 3, 1]])
    expected = roc_auc_score(labels, scores, sample_weight=weights[0, blocks])
    assert ROC_AUC.weighted(labels, scores, blocks, weights) == pytest.approx([expected])


def contest(measure, seed, handicap):
    """Each model has good and bad spells of 100 records, so its errors are not independent."""
    rng = np.random.default_rng(seed)
    labels = 1.0 * (rng.random(4_000) < 0.3)
    spreads = (worse * rng.uniform(0.3, 1.5, 40).repeat(100) for worse in (1, handicap))
    outputs = [rng.normal(labels, spread) for spread in spreads]
    outputs = [1.0 * (one > 0.5) for one in outputs] if measure is ACCURACY else outputs
    return judge(measure, labels, *outputs, None).outcome


@pytest.mark.parametrize("measure", [ROC_AUC, ACCURACY, MAE], ids=lambda measure: measure.key)
def test_equal_models_seldom_get_a_winner_and_unequal_ones_do(measure):
    outcomes = Counter(contest(measure, seed, 1) for seed in range(40))
    assert outcomes["better"] <= 3 and outcomes["worse"] <= 3 and outcomes["level"] >= 35
    assert (contest(measure, 0, 2), contest(measure, 0, 0.5)) == ("better", "worse")


@pytest.mark.parametrize(
    ("records", "rare", "times"), [(0, 0, 1), (99, 40, 99), (1_000, 19, 1_000), (1_000, 400, 2)]
)
def test_too_little_data_gets_no_verdict(records, rare, times):
    labels = np.random.default_rng(1).permutation(1.0 * (np.arange(records) < rare))
    at = np.arange(records) * times // max(records, 1)
    assert judge(ROC_AUC, labels, labels, np.zeros(records), at).outcome == "unknown"


def test_a_review_takes_the_highest_scores_first_and_ties_in_no_order():
    review = Review.of(np.array([0.1, 0.9, 0.5, 0.5]), np.array([0.0, 1, 1, 0]))
    budgets = np.array([0.25, 0.5, 0.75])
    assert review.caught_at(budgets).tolist() == [0.5, 0.75, 1]
    assert review.priority_at(budgets).tolist() == [0.9, 0.5, 0.5]


def test_calibration_keeps_equal_probabilities_together():
    stated, outcomes = np.repeat([0.2, 0.6], 500), np.repeat([1.0, 0, 1, 0], [50, 450, 400, 100])
    assert np.array(calibration(stated, outcomes)) == pytest.approx(np.array([[0.2, 0.6], [0.1, 0.8]]))

"""Prediction, quality and error alarms, and the live scores."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from awoe.core.config.options import Options
from awoe.core.records.batch import QUESTION, Batch
from awoe.core.stream.health import health_of
from awoe.core.stream.stream import Stream
from awoe.producers.feed import Feed
from awoe.producers.late_labels import Labelling
from tests.core.monitors.streams import alarms_of, batch_from, payments


def of_kind(kind, alarms):
    return [alarm for alarm in alarms if alarm["kind"] == kind]


def test_a_changed_mix_of_predictions_fires_without_labels():
    stream, later = Stream(Options()), payments(12_000, seed=2)
    assert alarms_of(payments(20_000), is_labelled=True, stream=stream) == []
    later["amount"][:6_000] *= 2  # too little for an input alarm
    firing, resolved = alarms_of(later, stream=stream)
    assert (firing["kind"], firing["class"], firing["records_seen"]) == ("prediction", "large", 23_000)
    assert firing["before"] < 0.2 < 0.3 < firing["after"]
    assert (resolved["state"], resolved["records_seen"]) == ("resolved", 28_000)


@pytest.mark.parametrize("delay", [0, 700])
@pytest.mark.parametrize("cuts", [[0.99], [0.3, 0.7]], ids=["a 1% class", "three classes"])
def test_shuffled_labels_fire_a_quality_alarm_that_becomes_the_new_normal(cuts, delay):
    rng = np.random.default_rng(1)
    numbers = rng.normal(size=(70_000, 2))
    score = 3 * numbers[:, 0] + rng.logistic(size=len(numbers))
    labels = np.searchsorted(np.quantile(score, cuts), score)
    rng.shuffle(labels[30_000:])
    stream, alarms, whole = Stream(Options()), [], Batch(("a", "b"), numbers, labels.tolist())
    for batch in Labelling(delay).apply(Feed("made up", iter([whole]), len(whole)), 1):
        alarms += [alarm.fields() for alarm in stream.process(batch).incidents]
    firing, resolved = of_kind("quality", alarms)
    assert 30_000 < firing["records_seen"] < 40_000
    assert firing["after"] < 0.1 < 0.2 < firing["before"]
    assert "new normal" in resolved["summary"]


def test_one_change_is_one_error_alarm_and_the_learner_still_hears_of_all():
    rng = np.random.default_rng(1)
    numbers = rng.random((9_000, 2))
    flips = np.clip((np.arange(9_000) - 6_000) / 300, 0.02, 0.98)  # the change takes 300 records
    labels = (numbers[:, 0] > 0.5) ^ (rng.random(9_000) < flips)
    merging, first = (Stream(Options.of({"learner": "awoe"})) for _ in range(2))
    first.model.monitors.is_news = lambda _: True
    merged, unmerged = (one.process(Batch(("a", "b"), numbers, labels.tolist())) for one in (merging, first))
    assert len(merged.drifts) == 1 < len(merged.detections)
    assert [drift.labels_seen for drift in unmerged.drifts] == merged.detections
    np.testing.assert_equal(merging.model.engine.export(), first.model.engine.export())


def test_questions_leave_no_trace():
    stream, batch = Stream(Options()), batch_from(payments(2_100), is_labelled=True)
    stream.process(batch)
    before = stream.model.monitors.export()
    stream.process(replace(batch, labels=[None] * len(batch), kinds=np.full(len(batch), QUESTION, np.uint8)))
    np.testing.assert_equal(stream.model.monitors.export(), before)


@pytest.mark.parametrize("model_per", ["partition", "key"])
def test_live_scores_are_scikit_learn_s(model_per):
    columns = payments(990)  # less than a block, so nothing has faded
    columns["label"][:4] = "small", "large", "large", "small"  # the keys number their classes differently
    stream = Stream(Options.of({"model_per": model_per}))
    batch = replace(batch_from(columns, is_labelled=True), keys=[b"a", b"b"] * 495)
    (made,) = stream.process(batch).predictions
    rows = np.flatnonzero(made.codes >= 0)
    large = np.array([(*made.classes[made.owners[row]].texts, "large").index("large") for row in rows])
    probability = np.clip(made.probabilities[rows, large], 1e-15, 1 - 1e-15)
    truth, health = columns["label"][rows] == "large", health_of(stream.models.values())
    assert health.roc_auc == pytest.approx(roc_auc_score(truth, probability), abs=0.005)
    assert health.average_precision == pytest.approx(average_precision_score(truth, probability), abs=0.01)
    assert health.log_loss == pytest.approx(log_loss(truth, probability), rel=1e-3)
    assert health.base_rate_log_loss == pytest.approx(log_loss(truth, np.full(len(rows), truth.mean())))
    assert health.predicted_share["large"] == pytest.approx(made.labels().count("large") / len(rows))


def test_live_scores_follow_the_recent_labels_and_need_two_classes():
    stream, columns = Stream(Options()), payments(40_000)
    np.random.default_rng(1).shuffle(columns["label"][10_000:])
    stream.process(batch_from(columns, is_labelled=True))
    health = stream.health()
    assert health.roc_auc == pytest.approx(0.5, abs=0.03)
    assert health.log_loss == pytest.approx(health.base_rate_log_loss, rel=0.05)
    stream.process(Batch((), np.empty((1, 0)), ["third"]))
    assert stream.health().roc_auc == pytest.approx(health.roc_auc, abs=0.01)  # One label is a stray.
    stream.process(Batch((), np.empty((300, 0)), ["third"] * 300))
    assert np.isnan(stream.health().roc_auc)


def test_the_log_loss_of_many_classes_is_that_of_the_published_probabilities():
    rng, stream = np.random.default_rng(1), Stream(Options.of({"declared_classes": tuple("0123")}))
    numbers = rng.normal(size=(900, 1))
    labels = np.digitize(numbers[:, 0] + rng.normal(0, 0.5, 900), [-1, 0, 1])
    feed = Feed("made up", iter([Batch(("a",), numbers, labels.tolist())]))
    outcomes = [stream.process(batch) for batch in Labelling(50).apply(feed, 1)]
    (made,) = outcomes[0].predictions
    truth, probabilities = labels[made.codes >= 0], made.probabilities[made.codes >= 0, :4]
    losses = np.concatenate([scored.losses for one in outcomes for scored in one.scored])
    assert np.nanmean(losses) == pytest.approx(log_loss(truth, probabilities))
    assert stream.health().log_loss == pytest.approx(log_loss(truth, probabilities))
    rates = np.tile(np.bincount(truth) / len(truth), (len(truth), 1))
    assert stream.health().base_rate_log_loss == pytest.approx(log_loss(truth, rates))

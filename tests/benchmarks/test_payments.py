"""Rare frauds, reported late on a topic of their own, through real Kafka."""

import pytest

from awoe.pipeline.kafka.cluster import connect
from benchmarks.payments.generator import payments
from benchmarks.payments.trial import OVERFLOW, RECORDS, quality, send, through_worker
from tests.support.processes import unique_name

# River takes minutes, so its figures stand here, rounded up, and a slow test holds them to account.
RIVER_ROC_AUC, RIVER_AVERAGE_PRECISION = 0.816, 0.052


@pytest.fixture(scope="module")
def stream():
    return list(payments(RECORDS))


@pytest.fixture(scope="module")
def work(bootstrap_servers, stream):
    cluster, topic = connect({"bootstrap.servers": bootstrap_servers}), unique_name("payments")
    send(cluster, stream, topic)
    yield lambda *options: through_worker(cluster, stream, topic, *options)
    admin = cluster.shared_admin
    own = [name for name in admin.list_topics(timeout=30).topics if name.startswith(topic)]
    for answer in admin.delete_topics(own).values():
        answer.result()


def test_the_stream_is_as_described(stream):
    assert len({name for payment in stream for name in payment.features}) == 20
    assert stream[0].document()["card"]["brand"] == stream[0].features["card.brand"]
    thirds = [stream[start : start + RECORDS // 3] for start in range(0, RECORDS, RECORDS // 3)]
    frauds = [[payment.features for payment in third if payment.is_fraud] for third in thirds]
    assert [len(some) for some in frauds] == pytest.approx([RECORDS / 300] * 3, rel=0.15)
    on_the_web = [sum(one["channel"] == "web" for one in some) / len(some) > 0.8 for some in frauds]
    far_away = [sum(one["session.km_from_home"] > 300 for one in some) / len(some) > 0.8 for some in frauds]
    assert (on_the_web, far_away) == ([True, False, False], [False, False, True])


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["awoe", "awoe-plus"])
def test_frauds_are_ranked_at_least_as_well_as_by_river(stream, work, learner):
    found = quality(stream, work(f"--learner={learner}"))
    assert found.roc_auc >= RIVER_ROC_AUC and found.average_precision >= RIVER_AVERAGE_PRECISION
    assert 0.5 < found.mean_probability / found.fraud_rate < 2


@pytest.mark.slow
def test_probabilities_keep_to_the_rate_when_the_waiting_limit_overflows(stream, work):
    found = quality(stream, work("--learner=awoe", OVERFLOW))
    assert 0.5 < found.mean_probability / found.fraud_rate < 2


@pytest.mark.slow
def test_rivers_figures_are_those_above(stream):
    from benchmarks.payments.peer import through_river

    found = quality(stream, through_river(stream))
    assert 0.8 <= found.roc_auc <= RIVER_ROC_AUC
    assert found.average_precision <= RIVER_AVERAGE_PRECISION

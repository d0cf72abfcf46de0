"""The worker on a cluster of several brokers, whose own default is one replica."""

from contextlib import closing

import pytest

from awoe.pipeline.kafka.topics import Topic, ensure_topics, find_topics, live_brokers, topic_config
from awoe.pipeline.state.topic import CONFIG
from tests.pipeline.worker.flow import finish, flowing, wait_for_work
from tests.pipeline.worker.rig import OUTPUTS, Rig, stream
from tests.support.broker import java_cluster
from tests.support.needs import need_java
from tests.support.processes import wait_until

WARNING = "has one replica"


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    need_java("a cluster of three brokers")
    with java_cluster(tmp_path_factory.mktemp("cluster"), 3) as brokers:
        yield brokers


@pytest.fixture
def replicated(brokers, make_rig):
    return make_rig(3, ",".join(broker.bootstrap_servers for broker in brokers)).use(model_per="partition")


def replication(rig):
    """The replicas and min.insync.replicas that occur among the topics that a worker writes."""
    found = find_topics(rig.cluster, [f"{rig.group}.{kind}" for kind in (*OUTPUTS, "state")])
    assert len(found) == 4
    return {
        (topic.replicas, int(topic_config(rig.cluster, name)["min.insync.replicas"]))
        for name, topic in found.items()
    }


def is_in_sync(rig):
    topics = rig.cluster.shared_admin.list_topics(timeout=30).topics.values()
    return all(len(one.isrs) == len(one.replicas) for topic in topics for one in topic.partitions.values())


@pytest.mark.slow
def test_each_broker_is_killed_in_turn(brokers, replicated):
    rig = replicated
    worker = rig.start()
    wait_until(lambda: len(worker.partitions()) == 3, "the worker to start", 300)
    assert replication(rig) == {(3, 2)}
    with flowing(rig, stream(60_000, partitions=3), per_second=1_000):
        for broker in brokers:
            wait_for_work(worker, 3)
            broker.kill()
            wait_until(lambda: live_brokers(rig.cluster) == 2, "Kafka to miss the broker")
            wait_for_work(worker, 3)
            broker.start()
            wait_until(lambda: is_in_sync(rig), "the broker to catch up", 180, 1)
    finish(rig, worker)
    assert WARNING not in worker.log.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "expected", "warns"), [(2, (2, 1), 0), (1, (1, 1), 0), (-1, (1, 1), 1)])
def test_the_option_says_otherwise(replicated, capfd, factor, expected, warns):
    assert replicated.work("--replication-factor", factor) == 0
    assert (replication(replicated), capfd.readouterr().err.count(WARNING)) == ({expected}, warns)


@pytest.mark.slow
def test_an_existing_state_topic_with_one_replica_gets_a_warning(replicated, capfd):
    ensure_topics(replicated.cluster, [Topic(f"{replicated.group}.state", 1, CONFIG)])
    assert replicated.work() == 0
    assert f"{replicated.group}.state {WARNING}" in capfd.readouterr().err


@pytest.mark.slow
def test_a_broker_that_is_down_still_gets_its_replicas(brokers, replicated):
    brokers[0].kill()
    try:
        wait_until(lambda: live_brokers(replicated.cluster) == 2, "Kafka to miss the broker")
        assert replicated.work() == 0
        assert replication(replicated) == {(3, 2)}
    finally:
        brokers[0].start()


@pytest.mark.slow
def test_two_brokers_get_two_replicas(tmp_path):
    need_java("a cluster of two brokers")
    with java_cluster(tmp_path, 2) as (broker, _), closing(Rig(broker.bootstrap_servers, tmp_path)) as rig:
        assert rig.work() == 0
        assert replication(rig) == {(2, 1)}


def test_a_lone_broker_gets_one_replica_and_no_warning(rig, capfd):
    assert rig.work("--replication-factor", 2) == 1
    assert "replication factor" in capfd.readouterr().err
    assert rig.work() == 0
    assert replication(rig) == {(1, 1)} and WARNING not in capfd.readouterr().err

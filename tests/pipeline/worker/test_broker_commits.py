"""A lone broker that is killed after it has decided a commit, and before it has marked every partition."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.worker import loop
from tests.pipeline.worker.rig import stream
from tests.support.broker import VERSION, JavaBroker, kafka_tool
from tests.support.needs import need_java

BATCH = 1_000
COMMITS_APART = 4


class FaultyBroker(JavaBroker):
    version = "4.4.0"


class Halted(BaseException):
    pass


@pytest.fixture
def faulty_broker(tmp_path):
    need_java("Kafka 4.4")
    with FaultyBroker(tmp_path / "kafka") as broker:
        yield broker


@pytest.fixture
def strike_at_commits(monkeypatch):
    """Kafka answers a commit once it is decided, and only then writes the markers: `strike` comes between."""

    def install(strike):
        persist, commits = Transactions._persist, itertools.count(1)

        def persist_and_strike(transactions, call):
            persist(transactions, call)
            if call == transactions._producer.commit_transaction and next(commits) % COMMITS_APART == 0:
                strike()

        monkeypatch.setattr(Transactions, "_persist", persist_and_strike)
        monkeypatch.setattr(loop, "LARGEST_BATCH", BATCH)  # so that a short backlog lasts many commits

    return install


def transactions_tool(broker, *arguments):
    version = getattr(broker, "version", VERSION)
    address = ("--bootstrap-server", broker.bootstrap_servers)
    return kafka_tool("kafka-transactions.sh", *address, *arguments, version=version)


def hanging(broker):
    table = transactions_tool(broker, "find-hanging", "--broker-id", 1, "--max-transaction-timeout", 0)
    header, *rows = map(str.split, table.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.slow
def test_the_commit_is_completed_after_a_restart(start_broker, make_rig, strike_at_commits, kills=12):
    need_java("Kafka's transactions tool")
    broker = start_broker()
    rig = make_rig(2, broker.bootstrap_servers)
    rig.send(stream(BATCH * COMMITS_APART * (kills + 1), partitions=2))  # the worker is never idle
    restarts = []
    with ThreadPoolExecutor(1) as restarter:

        def strike():
            if len(restarts) < kills:
                broker.kill()
                restarts.append(restarter.submit(broker.start))

        strike_at_commits(strike)
        assert rig.work() == 0
    assert [restart.exception() for restart in restarts] == [None] * kills
    assert hanging(broker) == []
    rig.assert_unbroken()


@pytest.mark.slow
def test_the_documented_repair_on_a_kafka_that_loses_the_commit(
    faulty_broker, make_rig, strike_at_commits, monkeypatch
):
    rig = make_rig(2, faulty_broker.bootstrap_servers)
    rig.send(stream(40 * BATCH, partitions=2))

    def strike():
        faulty_broker.kill()
        faulty_broker.start()
        raise Halted

    strike_at_commits(strike)
    for _ in range(12):
        with pytest.raises(Halted):
            rig.work()
        if stuck := hanging(faulty_broker):
            break
    assert stuck, "the broker lost no commit"
    monkeypatch.undo()
    for row in stuck:
        place = ("--topic", row["Topic"], "--partition", row["Partition"])
        transactions_tool(faulty_broker, "abort", *place, "--start-offset", row["StartOffset"])
    assert hanging(faulty_broker) == []
    assert rig.work() == 0
    rig.assert_unbroken()

"""Rebalances, broker restarts and zombies leave exactly the outputs of an unbroken run."""

import os
import signal
import time
from threading import Event

import pytest
from confluent_kafka import KafkaError, KafkaException

from awoe.pipeline.cli.main import run
from awoe.pipeline.control.handler import CommandHandler
from awoe.pipeline.kafka.cluster import Unavailable
from awoe.pipeline.kafka.transactions import Rejected, Transactions
from awoe.pipeline.worker import loop, reports
from awoe.pipeline.worker.loop import FIRST_BATCH
from awoe.pipeline.worker.publisher import Publisher
from tests.pipeline.worker.flow import finish, flowing, wait_for_work
from tests.pipeline.worker.rig import stream
from tests.support.processes import wait_until


@pytest.mark.slow
def test_from_one_worker_to_three_and_back(make_rig):
    rig = make_rig(6).use(model_per="partition", learner="awoe")
    first = rig.start()
    with flowing(rig, stream(5_000, partitions=6)):
        wait_for_work(first, 6)
        others = [rig.start(), rig.start()]
        for worker in (*others, first):
            wait_for_work(worker, 2)
        assert first.total("awoe_recoveries_total") == 0  # the partitions that stayed never stopped
        assert len(first.samples("awoe_model_bytes")) == 2
        assert len(first.samples("awoe_records_total")) == 6
        for worker in others:
            worker.stop()
        wait_for_work(first, 6)
        assert (first.total("awoe_recoveries_total"), first.total("awoe_replayed_records_total")) == (4, 0)
    finish(rig, first)


@pytest.mark.slow
@pytest.mark.parametrize("outage", [0, 40])
def test_the_broker_is_killed_and_restarted(start_broker, make_rig, outage):
    """In mid-transaction; test_broker_commits.py kills it in mid-commit."""
    broker = start_broker()
    rig = make_rig(2, broker.bootstrap_servers).use(model_per="partition", learner="awoe")
    worker = rig.start(fault="SIGSTOP:mid-transaction:5")
    with flowing(rig, stream(15_000, partitions=2)):
        worker.wait_for(lambda: os.waitid(os.P_PID, worker.process.pid, os.WSTOPPED | os.WNOHANG), "its halt")
        broker.kill()
        worker.process.send_signal(signal.SIGCONT)
        time.sleep(outage)
        assert worker.get("/healthz")[0] == 200
        broker.start()
        wait_for_work(worker, 2)
    finish(rig, worker)


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["mid-batch", "mid-transaction"])
def test_a_frozen_worker_resumes_as_a_zombie(make_rig, moment):
    rig = make_rig(2).use(model_per="partition", learner="awoe")
    quick = ("-X", "session.timeout.ms=6000", "-X", "transaction.timeout.ms=5000")
    zombie, successor = rig.start(*quick, fault=f"SIGSTOP:{moment}:5"), rig.start(*quick)
    zombie.wait_for(lambda: len(zombie.partitions()) == len(successor.partitions()) == 1, "a partition each")
    with flowing(rig, stream(15_000, partitions=2)):
        wait_for_work(successor, 2)
        zombie.process.send_signal(signal.SIGCONT)
        zombie.wait_for(lambda: zombie.total("awoe_recoveries_total") > before_freezing(zombie), "its return")
        wait_for_work(zombie, 1)
        successor.stop()
    finish(rig, zombie)


def before_freezing(worker):
    """How many recoveries its log shows before the group gave it up."""
    earlier, gave_up, _ = worker.log.read_text().partition("gave up")
    return earlier.count("its snapshot") if gave_up else float("inf")


def test_a_fenced_producer_is_replaced(rig):
    messages = stream(3_000)
    rig.send(messages[:1_000])
    worker = rig.start("-X", f"transactional.id={rig.group}.shared")
    worker.wait_for(lambda: worker.total("awoe_dead_letters_total") == 2, "the first records")
    usurper = Transactions(rig.cluster, f"{rig.group}.shared")
    worker.wait_for(usurper.open, "the worker to be fenced")
    rig.send(messages[1_000:])
    worker.wait_for(lambda: worker.total("awoe_records_total") == 2_994, "each record to be counted once")
    assert worker.total("awoe_replayed_records_total") == 1_000
    finish(rig, worker)


def test_a_long_rebalance_piles_up_no_more_than_two_batches(rig, monkeypatch):
    commit, piles, rejections = Publisher._commit, [], iter(range(40))

    def commit_after_a_rebalance(publisher, tasks, membership):
        sizes = [len(step.timestamps) for task in tasks for step in list(task.steps) if step.outputs]
        if sizes and next(rejections, None) is not None:
            piles.append(sizes)
            raise Rejected
        commit(publisher, tasks, membership)

    monkeypatch.setattr(Publisher, "_commit", commit_after_a_rebalance)
    rig.send(stream(6_000))
    assert rig.work() == 0
    assert len(piles) == 40
    assert max(map(len, piles)) <= 2
    assert max(map(sum, piles)) <= FIRST_BATCH + 4 * FIRST_BATCH
    rig.assert_unbroken()


def test_what_is_fetched_while_the_commands_are_read_still_goes_in_batches(rig, monkeypatch):
    handle, send, sizes = CommandHandler.handle, Publisher._send, []

    def handle_once_all_is_fetched(handler, task):
        return task.intake.inboxes[0].next_offset >= 6_000 and handle(handler, task)

    def send_and_measure(publisher, task, step):
        sizes.extend([len(step.timestamps)] if step.outputs else [])
        send(publisher, task, step)

    monkeypatch.setattr(CommandHandler, "handle", handle_once_all_is_fetched)
    monkeypatch.setattr(Publisher, "_send", send_and_measure)
    rig.send(stream(6_000))
    assert rig.work() == 0
    assert sizes[0] == FIRST_BATCH
    rig.assert_unbroken()


def test_a_failure_while_reading_ahead_loses_and_repeats_nothing(rig, monkeypatch):
    read_ahead, has_struck = loop.Worker._read_ahead, Event()

    def fail_once(worker):
        read_ahead(worker)
        if not has_struck.is_set():
            has_struck.set()
            raise Unavailable("Kafka does not answer")

    monkeypatch.setattr(loop.Worker, "_read_ahead", fail_once)
    rig.send(stream(3_000))
    assert rig.work() == 0
    assert has_struck.is_set()
    rig.assert_unbroken()


def test_a_backlog_is_read_ahead_whichever_partition_has_it(make_rig, monkeypatch):
    rig, read_ahead = make_rig(2).use(model_per="partition"), loop.Worker._read_ahead
    for partition in (0, 1):
        calls = []
        monkeypatch.setattr(loop.Worker, "_read_ahead", lambda one, to=calls: to.append(read_ahead(one)))
        rig.send([one._replace(partition=partition) for one in stream(5_000)])
        assert rig.work() == 0
        assert calls
    rig.assert_unbroken()


def test_reports_do_not_keep_an_idle_worker_from_exiting(rig, monkeypatch):
    monkeypatch.setattr(reports, "IDLE_SECONDS", 0.3)
    rig.send(stream(100))
    assert run(rig.arguments("--metrics-port", 0, "--exit-when-idle", 1.5)) == 0
    rig.assert_unbroken()


def test_a_commit_that_fails_takes_the_next_batch_with_it(rig, monkeypatch):
    send, has_struck = Publisher._send, Event()

    def fail_once_the_next_is_processed(publisher, task, step):
        send(publisher, task, step)
        if step.outputs and not has_struck.is_set():
            has_struck.set()
            wait_until(lambda: task.progress.messages > step.progress.messages, "the next batch")
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    monkeypatch.setattr(Publisher, "_send", fail_once_the_next_is_processed)
    monkeypatch.setattr(loop, "LINGER_SECONDS", 2)  # so that the next batch is not empty
    rig.send(stream(6_000))
    assert rig.work() == 0
    assert has_struck.is_set()
    rig.assert_unbroken()


def test_expired_offsets_are_restored_from_the_state(rig):
    messages = stream(600)
    rig.send(messages[:300])
    assert rig.work() == 0
    rig.cluster.shared_admin.delete_consumer_groups([rig.group])[rig.group].result()
    rig.send(messages[300:])
    assert rig.work("--start-from", "latest") == 0
    rig.assert_unbroken()

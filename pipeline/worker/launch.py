"""This module puts a worker together, and runs it until it is told to stop."""

import gc
import logging
import signal
import sys
from dataclasses import replace

from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.topics import ensure_topics, find_topics, live_brokers, require_rights
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.monitoring.metrics import Metrics
from awoe.pipeline.recovery.job import Job, OutputTopics, needed_acls, needed_topics
from awoe.pipeline.state.topic import StateTopic
from awoe.pipeline.worker.loop import Worker
from awoe.pipeline.worker.publisher import Publisher

log = logging.getLogger(__name__)


def build_worker(cluster: Cluster, job: Job, outputs: OutputTopics, metrics: Metrics, name: str) -> Worker:
    """`name` must be unique among the group's live workers."""
    _create_topics(cluster, job, outputs)
    acls = needed_acls(job, outputs)
    require_rights(cluster, {acl.name: acl.operations for acl in acls if acl.resource == "topic"})
    state = StateTopic(cluster, job.state_topic, job.group)
    state.require_compaction()
    transactions = Transactions(cluster, f"{job.group}.{name}")
    return Worker(job, state, Publisher(job, transactions, state, outputs, metrics), metrics)


def run_until_signalled(worker: Worker, exit_when_idle: float | None) -> None:
    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once, which loses nothing.
        worker.stop()

    handlers = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    # Each batch makes many short-lived objects without cycles, which the collector would search in vain.
    gc.set_threshold(200_000)
    # The publisher's thread takes the interpreter while a kernel runs, and must hand it back at each stop.
    sys.setswitchinterval(0.000_1)
    try:
        worker.run(exit_when_idle)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    log.info("stopped")


def _create_topics(cluster: Cluster, job: Job, outputs: OutputTopics) -> None:
    inputs = find_topics(cluster, job.inputs)
    topics = [topic for _, topic in needed_topics(job, outputs)]
    if inputs:
        widest = max(found.partitions for found in inputs.values())
        topics = [
            replace(one, partitions=widest) if one.name == outputs.predictions else one for one in topics
        ]
    state = ensure_topics(cluster, topics)[job.state_topic]
    if state.replicas == 1 and job.replicas != 1 and live_brokers(cluster) > 1:
        log.warning(
            "state topic %s has one replica, so losing one broker can lose the models: "
            "add replicas with `kafka-reassign-partitions.sh`, or accept it with --replication-factor 1",
            job.state_topic,
        )
    for name in set(job.inputs) - inputs.keys():
        log.warning("created the input topic %s, which did not exist", name)

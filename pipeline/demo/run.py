"""Starts a worker, feeds it, and reads its outputs back until every record has its prediction."""

import logging
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

from confluent_kafka import OFFSET_BEGINNING, KafkaError, TopicPartition
from rich.live import Live

from awoe.core.config.fields import Fields
from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.stream.stream import Stream
from awoe.pipeline.compiling import compile_on_two_cores, compile_progress
from awoe.pipeline.demo.board import Board, Tally
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.reading import FETCH_DEFAULTS
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from awoe.pipeline.terminal import err, out
from awoe.producers.feed import Feed, Reading
from awoe.producers.messages import Message, encoded_messages
from awoe.producers.open import open_feed

log = logging.getLogger(__name__)

# The embedded broker keeps about 5 MiB of a partition and drops the rest, so no stream may run further ahead
# of its predictions than this. A Covertype record is the largest, at just under 1 kB.
MOST_RECORDS_AHEAD = 3_000
PATIENCE_SECONDS = 90


@dataclass
class Sender:
    topic: str
    messages: Iterator[Message]
    sent: int = 0


def run_demo(cluster: Cluster, kafka_options: list[str], records: int) -> None:
    """`kafka_options` lead the worker to the same cluster."""
    group = f"awoe-demo-{uuid.uuid4().hex[:8]}"
    feeds = {f"{group}.{feed.name}": feed for feed in _open_feeds(records)}
    board = Board({topic: Tally(feed.name, feed.records or records) for topic, feed in feeds.items()})
    senders = [Sender(topic, encoded_messages(f.batches, f.name, Fields())) for topic, f in feeds.items()]
    ensure_topics(cluster, [Topic(topic) for topic in feeds])
    where = "an embedded broker" if cluster.is_embedded else f"{cluster.servers}, in topics {group}.*"
    log.info("streaming through %s", where)
    with (
        closing(OutputReader(cluster, group, board)) as outputs,
        _worker([*kafka_options, f"--group={group}", *(f"--topic={t}" for t in feeds)]) as check_worker,
    ):
        _compile()
        with _showing(board) as live:
            for _ in _stream(cluster, senders, outputs):
                check_worker()
                live.refresh()
            outputs.read_all_alarms()


def _open_feeds(records: int) -> Iterator[Feed]:
    yield open_feed("sea", Reading(), records)
    yield open_feed("led", Reading(), records)
    try:
        yield open_feed("covertype", Reading(), records)
    except UserError as error:
        log.warning("going on without Covertype: %s", error)


def _compile() -> None:
    """The worker starts meanwhile, and then takes its share of the kernels."""
    stream = Stream(Options.of({}))
    if not stream.is_compiled():
        log.info("compiling the learner for this machine; only the first run waits for this")
        with compile_progress():
            compile_on_two_cores(stream, partners=1)


@contextmanager
def _showing(board: Board) -> Iterator[Live]:
    """While it changes, the board is progress. As it stands at the end, it is the result."""
    try:
        with Live(board, console=err, auto_refresh=False, transient=True) as live:
            yield live
    finally:
        out.print(board)


class OutputReader:
    def __init__(self, cluster: Cluster, group: str, board: Board) -> None:
        self.board, self._cluster = board, cluster
        self._drift_topic = f"{group}.drift"
        topics = ensure_topics(cluster, [Topic(f"{group}.predictions"), Topic(self._drift_topic)])
        self._partitions = [
            TopicPartition(name, partition, OFFSET_BEGINNING)
            for name, topic in topics.items()
            for partition in range(topic.partitions)
        ]
        settings = FETCH_DEFAULTS | {"enable.partition.eof": True, "fetch.wait.max.ms": 20}
        self._consumer = cluster.consumer(f"{group}.board", fixed=settings)
        self._consumer.assign(self._partitions)
        self._ended: set[int | None] = set()

    def read(self) -> bool:
        """Returns whether any prediction came."""
        predictions = []
        for message in self._consumer.consume(MOST_RECORDS_AHEAD, timeout=0.02):
            is_drift, error = message.topic() == self._drift_topic, message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise self._cluster.explain(error, "read the worker's outputs")
            if error and is_drift:
                self._ended.add(message.partition())
            elif is_drift:
                self.board.add_alarm(message.value() or b"")
            elif not error:
                predictions.append(message.value() or b"")
        self.board.add_predictions(predictions)
        return bool(predictions)

    def read_all_alarms(self) -> None:
        """The last ones may trail the last predictions, so their topic is read once more, to its end."""
        partitions = [partition for partition in self._partitions if partition.topic == self._drift_topic]
        self._consumer.assign(partitions)
        self._ended.clear()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(self._ended) < len(partitions):
            self.read()
            if time.monotonic() > deadline:
                raise UserError(f"cannot read topic {self._drift_topic} to its end")

    def close(self) -> None:
        self._consumer.close()


def _stream(cluster: Cluster, senders: list[Sender], outputs: OutputReader) -> Iterator[None]:
    """Yields a few times a second."""
    failures: list[KafkaError] = []
    reports = {"on_delivery": lambda error, _: failures.append(error), "delivery.report.only.error": True}
    producer = cluster.producer(fixed=reports)
    progressed = shown = time.monotonic()
    while not outputs.board.is_complete:
        for sender in senders:
            room = outputs.board.tallies[sender.topic].records + MOST_RECORDS_AHEAD - sender.sent
            for key, value, _ in islice(sender.messages, room):
                producer.produce(sender.topic, value, key)
                sender.sent += 1
        producer.poll(0)
        if failures:
            raise cluster.explain(failures[0], "send the demo's records")
        now = time.monotonic()
        progressed = now if outputs.read() else progressed
        if now > progressed + PATIENCE_SECONDS:
            raise UserError(f"the worker published nothing for {PATIENCE_SECONDS} s")
        if now > shown + 0.2:
            shown = now
            yield


@contextmanager
def _worker(options: list[str]) -> Iterator[Callable[[], None]]:
    """Starts `awoe worker`, and yields a function that raises its last log line if it has stopped."""
    # -P: a `pipeline` folder in the user's working folder must not stand in for ours.
    command = [sys.executable, "-P", "-m", "awoe", "worker", "--metrics-port=0", *options]
    command.append(f"--exit-when-idle={PATIENCE_SECONDS}")  # The demo may be killed outright.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWOE_")}

    def check() -> None:
        if worker.poll() is not None:
            logs.seek(0)
            last_line = logs.read().strip().rpartition("\n")[2]
            raise UserError(f"the worker stopped with status {worker.returncode}: {last_line}")

    with (
        tempfile.TemporaryFile("w+") as logs,
        subprocess.Popen(command, env=environment, stderr=logs) as worker,
    ):
        try:
            yield check
        finally:
            worker.terminate()
            with suppress(subprocess.TimeoutExpired):
                worker.wait(10)
            worker.kill()

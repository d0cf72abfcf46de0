"""A broker of the benchmarks' own, input for it, and a stopwatch on any consumer group."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from confluent_kafka import KafkaException, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from awoe.core.config.fields import Fields
from awoe.core.config.settings import Settings
from awoe.core.errors import UserError
from awoe.core.stream.stream import warm_up
from awoe.pipeline.kafka.cluster import Cluster, connect
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from awoe.producers.emit import Emitter
from awoe.producers.feed import Reading
from awoe.producers.messages import encoded_messages
from awoe.producers.open import open_feed
from tests.support.broker import FAST_JVM, JavaBroker
from tests.support.processes import AWOE, free_port, unique_name

PATIENCE_SECONDS = 120
# The pipeline is measured with the paper's learner, whose own cost hides the least of it.
PAPER = "--learner=awoe"
WORKERS = {
    "default worker": [*AWOE, "worker"],
    "worker": [*AWOE, "worker", PAPER, "--model-per=partition"],
    "keyed worker": [*AWOE, "worker", PAPER, "--model-per=key"],
}


class Input(NamedTuple):
    topic: str
    partitions: int
    records: int
    labels: str | None = None  # This is a label topic.


class Moment(NamedTuple):
    seconds: float
    records: int  # committed so far
    processor_seconds: float  # of the first process


def rate(start: Moment, stop: Moment) -> float:
    return (stop.records - start.records) / (stop.seconds - start.seconds)


def processor_microseconds(start: Moment, stop: Moment) -> float:
    """Returns what a record takes, in all the consumer's threads."""
    return 1e6 * (stop.processor_seconds - start.processor_seconds) / (stop.records - start.records)


def _processor_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def own_cluster() -> Iterator[Cluster]:
    """Starts a broker, unless the tests have been given one."""
    warm_up("awoe")
    warm_up(Settings.learner)
    if given := os.environ.get("AWOE_TEST_BOOTSTRAP_SERVERS"):
        yield connect({"bootstrap.servers": given})
        return
    # Workers that start together then join in one rebalance.
    settings = {"group.initial.rebalance.delay.ms": 1_500}
    with tempfile.TemporaryDirectory() as folder, JavaBroker(Path(folder), settings, jvm=FAST_JVM) as broker:
        yield connect({"bootstrap.servers": broker.bootstrap_servers})


def fill(
    cluster: Cluster, stream: str, records: int, partitions: int = 1, keys: int = 1, run: int = 1
) -> Input:
    """A new topic with the messages of `awoe produce`, under `keys` keys in turn, `run` for each."""
    topic = unique_name(stream)
    ensure_topics(cluster, [Topic(topic, partitions)])
    messages = encoded_messages(open_feed(stream, Reading(), records).batches, stream, Fields())
    emitter = Emitter(cluster.producer, topic)
    emitter.send((str(at // run % keys), value, True) for at, (_, value, _) in enumerate(messages))
    if emitter.first_failure:
        raise cluster.explain(emitter.first_failure, f"fill topic {topic}")
    return Input(topic, partitions, records)


def command_of(kind: str, cluster: Cluster, topic: str, group: str, metrics_port: int = 0) -> list[str]:
    """`kind` is one of WORKERS or of `benchmarks.loops`."""
    if kind not in WORKERS:
        return [sys.executable, "-m", "benchmarks.loops", kind, cluster.servers, topic, group]
    place = [f"--bootstrap-servers={cluster.servers}", f"--topic={topic}", f"--group={group}"]
    return [*WORKERS[kind], *place, f"--metrics-port={metrics_port}"]


@contextmanager
def running(command: Sequence[str]) -> Iterator["subprocess.Popen[bytes]"]:
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
        try:
            yield process
        finally:
            if process.poll():
                log.seek(0)
                print(log.read(), file=sys.stderr)
            process.kill()


def scrape(port: int) -> dict[str, float]:
    """Each metric's sum over its series."""
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    totals = defaultdict[str, float](float)
    for sample in (sample for family in families for sample in family.samples):
        totals[sample.name] += sample.value
    return dict(totals)


def commits(cluster: Cluster, group: str, source: Input, is_alive: Callable[[], bool]) -> Iterator[int]:
    """The number of records that the group has committed, each time that it rises."""
    partitions = [TopicPartition(source.topic, number) for number in range(source.partitions)]
    done, deadline = 0, time.monotonic() + PATIENCE_SECONDS
    with cluster.consumer(group, fixed={"isolation.level": "read_uncommitted"}) as watcher:
        while done < source.records:
            time.sleep(0.02)
            committed = done
            with suppress(KafkaException):  # a new broker's coordinator is not ready at once
                committed = sum(max(one.offset, 0) for one in watcher.committed(partitions, 30))
            if committed > done:
                done, deadline = committed, time.monotonic() + PATIENCE_SECONDS
                yield done
            elif time.monotonic() > deadline or not is_alive():
                raise RuntimeError(f"group {group} stopped after {done:,} records")
    raise UserError(f"{source.records:,} records take too few commits to be timed: give a larger --scale")


def moments(
    cluster: Cluster,
    source: Input,
    shares: Sequence[float],
    kind: str,
    copies: int = 1,
    options: Sequence[str] = (),
) -> list[Moment]:
    """A new group reads `source`. When does it first commit each share of the records?"""
    group, seen = unique_name("bench"), []
    ensure_topics(cluster, [Topic(predictions := f"{group}.predictions", source.partitions)])
    options = [*options, f"--label-topic={source.labels}"] if source.labels else options
    with ExitStack() as stack:
        commands = (command_of(kind, cluster, source.topic, group, free_port()) for _ in range(copies))
        processes = [stack.enter_context(running([*command, *options])) for command in commands]
        rising = commits(cluster, group, source, lambda: all(one.poll() is None for one in processes))
        for share in shares:
            done = next(done for done in rising if done >= share * source.records)
            now, used = time.monotonic(), _processor_seconds(processes[0].pid)
            seen.append(Moment(now, done, used))
    cluster.shared_admin.delete_topics([predictions])[predictions].result()  # up to gigabytes
    return seen


def steady_rate(cluster: Cluster, source: Input, kind: str, copies: int = 1) -> float:
    """Records per second once the first fifth is done."""
    return rate(*moments(cluster, source, (0.2, 1), kind, copies))

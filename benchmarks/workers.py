"""`awoe worker` through a real Kafka, with transactions."""

import subprocess
import time
from collections.abc import Iterator
from statistics import median

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from msgspec.json import decode

from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.reading import FETCH_DEFAULTS
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from benchmarks.kafka import (
    PATIENCE_SECONDS,
    command_of,
    fill,
    moments,
    own_cluster,
    rate,
    running,
    snapshot_share,
    steady_rate,
)
from benchmarks.report import count, megabytes, percent, rows_of_rounds, table, times
from tests.support.processes import AWOE, unique_name

ROUNDS = 5
KEYS = 1_000
WORKER = "`awoe worker --learner awoe`"


def throughput(scale: float) -> None:
    records = max(500_000, int(1_000_000 * scale))
    with own_cluster() as cluster:
        source, short = fill(cluster, "sea", records), fill(cluster, "sea", max(5_000, int(20_000 * scale)))
        cases = {
            WORKER: (source, "worker"),
            "A bare loop that consumes and produces": (source, "bare"),
            "A loop around River's forest": (short, "river"),
        }
        steady_rate(cluster, source, "bare")  # warms the broker's JVM up
        rounds = [{name: steady_rate(cluster, *case) for name, case in cases.items()} for _ in range(ROUNDS)]
    rows = rows_of_rounds(rounds, lambda rates, name: rates[WORKER] / rates[name], decimals=2)
    header = ["", "Records/s", "Worker's rate over this", "Over the rounds"]
    table(f"The worker on {records:,} records of SEA", header, rows)


def latencies_ms(cluster: Cluster, records: int, per_second: int) -> list[float]:
    """From each input's timestamp until a `read_committed` reader holds its prediction."""
    topic, group = unique_name("sea"), unique_name("bench")
    ensure_topics(cluster, [Topic(topic, 1), Topic(f"{group}.predictions", 1)])
    produce = [*AWOE, "produce", "sea", f"--bootstrap-servers={cluster.servers}", f"--topic={topic}"]
    reader = cluster.consumer(f"{group}.reader", fixed=FETCH_DEFAULTS)
    # The worker starts, the JVM warms up, and a new producer holds its first messages for half a second.
    warming, measured = 10 * per_second, list[float]()
    produce += [f"--records={warming + records}", f"--rate={per_second}"]
    with reader, running(command_of("worker", cluster, topic, group)), running(produce):
        reader.assign([TopicPartition(f"{group}.predictions", 0, OFFSET_BEGINNING)])
        while len(measured) < warming + records:
            if (first := reader.poll(PATIENCE_SECONDS)) is None:
                raise RuntimeError(f"only {len(measured):,} predictions came")
            messages, now = [first, *reader.consume(10_000, timeout=0)], time.time() * 1_000
            measured += [now - decode(message.value() or b"")["timestamp"] for message in messages]
    return measured[warming:]


def latency(scale: float) -> None:
    per_second, records = 10_000, int(300_000 * scale)
    with own_cluster() as cluster:
        measured = latencies_ms(cluster, records, per_second)
    row = [f"{per_second:,}", *(f"{ms:,.0f}" for ms in np.percentile(measured, (50, 95, 99, 100)))]
    header = ["Records/s", "Median", "95th percentile", "99th", "Most"]
    table("Milliseconds from input timestamp to a committed prediction", header, [row])


def keyed(scale: float) -> None:
    records = int(5_000 * scale) * KEYS
    with own_cluster() as cluster:
        source = fill(cluster, "hyperplane", records, keys=KEYS)
        single = moments(cluster, source, (0.05, 0.25), "worker")
        start, late, stop = moments(cluster, source, (0.05, 0.8, 1), "keyed worker")
    stretches = {"One model": single, f"{KEYS:,} models": [start, stop], "Their last fifth": [late, stop]}
    rows = [
        [
            name,
            count(rate(*stretch)),
            percent(rate(*stretch) / rate(*single)),
            percent(snapshot_share(*stretch), 1),
            megabytes(stretch[1].metrics["awoe_model_bytes"]),
            count(stretch[1].metrics["awoe_dead_letters_total"]),
        ]
        for name, stretch in stretches.items()
    ]
    header = ["", "Records/s", "Of one model's", "Time in snapshots", "Model MB", "Dead letters"]
    table(f"A model per key, on {records:,} records of HyperPlane", header, rows)


def endurance(scale: float) -> None:
    records = int(10_000_000 * scale)
    with own_cluster() as cluster:
        marks = moments(cluster, fill(cluster, "sea", records), (0.1, 0.2, 0.9, 1), "worker")
    stretches = marks[:2], marks[2:]
    rates = [rate(*stretch) for stretch in stretches]
    sizes = [stop.metrics["process_resident_memory_bytes"] for _, stop in stretches]
    rows = [
        ["Records/s", *map(count, rates), percent(rates[1] / rates[0])],
        ["Resident MB", *map(megabytes, sizes), percent(sizes[1] / sizes[0])],
        ["Time in snapshots", *(percent(snapshot_share(*stretch), 1) for stretch in stretches), ""],
    ]
    table(f"Over {records:,} records of SEA", ["", "Second tenth", "Last tenth", "Last over second"], rows)


def scaling(scale: float) -> None:
    def rows(cluster: Cluster) -> Iterator[list[str]]:
        for partitions in (1, 6, 24):
            source = fill(cluster, "sea", max(300_000, int(1_000_000 * scale)), partitions, keys=KEYS)
            one = steady_rate(cluster, source, "worker")
            two = steady_rate(cluster, source, "worker", copies=2) if partitions == 6 else None
            yield [str(partitions), count(one), *((count(two), times(two / one)) if two else ("", ""))]

    with own_cluster() as cluster:
        header = ["Partitions", "One worker", "Two workers", "Two over one"]
        table("Records per second of SEA, by partitions and workers", header, rows(cluster))


def start_up(scale: float) -> None:
    def seconds(arguments: str) -> float:
        began = time.perf_counter()
        subprocess.run([*AWOE, *arguments.split()], capture_output=True, check=True)
        return time.perf_counter() - began

    commands = ("--help", "evaluate sea --records 100", "evaluate sea --records 100 --learner awoe")
    rows = ([f"`awoe {line}`", f"{median(seconds(line) for _ in range(5)):.2f}"] for line in commands)
    table("Seconds from start to exit, once compiled", ["", "Seconds"], rows)

"""`awoe worker` with the paper's learner through a real Kafka: beside plain loops, and on many partitions."""

from collections.abc import Iterator

from awoe.pipeline.kafka.cluster import Cluster
from benchmarks.kafka import (
    fill,
    own_cluster,
    steady_rate,
)
from benchmarks.report import count, rounds_at, rows_of_rounds, table, times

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
        rounds = [
            {name: steady_rate(cluster, *case) for name, case in cases.items()}
            for _ in range(rounds_at(ROUNDS, scale))
        ]
    rows = rows_of_rounds(rounds, lambda rates, name: rates[WORKER] / rates[name], decimals=2)
    header = ["", "Records/s", "Worker's rate over this", "Over the rounds"]
    table(f"The worker on {records:,} records of SEA", header, rows)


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

"""One worker with tens of thousands of keyed models: its memory, its longest stall, and its recovery.

With the keys in turn, every record loads an evicted model and evicts another, which is the worst case. Memory
is the peak that Linux reports. A stall is the time between two rises of the committed offset. A recovery runs
from the kill to the next rise, so it includes the group's session timeout.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from subprocess import Popen

from awoe.core.errors import UserError
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from benchmarks.kafka import Input, command_of, commits, fill, own_cluster, running, scrape
from benchmarks.report import count, megabytes, table
from tests.support.processes import free_port, unique_name

KEYS, RECORDS_PER_KEY = 50_000, 100
LIMITS = ("--limit=models=50000", "--limit=partition_bytes=8GiB")
KILLED_AT = 0.95  # of the records


def peak_resident_bytes(process: "Popen[bytes]") -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def measure(cluster: Cluster, source: Input) -> list[str]:
    """A first worker is killed late in the stream, and a second takes it to the end."""
    group, port = unique_name("bench"), free_port()
    ensure_topics(cluster, [Topic(f"{group}.predictions", source.partitions)])
    command = [*command_of("keyed worker", cluster, source.topic, group, port), *LIMITS]

    def rises(process: "Popen[bytes]") -> Iterator[tuple[float, int]]:
        with suppress(UserError):  # which says that the stream has ended
            for done in commits(cluster, group, source, lambda: process.poll() is None):
                yield time.monotonic(), done

    first = list[tuple[float, int]]()
    with running(command) as process:
        for rise in rises(process):
            first.append(rise)
            if rise[1] >= KILLED_AT * source.records:
                break
        peak = peak_resident_bytes(process)
    killed = time.monotonic()
    with running(command) as process:
        # The first worker's last commit may land after its death, but not as late as its session's end.
        second = [rise for rise in rises(process) if rise[0] > killed + 5]
        peak_after, refused = peak_resident_bytes(process), scrape(port)["awoe_dead_letters_total"]
    if refused or not second:
        raise UserError("records were refused, or too few were left for a recovery: give a larger --scale")
    stall = max(later[0] - earlier[0] for life in (first, second) for earlier, later in pairwise(life))
    rate = (first[-1][1] - first[0][1]) / (first[-1][0] - first[0][0])
    return [
        count(rate),
        megabytes(peak),
        f"{stall:.1f}",
        f"{second[0][0] - killed:.0f}",
        megabytes(peak_after),
    ]


def many_keys(scale: float) -> None:
    """`scale` changes the number of keys, up to that of the limits."""
    keys = min(KEYS, int(KEYS * scale))
    with own_cluster() as cluster:
        rows = [
            [name, *measure(cluster, fill(cluster, "sea", keys * RECORDS_PER_KEY, keys=keys, run=run))]
            for name, run in (("In turn", 1), ("In runs", RECORDS_PER_KEY))
        ]
    header = ["Keys come", "Records/s", "Most resident MB", "Longest stall, s", "Recovery, s", "Its most MB"]
    table(f"{keys:,} keys with {RECORDS_PER_KEY} records of SEA each", header, rows)

"""What late labels, timeouts and bad messages cost beside records that carry their labels."""

import resource
import subprocess
import time
from collections.abc import Iterator
from itertools import cycle
from statistics import median

from awoe.core.config.fields import Fields
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.producers.emit import Emitter
from awoe.producers.feed import Reading
from awoe.producers.late_labels import Labelling
from awoe.producers.messages import Message, encoded_messages
from awoe.producers.open import open_feed
from benchmarks.kafka import Input, command_of, own_cluster, steady_rate
from benchmarks.report import rows_of_rounds, table, times
from tests.support.processes import unique_name

ROUNDS = 5
BATCH = 10_000
INLINE = "Labels inline"
PAPER_OPTIONS = {"learner": "awoe", "model_per": "partition"}
Case = tuple[list[bytes], dict[str, str]]  # messages and options


def sea_messages(records: int, delay: int = 0) -> list[Message]:
    batches = Labelling(delay).apply(open_feed("sea", Reading(), records), seed=1)
    return list(encoded_messages(batches, "sea", Fields()))


def partition_rates(cases: dict[str, Case], records: int) -> dict[str, float]:
    """The cases go through their streams abreast, so that a slow spell of the machine falls on all alike."""
    partitions = {name: Partition("sea", 0, PAPER_OPTIONS | given) for name, (_, given) in cases.items()}
    seconds = dict.fromkeys(cases, 0.0)
    turns = [
        (start / len(values), start, name)
        for name, (values, _) in cases.items()
        for start in range(0, len(values), BATCH)
    ]
    for _, start, name in sorted(turns):
        some = cases[name][0][start : start + BATCH]
        places = list(range(start, start + len(some)))
        inputs, began = Inputs(some, [b"sea"] * len(some), places, places), time.process_time()
        partitions[name].process(inputs)
        seconds[name] += time.process_time() - began
    return {name: records / spent for name, spent in seconds.items()}


def in_a_partition(scale: float) -> None:
    records = int(200_000 * scale)
    inline, late = ([value for _, value, _ in sea_messages(records, delay)] for delay in (0, 1_000))
    spoilt = [b"{oops" if at % BATCH == BATCH // 2 else value for at, value in enumerate(inline)]
    cases: dict[str, Case] = {
        INLINE: (inline, {}),
        "With a timeout": (inline, {"label_timeout": "1h"}),
        "A bad message in each batch": (spoilt, {}),
        "Labels 1,000 records late": (late, {}),
        "Late, with a timeout": (late, {"label_timeout": "1h"}),
    }
    Partition("sea", 0, PAPER_OPTIONS).warm_up()
    rounds = [partition_rates(cases, records) for _ in range(ROUNDS)]
    rows = rows_of_rounds(rounds, lambda rates, name: rates[name] / rates[INLINE], decimals=2)
    table("`Partition.process` on SEA", ["", "Records/s", "Share of inline", "Over the rounds"], rows)


def filled(cluster: Cluster, messages: list[Message], partitions: int = 1) -> Input:
    ensure_topics(cluster, [Topic(topic := unique_name("sea"), partitions)])
    Emitter(cluster.producer, topic).send(messages)
    return Input(topic, partitions, len(messages))


def through_kafka(scale: float) -> None:
    records = max(300_000, int(600_000 * scale))
    with own_cluster() as cluster:
        delays = {INLINE: 0, "Labels 1,000 records late": 1_000}
        sources = {name: filled(cluster, sea_messages(records, delay)) for name, delay in delays.items()}
        rounds = [
            {
                name: steady_rate(cluster, one, "worker") * records / one.records
                for name, one in sources.items()
            }
            for _ in range(3)
        ]
        rows = rows_of_rounds(rounds, lambda rates, name: rates[name] / rates[INLINE], decimals=2)
        table("The worker on SEA", ["", "Records/s", "Share of inline", "Over the rounds"], rows)


def shared_labels(scale: float) -> None:
    with own_cluster() as cluster:
        header = ["Partitions", "CPU seconds that the labels add", "Over one partition's"]
        labels = int(300_000 * scale)
        table(f"{labels:,} labels on a topic of their own", header, _label_costs(cluster, labels))


def _label_costs(cluster: Cluster, records: int) -> Iterator[list[str]]:
    """Each is a whole worker's time with the labels, less its time with an empty one: the median of three."""
    messages, costs = sea_messages(records, delay=1), []
    full, empty = filled(cluster, [one for one in messages if not one[2]]), filled(cluster, [])
    for partitions in (1, 6, 24):
        keyed = zip(cycle(map(str, range(1_000))), (value for _, value, is_record in messages if is_record))
        source = filled(cluster, [(key, value, True) for key, value in keyed], partitions)
        costs.append(
            median(
                _worker_seconds(cluster, source, full) - _worker_seconds(cluster, source, empty)
                for _ in range(3)
            )
        )
        yield [str(partitions), f"{costs[-1]:.2f}", times(costs[-1] / costs[0])]


def _worker_seconds(cluster: Cluster, source: Input, labels: Input) -> float:
    command = command_of("worker", cluster, source.topic, unique_name("bench"))
    options = [f"--label-topic={labels.topic}", "--limit=waiting_records=10000000", "--exit-when-idle=1"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*command, *options], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

"""The flights over many partitions, with one model and with one each, beside the flights in one partition.

One partition keeps the order within a minute and no merge can, so they are also compared shuffled.
"""

import subprocess
import time
from io import StringIO
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pandas as pd
from msgspec.json import decode
from sklearn.metrics import roc_auc_score

from awoe.core.stream.stream import warm_up
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from benchmarks.kafka import Input, command_of, commits, own_cluster, running
from benchmarks.report import count, percent, span, table
from benchmarks.tables.flights import shuffled_within_minutes, write_flights
from tests.support.processes import AWOE, unique_name
from tests.support.topics import read_topic

FLIGHTS, PARTITIONS, ROUNDS = 327_346, 12, 3
LEARNER, TIME = "awoe-plus", "--time-field=time"
ONE = "One partition"


class Run(NamedTuple):
    rate: float  # of records, from the first commit of any to the last
    roc_auc: float


def _filled(cluster: Cluster, file: Path, flights: int, partitions: int) -> Input:
    """Each label follows its flight, at its own time, under the aircraft's key."""
    ensure_topics(cluster, [Topic(topic := unique_name("flights"), partitions)])
    fields = [TIME, "--label-time-field=label_time", "--key-field=tailnum", "--keep-order"]
    place = [f"--topic={topic}", f"--bootstrap-servers={cluster.servers}"]
    subprocess.run([*AWOE, "produce", str(file), *fields, *place], capture_output=True, check=True)
    return Input(topic, partitions, 2 * flights)


def _run(cluster: Cluster, source: Input, model_per: str, is_late: dict[str, bool]) -> Run:
    group, options = unique_name("bench"), [f"--learner={LEARNER}", TIME, f"--model-per={model_per}"]
    with running([*command_of("default worker", cluster, source.topic, group), *options]) as worker:
        rising = commits(cluster, group, source, lambda: worker.poll() is None)
        first, began = next(rising), time.monotonic()
        next(done for done in rising if done == source.records)
        seconds = time.monotonic() - began
        made = [decode(one.value()) for one in read_topic(cluster, f"{group}.predictions")]
    if sorted(one["id"] for one in made) != sorted(is_late):
        raise RuntimeError(f"{len(made):,} predictions came for {len(is_late):,} flights")
    scores = [one["probabilities"].get("late", 0) for one in made]
    roc_auc = roc_auc_score([is_late[one["id"]] for one in made], scores)
    return Run((source.records - first) / 2 / seconds, float(roc_auc))


def compare(cluster: Cluster, rows: pd.DataFrame, order: str, rounds: int) -> None:
    with TemporaryDirectory() as folder:
        rows.to_csv(file := Path(folder, "flights.csv"), index=False)
        one, many = (_filled(cluster, file, len(rows), partitions) for partitions in (1, PARTITIONS))
    is_late = dict(zip(rows["id"], rows["label"] == "late", strict=True))
    cases = {
        ONE: (one, "partition"),
        f"{PARTITIONS} partitions, one model": (many, "topic"),
        f"{PARTITIONS} partitions, a model each": (many, "partition"),
    }
    runs = [{name: _run(cluster, *case, is_late) for name, case in cases.items()} for _ in range(rounds)]
    lines = []
    for name in cases:
        shares = [some[name].rate / some[ONE].rate for some in runs]
        rate, roc_auc = map(median, zip(*(some[name] for some in runs), strict=True))
        lines.append([name, f"{roc_auc:.4f}", count(rate), percent(median(shares)), span(shares, 2)])
    header = ["", "ROC AUC", "Records/s", "Of one partition's", "Over the rounds"]
    table(f"`{LEARNER}` on {len(rows):,} flights, those of one minute {order}", header, lines)


def flights(scale: float) -> None:
    write_flights(text := StringIO(), round(FLIGHTS * min(scale, 1)))
    rows = pd.read_csv(StringIO(text.getvalue()), dtype=str, keep_default_na=False)
    warm_up(LEARNER)
    with own_cluster() as cluster:
        compare(cluster, shuffled_within_minutes(rows), "in random order", ROUNDS)
        compare(cluster, rows, "in the table's order", rounds=1)

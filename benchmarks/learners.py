"""The learners alone, without Kafka: beside MOA, beside River, and as the problem grows."""

import time
from collections.abc import Iterator, Sequence
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
from river.forest import ARFClassifier

from awoe import AWOE
from awoe.core.model.saved import starting_options
from awoe.core.records.batch import Batch
from awoe.core.stream.stream import Stream, warm_up
from benchmarks import moa
from benchmarks.report import count, percent, rounds_at, rows_of_rounds, span, table, times
from benchmarks.streams import STREAMS, arff_file, between, rows_of, share_of

BASELINES = [name for name, peer in moa.PEERS.items() if not name.startswith("awoe") and moa.can_run(peer)]
BASELINE_STREAMS = ("sea", "covertype", "electricity")
RIVER = "River's adaptive random forest"
MOA_SECONDS = 6
ARFF_CELLS = 6_000_000  # This is more than MOA's ensembles get through in that time.
REPEATS = 3
ROUNDS = 3  # the two sides take turns, since a shared machine's speed changes from one minute to the next


class Comparison(NamedTuple):
    ours: float
    theirs: moa.Timing

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs.records_per_second


def new_stream(learner: str, **options: Any) -> Stream:
    warm_up(learner)
    return Stream(starting_options({"learner": learner, **options}, None))


def records_per_second(batches: Sequence[Batch], start: int, stop: int, **options: Any) -> float:
    """Test-then-train on the rows up to `stop`, timed from `start`: the median of a few runs' CPU time."""
    timed, seconds = list(between(batches, start, stop)), list[float]()
    while len(seconds) < REPEATS and sum(seconds) < 2:
        stream = new_stream(**options)
        for batch in between(batches, 0, start):
            stream.process(batch)
        began = time.process_time()
        for batch in timed:
            stream.process(batch)
        seconds.append(time.process_time() - began)
    return (stop - start) / median(seconds)


def compare(stream: str, learner: str, scale: float) -> list[Comparison]:
    """Each round's, from the lowest ratio to the highest."""
    (first,) = rows_of(stream, 1)
    records = min(500_000, ARFF_CELLS / (len(first.numeric_names) + len(first.categories)))
    batches = rows_of(stream, int(scale * records))
    rounds = []
    with arff_file(batches) as arff:
        for _ in range(rounds_at(ROUNDS, scale)):
            theirs = moa.timing(moa.PEERS[learner], arff, round(MOA_SECONDS * max(scale, 1)))
            ours = records_per_second(batches, theirs.start, theirs.stop, learner=learner)
            rounds.append(Comparison(ours, theirs))
    return sorted(rounds, key=lambda comparison: comparison.ratio)


def beside_moa(learner: str, peer: str, scale: float) -> None:
    rows, ratios = [], []
    for stream in STREAMS:
        rounds = compare(stream, learner, scale)
        ours, (start, stop, theirs) = middle = rounds[len(rounds) // 2]
        ratios.append(middle.ratio)
        rates = [count(ours), count(theirs), times(middle.ratio), span([each.ratio for each in rounds])]
        rows.append([stream, f"{start:,} to {stop:,}", *rates])
    rows.append(["Geometric mean", "", "", "", times(geometric_mean(ratios)), ""])
    header = ["", "Rows timed", "Records/s", "MOA's", "Times MOA", "Over the rounds"]
    table(f"`{learner}` beside MOA's {peer}", header, rows)


def accuracy_rows(stream: str, scale: float) -> Iterator[list[str]]:
    batches = share_of(stream, scale)
    records = sum(map(len, batches))
    with arff_file(batches) as arff:
        for learner in (*BASELINES, "sea-ensemble"):
            model = new_stream(learner=learner)
            ours = sum(model.process(batch).counts["correct"] for batch in batches) / records
            figures = [percent(ours, 2), "has none", ""]
            if learner in moa.PEERS:
                theirs = moa.accuracy(moa.PEERS[learner], arff)
                figures[1:] = percent(theirs, 2), f"{100 * (ours - theirs):+.2f}"
            yield [f"`{learner}` on {stream}", f"{records:,}", *figures]


def accuracy(scale: float) -> None:
    rows = (row for stream in BASELINE_STREAMS for row in accuracy_rows(stream, scale))
    table("The baselines' accuracy beside MOA's", ["", "Records", "Ours", "MOA's", "Points"], rows)


def river_forest() -> Any:
    return ARFClassifier(n_models=10, seed=1)


def rate_one_by_one(model: Any, batches: Sequence[Batch]) -> float:
    records = [
        (dict(zip(batch.numeric_names, row, strict=True)), label)
        for batch in batches
        for row, label in zip(batch.numbers.tolist(), batch.labels, strict=True)
    ]
    began = time.process_time()
    for features, label in records:
        model.predict_one(features)
        model.learn_one(features, label)
    return len(records) / (time.process_time() - began)


def beside_river(scale: float) -> None:
    records = int(20_000 * scale)
    batches = rows_of("sea", records)
    rate_one_by_one(AWOE(learner="awoe"), rows_of("sea", 10))  # loads the kernel
    rounds = [
        {
            "`awoe` on batches": records_per_second(batches, 0, records, learner="awoe"),
            "`AWOE.predict_one` and `learn_one`": rate_one_by_one(AWOE(learner="awoe"), batches),
            RIVER: rate_one_by_one(river_forest(), batches),
        }
        for _ in range(3 * ROUNDS)  # they are short
    ]
    rows = rows_of_rounds(rounds, lambda rates, name: rates[name] / rates[RIVER])
    header = ["", "Records/s", "Times River", "Over the rounds"]
    table(f"Beside River, on {records:,} records of SEA", header, rows)


def gaussian_classes(records: int, features: int, classes: int) -> Batch:
    """Each class is a cloud around its own centre; the centres lie about as far apart at every width."""
    random = np.random.default_rng(1)
    centres = random.normal(scale=2 / np.sqrt(features), size=(classes, features))
    labels = random.integers(classes, size=records)
    numbers = centres[labels] + random.normal(size=(records, features))
    return Batch(tuple(f"x{column}" for column in range(features)), numbers, labels.tolist())


def growth_rows(records: int) -> Iterator[list[str]]:
    usual = {"features": 10, "classes": 2, "members": 10}
    sizes = {"features": (10, 100, 1_000), "classes": (8, 32, 128), "members": (2, 20, 40)}
    for shape in (usual | {name: size} for name in sizes for size in sizes[name]):
        batches = [gaussian_classes(2 * records, shape["features"], shape["classes"])]
        row = [f"{value:,}" for value in shape.values()]
        for learner in ("awoe", "awoe-plus"):
            rate = records_per_second(
                batches, records, 2 * records, learner=learner, members=shape["members"]
            )
            row.append(f"{1e6 / rate:,.1f}")
        yield row


def growth(scale: float) -> None:
    header = ["Features", "Classes", "Members", "`awoe`", "`awoe-plus`"]
    # Forty members are complete after 20,000 records, so the next 20,000 are timed.
    table("Microseconds per record as the problem grows", header, growth_rows(int(20_000 * scale)))

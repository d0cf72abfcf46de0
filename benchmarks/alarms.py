"""How seldom the monitors fire on sound data, how surely on broken data, and what they cost."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from awoe.core.config.fields import Fields
from awoe.core.config.options import Options
from awoe.core.monitors.incidents import FIRING
from awoe.core.records.batch import Batch
from awoe.core.stream.outcome import Alarm
from awoe.core.stream.stream import Stream
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.producers.feed import Reading
from awoe.producers.generators import sea
from awoe.producers.messages import encoded_messages
from awoe.producers.open import open_feed
from benchmarks.report import percent, table
from benchmarks.tables.rows import RARER_CLASSES
from benchmarks.tables.study import TIMED

BATCH = 10_000
PAPER_OPTIONS = {"learner": "awoe", "model_per": "partition"}
FAULTS = ("Null", "Times 100", "Renamed", "Stuck")
EARLIEST, LATEST, WITHIN = 10_000, 120_000, 1_000  # records


def _paths() -> dict[str, Path]:
    paths = {
        name: Path(os.environ.get("AWOE_DATA_DIR", ""), "tables", f"{name}.csv.gz") for name in RARER_CLASSES
    }
    for name in [name for name, path in paths.items() if not path.exists()]:
        print(f"\n{name} is left out: AWOE_DATA_DIR has no tables/{paths.pop(name).name}.")
    return paths


def _fired(stream: Stream, batch: Batch) -> list[Alarm]:
    return [alarm for alarm in stream.process(batch).incidents if alarm.state == FIRING]


def on_sound_data(scale: float, learners: tuple[str, ...] = ("awoe", "awoe-plus")) -> None:
    sources = {name: [str(path), *TIMED] for name, path in _paths().items()} | {"cards": ["cards"]}

    def rows() -> Iterator[list[str]]:
        for learner in learners:
            for name, source in sources.items():
                command = [
                    sys.executable,
                    "-m",
                    "awoe",
                    "evaluate",
                    *source,
                    f"--learner={learner}",
                    "--json",
                ]
                line = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
                fired = [one for one in line["alarms"] if one.get("state") == FIRING]
                told = "; ".join(f"{one['records_seen']:,}: {one['summary']}" for one in fired)
                yield [f"{name}, `{learner}`", str(len(line["drifts"])), str(len(fired)), told]
            ((values, labels),) = sea.blocks(np.random.default_rng(1), iter([np.zeros(int(1e6 * scale))]))
            steady = Batch(("a", "b", "c"), values, labels.tolist())
            outcome = Stream(Options.of({"learner": learner})).process(steady)
            fired = [alarm for alarm in outcome.incidents if alarm.state == FIRING]
            yield [f"Steady SEA, `{learner}`", str(len(outcome.drifts)), str(len(fired)), ""]

    table("Alarms on sound data", ["", "`error` alarms", "Incidents", "At record"], rows())


def _breaks(values: NDArray[Any], at: int) -> dict[str, NDArray[Any]]:
    """What takes the place of the values from `at` on. A field sticks at its last value."""
    later, last = values[at:], values[:at][~pd.isna(values[:at])][-1]
    if values.dtype == object:
        renamed = np.array([one and f"{one} 2" for one in later], object)
        return {"Null": np.full_like(later, None), "Renamed": renamed, "Stuck": np.full_like(later, last)}
    return {"Null": later * np.nan, "Times 100": later * 100, "Stuck": np.full_like(later, last)}


def _is_named(name: str, values: NDArray[Any], at: int) -> bool:
    """A field's monitor reads no other field and no label, so it is fed alone."""
    labels = [None] * len(values)
    if values.dtype == object:
        batch = Batch((), np.empty((len(values), 0)), labels, {name: values.tolist()})
    else:
        batch = Batch((name,), values[:, None], labels)
    return any(
        one.records_seen > at and one.finding.subject == name
        for one in _fired(Stream(Options.of(PAPER_OPTIONS)), batch)
    )


def on_broken_fields(scale: float) -> None:
    named, tried, unchanged, missed = (
        Counter[str](),
        Counter[str](),
        Counter[str](),
        Counter[tuple[str, str]](),
    )
    seeds = range(101, 101 + max(1, round(3 * scale)))
    for title, path in _paths().items():
        frame = pd.read_csv(path, nrows=LATEST + WITHIN).drop(columns=["id", "time", "label_time", "label"])
        for number, (name, column) in enumerate(frame.items()):
            is_number = column.dtype.kind in "if"
            whole = column.to_numpy(float) if is_number else column.to_numpy(object, na_value=None)
            for seed in seeds:
                at = int(np.random.default_rng([seed, number]).integers(EARLIEST, len(whole) - WITHIN))
                values = whole[: at + WITHIN]
                for fault, later in _breaks(values, at).items():
                    if pd.Series(later).equals(pd.Series(values[at:])):
                        unchanged[fault] += 1
                        continue
                    is_named = _is_named(str(name), np.concatenate([values[:at], later]), at)
                    named[fault], tried[fault] = named[fault] + is_named, tried[fault] + 1
                    missed[fault, f"{title}' {name}"] += not is_named
    rows = [
        [
            *(fault, f"{named[fault]} of {tried[fault]}", percent(named[fault] / tried[fault], 1)),
            str(unchanged[fault]),
            ", ".join(f"{name} ({count})" for (kind, name), count in (+missed).items() if kind == fault),
        ]
        for fault in FAULTS
        if tried[fault]
    ]
    header = ["Fault", "Named", "Share", "Left out, as they changed no value", "Missed"]
    table(f"Each field broken at {len(seeds)} points, and named within {WITHIN:,} records", header, rows)


def on_shuffled_labels(scale: float) -> None:
    def rows() -> Iterator[list[str]]:
        for title, signal in {"Strong": 3.0, "Weak": 1.5}.items():
            delays, early, seeds = [], 0, range(101, 101 + max(2, round(20 * scale)))
            for rng in map(np.random.default_rng, seeds):
                at = int(rng.integers(30_000, 60_000))
                values = rng.normal(size=(at + 10_000, 5))
                score = signal * (0.8 * values[:, 0] + 0.6 * values[:, 1]) + rng.logistic(size=len(values))
                labels = score > np.quantile(score, 0.99)
                rng.shuffle(labels[at:])
                fired = _fired(
                    Stream(Options.of(PAPER_OPTIONS)), Batch(tuple("abcde"), values, labels.tolist())
                )
                delays += [
                    one.records_seen - at
                    for one in fired
                    if one.records_seen > at and one.finding.kind == "quality"
                ][:1]
                early += sum(one.records_seen <= at for one in fired)
            yield [title, f"{len(delays)} of {len(seeds)}", f"{median(delays or [np.nan]):,.0f}", str(early)]

    header = ["Signal", "Fired within 10,000 labels", "Median labels", "Incidents before the shuffle"]
    table("The labels of a 1% class are shuffled", header, rows())


def cost(scale: float) -> None:
    """Two partitions take each batch in turn, so that the machine's moods meet both alike."""
    batches = open_feed("sea", Reading(), int(500_000 * scale)).batches
    values = [value for _, value, _ in encoded_messages(batches, "sea", Fields())]
    partitions, seconds = (
        [Partition("sea", 0, PAPER_OPTIONS) for _ in range(2)],
        np.zeros((2, len(values) // BATCH)),
    )
    partitions[1].stream.is_watched = False
    for number in range(seconds.shape[1]):
        places = list(range(number * BATCH, (number + 1) * BATCH))
        inputs = Inputs(values[places[0] : places[-1] + 1], [b"sea"] * BATCH, places, places)
        for side in (number % 2, 1 - number % 2):
            began = time.process_time()
            partitions[side].process(inputs)
            seconds[side, number] = time.process_time() - began
    watched, unwatched = seconds[:, 1:].mean(axis=1) * 1e6 / BATCH
    row = ["SEA", f"{watched:.2f}", f"{unwatched:.2f}", percent(1 - unwatched / watched, 1)]
    table("Microseconds a record in a partition, without Kafka", ["", "Watched", "Not", "Rate lost"], [row])


def everything(scale: float) -> None:
    for part in (on_sound_data, on_broken_fields, on_shuffled_labels, cost):
        part(scale)

"""The job that users have: flights as JSON on 12 partitions, with their labels late on a second topic."""

import gc
import time
from collections.abc import Iterator
from io import StringIO
from operator import attrgetter
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from msgspec.json import decode, encode

from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.reading import FETCH_DEFAULTS
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from benchmarks.kafka import (
    PATIENCE_SECONDS,
    Input,
    command_of,
    moments,
    own_cluster,
    processor_microseconds,
    rate,
    running,
)
from benchmarks.report import count, rounds_at, rows_of_rounds, table
from benchmarks.tables.flights import write_flights
from tests.support.processes import unique_name

FLIGHTS, PARTITIONS, ROUNDS = 327_346, 12, 3
RIVER_FLIGHTS = 2_000  # River is so slow that it gets only the first.
PER_SECOND, WARMING_FLIGHTS = 5_000, 200_000
YOUNG_FLIGHTS = 25_000  # A new model stops often among these, to take in their categories.
WORKER = "`awoe worker`"
TIME_FIELD = "--time-field=time"


class Event(NamedTuple):
    time: str
    is_record: bool
    key: str
    value: bytes


def events_of(flights: int) -> list[Event]:
    """Returns the first flights, keyed by aircraft, and their labels, keyed by id, in order of time."""
    write_flights(text := StringIO(), flights)
    events = []
    for row in pd.read_csv(StringIO(text.getvalue())).to_dict("records"):
        label = {"id": row["id"], "time": row.pop("label_time"), "label": row.pop("label")}
        events.append(Event(row["time"], True, row["tailnum"], encode(row)))
        events.append(Event(label["time"], False, row["id"], encode(label)))
    return sorted(events, key=attrgetter("time"))


def new_input(cluster: Cluster, events: list[Event]) -> Input:
    topic, labels = unique_name("flights"), unique_name("arrivals")
    ensure_topics(cluster, [Topic(topic, PARTITIONS), Topic(labels, PARTITIONS)])
    return Input(topic, PARTITIONS, len(events) // 2, labels)


def send(producer: Producer, source: Input, event: Event) -> None:
    producer.produce(source.topic if event.is_record else str(source.labels), event.value, event.key)


def filled(cluster: Cluster, events: list[Event]) -> Input:
    source = new_input(cluster, events)
    producer = cluster.producer({"queue.buffering.max.messages": 0})
    for event in events:
        send(producer, source, event)
    producer.flush()
    return source


def throughput(scale: float) -> None:
    flights = round(FLIGHTS * min(scale, 1))
    with own_cluster() as cluster:
        whole = filled(cluster, events_of(flights))
        first = filled(cluster, events_of(RIVER_FLIGHTS))
        cases: dict[str, tuple[Input, str, list[str]]] = {
            WORKER: (whole, "default worker", [TIME_FIELD]),
            "A loop around Vowpal Wabbit": (whole, "flights-vowpal-wabbit", []),
            "A loop around River's forest": (first, "flights-river", []),
        }
        rounds = [
            {
                name: moments(cluster, source, (0, 1), kind, options=options)
                for name, (source, kind, options) in cases.items()
            }
            for _ in range(rounds_at(ROUNDS, scale))
        ]
    rates = [{name: rate(*stretch) for name, stretch in one.items()} for one in rounds]
    rows = (
        [*row, count(median(processor_microseconds(*one[row[0]]) for one in rounds))]
        for row in rows_of_rounds(rates, lambda one, name: one[WORKER] / one[name], decimals=2)
    )
    header = ["", "Records/s", "Worker's rate over this", "Over the rounds", "Processor µs a record"]
    table(f"{flights:,} flights on {PARTITIONS} partitions, with a label topic", header, rows)


def _waits_ms(reader: Consumer, seconds: float) -> list[float]:
    first = reader.poll(seconds)
    messages, now = [first, *reader.consume(10_000, timeout=0)] if first else [], time.time() * 1_000
    return [now - decode(message.value() or b"")["timestamp"] for message in messages]


def latencies_ms(cluster: Cluster, events: list[Event]) -> Iterator[float]:
    """Yields the time from each flight's sending until a `read_committed` reader holds its prediction."""
    source, group = new_input(cluster, events), unique_name("bench")
    ensure_topics(cluster, [Topic(predictions := f"{group}.predictions", PARTITIONS)])
    command = command_of("default worker", cluster, source.topic, group)
    producer, reader = cluster.producer(), cluster.consumer(f"{group}.reader", fixed=FETCH_DEFAULTS)
    with reader, running([*command, f"--label-topic={source.labels}", TIME_FIELD]):
        reader.assign([TopicPartition(predictions, at, OFFSET_BEGINNING) for at in range(PARTITIONS)])
        send(producer, source, events[0])  # Its prediction shows that the worker has started.
        received = len(_waits_ms(reader, PATIENCE_SECONDS))
        due = time.monotonic()
        for event in events[1:]:
            due += event.is_record / PER_SECOND
            while (early := due - time.monotonic()) > 0.001:
                yield from (waits := _waits_ms(reader, early))
                received += len(waits)
            send(producer, source, event)
            producer.poll(0)  # Delivered messages stay in its queue until then.
        while received < source.records:
            if not (waits := _waits_ms(reader, PATIENCE_SECONDS)):
                raise RuntimeError(f"only {received:,} predictions came")
            received += len(waits)
            yield from waits


def latency(scale: float) -> None:
    events = events_of(round(FLIGHTS * min(scale, 1)))
    gc.freeze()  # A search of the events would pause the reader, and count as the worker's delay.
    with own_cluster() as cluster:
        # A user's broker has long been running, while a new one's JVM would compile on the worker's cores.
        list(latencies_ms(cluster, events_of(round(WARMING_FLIGHTS * min(scale, 1)))))
        measured = list(latencies_ms(cluster, events))
    rows = (
        [name, *(f"{ms:,.0f}" for ms in np.percentile(measured[start:], (50, 95, 99, 100)))]
        for name, start in (("All", 0), (f"After the first {YOUNG_FLIGHTS:,}", YOUNG_FLIGHTS))
    )
    header = ["Flights", "Median", "95th percentile", "99th", "Most"]
    table(f"Milliseconds to a committed prediction, at {PER_SECOND:,} flights a second", header, rows)

"""The partitions that are served, and which of them a request is for."""

import time
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from http import HTTPStatus
from math import inf
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from confluent_kafka import murmur2
from starlette.exceptions import HTTPException

from awoe.core.config.limits import Refusal, quoted
from awoe.core.model.saved import EVERY_MODEL
from awoe.core.stream.explanations import prepare_to_explain
from awoe.pipeline.compiling import compile_on_two_cores, compile_progress
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.partition.answers import answer
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.state.model_file import read_model_file

CAUGHT_UP_SECONDS = 3.0


class Query(NamedTuple):
    topic: str | None = None
    partition: int | None = None
    key: bytes | None = None
    explain: int = 0


def warm_up(partition: Partition) -> None:
    """Compiles now, so that no request waits for the compiler."""
    with compile_progress():
        compile_on_two_cores(partition.stream)
        partition.warm_up()
        prepare_to_explain(partition.stream.pool.some_model())


class Models:
    """Whoever changes a partition, or asks it anything, holds `lock`."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.partitions: dict[Place, Partition] = {}
        self.counts: dict[str, int] = {}  # Each topic has this many partitions.
        self.current_at: float | None = None  # The group then had nothing newer. It is None for a file.
        self._has_caught_up = False
        self._last_round_seconds = inf

    @classmethod
    def of_file(cls, path: Path) -> "Models":
        saved, models = read_model_file(path), cls()
        names = [[*name.split("/"), "0"] for name in saved.models if name != EVERY_MODEL]
        places = {
            (topic, int(number)) for topic, number, *_ in names
        }  # A topic's one model is partition 0's.
        if saved.options.model_per == "key":  # A partition that had no key left no model.
            places = {(topic, number) for topic, last in places for number in range(last + 1)}
        version = f"file-{sha256(path.read_bytes()).hexdigest()[:12]}"
        for place in sorted(places) or [(path.stem, 0)]:
            partition = Partition(*place, {}, saved if places else saved.single())
            partition.version = version
            warm_up(partition)
            models.partitions[place], models.counts[place[0]] = partition, place[1] + 1
        models._has_caught_up = True
        return models

    @property
    def lag_seconds(self) -> float | None:
        return None if self.current_at is None else time.monotonic() - self.current_at

    @property
    def is_ready(self) -> bool:
        """A server that has caught up stays ready while Kafka is away, or all servers would fail at once."""
        return self._has_caught_up and self._has_every_model

    def note_current(self, since: float) -> None:
        """The models now hold all that the group had committed at `since`."""
        self.current_at, seconds = since, time.monotonic() - since
        if self._has_every_model:
            # Very large snapshots take longer to load. Then the lag is at its lowest once it stops falling.
            self._has_caught_up |= seconds < CAUGHT_UP_SECONDS or seconds >= self._last_round_seconds
            self._last_round_seconds = seconds

    @property
    def _has_every_model(self) -> bool:
        held = Counter(topic for topic, _ in list(self.partitions))
        short = [topic for topic, count in list(self.counts.items()) if held[topic] < count]
        return bool(held) and all(map(self._only_partition, short))

    @property
    def record_bytes(self) -> int:
        return max((one.options.limits.record_bytes for one in list(self.partitions.values())), default=0)

    def answer(self, query: Query, values: Sequence[bytes]) -> list[bytes | Refusal]:
        count, now = len(values), time.time_ns() // 1_000_000
        inputs = Inputs(values, [query.key] * count, [-1] * count, [now] * count)
        with self.lock:
            return list(answer(self._partition_for(query), inputs, query.explain))

    def _partition_for(self, query: Query) -> Partition:
        if not (topics := sorted(self.counts)):
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "the group's models have not been read yet")
        topic = topics[0] if query.topic is None and len(topics) == 1 else query.topic
        if topic is None or topic not in self.counts:
            status = HTTPStatus.BAD_REQUEST if topic is None else HTTPStatus.NOT_FOUND
            raise HTTPException(status, f"give ?topic= with one of {', '.join(map(quoted, topics))}")
        if only := self._only_partition(topic):
            return only
        count, number = self.counts[topic], query.partition
        if number is None and query.key is None and count > 1:
            cause = f"each of the {count} partitions has its own model: give ?key= or ?partition="
            raise HTTPException(HTTPStatus.BAD_REQUEST, cause)
        number = self._number_for(topic, query.key) if number is None else number
        if number >= count:
            raise HTTPException(HTTPStatus.NOT_FOUND, f"the partitions go from 0 to {count - 1}")
        if (topic, number) not in self.partitions:
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, f"{topic}/{number} has no model yet")
        return self.partitions[topic, number]

    def _only_partition(self, topic: str) -> Partition | None:
        """Returns the partition that stands for the topic, if the topic has one model."""
        first = self.partitions.get((topic, 0))
        return first if first and first.options.model_per == "topic" else None

    def _number_for(self, topic: str, key: bytes | None) -> int:
        """A key's own model counts first: producers hash in several ways, and a file has no count."""
        usual = murmur2(key or b"", self.counts[topic])
        for number in (usual, *range(self.counts[topic])):
            partition = self.partitions.get((topic, number))
            if key is not None and partition and key in partition.stream.pool.by_key:
                return number
        return usual

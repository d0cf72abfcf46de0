"""These functions ask the brokers where partitions begin and end, and where a group stands."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime

from confluent_kafka import ConsumerGroupTopicPartitions, IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from awoe.core.errors import UserError
from awoe.pipeline.kafka.cluster import Cluster, Unavailable
from awoe.pipeline.kafka.topics import REQUEST_SECONDS

EARLIEST, LATEST = -2, -1  # Kafka takes these in place of a time.


def parse_start(text: str | None, option: str = "--start-from") -> int | None:
    """A time without a zone is in UTC, so that workers on different machines agree."""
    if text is None:
        return None
    text = text.strip()
    if named := {"earliest": EARLIEST, "latest": LATEST}.get(text.lower()):
        return named
    if text.isdecimal() and len(text) == 13:
        return int(text)
    try:
        moment = datetime.fromisoformat(text.upper() if text[4:5] == "-" else "")
    except ValueError:
        raise UserError(
            f"{option} takes earliest, latest, a time such as 2026-03-01T12:00:00Z, "
            f"or milliseconds since 1970; not {text!r}"
        ) from None
    return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


def offsets_at(
    cluster: Cluster, topic: str, partitions: Iterable[int], time_ms: int, patience: float = REQUEST_SECONDS
) -> list[int]:
    """Returns each partition's first offset from `time_ms` on. The end lies after open transactions."""
    places = [TopicPartition(topic, partition) for partition in partitions]
    deadline = time.monotonic() + patience
    while True:
        try:
            with cluster.trying_to(f"look up offsets of topic {topic}"):
                offsets = _ask(cluster, places, time_ms, patience)
                ends = _ask(cluster, places, LATEST, patience) if min(offsets) < 0 else offsets
            return [offset if offset >= 0 else end for offset, end in zip(offsets, ends, strict=True)]
        except Unavailable:  # A partition that is new, or changing leaders, answers a moment later.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def stable_ends(cluster: Cluster, topic: str, partitions: Iterable[int]) -> list[int]:
    """Returns where each partition ends for a `read_committed` reader, before any open transaction."""
    places = [TopicPartition(topic, partition) for partition in partitions]
    with cluster.trying_to(f"look up offsets of topic {topic}"):
        return _ask(cluster, places, LATEST, REQUEST_SECONDS, IsolationLevel.READ_COMMITTED)


def _ask(
    cluster: Cluster,
    places: list[TopicPartition],
    time_ms: int,
    patience: float,
    isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
) -> list[int]:
    admin = cluster.shared_admin
    # The client would go on naming a leader that has changed, and be refused, until it is told to look again.
    admin.list_topics(places[0].topic, timeout=patience)
    named = {EARLIEST: OffsetSpec.earliest(), LATEST: OffsetSpec.latest()}  # type: ignore[no-untyped-call]
    answers = admin.list_offsets(
        dict.fromkeys(places, named.get(time_ms) or OffsetSpec.for_timestamp(time_ms)),
        isolation_level=isolation,
        request_timeout=patience,
    )
    return [answers[place].result().offset for place in places]


def offset_range(cluster: Cluster, topic: str, partition: int) -> tuple[int, int]:
    (first,), (end,) = (offsets_at(cluster, topic, [partition], edge) for edge in (EARLIEST, LATEST))
    return first, end


def committed_places(cluster: Cluster, group: str) -> list[tuple[str, int]]:
    """Returns the partitions in which the group has an offset. It waits for no transaction."""
    with cluster.trying_to(f"read the offsets of group {group}"):
        answers = cluster.shared_admin.list_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(group)], request_timeout=REQUEST_SECONDS
        )
        return [(one.topic, one.partition) for one in answers[group].result().topic_partitions]


def committed_offset(cluster: Cluster, group: str, topic: str, partition: int) -> int | None:
    return committed_offsets(cluster, group, topic, [partition])[0]


def committed_offsets(cluster: Cluster, group: str, topic: str, numbers: Iterable[int]) -> list[int | None]:
    """Waits for the outcome of any transaction that has sent an offset for one of the partitions."""
    doing, places = f"read the offsets of group {group}", [TopicPartition(topic, one) for one in numbers]
    with cluster.consumer(group) as consumer, cluster.trying_to(doing):
        answers = consumer.committed(places, timeout=2 * REQUEST_SECONDS)
    for answer in answers:
        if answer.error:
            raise cluster.explain(answer.error, doing)
    return [answer.offset if answer.offset >= 0 else None for answer in answers]

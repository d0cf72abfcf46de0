"""Asking the brokers where partitions begin and end, and where a group stands."""

from collections.abc import Iterable

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from pipeline.kafka.cluster import Cluster
from pipeline.kafka.topics import REQUEST_SECONDS

EARLIEST, LATEST = -2, -1  # Kafka's own stand-ins for a time


def offsets_at(
    cluster: Cluster, topic: str, partitions: Iterable[int], time_ms: int, patience: float = REQUEST_SECONDS
) -> list[int]:
    """Each partition's first offset from `time_ms` on. The end lies after any transaction that is open."""
    named = {EARLIEST: OffsetSpec.earliest(), LATEST: OffsetSpec.latest()}  # type: ignore[no-untyped-call]
    places = [TopicPartition(topic, partition) for partition in partitions]
    with cluster.trying_to(f"look up offsets of topic {topic}"):
        answers = cluster.shared_admin.list_offsets(
            dict.fromkeys(places, named.get(time_ms) or OffsetSpec.for_timestamp(time_ms)),
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=patience,
        )
        offsets = [answers[place].result().offset for place in places]
    if time_ms in named or min(offsets) >= 0:
        return offsets
    ends = offsets_at(cluster, topic, [place.partition for place in places], LATEST, patience)
    return [offset if offset >= 0 else end for offset, end in zip(offsets, ends, strict=True)]


def offset_range(cluster: Cluster, topic: str, partition: int) -> tuple[int, int]:
    (first,), (end,) = (offsets_at(cluster, topic, [partition], edge) for edge in (EARLIEST, LATEST))
    return first, end


def committed_offset(cluster: Cluster, group: str, topic: str, partition: int) -> int | None:
    """Waits for the outcome of any transaction that has sent an offset for the partition."""
    doing = f"read the offsets of group {group}"
    with cluster.consumer(group) as consumer, cluster.trying_to(doing):
        (answer,) = consumer.committed([TopicPartition(topic, partition)], timeout=2 * REQUEST_SECONDS)
    if answer.error:
        raise cluster.explain(answer.error, doing)
    return answer.offset if answer.offset >= 0 else None

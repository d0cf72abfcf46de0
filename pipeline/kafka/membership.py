"""Membership of a consumer group decides which partitions are ours. It reads none of them."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from awoe.core.errors import UserError
from awoe.pipeline.kafka.cluster import Cluster, Unavailable
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.kafka.topics import REQUEST_SECONDS

log = logging.getLogger(__name__)
Listener = Callable[[list[Place]], None]

_DEFAULTS = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1_000,
    "topic.metadata.refresh.interval.ms": 30_000,
}
_RULES = {
    "group.protocol": "classic",  # Under the newer protocol, the broker sets the session's length.
    "partition.assignment.strategy": "cooperative-sticky",
    "allow.auto.create.topics": False,
}


class Membership:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster, self._group = cluster, group
        self._consumer = cluster.consumer(group, _DEFAULTS, _RULES)
        # This names the generation that the listeners last heard of, so that it never covers partitions
        # whose loss they have not seen. It is None while we are no member.
        self.proof: Any = None

    def join(
        self, topics: Sequence[str], on_assign: Listener, on_revoke: Listener, on_lost: Listener
    ) -> None:
        """The listeners are called from `poll`."""

        def telling(listener: Listener) -> Callable[[Consumer, list[TopicPartition]], None]:
            def callback(consumer: Consumer, partitions: list[TopicPartition]) -> None:
                self.proof = None if listener is on_lost else consumer.consumer_group_metadata()
                try:
                    listener([(one.topic, one.partition) for one in partitions])
                finally:  # Without this call, the client would begin to fetch the partitions.
                    (consumer.incremental_assign if listener is on_assign else consumer.incremental_unassign)(
                        []
                    )

            return callback

        self._consumer.subscribe(list(topics), telling(on_assign), telling(on_revoke), telling(on_lost))

    def poll(self) -> None:
        doing = f"join group {self._group}"
        with self._cluster.trying_to(doing):
            event = self._consumer.poll(0)
        if event is not None and (error := event.error()):
            trouble = self._cluster.explain(error, doing)
            if error.fatal() or not isinstance(trouble, Unavailable):
                raise UserError(str(trouble))
            log.warning("%s", trouble)

    def leave(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()


def assignments_of(cluster: Cluster, group: str) -> list[list[Place]]:
    """Returns each live member's partitions."""
    with cluster.trying_to(f"describe group {group}"):
        answer = cluster.shared_admin.describe_consumer_groups([group], request_timeout=REQUEST_SECONDS)[
            group
        ]
        members = answer.result().members
    return [[(one.topic, one.partition) for one in member.assignment.topic_partitions] for member in members]

"""librdkafka's mock cluster speaks Kafka's protocol on loopback, with neither Java nor Docker.

It serves the demo and wiring tests. It stores no transactional offsets, fences nobody, shows aborted records,
and keeps only about the last 5 MiB of each partition. Topics appear on first use, with four partitions.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields the address of an empty broker, which other processes can use too."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})  # Its threads run the broker.
    try:
        (broker,) = host.list_topics(timeout=10).brokers.values()
        yield f"{broker.host}:{broker.port}"
    finally:
        host.close()

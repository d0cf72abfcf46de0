"""The consumer loops that the worker is measured against. All are transactional, and keep no state in Kafka.

`python -m benchmarks.loops KIND SERVERS TOPIC GROUP [--label-topic=TOPIC]`
"""

import gc
from collections.abc import Callable
from typing import Any

import cyclopts
import msgspec
from confluent_kafka import OFFSET_BEGINNING, Message, TopicPartition

from awoe.pipeline.kafka.cluster import connect
from awoe.pipeline.kafka.reading import FETCH_DEFAULTS, GATHERED_FETCH
from awoe.pipeline.kafka.topics import find_topics
from awoe.pipeline.worker.loop import LARGEST_BATCH, LINGER_SECONDS
from benchmarks.flight_peers import Join, RiverForest, VowpalWabbit

# The loops get the worker's tuning: these, its fetch settings, its batch size and its garbage collector's.
PRODUCER_DEFAULTS = {"retry.backoff.ms": 5, "compression.type": "lz4"}

Step = Callable[[list[Message], list[Message]], list[bytes | None]]  # It takes records and late labels.


class Input(msgspec.Struct, gc=False):
    features: dict[str, float]
    label: int
    id: int | None = None


class Source(msgspec.Struct, gc=False):
    topic: str | None
    partition: int | None
    offset: int | None


class Output(msgspec.Struct, gc=False):
    id: int | None
    model: str
    prediction: int | None
    probabilities: dict[int, float]
    label: int
    labels_seen: int | None
    timestamp: int
    source: Source


def bare(topic: str) -> Step:
    return lambda messages, _: [message.value() for message in messages]


def river(topic: str) -> Step:
    from benchmarks.learners import river_forest

    forest = river_forest()
    decode, encode, model = msgspec.json.Decoder(Input).decode, msgspec.json.Encoder().encode, f"{topic}/0"

    def predict_then_learn(message: Any) -> bytes:
        record, offset = decode(message.value()), message.offset()
        probabilities = forest.predict_proba_one(record.features)
        forest.learn_one(record.features, record.label)
        prediction = max(probabilities, key=probabilities.get, default=None)
        source, timestamp = Source(topic, 0, offset), message.timestamp()[1]
        return encode(
            Output(record.id, model, prediction, probabilities, record.label, offset, timestamp, source)
        )

    return lambda messages, _: list(map(predict_then_learn, messages))


# Each with its records per batch.
LOOPS: dict[str, tuple[Callable[[str], Step], int]] = {
    "bare": (bare, LARGEST_BATCH),
    "river": (river, 1_000),
    "flights-vowpal-wabbit": (lambda _: Join(VowpalWabbit()), 5_000),
    "flights-river": (lambda _: Join(RiverForest()), 250),
}


def loop(kind: str, servers: str, topic: str, group: str, *, label_topic: str | None = None) -> None:
    make_step, batch_records = LOOPS[kind]
    step, predictions = make_step(topic), f"{group}.predictions"
    cluster, from_start = connect({"bootstrap.servers": servers}), {"auto.offset.reset": "earliest"}
    fetching = FETCH_DEFAULTS | GATHERED_FETCH
    consumer, label_consumer = (cluster.consumer(group, fetching, from_start) for _ in range(2))
    producer = cluster.producer(PRODUCER_DEFAULTS, {"transactional.id": group})
    producer.init_transactions()
    gc.set_threshold(200_000)
    consumer.subscribe([topic])
    for name, found in find_topics(cluster, [label_topic] if label_topic else []).items():
        label_consumer.assign([TopicPartition(name, at, OFFSET_BEGINNING) for at in range(found.partitions)])
    while True:
        if not (messages := consumer.consume(batch_records, timeout=LINGER_SECONDS)):
            continue
        # Each record has one label, so the labels keep pace.
        values = step(messages, label_consumer.consume(len(messages), timeout=1) if label_topic else [])
        producer.begin_transaction()
        for message, value in zip(messages, values, strict=True):
            producer.produce(predictions, value, message.key())
        places = [place for one in (consumer, label_consumer) for place in one.position(one.assignment())]
        producer.send_offsets_to_transaction(places, consumer.consumer_group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    cyclopts.run(loop)

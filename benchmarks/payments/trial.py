"""Payments and their reports go through Kafka and a worker, and its predictions are scored."""

import json
import subprocess
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.pipeline.evaluate.ranking import Ranking
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from benchmarks.payments.generator import Payment
from tests.support.processes import AWOE, awoe_environment, unique_name
from tests.support.topics import read_topic

RECORDS = 120_000
PARTITIONS = 6
DELAY = 5_000  # payments, on all partitions together, between a fraud and its report
TIMEOUT = 1_000  # payments on one partition, which gets about 833 of those 5,000
OVERFLOW = "--limit=waiting_records=300"


class Quality(NamedTuple):
    roc_auc: float
    average_precision: float
    mean_probability: float
    fraud_rate: float


def quality(stream: Sequence[Payment], probabilities: NDArray[np.float64]) -> Quality:
    truth, ranking = np.array([payment.is_fraud for payment in stream], np.int32), Ranking()
    ranking.add(truth, probabilities)
    scores = ranking.scores()
    assert scores
    mean = float(np.nanmean(probabilities))
    return Quality(scores.roc_auc, scores.average_precision, mean, truth.mean())


def send(cluster: Cluster, stream: Sequence[Payment], topic: str) -> None:
    """Payments go to `topic` a millisecond apart. Reports go to `topic.reports`, with keys of their own."""
    ensure_topics(cluster, [Topic(topic, PARTITIONS), Topic(f"{topic}.reports", 2)])
    producer, start = cluster.producer(), int(time.time() * 1_000) - len(stream) - DELAY
    for n, payment in enumerate(stream):
        value, partition = json.dumps(payment.document()), payment.card % PARTITIONS
        producer.produce(topic, value, f"card-{payment.card}", partition, timestamp=start + n)
        if payment.is_fraud:
            report = json.dumps({"payment": payment.id, "reason": "unauthorised"})
            producer.produce(f"{topic}.reports", report, f"case-{n}", timestamp=start + n + DELAY)
        if n % 20_000 == 0:
            producer.flush()
    producer.flush()


def through_worker(
    cluster: Cluster, stream: Sequence[Payment], topic: str, *options: str
) -> NDArray[np.float64]:
    """Each payment's published probability of fraud; NaN for a null prediction."""
    group = unique_name(topic)
    place = [f"--bootstrap-servers={cluster.servers}", f"--topic={topic}", f"--group={group}"]
    reports = [f"--label-topic={topic}.reports", "--label-id-field=payment", "--label-value=fraud"]
    silence = [f"--label-timeout={TIMEOUT}", "--default-label=ok"]
    command = [
        *AWOE,
        "worker",
        *place,
        *reports,
        *silence,
        *options,
        "--model-per=partition",  # River has a forest for each partition too.
        "--metrics-port=0",
        "--exit-when-idle=0",
    ]
    ended = subprocess.run(command, env=awoe_environment(), capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(ended.stderr)
    if OVERFLOW in options and "for want of room" not in ended.stderr:
        raise RuntimeError("the waiting limit did not overflow")
    published = {}
    for message in read_topic(cluster, f"{group}.predictions"):
        output = json.loads(message.value())
        due = max(0, output["source"]["offset"] - TIMEOUT - 1)
        if OVERFLOW not in options and output["labels_seen"] != due:
            raise RuntimeError(f"{output['id']} was predicted after other labels than River has by then")
        published[output["id"]] = output["probabilities"].get("fraud", 0) if output["prediction"] else np.nan
    return np.array([published[payment.id] for payment in stream])

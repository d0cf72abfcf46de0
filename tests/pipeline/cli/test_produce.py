"""`awoe produce` against real Kafka, and that a worker gets from it what `awoe evaluate` sees."""

import json
import signal
import socket
import subprocess

import pytest
from confluent_kafka import KafkaError, TopicPartition

from awoe.pipeline.kafka.cluster import connect
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from awoe.pipeline.partition.partition import Inputs, Partition
from tests.pipeline.samples import json_lines, payments
from tests.support.processes import AWOE, awoe_environment, unique_name, wait_until

NESTED = [
    {
        "id": row,
        "card": {"land": "DE" if row % 3 else 7},
        "sum": str(row % 7),
        "note": row,
        "bad": row % 7 > 4,
    }
    for row in range(600)
]
FILES = {"payments.csv": payments(1_500), "nested.jsonl": list(map(json.dumps, NESTED))}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in FILES.items():
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")


@pytest.fixture
def cluster(bootstrap_servers, monkeypatch):
    monkeypatch.setenv("AWOE_BOOTSTRAP_SERVERS", bootstrap_servers)
    return connect({"bootstrap.servers": bootstrap_servers})


def read_topic(cluster, topic):
    consumer = cluster.consumer(unique_name(), {"enable.partition.eof": True, "fetch.wait.max.ms": 10})
    consumer.assign([TopicPartition(topic, 0, 0)])
    messages = []
    while not (message := consumer.poll(30)).error():
        messages.append(message)
    assert message.error().code() == KafkaError._PARTITION_EOF
    consumer.close()
    return messages


@pytest.mark.parametrize(
    "options",
    [
        "sea --records 3000 --seed 2",
        "led --records 2000 --label-delay 100 --label-fraction 0.5 --ignore-field x03 --category-field x02",
        "payments.csv",
        "payments.csv --category-field zip --ignore-field user --label-delay 30",
        "nested.jsonl --label-field bad --numeric-field sum --category-field card --ignore-field note",
    ],
)
def test_a_worker_with_no_options_sees_what_evaluate_sees(awoe, cluster, options):
    topic = unique_name()
    ensure_topics(cluster, [Topic(topic, 1)])
    awoe("produce", *options.split(), "--topic", topic)
    (expected,) = json_lines(awoe("evaluate", *options.split(), "--json"))
    values = [message.value() for message in read_topic(cluster, topic)]
    partition = Partition(topic, 0, {})
    outputs = partition.process(Inputs(values, [None] * len(values), range(len(values)), [0] * len(values)))
    scores = partition.stream.model.engine.scores(recent=False)
    assert (len(outputs.prediction_values), outputs.dead_letters) == (expected["records"], [])
    assert (scores.scored, scores.accuracy, scores.kappa) == tuple(
        map(expected.get, ("scored", "accuracy", "kappa"))
    )
    assert partition.model_bytes == expected["model_bytes"]


def test_a_file_names_its_topic_and_key_and_json_lines_go_as_they_are(awoe, cluster, tmp_path):
    topic = unique_name()
    ensure_topics(cluster, [Topic(f"{topic}_2", 1)])
    awoe("produce", (tmp_path / "nested.jsonl").rename(f"{topic} 2.jsonl"), "--records", 50)
    messages = read_topic(cluster, f"{topic}_2")
    assert [message.value().decode() for message in messages] == FILES["nested.jsonl"][:50]
    assert {message.key().decode() for message in messages} == {f"{topic} 2"}


def test_late_labels_have_their_records_keys(awoe, cluster):
    awoe(
        "produce",
        "payments.csv",
        "--topic",
        topic := unique_name(),
        "--key-field",
        "user",
        "--label-delay",
        5,
    )
    keys = [
        (json.loads(message.value())["id"], message.key().decode()) for message in read_topic(cluster, topic)
    ]
    assert sorted(keys) == sorted(2 * [tuple(line.split(",")[:2]) for line in FILES["payments.csv"][1:]])


@pytest.mark.parametrize("late", [[], ["--label-delay", 5]], ids=["at once", "late"])
def test_labels_go_to_a_topic_of_their_own(awoe, cluster, late):
    topic, label_topic = unique_name(), unique_name()
    ensure_topics(cluster, [Topic(topic, 1), Topic(label_topic, 1)])
    awoe("produce", "payments.csv", "--records", 50, "--topic", topic, "--label-topic", label_topic, *late)
    records, labels = (
        [json.loads(m.value()) for m in read_topic(cluster, one)] for one in (topic, label_topic)
    )
    rows = [line.split(",") for line in FILES["payments.csv"][1:51]]
    assert [(one["id"], set(one)) for one in records] == [(row[0], {"id", "features"}) for row in rows]
    assert labels == [{"id": row[0], "label": row[-1]} for row in rows]


def test_the_rate_is_not_exceeded(awoe, cluster):
    awoe("produce", "sea", "--topic", topic := unique_name(), "--records", 101, "--rate", 200)
    first, *_, last = (message.timestamp()[1] for message in read_topic(cluster, topic))
    assert last - first >= 450


def test_forever_repeats_a_file_until_a_signal_and_then_accounts_for_all(cluster):
    topic = unique_name()
    ensure_topics(cluster, [Topic(topic, 1)])
    command = [
        *AWOE,
        "produce",
        "payments.csv",
        "--topic",
        topic,
        "--records",
        "10",
        "--forever",
        "--rate",
        "500",
    ]
    with subprocess.Popen(command, env=awoe_environment(), stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: len(read_topic(cluster, topic)) > 30, "three passes")
        finally:
            process.send_signal(signal.SIGTERM)
        log = process.communicate(timeout=30)[1]
    ids = [json.loads(message.value())["id"] for message in read_topic(cluster, topic)]
    assert ids == [f"p{number % 10}" for number in range(len(ids))]
    assert process.returncode == 0 and f"delivered {len(ids):,} messages" in log


def test_records_that_the_broker_refuses_are_reported(awoe, cluster):
    topic = unique_name()
    ensure_topics(cluster, [Topic(topic, 1, {"max.message.bytes": "50"})])
    error = awoe("produce", "payments.csv", "--topic", topic, "--records", 20, status=1).err.splitlines()[-1]
    assert "cannot deliver 20 of 20 messages" in error and "p0" not in error and "too large" in error


def test_a_broken_line_says_how_much_was_delivered(awoe, cluster, tmp_path):
    (tmp_path / "broken.csv").write_text("x,y\n" + "1,a\n" * 10_100 + "2\n")
    log = awoe("produce", "broken.csv", "--topic", topic := unique_name(), status=1).err
    assert f"delivered {len(read_topic(cluster, topic)):,} messages" in log and "line 10102" in log


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("sea --rate 0", "--rate must be"),
        ("sea --label-topic records.sea", "must differ"),
        ("sea --key a --key-field x1", "not both"),
        ("sea --key-field x9", "'x9' names no column"),
        ("sea --label-field x1", "is for files"),
        ("sea --topic a/b", "cannot name a topic"),
        ("absent.jsonl", "'absent.jsonl' is neither a file"),
    ],
)
def test_a_mistake_gets_one_line_before_kafka_is_asked(awoe, options, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        (line,) = awoe("produce", *options.split(), "--bootstrap-servers", address, status=1).err.splitlines()
    assert cause in line

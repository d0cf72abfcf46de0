"""The worker on a real Kafka with SASL_SSL, given only what `awoe topics` prints."""

import json

import pytest

from awoe.pipeline.kafka.cluster import connect
from awoe.pipeline.kafka.topics import Topic, ensure_topics
from tests.deploy.secured import PASSWORD, SecuredBroker
from tests.support.needs import need_java
from tests.support.processes import run_awoe, unique_name
from tests.support.topics import read_topic


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    need_java("the secured broker")
    with SecuredBroker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker


class Deployment:
    """A group and a user of the same new name, set up as an administrator would from `awoe topics`."""

    def __init__(self, broker, *options):
        self.broker, self.name = broker, unique_name("team")
        self.cluster = connect({"bootstrap.servers": broker.bootstrap_servers})
        self.options = [f"--group={self.name}", f"--topic=in-{self.name}"]
        self.options += [option.format(self.name) for option in options]
        printed = json.loads(run_awoe("topics", "--json", *self.options, check=True).stdout)
        self.topics = {
            one["purpose"]: Topic(one["name"], one["partitions"] or 1, one["config"])
            for one in printed["topics"]
        }
        self.acls = [
            (acl["resource"], acl["pattern"], acl["name"], operation)
            for acl in printed["acls"]
            for operation in acl["operations"]
        ]

    def set_up(self, topics=None, acls=None):
        ensure_topics(self.cluster, list(topics or self.topics.values()))
        self.login = self.broker.add_user(self.name, acls or self.acls)

    def send(self, purpose, *values):
        producer = self.cluster.producer()
        for value in values:
            producer.produce(self.topics[purpose].name, value)
        assert producer.flush(30) == 0

    def read(self, purpose):
        return [message.value() for message in read_topic(self.cluster, self.topics[purpose].name)]

    def work(self, *options):
        until_done = ["--metrics-port=0", "--exit-when-idle=2", f"--kafka-config={self.login}"]
        result = run_awoe("worker", *self.options, *until_done, *options)
        assert PASSWORD not in result.stdout + result.stderr
        return result

    def steer(self, *command):
        return run_awoe(*command, f"--group={self.name}", f"--kafka-config={self.login}")

    def refusal(self, *options):
        result = self.work("--log-format=json", *options)
        print(result.stderr)  # shown if the test fails
        (error,) = [line for line in map(json.loads, result.stderr.splitlines()) if line["level"] == "error"]
        assert result.returncode == 1 and "traceback" not in error
        return error["message"]


def flipping_records(start, stop):
    """The rule turns over at record 2,000."""
    labels = ((n, (n % 7 > 3) ^ (n >= 2_000)) for n in range(start, stop))
    return [json.dumps({"features": [n % 7], "label": label}) for n, label in labels]


def test_the_printed_topics_and_acls_are_enough_to_work_and_to_recover(broker):
    renamed = [
        f"--{kind}-topic={kind}-of-{{}}" for kind in ("predictions", "drift", "dead-letter", "state", "label")
    ]
    deployment = Deployment(broker, *renamed)
    deployment.set_up()
    deployment.send("input", *flipping_records(0, 3_000), b"{oops", '{"id": "late", "features": [1]}')
    first = deployment.work("-X", "debug=conf,security")
    assert first.returncode == 0, first.stderr
    assert "sasl.password" in first.stderr  # the client lists its settings, and still the secret is not there
    deployment.send("labels", '{"id": "late", "label": true}')
    # Records that bring their labels may pass a label of the label topic. One without a label comes after it.
    deployment.send("input", *flipping_records(3_000, 3_500), '{"features": [1]}')
    second = deployment.work()
    assert second.returncode == 0, second.stderr

    predictions = [json.loads(value) for value in deployment.read("predictions")]
    assert len(predictions) == 3_502
    assert predictions[-1]["labels_seen"] == 3_501
    assert deployment.read("dead-letters") == [b"{oops"]
    assert deployment.read("drift")


@pytest.mark.slow
def test_the_printed_topics_and_acls_are_enough_to_steer(broker):
    deployment = Deployment(broker)
    deployment.set_up()
    deployment.send("input", *flipping_records(0, 1_500))
    assert deployment.work("--checkpoint-every=1000").returncode == 0
    for command in (["pause"], ["set", "--threshold=true=0.4"], ["restore", "--to=latest", "--yes"]):
        assert (given := deployment.steer(*command)).returncode == 0, given.stderr
    deployment.send("input", *flipping_records(1_500, 1_600))
    second = deployment.work()
    assert "learning is paused" in second.stderr and "models are restored" in second.stderr
    assert "WARNING" not in second.stderr.upper()
    assert len({json.loads(value)["labels_seen"] for value in deployment.read("predictions")[1_500:]}) == 1
    status = deployment.steer("status", "--json")
    assert [one["command"] for one in json.loads(status.stdout)["commands"]] == ["pause", "set", "restore"]
    assert not status.stderr


@pytest.mark.slow
def test_the_printed_acls_of_both_groups_are_enough_to_compare_and_promote(broker):
    champion, challenger = Deployment(broker), Deployment(broker)
    challenger.options[1] = champion.options[1]
    for deployment in (champion, challenger):
        deployment.set_up(acls=champion.acls + challenger.acls)
    champion.send("input", *flipping_records(0, 500))
    assert champion.work("--learner=awoe").returncode == challenger.work().returncode == 0
    assert "the latest 499 labels" in champion.steer("compare", f"--group={challenger.name}").stdout
    assert champion.steer("restore", f"--from-group={challenger.name}", "--yes").returncode == 0
    assert "learner awoe becomes awoe-plus" in champion.work("--learner=awoe").stderr


@pytest.mark.slow
def test_the_released_topics_and_acls_are_enough_for_all_but_steering(broker):
    deployment = Deployment(broker)
    new = [deployment.topics.pop(purpose).name for purpose in ("control", "checkpoints")]
    released = [acl for acl in deployment.acls if acl[2] not in new]
    assert {acl[2:] for acl in released} == {
        (name.format(deployment.name), right) for name, rights in RIGHTS.items() for right in rights
    }
    deployment.set_up(acls=released)
    for start in (0, 1_500):
        deployment.send("input", *flipping_records(start, start + 1_500))
        result = deployment.work("--checkpoint-every=1000")
        assert result.returncode == 0, result.stderr
        assert all(result.stderr.count(name) == 1 for name in new), result.stderr
    assert [json.loads(value)["labels_seen"] for value in deployment.read("predictions")] == [*range(3_000)]
    refused = deployment.steer("pause")
    (line,) = refused.stderr.splitlines()
    assert refused.returncode == 1 and new[0] in line and "awoe topics" in line


RIGHTS = {
    "in-{}": ["Read"],
    "{}.predictions": ["Write"],
    "{}.drift": ["Write"],
    "{}.dead-letters": ["Write"],
    "{}.state": ["Read", "Write", "DescribeConfigs"],
    "{}": ["Read"],
    "{}.": ["Write"],
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "operation"), [(name, right) for name in RIGHTS for right in RIGHTS[name]])
def test_a_missing_right_gets_one_clear_line(broker, name, operation):
    deployment = Deployment(broker)
    granted = [acl for acl in deployment.acls if acl[2:] != (name.format(deployment.name), operation)]
    assert len(granted) == len(deployment.acls) - 1
    deployment.set_up(acls=granted)
    deployment.send("input", *flipping_records(0, 10))
    refusal = deployment.refusal()
    assert "lacks a right" in refusal and "awoe topics" in refusal


def test_topics_that_it_may_not_create_are_listed(broker):
    deployment = Deployment(broker)
    missing = [deployment.topics.pop(purpose).name for purpose in ("drift", "state")]
    deployment.set_up()
    refusal = deployment.refusal()
    assert all(name in refusal for name in missing)
    assert not any(topic.name in refusal for topic in deployment.topics.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("sasl.password=wrong-horse", "invalid credentials"),
        ("ssl.ca.location=probe", "certificate verify failed"),
        ("security.protocol=PLAINTEXT", "security.protocol"),
    ],
)
def test_a_wrong_login_gets_one_clear_line(broker, setting, cause):
    deployment = Deployment(broker)
    deployment.set_up()
    result = deployment.work("-X", setting)
    (line,) = result.stderr.splitlines()
    assert cause in line and "wrong-horse" not in line
    assert result.returncode == 1

"""Following a group on a real Kafka."""

import json
from contextlib import contextmanager
from itertools import count
from threading import Event, Thread

import pytest
from confluent_kafka import murmur2

from awoe.pipeline.kafka.cluster import connect
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.serve.follower import Follower
from awoe.pipeline.serve.models import Models, Query
from tests.pipeline.serve.served import serving, verdict
from tests.pipeline.worker.rig import START_MS, Sent, documents, stream
from tests.pipeline.worker.scenarios import as_json
from tests.release.test_worker import Group, Kafka
from tests.support.processes import wait_until

KEYS = {murmur2(key, 2): key for key in (b"a", b"b", b"c", b"d", b"e")}  # one for each partition
QUESTION = {"id": "question", "features": {"x": 0.52, "y": 0.3, "shop": "never seen"}}


class Traffic:
    """Sends records to both partitions, and their labels to the label topic."""

    def __init__(self, rig, served, models=1):
        self.rig, self.served, self.labels, self._models = rig, served, 0, models
        self._documents, self._times = documents(100_000), count(START_MS)

    def send(self, records):
        sent, labels = [], []
        for partition in [*KEYS] * records:
            document = next(self._documents)
            label = {"id": document["id"], "label": document.pop("label")}
            sent.append(Sent(partition, KEYS[partition], as_json(document), next(self._times)))
            labels.append(Sent(0, None, as_json(label), next(self._times)))
        self.rig.send(sent)
        self.rig.send(labels, self.rig.label_topic)
        self.labels += 2 * records // self._models

    def ask(self, partition):
        return verdict(self.served.predict(QUESTION, f"key={KEYS[partition].decode()}"))

    def assert_agrees_with_the_worker(self):
        def caught_up():
            answers = list(map(self.ask, KEYS))
            return all(one and one["labels_seen"] == self.labels for one in answers) and answers

        answers, now = wait_until(caught_up, "the server to catch up", 180), next(self._times)
        asked = list(KEYS.items())[: self._models]
        self.rig.send([Sent(partition, key, as_json(QUESTION), now) for partition, key in asked])

        def published():
            found = [one for one in self.rig.predictions() if one["timestamp"] == now]
            return len(found) == self._models and {one["model"]: verdict(one) for one in found}

        assert wait_until(published, "the worker's predictions", 180) == {
            one["model"]: one for one in answers
        }


def test_it_follows_a_group_with_the_default_options_and_a_label_topic(make_rig, tmp_path):
    rig = make_rig(2)
    rig.create(rig.label_topic)
    with serving(tmp_path, "--group", rig.group, *rig.broker) as served:
        traffic = Traffic(rig, served)
        rig.start("--label-topic", rig.label_topic)
        for _ in range(2):
            traffic.send(300)
            traffic.assert_agrees_with_the_worker()
        assert served.predict(QUESTION)["model"] == rig.topic
        wait_until(lambda: served.request("/readyz")[0] == 200, "readiness")
        status, text = served.request("/predict", {"X": 0.52, "amount": 3})
        assert status == 400 and "expects: 'shop', 'x', 'y'" in text


@contextmanager
def following(cluster, group):
    follower = Follower(cluster, group, f"{group}.state", models := Models())
    (thread := Thread(target=follower.run)).start()
    try:
        yield models
    finally:
        follower.stopping.set()
        thread.join(60)


def test_it_is_not_ready_while_it_has_a_snapshot_and_input_still_to_replay(rig, monkeypatch):
    worker = rig.start()
    worker.wait_for(worker.partitions, "its first snapshot")
    rig.send(stream(400))
    worker.wait_for(lambda: worker.total("awoe_records_total") == 400, "the records")
    worker.process.kill()
    is_replaying, may_go_on, take = Event(), Event(), Partition.take

    def held(*arguments):
        is_replaying.set()
        may_go_on.wait(60)
        return take(*arguments)

    monkeypatch.setattr(Partition, "take", held)
    with following(rig.cluster, rig.group) as models:
        assert is_replaying.wait(120)
        was_ready = models.is_ready
        may_go_on.set()
        wait_until(lambda: models.is_ready, "readiness")
        assert not was_ready and models.partitions[rig.topic, 0].labels_seen == 400


@pytest.mark.parametrize("name", ["1-label-topic", "2-defaults", "2-label-topic"])
def test_it_follows_a_group_of_an_older_release_and_then_its_upgrade(bootstrap_servers, name):
    group = Group(Kafka(bootstrap_servers), [name])  # It has crashed, so there is input to replay.
    (case,) = group.cases
    for one in group.kafka.read(f"{group.name}.state"):
        if one.key().endswith(
            b"/progress"
        ):  # A worker writes it last, and the fixtures do not keep that order.
            group.kafka.producer.produce(one.topic(), one.value(), one.key(), one.partition())
    assert group.kafka.producer.flush(60) == 0
    record = next(
        value for value, *_, partition in case["following"] if partition == 0 and b"features" in value
    )
    with following(connect({"bootstrap.servers": bootstrap_servers}), group.name) as models:

        def ask():
            (answer,) = models.answer(Query(partition=0), [record])
            return json.loads(answer)

        wait_until(lambda: models.is_ready, "readiness", 90)
        before = ask()
        group.work()
        made = [json.loads(one.value()) for one in group.kafka.read(f"{group.name}.predictions")]
        own = [one for one in made if one["model"] == before["model"]]
        learnt = sorted(one["labels_seen"] for one in own)
        # A few labels may come before the worker's first record.
        assert learnt[0] - 3 <= before["labels_seen"] <= learnt[0] < learnt[-1]
        wait_until(lambda: ask()["labels_seen"] >= learnt[-1], "what the new worker learnt")


@pytest.mark.slow
def test_it_answers_as_the_worker_then_does_through_a_kill_a_rebalance_and_a_reset(make_rig, tmp_path):
    rig = make_rig(2)
    rig.create(rig.label_topic)
    options = ("--label-topic", rig.label_topic, "--learner=awoe", "--model-per=partition")
    options += ("-X", "session.timeout.ms=6000")
    with serving(tmp_path, "--group", rig.group, *rig.broker) as served:
        assert served.request("/readyz")[0] == served.request("/predict", QUESTION)[0] == 503
        traffic, first = Traffic(rig, served, models=2), rig.start(*options)
        for _ in range(2):  # the second time from commits alone, with no new snapshot
            traffic.send(300)
            traffic.assert_agrees_with_the_worker()
        wait_until(lambda: served.request("/readyz")[0] == 200, "readiness")
        assert "give ?key=" in json.loads(served.request("/predict", QUESTION)[1])["error"]

        second = rig.start(*options)
        second.wait_for(second.partitions, "a partition of its own")
        traffic.send(300)
        traffic.assert_agrees_with_the_worker()

        traffic.send(300)
        first.process.kill()
        traffic.assert_agrees_with_the_worker()

        second.stop()
        assert rig.reset() == 0
        rig.start(*options)
        traffic.labels = 0
        traffic.send(50)
        traffic.assert_agrees_with_the_worker()


@pytest.mark.slow
def test_it_answers_while_kafka_is_away_and_shows_how_far_behind_it_is(start_broker, make_rig, tmp_path):
    broker = start_broker()
    rig = make_rig(2, broker.bootstrap_servers)
    rig.create(rig.label_topic)
    with serving(tmp_path, "--group", rig.group, *rig.broker) as served:
        traffic = Traffic(rig, served)
        rig.start("--label-topic", rig.label_topic)
        traffic.send(300)
        traffic.assert_agrees_with_the_worker()
        before = traffic.ask(0)
        wait_until(lambda: served.request("/readyz")[0] == 200, "readiness")
        broker.kill()
        wait_until(lambda: served.lag() > 8, "the lag to show")
        assert traffic.ask(0) == before and served.request("/readyz")[0] == 200
        broker.start()
        traffic.send(300)
        traffic.assert_agrees_with_the_worker()
        wait_until(lambda: served.lag() < 8, "the lag to fall")

"""One model over all of a topic's partitions."""

import json
import re
import signal

import pytest
from confluent_kafka import TopicPartition

from awoe import AWOE
from awoe.core.errors import UserError
from awoe.pipeline.cli.main import run
from awoe.pipeline.kafka.offsets import committed_offsets
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.models import read_group_models
from awoe.pipeline.recovery.recovery import Recovery
from awoe.pipeline.state.model_file import read_model_file
from awoe.pipeline.worker import intake
from awoe.pipeline.worker.loop import Worker
from tests.pipeline.serve.served import serving, verdict
from tests.pipeline.worker.flow import flowing, wait_for_work
from tests.pipeline.worker.rig import START_MS, Sent, documents, stream
from tests.pipeline.worker.scenarios import SCENARIOS, as_json
from tests.support.processes import wait_until

WHOLE, GIVEN = ("--model-per", "topic"), {"model_per": "topic"}


def committed(rig, partitions):
    return committed_offsets(rig.cluster, rig.group, rig.topic, range(partitions))


def labels_seen(rig):
    """By each model, as of its last prediction."""
    found = sorted((one["labels_seen"], one["model"]) for one in rig.predictions())
    return {name.removeprefix(rig.topic): count for count, name in found}


def test_an_alarm_names_the_partition_of_the_record_that_waited():
    values, numbers = [], []
    for n, document in enumerate(documents(2_600)):
        values += [as_json({"id": n, **document["features"]}), as_json({"id": n, "label": document["label"]})]
        numbers += [7, 2]
    places = range(len(values))
    outputs = Partition("t", 0, GIVEN).process(
        Inputs(values, [None] * len(values), places, places, (), numbers)
    )
    alarms = [json.loads(value) for _, value in outputs.alarms]
    assert {(one["model"], one["source"]["partition"], one["source"]["offset"] % 2) for one in alarms} == {
        ("t", 7, 0)
    }


@pytest.mark.parametrize(
    "name",
    ["event-time", *(pytest.param(one, marks=pytest.mark.slow) for one in ("per-topic", "label-topic"))],
)
def test_a_backlog_is_learnt_in_order_of_time_and_replayed_so(make_rig, monkeypatch, name):
    rig, scenario = make_rig(4), SCENARIOS[name]  # the last partition stays empty
    scenario = scenario._replace(given=scenario.given | GIVEN | {"learner": "awoe"})
    records, labels = scenario.messages(1_300, 3)
    if scenario.has_event_time:  # a malformed record has no time, and keeps to the one before it
        records = [
            one._replace(timestamp=START_MS - one.partition) for one in records if one.value != b"{oops"
        ]
        labels = [one for one in labels if one.value != b"["]
    rig.send(records)
    if labels:
        rig.create(rig.label_topic, 2)
        rig.send(labels, rig.label_topic)
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "_save_all", lambda _: None)
        patch.setattr("awoe.pipeline.worker.task.REPLAY_SECONDS", 1e9)
        assert rig.work(*scenario.arguments(), *(["--label-topic", rig.label_topic] if labels else [])) == 0
    assert rig.stored().manifest().progress.messages == 0
    assert rig.work() == 0  # which replays it all, and needs no option to leave the other partitions alone

    rig.assert_unbroken(scenario.given, labels)
    own = [[one.value for one in records if one.partition == number] for number in range(4)]
    assert committed(rig, 4) == list(map(len, own))
    for one in rig.predictions():
        source = json.loads(own[one["source"]["partition"]][one["source"]["offset"]])
        assert (one["model"], one["id"]) == (rig.topic, source["id"])
    for letter in rig.read("dead-letters"):
        if (headers := dict(letter.headers()))["awoe.topic"] == rig.topic.encode():
            assert own[int(headers["awoe.partition"])][int(headers["awoe.offset"])] == letter.value()


def test_idle_and_added_partitions_hold_nothing_up(make_rig, monkeypatch):
    rig, messages = make_rig(2), stream(20, partitions=4)
    monkeypatch.setattr(intake, "_PARTITION_CHECK_SECONDS", 0.1)

    def grow_to(count):
        rig.add_partitions(rig.topic, count)
        rig.send([one for one in messages if one.partition == count - 1])

    def is_done(worker, _):
        offsets = [offset for task in worker._tasks.values() for offset in task.progress.offsets]
        if offsets == [0, 20] and len(rig.sent) == 20:
            grow_to(3)
        return offsets == [0, 20, 20]

    rig.send([one for one in messages if one.partition == 1])
    with monkeypatch.context() as patch:
        patch.setattr(Worker, "_has_been_idle_for", is_done)
        patch.setattr(Worker, "_save_all", lambda _: None)
        assert rig.work(*WHOLE) == 0
    grow_to(4)
    assert rig.work() == 0
    assert (committed(rig, 4), labels_seen(rig)) == ([0, 20, 20, 20], {"": 59})


@pytest.mark.slow
def test_resets_move_a_topic_between_one_model_and_many(make_rig, tmp_path, capfd):
    rig, messages, file = make_rig(2), stream(60, partitions=2), tmp_path / "saved.awoe"

    def go_on(*options):
        rig.send(messages[len(rig.sent) :][:20])
        assert rig.work(*options) == 0

    def refusal(status):
        assert status == 1
        return capfd.readouterr().err

    def save():
        assert run(["inspect", "--group", rig.group, "--save", str(file), *rig.broker]) == 0
        return [name.removeprefix(rig.topic) for name in read_model_file(file).models]

    go_on("--model-per", "partition")
    assert save() == ["/0", "/1"]
    assert "needs one" in refusal(rig.reset("--from", file, *WHOLE))
    assert "needs other models" in refusal(rig.reset("--keep-model", *WHOLE))
    rig.follow(refusal(rig.work(*WHOLE)))
    go_on(*WHOLE)
    assert (save(), labels_seen(rig)) == ([""], {"/0": 9, "/1": 9, "": 19})

    assert "leave out --partition" in refusal(rig.reset("--partition", 1))
    with rig.cluster.consumer(rig.group) as consumer:
        consumer.commit(offsets=[TopicPartition(rig.topic, 1, 15)], asynchronous=False)
    moved = refusal(rig.work())
    assert "in partition 1 was moved to 15" in moved
    rig.follow(moved)
    go_on()
    assert labels_seen(rig)[""] == 20 + 5 + 19

    assert rig.reset("--from", file, "--model-per", "partition") == 0
    go_on()
    assert labels_seen(rig) == {"/0": 29, "/1": 29, "": 44}

    model = AWOE.load(file)
    for document in documents(100):
        model.learn_one(document["features"], document["label"])
    model.save(file)
    assert rig.reset("--from", file, *WHOLE) == 0
    go_on()
    assert (save(), labels_seen(rig)[""], committed(rig, 2)) == ([""], 139, [50, 50])
    assert len(rig.predictions()) == 105


@pytest.mark.slow
def test_a_group_and_its_file_are_served_as_the_worker_predicts(make_rig, tmp_path):
    rig, file, question = make_rig(3), tmp_path / "saved.awoe", {"id": "question", "x": 0.52, "shop": "a"}
    messages, worker = stream(400, partitions=3), rig.start(*WHOLE)
    with serving(tmp_path, "--group", rig.group, *rig.broker) as served:
        for count in (600, 1_200):  # the second time from commits alone
            rig.send(messages[count - 600 : count])
            wait_until(
                lambda count=count: (served.predict(question) or {}).get("labels_seen") == count, "it", 180
            )
        answers = [served.predict(question, query) for query in ("", "key=b", "partition=2")]
        assert served.request("/readyz")[0] == 200
    assert run(["inspect", "--group", rig.group, "--save", str(file), *rig.broker]) == 0
    with serving(tmp_path, file) as served:
        answers.append(answer := served.predict(question))
    assert answer.pop("model_version").startswith("file-")
    answer["model_version"] = "initial"
    rig.send([Sent(2, None, as_json(question), START_MS + 999)])
    worker.wait_for(lambda: worker.total("awoe_records_total") == 1_201, "the question")
    (published,) = (one for one in rig.predictions() if one["id"] == "question")
    assert list(map(verdict, answers)) == [verdict(published)] * 4


def test_a_saved_topic_seeds_another_group(make_rig, tmp_path):
    rig, file = make_rig(2), tmp_path / "saved.awoe"
    AWOE(model_per="topic").save(file)
    rig.send(stream(10, partitions=2))
    assert rig.work("--initial-model", file, "--start-from", "earliest") == 0
    assert run(["inspect", "--group", rig.group, "--save", str(file), *rig.broker]) == 0
    rig.group += "-second"
    assert rig.work("--initial-model", file, "--start-from", "earliest") == 0
    assert labels_seen(rig) == {"": 39}
    rig.group = rig.group.removesuffix("-second")


@pytest.mark.slow
@pytest.mark.kills
def test_live_input_is_predicted_once_through_kills_takeovers_and_a_zombie(make_rig):
    """The order depends on arrival, so the unbroken run is given the order that was published."""
    rig, options = make_rig(4), (*WHOLE, "-X", "session.timeout.ms=6000")
    messages = [
        Sent(n * n % 7 % 3, b"k", as_json(one), START_MS + n) for n, one in enumerate(documents(60_000))
    ]
    rig.create(f"{rig.group}.predictions")
    doomed = [
        rig.start(*options, fault=f"SIGKILL:{moment}:61") for moment in ("mid-transaction", "mid-commit")
    ]
    with flowing(rig, messages, per_second=300):
        assert [one.process.wait(180) for one in doomed] == [-signal.SIGKILL] * 2  # one after the other
        zombie = rig.start(*options)
        wait_for_work(zombie, partitions=1)
        zombie.process.send_signal(signal.SIGSTOP)
        worker = rig.start(*options)
        wait_for_work(worker, partitions=1)
        zombie.process.send_signal(signal.SIGCONT)
        zombie.wait_for(lambda: "gave up on this worker" in zombie.log.read_text(), "the zombie to notice")
        zombie.stop()
    worker.wait_for(lambda: sum(rig.stored().progress().offsets) == len(messages), "the end")
    worker.wait_for(lambda: worker.partitions() and not worker.total("awoe_consumer_lag"), "no lag")
    logs = "".join(one.log.read_text() for one in rig.workers)
    replayed = sum(map(int, re.findall(r"(\d+) replayed", logs)))
    assert {one.labels["partition"] for one in worker.samples("awoe_consumer_lag")} == set("0123")
    assert list(read_group_models(rig.cluster, rig.group).models) == [rig.topic]
    assert replayed > 0

    own = [[one for one in messages if one.partition == number] for number in range(4)]
    assert committed(rig, 4) == list(map(len, own))
    sources = [(one["source"]["partition"], one["source"]["offset"]) for one in rig.predictions()]
    assert sorted(sources, key=lambda one: one[0]) == [(n, at) for n in range(4) for at in range(len(own[n]))]
    numbers, keys, values, timestamps, _, _ = zip(*(own[n][at] for n, at in sources), strict=True)
    inputs = Inputs(values, keys, [at for _, at in sources], timestamps, (), numbers)
    unbroken = Partition(rig.topic, 0, GIVEN).process(inputs).prediction_values
    assert [one.value() for one in rig.read("predictions")] == unbroken


def test_a_worker_that_asks_for_one_model_refuses_a_partition_that_has_its_own(make_rig):
    """It may never be assigned partition 0, and would then leave the others unread."""
    rig = make_rig(2)
    assert rig.work("--model-per", "partition") == 0
    job = Job(rig.group, f"{rig.group}.state", (rig.topic,), given=GIVEN)
    with pytest.raises(UserError, match="--model-per 'topic' conflicts"):
        Recovery(job, rig.state(), (rig.topic, 1)).run()

"""A challenger's whole way on real Kafka: it starts, is compared, is promoted, and is taken back."""

import json
import re
from itertools import groupby, pairwise

import numpy as np
import pytest
from confluent_kafka import TopicPartition
from sklearn.metrics import roc_auc_score

from awoe.pipeline.recovery.models import read_partition
from awoe.pipeline.serve.models import Query
from tests.pipeline.partition.test_set import as_numbers
from tests.pipeline.serve.test_follower import following
from tests.pipeline.worker.flow import flowing
from tests.pipeline.worker.rig import START_MS, Sent
from tests.pipeline.worker.scenarios import as_json
from tests.support.processes import wait_until
from tests.support.records import label_for, simple_records, unlabelled

DOCUMENTS = simple_records(6_000)


def messages(documents, is_label=False):
    """Each label comes 300 ms after its record."""
    numbered = [(int(one["id"][1:]), (label_for if is_label else unlabelled)(one)) for one in documents]
    return [Sent(n % 2, b"k%d" % (n % 4), as_json(one), START_MS + n + 300 * is_label) for n, one in numbered]


def two_groups(make_rig, documents, own, other):
    """Both have learnt 1,500 labels from a label topic, and 500 more records wait."""
    rig = make_rig(2)
    rig.create(rig.label_topic, 2)
    rig.send(messages(documents[:2_000]))
    rig.send(messages(documents[:1_500], is_label=True), rig.label_topic)
    challenger = rig.challenger().use(label_topic=rig.label_topic, **other)
    assert rig.use(label_topic=rig.label_topic, **own).work() == challenger.work() == 0
    return rig, challenger


def published(rig):
    return sorted(rig.predictions(), key=lambda one: int(one["id"][1:]))


def test_compare_scores_what_was_published_and_a_promotion_can_be_undone(make_rig, awoe):
    own = {"learner": "awoe", "model_per": "partition", "ignore_field": ["b"], "threshold": "high=0.4"}
    rig, challenger = two_groups(make_rig, DOCUMENTS, own, {})

    def steer(*arguments, status=0):
        return awoe(*arguments, "--group", rig.group, *rig.broker, status=status)

    found = json.loads(steer("compare", "--group", challenger.group, "--json").out)
    made = [published(one)[:1_500] for one in (challenger, rig)]
    rows = [n for n in range(1_500) if all(one[n]["prediction"] for one in made)]
    truths = [DOCUMENTS[n]["label"] for n in rows]
    assert (found["labels"], found["measure"], found["groups"][1]["verdict"]) == (
        len(rows),
        "roc_auc",
        "worse",
    )
    for scores, each in zip(found["groups"], made, strict=True):
        chances = [each[n]["probabilities"].get("low", 0) for n in rows]
        assert scores["roc_auc"] == pytest.approx(roc_auc_score(truths, chances), abs=0.001)
        assert scores["accuracy"] == np.mean(np.array([each[n]["prediction"] for n in rows]) == truths)
    told = steer("compare", "--group", challenger.group, "--last", 500).out
    assert "latest 500 labels" in told and f"{rig.group} is worse than {challenger.group}" in told
    assert "two groups" in steer("compare", status=1).err
    assert "has no state" in steer("restore", "--from-group", f"{rig.group}-typo", status=1).err

    plan = steer("restore", "--from-group", challenger.group, "--yes").out
    for line in ("learner awoe becomes awoe-plus", "ignore_field b becomes none", "threshold high=0.4 stays"):
        assert plan.count(line) == 2
    rig.send(messages(DOCUMENTS[1_500:2_000], is_label=True), rig.label_topic)
    rig.send(messages(DOCUMENTS[2_400:2_800]))
    assert rig.work() == 0  # Its options are still the old ones.
    promoted = published(rig)[2_000:]
    assert {one["labels_seen"] for one in promoted} == {1_500 + 250}
    assert (
        np.mean(
            [one["prediction"] == own["label"] for one, own in zip(promoted, DOCUMENTS[2_400:], strict=False)]
        )
        > 0.95
    )

    (undo,) = re.findall(r"To undo this, restore --to (\S+),", plan)
    assert "learner awoe-plus becomes awoe" in steer("restore", "--to", undo, "--yes").out
    rig.send(messages(DOCUMENTS[2_800:2_802]))
    assert rig.work() == 0
    options = rig.stored().manifest().options
    assert (options["learner"], options["ignore_field"], published(rig)[-1]["labels_seen"]) == (
        "awoe",
        ["b"],
        750,
    )
    assert len({one["model_version"] for one in published(rig)}) == 3


@pytest.mark.parametrize(
    ("leader", "own"),
    [
        ("group", {}),
        pytest.param("challenger", {}, marks=pytest.mark.slow),
        pytest.param("group", {"model_per": "partition"}, marks=pytest.mark.slow),
        pytest.param("group", {"model_per": "key"}, marks=pytest.mark.slow),
        pytest.param("paused group", {}, marks=pytest.mark.slow),
    ],
)
def test_a_promoted_model_learns_each_label_once_whichever_group_is_ahead(make_rig, leader, own):
    rig, challenger = two_groups(make_rig, DOCUMENTS, {"learner": "awoe", **own}, {"learner": "awoe"})

    def send(records, labels):
        rig.send(messages(DOCUMENTS[records]))
        rig.send(messages(DOCUMENTS[labels], is_label=True), rig.label_topic)

    missed = 0
    if leader == "paused group":
        send(slice(0), slice(1_500, 1_600))
        assert rig.steer("pause") == rig.work() == rig.steer("resume") == 0
        missed = 100
    send(slice(2_000, 5_000), slice(1_500 + missed, 4_500))
    assert (challenger if leader == "challenger" else rig).work() == 0
    assert rig.steer("restore", "--from-group", challenger.group, "--yes") == rig.work() == 0
    send(slice(0), slice(4_500, 5_000))
    assert rig.work() == 0
    seen = [
        one.labels_seen for number in range(2) if (one := read_partition(rig.state(), (rig.topic, number)))
    ]
    copies = {"partition": 2, "key": 4}.get(own.get("model_per"), 1)  # Each began with the 1,500 labels.
    assert sum(seen) == copies * 1_500 + 3_500 - missed
    assert [one.refusal for one in rig.stored().control_state().history if one.command == "restore"] == [""]


@pytest.mark.slow
def test_a_challenger_whose_missing_messages_were_deleted_is_refused(make_rig):
    rig, challenger = two_groups(make_rig, DOCUMENTS, {"learner": "awoe"}, {"learner": "hoeffding-tree"})
    rig.send(messages(DOCUMENTS[2_000:2_400]))
    assert rig.work() == 0
    for answer in rig.cluster.shared_admin.delete_records([TopicPartition(rig.topic, 1, 1_100)]).values():
        answer.result()
    assert rig.steer("restore", "--from-group", challenger.group, "--yes") == 0
    rig.send(messages(DOCUMENTS[2_400:2_402]))
    assert rig.work() == 0
    assert "has deleted messages that it lacks" in rig.stored().control_state().restore.refusal
    assert (rig.stored().manifest().options["learner"], len(published(rig))) == ("awoe", 2_402)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "other"),
    [
        ({"learner": "awoe"}, {}),
        ({"model_per": "key"}, {"learner": "awoe"}),
        ({"task": "regress", "ignore_field": ["a"]}, {}),
    ],
    ids=["classes", "keys", "numbers"],
)
def test_a_running_group_is_set_and_promoted_without_a_gap(make_rig, capsys, own, other):
    documents = as_numbers(DOCUMENTS) if "task" in own else DOCUMENTS
    rig, challenger = two_groups(make_rig, documents, own, other)
    assert rig.steer("compare", "--group", challenger.group, "--json") == 0
    compared = json.loads(capsys.readouterr().out)
    assert "task" not in own or (compared["measure"], compared["groups"][1]["verdict"]) == ("mae", "better")
    worker = rig.start()
    worker.wait_for(worker.partitions, "the worker")
    with flowing(rig, messages(documents[2_000:]), per_second=200):
        worker.wait_for(lambda: worker.total("awoe_records_total"), "records")
        assert rig.steer("set", *(["--coverage", 0.5] if "task" in own else ["--threshold", "high=0.3"])) == 0
        assert rig.steer("restore", "--from-group", challenger.group, "--yes") == 0
    rig.send(messages(documents[1_500:], is_label=True), rig.label_topic)
    worker.wait_for(lambda: worker.total("awoe_labels_total", outcome="matched") == 4_500, "every label")
    capsys.readouterr()
    rig.steer("status", "--json")
    status, made = json.loads(capsys.readouterr().out), published(rig)
    with following(rig.cluster, rig.group) as models:
        wait_until(lambda: models.is_ready, "the server", 180)
        (answer,) = models.answer(Query(key=b"k0"), [as_json(unlabelled(documents[0]))])
    worker.stop()

    assert [one["id"] for one in made] == [one["id"] for one in documents]
    assert json.loads(answer)["model_version"] == made[-1]["model_version"]
    assert ("mae" if "task" in own else "accuracy") in status["scores"]
    for number in range(2):
        ordered = [one for one in made if one["source"]["partition"] == number]
        runs = groupby(ordered, lambda one: one["model_version"])
        starts = [(version, next(run)["source"]["offset"]) for version, run in runs]
        recorded = [
            (one["model_version"], one["offsets"][f"{rig.topic}/{number}"]) for one in status["commands"]
        ]
        assert starts == [("initial", 0), *recorded] and len(recorded) == 2
    times = sorted(one.timestamp()[1] for one in rig.read("predictions"))[2_000:]
    print(f"the longest gap between predictions: {max(b - a for a, b in pairwise(times))} ms")

"""A reset keeps the group's options and waiting records, says what changes, and can be undone."""

import pytest

from awoe import AWOE
from awoe.pipeline.recovery.models import read_group_models
from tests.pipeline.worker.rig import START_MS, Sent, stream
from tests.pipeline.worker.scenarios import as_json
from tests.support.records import simple_records

OPTIONS = ("--label-field=verdict", "--threshold=high=0.3", "--time-field=at", "--label-time-field=decided")
DOCUMENTS = simple_records(300)


def send(rig, documents):
    """Each goes to the partition that its id chooses."""
    numbered = enumerate(documents, len(rig.sent))
    rig.send([Sent(int(one["id"][1:]) % 2, None, as_json(one), START_MS + n) for n, one in numbered])


def records(documents):
    return [{"id": one["id"], "features": one["features"]} for one in documents]


def labels(documents):
    return [{"id": one["id"], "verdict": one["label"]} for one in documents]


def group_with_waiting_records(make_rig, *options):
    """It has learnt 100 labels, and 100 more records wait."""
    rig = make_rig(2)
    rig.create(rig.label_topic)
    send(rig, records(DOCUMENTS[:200]) + labels(DOCUMENTS[:100]))
    assert rig.work(*OPTIONS, "--label-topic", rig.label_topic, *options) == 0
    return rig


def after_the_labels(rig, *options):
    """Returns the group's options and how many labels each model has learnt, by its name."""
    send(rig, labels(DOCUMENTS[100:200]) + records(DOCUMENTS[200:202]))
    assert rig.work(*options) == 0
    assert rig.stored().progress().label_topic == rig.label_topic
    last = [one for one in rig.predictions() if one["id"] in ("r200", "r201")]
    seen = {one["model"].removeprefix(rig.topic): one["labels_seen"] for one in last}
    return read_group_models(rig.cluster, rig.group).options.flat(), seen


def test_a_file_of_another_learner_replaces_only_the_models(make_rig, tmp_path, capsys):
    rig, file = group_with_waiting_records(make_rig), tmp_path / "other.awoe"
    model = AWOE(learner="awoe", threshold="low=0.9", model_per="partition")
    for one in DOCUMENTS[250:]:
        model.learn_one(one["features"], one["label"])
    model.save(file)
    assert rig.reset("--from", file, "--ignore-field", "note") == 0
    plan = capsys.readouterr().out
    for told in (
        "Lost: all that the models have learnt.",
        "learner awoe-plus becomes awoe.",
        "ignore_field none becomes note.",
        "threshold high=0.3 stays, though the file has low=0.9.",
        "100 waiting records stay.",
    ):
        assert told in plan
    assert plan.count("becomes") == 2 and f"{rig.topic}/1: stay at offset 150.\n" in plan
    options, seen = after_the_labels(rig)
    kept = {"label_field": "verdict", "threshold": "high=0.3", "label_time_field": "decided"}
    assert (kept | {"learner": "awoe", "ignore_field": ("note",)}).items() <= options.items()
    assert seen == {"": 50 + 100}

    assert rig.steer("inspect", "--at", "latest", "--save", file) == rig.reset("--from", file) == 0
    send(rig, records(DOCUMENTS[202:203]))
    assert rig.work() == 0
    assert read_group_models(rig.cluster, rig.group).options.settings.learner == "awoe-plus"
    assert {one["id"]: one["labels_seen"] for one in rig.predictions()}["r202"] == 100


@pytest.mark.parametrize(
    ("first", "later", "learner", "expected"),
    [
        ((), ("--learner", "awoe"), "awoe", {"": 100}),
        (("--learner", "awoe", "--model-per", "partition"), (), "awoe", {"/0": 50, "/1": 50}),
    ],
)
def test_new_models_take_the_options_and_the_waiting_records(make_rig, first, later, learner, expected):
    rig = group_with_waiting_records(make_rig, *first)
    assert rig.reset() == rig.reset("--keep-model") == rig.reset("--discard-model") == 0
    options, seen = after_the_labels(rig, *later)
    assert (options["label_field"], options["learner"], seen) == ("verdict", learner, expected)


@pytest.mark.parametrize(
    ("first", "reset", "expected"),
    [
        ("topic", ("--model-per", "partition"), {"/0": 50, "/1": 50}),
        ("topic", ("--model-per", "partition", "--keep-model"), {"/0": 150, "/1": 150}),
        ("partition", ("--model-per", "topic"), {"": 100}),
    ],
)
def test_waiting_records_follow_a_change_between_one_model_and_many(make_rig, capsys, first, reset, expected):
    rig = group_with_waiting_records(make_rig, "--model-per", first)
    assert rig.reset(*reset) == 0
    plan = capsys.readouterr().out
    assert "that wait for labels" not in plan
    assert plan.count("Lost: nothing") == {"partition": 0, "topic": 1 + ("--keep-model" in reset)}[first]
    assert after_the_labels(rig)[1] == expected


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [("topic", "partition", {"/0": 50, "/1": 50}), ("partition", "topic", {"": 100})],
)
def test_a_worker_that_would_drop_them_names_the_reset_that_moves_them(
    make_rig, capfd, first, later, expected
):
    rig = group_with_waiting_records(make_rig, "--model-per", first)
    assert rig.reset() == 0 and rig.work("--model-per", later) == 1
    rig.follow(capfd.readouterr().err.splitlines()[-1])
    assert after_the_labels(rig, "--model-per", later)[1] == expected


def test_discarded_models_come_back_by_a_restore(make_rig):
    rig = group_with_waiting_records(make_rig)
    assert rig.reset() == rig.steer("restore", "--to", "latest", "--yes") == 0
    assert after_the_labels(rig)[1] == {"": 200}


def test_options_are_discarded_on_request(make_rig, capsys):
    rig = group_with_waiting_records(make_rig, "--model-per", "partition")
    assert rig.reset("--keep-model", "--discard-options") == 1
    assert rig.reset("--discard-options") == 0
    assert capsys.readouterr().out.count("50 records that wait for labels; the group's options.") == 2
    assert rig.work() == 0
    saved = read_group_models(rig.cluster, rig.group)
    assert (saved.options.fields.label_field, list(saved.models)) == ("label", [rig.topic])


def test_records_that_are_read_again_do_not_wait_twice(make_rig, capsys):
    rig = group_with_waiting_records(make_rig)
    assert rig.reset("--discard-model", "--start-from", "earliest") == 0
    assert "100 records that wait for labels" in capsys.readouterr().out
    assert after_the_labels(rig)[1] == {"": 200}


def test_a_file_with_a_model_for_each_partition_needs_no_option_to_seed_a_group(make_rig, tmp_path, capfd):
    rig, file = make_rig(2), tmp_path / "many.awoe"
    rig.send(stream(10, partitions=2))
    assert rig.work("--model-per", "partition") == rig.steer("inspect", "--save", file) == 0
    assert rig.reset("--model-per", "topic") == rig.work() == 0
    assert list(read_group_models(rig.cluster, rig.group).models) == [rig.topic]
    assert rig.reset("--from", file) == 1
    assert "--model-per partition" in capfd.readouterr().err
    assert rig.reset("--from", file, "--model-per", "partition") == rig.reset("--discard-options") == 0
    assert rig.work("--initial-model", file, "--start-from", "latest") == 0
    assert list(read_group_models(rig.cluster, rig.group).models) == [f"{rig.topic}/0", f"{rig.topic}/1"]

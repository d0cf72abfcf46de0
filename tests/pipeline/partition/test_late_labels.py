import pytest

from tests.support.records import START_MS, Driver, Message, label_for, simple_records, unlabelled

HOUR_MS = 3_600_000


def record(id_, **more):
    return {"id": id_, "features": {"a": 1.0}, **more}


def at(timestamp, count=1):
    """Records that only move time on."""
    return [Message({"a": 1}, timestamp=timestamp)] * count


@pytest.mark.parametrize("batch_size", [1, 1_000])
def test_a_late_label_scores_the_prediction_that_was_published(batch_size):
    teaching = [record(None, label="yes")] * 30
    messages = [record(None, label="no"), record("w"), *teaching, record(None), {"id": "w", "label": "no"}]
    driver = Driver().send(messages[:-1], batch_size)
    assert (driver.predictions[1]["prediction"], driver.predictions[-1]["prediction"]) == ("no", "yes")
    correct = driver.counts["correct"]
    assert Driver().send(messages, batch_size).counts["correct"] == correct + 1
    driver.restart().send(messages[-1:])
    assert (driver.counts["correct"], driver.model.engine.scores(recent=False).correct) == (correct + 1,) * 2
    assert (len(driver.values), driver.delays, driver.partition.pending_records) == (33, [32], 0)


def test_labels_that_follow_at_once_teach_as_inline_ones_do():
    documents = simple_records(1_500)
    split = [message for one in documents for message in (unlabelled(one), label_for(one))]
    assert Driver().send(split).verdicts == Driver().send(documents).verdicts


@pytest.mark.parametrize(
    "more", [{"features": {"new": 1}}, {"features": 3}, {"why": "x", "learn_only": True}]
)
def test_a_label_with_a_waiting_id_is_its_label_whatever_else_it_holds(more):
    driver = Driver().send([record(7), {"id": "7", "label": "x", **more}])
    assert (len(driver.values), driver.letters, driver.labels) == (1, [], {"matched": 1})
    assert driver.model.feature_names == ["a"]


def test_stray_labels_are_counted_and_teach_nothing():
    labels = [{"id": id_, "label": "x"} for id_ in ("kept", "kept", "old", "nobody")]
    driver = Driver(label_timeout="2").send([record("old"), record("kept"), *at(0, 2), *labels])
    assert driver.labels == {"matched": 1, "repeated": 1, "too_late": 1, "unknown": 1, "expired": 1}
    assert driver.model.engine.labels_seen == 1


def test_without_an_id_nothing_waits():
    assert Driver().send([record(None)] * 50).partition.pending_records == 0


def test_a_second_record_with_a_waiting_id_takes_its_place():
    first, second, label = {"id": "w", "c": "first"}, {"id": "w", "c": "second"}, {"id": "w", "label": "x"}
    driver = Driver().send([{"c": "first", "label": "y"}, first, second, label, {"c": "second"}])
    assert (len(driver.values), driver.labels["replaced"], driver.partition.pending_records) == (4, 1, 0)
    assert driver.predictions[-1]["prediction"] == "x"


def test_with_a_default_label_every_record_is_learnt_at_its_timeout_in_order():
    documents = simple_records(600)
    messages = []
    for i, document in enumerate(documents):  # only one class is ever reported: inline, or soon after
        is_reported = document["label"] == "high"
        messages.append(document if is_reported and i % 2 else unlabelled(document))
        messages += [label_for(document)] * (is_reported and not i % 2)
    driver = Driver(learner="awoe", label_timeout="20", default_label="low").send(messages)
    assert [one["labels_seen"] for one in driver.predictions] == [max(0, i - 21) for i in range(600)]

    in_order = []
    for i, document in enumerate(documents):
        in_order += [unlabelled(document)] + [label_for(documents[i - 21])] * (i >= 21)
    expected = Driver(learner="awoe", declared_classes=["low"]).send(in_order)
    assert driver.verdicts[30:] == expected.verdicts[30:]
    assert driver.labels["defaulted"] == sum(one["label"] == "low" for one in documents[:-21])


def test_a_duration_passes_with_the_median_timestamp():
    driver = Driver(label_timeout="1h").send([*at(START_MS, 101), Message(record("w"), timestamp=START_MS)])
    assert driver.send(at(START_MS + HOUR_MS, 200)).partition.pending_records == 1
    assert driver.send(at(START_MS + HOUR_MS + 1, 50)).restart().partition.pending_records == 1
    assert driver.send(at(START_MS + HOUR_MS + 1)).partition.pending_records == 0


@pytest.mark.parametrize("wild", [0, -1, 2**62])
@pytest.mark.parametrize("place", [0, 1, 150])
def test_one_wild_timestamp_decides_nothing(wild, place):
    messages = [Message(record(i), timestamp=wild if i == place else START_MS) for i in range(300)]
    driver = Driver(label_timeout="1h").send(messages)
    assert driver.partition.pending_records == 300
    assert driver.send(at(START_MS + 2 * HOUR_MS, 101)).partition.pending_records == 0


def test_the_first_records_after_a_pause_get_their_whole_timeout():
    after = [Message(record(i), timestamp=START_MS + 9 * HOUR_MS + i) for i in range(200)]
    assert Driver(label_timeout="1h").send([*at(START_MS, 200), *after]).partition.pending_records == 200


def test_under_a_timeout_an_overflow_keeps_a_fair_sample():
    messages = []
    for i in range(30_000):  # one in ten is reported, half way to its timeout
        messages += [record(i)] + [{"id": i - 1_000, "label": "fraud"}] * (i >= 1_000 and i % 10 == 0)
    driver = Driver(label_timeout="2000", default_label="ok", waiting_records=400).send(messages)
    learnt = driver.model.engine.labels_seen
    assert learnt + driver.labels["forgotten"] + driver.partition.pending_records == 30_000
    assert learnt > 0.8 * 28_000 * 400 / 2_000
    assert 1 - driver.labels["defaulted"] / learnt == pytest.approx(0.1, abs=0.015)


def test_a_label_topic_has_its_own_names_and_keys():
    def chargeback(document):
        return Message(document, b"bank", is_from_label_topic=True)

    driver = Driver(label_id_field="payment.id", label_value="fraud", model_per="key")
    driver.send([Message(record("p1"), b"shop"), Message(record("p2"), b"shop")])
    driver.send([chargeback({"payment": {"id": "p1"}, "amount": 3}), chargeback({"amount": 3})])
    driver.send([chargeback({"payment": {"id": "p2"}, "label": "ok"})])
    assert driver.partition.stream.models["t/0/shop"].load().classes.labels == ("fraud", "ok")
    assert "--label-id-field" in driver.causes[0]
    assert driver.letters[0][2][1:3] == [("awoe.topic", b"labels"), ("awoe.partition", b"3")]


def test_labels_that_are_stamped_ahead_time_nothing_out():
    labels = [Message({"id": i, "label": "x"}, None, 2 * START_MS, i % 2) for i in range(200)]
    driver = Driver(label_timeout="1s").send([record("w"), *labels])
    assert (driver.partition.pending_records, driver.labels) == (1, {"unknown": 200})


@pytest.mark.parametrize("options", [{}, {"label_timeout": "20", "default_label": "low"}])
def test_a_label_ahead_of_its_record_is_learnt_after_the_prediction(options):
    documents = simple_records(300)
    after = [message for one in documents for message in (unlabelled(one), label_for(one))]
    driver = Driver(**options).send([*map(label_for, documents), *map(unlabelled, documents[:100])], 7)
    driver.restart().send(list(map(unlabelled, documents[100:])))
    assert driver.verdicts == Driver(**options).send(after).verdicts
    assert (driver.labels["early"], driver.alarms) == (300, [])
    assert {one["label"] for one in driver.predictions} == {None}


def test_only_so_many_labels_wait_for_their_records():
    labels = [{"id": i, "label": "x"} for i in range(15)]
    driver = Driver(waiting_records=10).send([*labels, *map(record, range(15))])
    assert (driver.labels["early"], driver.partition.pending_records) == (10, 5)


def test_a_repeated_label_is_not_kept_for_a_later_record_with_its_id():
    label = {"id": "w", "label": "x"}
    driver = Driver().send([record("w"), label]).restart().send([label, record("w")])
    assert (driver.labels, driver.partition.pending_records) == ({"matched": 1, "repeated": 1}, 1)


@pytest.mark.parametrize("first", [[record("w", label="x")], [record("w"), {"id": "w", "label": "x"}]])
def test_a_repeated_label_with_a_field_of_its_own_is_no_record(first):
    driver = Driver().send([*first, {"id": "w", "label": "x", "reviewer": "kim"}])
    assert (len(driver.values), driver.model.engine.labels_seen, driver.model.feature_names) == (1, 1, ["a"])


@pytest.mark.parametrize("first", [[record("w", label="ok")], [record("w"), {"id": "w", "label": "ok"}]])
def test_the_last_label_before_the_timeout_counts(first):
    driver = Driver(label_timeout="3", default_label="ok").send(first).restart()
    driver.send([{"id": "w", "label": "fraud"}] * 2 + at(0, 5) + [{"id": "w", "label": "ok"}])
    assert driver.predictions[-1]["prediction"] == "fraud"
    assert [driver.labels[name] for name in ("corrected", "repeated", "too_late")] == [1, 1, 1]


def test_a_record_that_is_sent_again_does_not_cost_the_first_its_label():
    driver = Driver(label_timeout="3", default_label="ok").send([record("w", label="fraud"), record("w")])
    assert driver.restart().send(at(0, 4)).predictions[-1]["prediction"] == "fraud"


@pytest.mark.parametrize("odd", [{"id": "old", "label": "ok"}, {"id": "old"}, {"label": "ok"}])
def test_a_stray_message_does_not_make_records_of_labels_with_its_field(odd):
    documents = simple_records(300)
    labels = [label_for(one) | {"reviewer": "kim"} for one in documents]
    messages = [odd | {"reviewer": "kim"}, *map(unlabelled, documents), *labels, *labels]
    driver = Driver().send(messages[:200]).restart().send(messages[200:])
    assert (len(driver.values), driver.labels["matched"], driver.labels["repeated"]) == (301, 300, 300)


@pytest.mark.parametrize(("names", "is_flat", "missed"), [("A", False, 0), ("ABC", True, 1), ("A", True, 21)])
def test_labelled_records_whose_fields_are_all_renamed_are_soon_predicted_again(names, is_flat, missed):
    renamed = dict.fromkeys(names, 1) if is_flat else {"features": dict.fromkeys(names, 1)}
    driver = Driver().send([record("w"), *({"id": i, "label": "x", **renamed} for i in range(100))])
    assert len(driver.values) == 101 - missed

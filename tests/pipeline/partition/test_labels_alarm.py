"""The `labels` alarm, for labels that find no record or are refused. `test_overflow.py` has `forgotten`."""

import json

import pytest

from tests.support.records import Driver, Message, label_for, simple_records, unlabelled

DOCUMENTS = simple_records(1_200)


def late(documents, change=lambda label: label, is_from_label_topic=False):
    for one in documents:
        yield Message(unlabelled(one))
        yield Message(change(label_for(one)), is_from_label_topic=is_from_label_topic)


def alarms_of(driver):
    return [one for one in (json.loads(value) for _, value in driver.alarms) if one["kind"] == "labels"]


def states_of(driver):
    return [(one["problem"], one["state"]) for one in alarms_of(driver)]


def misspelt(label):
    return label | {"id": label["id"].upper()}


def test_labels_that_find_no_record_fire_with_both_ids_and_resolve():
    messages = [*late(DOCUMENTS[:300], misspelt), *late(DOCUMENTS[300:])]
    driver = Driver().send(messages[:150]).restart().send(messages[150:600], 7)
    (alarm,) = alarms_of(driver)
    assert "the id 'R99', and a waiting record has 'r0'" in alarm["summary"]
    (found,) = driver.restart().partition.health().firing
    assert (found.problem, "R99" in found.summary) == ("unmatched", False)  # The summary is what is logged.
    assert states_of(driver.send(messages[600:])) == [("unmatched", "firing"), ("unmatched", "resolved")]
    assert driver.alarms == Driver().send(messages).alarms


def test_labels_that_all_come_after_the_timeout_fire():
    messages = [*map(unlabelled, DOCUMENTS[:300]), *map(label_for, DOCUMENTS[:200])]
    assert states_of(Driver(label_timeout="5").send(messages)) == [("unmatched", "firing")]


def test_inline_labels_do_not_hide_late_ones_that_all_fail():
    updates = (
        [one | {"label": "low"}, {"id": one["id"], "label": "high"}][: 1 + (n % 8 == 0)]
        for n, one in enumerate(DOCUMENTS)
    )
    driver = Driver().send([message for some in updates for message in some])
    assert states_of(driver) == [("unmatched", "firing")]


@pytest.mark.parametrize("is_from_label_topic", [False, True])
def test_labels_that_are_dead_letters_fire_and_resolve(is_from_label_topic):
    broken = late(DOCUMENTS[:300], lambda label: label | {"label": [0.5]}, is_from_label_topic)
    driver = Driver().send([*broken, *late(DOCUMENTS[300:])])
    assert states_of(driver) == [("refused", "firing"), ("refused", "resolved")]


@pytest.mark.parametrize("values", [50, 100_000])
def test_labels_that_look_like_a_quantity_fire(values):
    records = [one | {"label": int(one["features"]["a"] * values)} for one in DOCUMENTS[:600]]
    assert states_of(Driver(learner="hoeffding-tree").send(records)) == [("refused", "firing")]


def test_a_few_stray_repeated_or_refused_labels_fire_nothing():
    messages = []
    for n, one in enumerate(DOCUMENTS):
        odd = [misspelt(label_for(one)), label_for(one) | {"label": [1]}, label_for(one)][n % 3]
        messages += [unlabelled(one), label_for(one), odd, label_for(one)]
    assert alarms_of(Driver().send(messages)) == []


@pytest.mark.parametrize(("own", "expected"), [(True, []), (False, [("unmatched", "firing")])])
def test_other_partitions_labels_fire_only_if_none_is_ever_this_ones(own, expected):
    ids = [f"r{n // 50}" if own and n % 50 == 0 else n for n in range(5_000)]
    labels = [Message({"id": id_, "label": "low"}, is_from_label_topic=True) for id_ in ids]
    driver = Driver(model_per="partition").send([*map(unlabelled, DOCUMENTS), *labels])
    assert states_of(driver) == expected


@pytest.mark.parametrize(
    ("record_id", "label_id", "label"),
    [("txn", "txn", "label"), ("id", "txn", "label"), ("id", "id", "outcome")],
)
def test_labels_whose_fields_have_other_names_fire(record_id, label_id, label):
    messages = []
    for one in DOCUMENTS[:200]:
        messages += [{record_id: one["id"], **one["features"]}, {label_id: one["id"], label: one["label"]}]
    (alarm,) = alarms_of(Driver().send(messages))
    assert alarm["problem"] == "unmatched" and "--id-field and --label-field" in alarm["summary"]


def test_labels_that_repeat_inline_ones_fire_nothing():
    driver = Driver().send([message for one in DOCUMENTS for message in (one, label_for(one))])
    assert (alarms_of(driver), driver.labels["repeated"]) == ([], len(DOCUMENTS) - 1)


def test_a_burst_of_early_labels_fires_nothing_once_labels_have_matched():
    burst = [*map(label_for, DOCUMENTS[300:600]), *map(unlabelled, DOCUMENTS[300:600])]
    assert alarms_of(Driver().send([*late(DOCUMENTS[:300]), *burst])) == []

"""An alarm points at the record whose label decided it, not at the message that brought the label."""

import json

import pytest

from tests.support.records import START_MS, Driver, Message, label_for, simple_records, unlabelled

DELAY = 50


@pytest.mark.parametrize(
    "given",
    [{}, {"model_per": "key"}, {"label_timeout": "80", "default_label": "low"}],
    ids=["one model", "keyed", "at the timeout"],
)
def test_an_alarm_carries_its_records_key_and_source_across_restarts(given):
    documents, messages, offsets = simple_records(3_000, flip_at=2_000), [], []
    for n, document in enumerate(documents):
        offsets.append(len(messages))
        messages.append(Message(unlabelled(document), b"card" if "model_per" in given else b"card-%d" % n))
        if n >= DELAY:
            messages.append(Message(label_for(documents[n - DELAY]), b"claim", is_from_label_topic=True))
    whole, broken = Driver(**given).send(messages), Driver(**given)
    for start in range(0, len(messages), DELAY):  # so every record is restored before it is scored
        broken.send(messages[start : start + DELAY]).restart()

    assert broken.alarms == whole.alarms != []
    for key, value in whole.alarms:
        alarm = json.loads(value)
        offset = offsets[alarm["labels_seen"] - 1]
        assert alarm["source"] == {"topic": "t", "partition": 0, "offset": offset}
        assert (key, alarm["timestamp"]) == (messages[offset].key, START_MS + offset)


def test_an_alarm_about_labels_that_find_no_record_points_into_the_label_topic():
    documents = simple_records(200)
    strays = [Message({"id": f"other-{n}", "label": "low"}, is_from_label_topic=True) for n in range(200)]
    driver = Driver().send(map(unlabelled, documents)).send(strays)
    ((_, value),) = driver.alarms
    alarm = json.loads(value)
    assert (alarm["problem"], alarm["source"]) == (
        "unmatched",
        {"topic": "labels", "partition": 3, "offset": 299},
    )

"""Labels on a topic of their own."""

import json
import time

import pytest

from tests.pipeline.worker.rig import START_MS, Sent
from tests.pipeline.worker.scenarios import as_json
from tests.support.harms import DAY_MS, payments, reported


def test_a_backlog_with_wild_times_loses_no_label(rig):
    sent = reported(list(payments(3_000)))
    records, labels = (
        [
            Sent(0, None, as_json(one.value), one.timestamp - sent[0].timestamp + START_MS - DAY_MS)
            for one in sent
            if ("label" in one.value) == is_label
        ]
        for is_label in (False, True)
    )
    for messages, at in ((records, 500), (records, 501), (labels, 20)):
        messages[at] = messages[at]._replace(timestamp=START_MS)
    rig.create(rig.label_topic)
    rig.send(records)
    rig.send(labels, rig.label_topic)
    worker = rig.start("--label-topic", rig.label_topic, "--default-label", "ok", "--label-timeout", "10m")
    worker.wait_for(
        lambda: worker.total("awoe_labels_total", outcome="matched") == len(labels), "every label"
    )
    assert worker.total("awoe_wild_timestamps_total") == 3
    assert "stamped far ahead" in worker.log.read_text()


def test_live_labels_find_their_records_and_an_idle_label_topic_holds_nothing_up(make_rig):
    rig = make_rig(2).use(model_per="partition")
    worker = rig.start("--label-topic", rig.label_topic, "--label-id-field", "sale", "--label-value", "fraud")
    rig.send([Sent(n % 2, f"card-{n}".encode(), as_json({"id": n, "x": n}), START_MS + n) for n in range(10)])
    worker.wait_for(lambda: worker.total("awoe_records_total") == 10, "predictions, without any label")

    claims = [*(as_json({"sale": n}) for n in (2, 3, 5, 77)), b"{oops"]
    rig.send([Sent(0, b"claim", value, START_MS + 60_000) for value in claims], rig.label_topic)
    worker.wait_for(lambda: worker.total("awoe_labels_total") == 8, "both partitions to see the labels")
    assert worker.total("awoe_labels_total", outcome="matched") == worker.total("awoe_scored_total") == 3
    assert worker.total("awoe_labels_total", outcome="unknown") == 0
    assert worker.total("awoe_label_delay_seconds_sum") == pytest.approx(3 * 60, abs=0.1)
    (letter,) = rig.read("dead-letters")
    assert (letter.key(), dict(letter.headers())["awoe.topic"]) == (b"claim", rig.label_topic.encode())

    rig.send([Sent(1, b"card-10", as_json({"id": 10, "x": 1}), START_MS + 60_001)])
    worker.wait_for(lambda: worker.total("awoe_records_total") == 11, "a record after the labels")
    last = json.loads(next(one for one in rig.read("predictions") if one.key() == b"card-10").value())
    assert (last["prediction"], last["labels_seen"]) == ("fraud", 2)
    assert last["source"] == {"topic": rig.topic, "partition": 1, "offset": 5}


def test_a_label_waits_for_its_record_in_an_open_transaction(rig):
    worker = rig.start("--label-topic", rig.label_topic)
    worker.wait_for(worker.partitions, "its partition")
    upstream = rig.cluster.producer(fixed={"transactional.id": rig.group})
    upstream.init_transactions(30)
    upstream.begin_transaction()
    upstream.produce(rig.topic, as_json({"id": 1, "x": 1}), timestamp=START_MS)
    upstream.flush(30)
    rig.send([Sent(0, None, as_json({"id": 1, "label": "a"}), START_MS + 1)], rig.label_topic)
    time.sleep(2.5)  # well past the grace period
    upstream.commit_transaction(30)
    worker.wait_for(lambda: worker.total("awoe_labels_total") == 1, "the label")
    assert worker.total("awoe_labels_total", outcome="matched") == 1


def test_each_refused_label_gets_one_dead_letter_whichever_partition_holds_its_record(make_rig):
    rig = make_rig(2).use(model_per="partition")
    rig.create(rig.label_topic)
    rig.send([Sent(1, None, as_json({"id": n, "x": n}), START_MS) for n in range(3)])
    labels = [*({"id": n, "label": f"class {n}"} for n in range(3)), {"id": "x" * 300, "label": "a"}, {}]
    rig.send([Sent(0, None, as_json(label), START_MS + 1) for label in labels], rig.label_topic)
    assert rig.work("--label-topic", rig.label_topic, "--limit", "classes=2") == 0
    assert sorted(int(dict(one.headers())["awoe.offset"]) for one in rig.read("dead-letters")) == [2, 3, 4]

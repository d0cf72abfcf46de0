"""When more records wait than fit, the model learns from a fair sample."""

import json
import random
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from awoe.core.config.options import Options
from awoe.core.learners.plus.pending_outputs import FULL_BACKLOG, LEAST_CLASSES_CACHED
from awoe.core.records.batch import Batch
from awoe.core.stream.stored_waiting import SEGMENT_RECORDS
from awoe.core.stream.stream import Stream
from tests.support.records import Driver

FITTING, RATE = 1_000, 0.1


def late(count, delay_of, seed=1):
    """`delay_of` takes a record's number and class, and gives its delay in records, or None."""
    rng, due = random.Random(seed), defaultdict(list)
    for i in range(count):
        label = "fraud" if rng.random() < RATE else "ok"
        yield {"id": i, "amount": rng.random() + (label == "fraud") / 4}
        if (delay := delay_of(i, label)) is not None:
            due[i + delay].append({"id": i, "label": label})
        yield from due.pop(i, ())


def fraud_chances(predictions):
    return [one["probabilities"].get("fraud", 0) for one in predictions]


def alarms_of(driver):
    alarms = (json.loads(value) for _, value in driver.alarms)
    return [(one["problem"], one["state"]) for one in alarms if one["kind"] == "labels"]


@pytest.mark.parametrize(
    "delay_of",
    [
        lambda i, _: 10 * FITTING,
        lambda i, _: i * 7_919 % (20 * FITTING),
        lambda i, label: 10 * FITTING if label == "ok" else 8 * FITTING,
    ],
    ids=["fixed", "spread", "by-class"],
)
def test_with_ten_times_too_many_it_learns_from_the_first_labels_and_keeps_the_class_rate(delay_of):
    driver = Driver(waiting_records=FITTING).send(list(late(60 * FITTING, delay_of)), 5_000)
    predictions = driver.predictions
    assert predictions[11 * FITTING]["labels_seen"] > 0.05 * FITTING
    assert driver.model.engine.labels_seen > 0.7 * 50 * FITTING / 10
    assert np.mean(fraud_chances(predictions[30 * FITTING :])) == pytest.approx(RATE, rel=0.2)
    assert alarms_of(driver) == [("forgotten", "firing")]


def test_a_class_whose_labels_come_at_once_is_sampled_like_the_slow_one():
    messages = list(late(60 * FITTING, lambda _, label: 10 * FITTING if label == "ok" else 5))
    start = next(at for at, one in enumerate(messages) if one["id"] == 11 * FITTING)
    driver = Driver(waiting_records=FITTING, learner="hoeffding-tree").send(messages[:start], 5_000)
    before = driver.model.engine.scores(recent=False).scored
    outcome = driver.partition.stream.process  # The scores name each label that is learnt.
    learnt = []
    driver.partition.stream.process = lambda *given: learnt.append(made := outcome(*given)) or made
    driver.send(messages[start:], 5_000)
    labels = np.concatenate([one.labels for made in learnt for one in made.scored])
    assert len(labels) > 3 * FITTING > before
    assert np.mean(labels == driver.model.classes_ever["fraud"]) == pytest.approx(RATE, rel=0.2)


def test_records_that_never_get_a_label_do_not_crowd_out_those_that_will():
    messages = list(late(100 * FITTING, lambda i, _: None if i % 10 else 20))
    driver = Driver(waiting_records=FITTING, learner="hoeffding-tree").send(messages, 5_000)
    assert driver.model.engine.labels_seen == sum("label" in one for one in messages)


def test_the_alarm_gives_a_limit_that_keeps_all_and_resolves_when_all_fit():
    options = {"label_timeout": "3000", "default_label": "ok", "learner": "hoeffding-tree"}
    messages = list(late(6_000, lambda *_: None))
    driver = Driver(waiting_records=300, **options).send(messages)
    first = json.loads(driver.alarms[0][1])
    (found,) = driver.partition.health().firing
    assert found.after == pytest.approx(0.1, rel=0.25)
    limit = int(first["summary"].partition("waiting_records=")[2].split()[0])
    assert 3_000 < limit < 4_500
    driver.restart(override=True, waiting_records=limit).send(list(late(9_000, lambda *_: None))[6_000:])
    assert alarms_of(driver) == [("forgotten", "firing"), ("forgotten", "resolved")]


def test_restarts_and_batch_sizes_change_nothing():
    messages = list(late(6_000, lambda i, label: i % 900 if label == "ok" else 3))
    whole, pieces = Driver(waiting_records=100).send(messages), Driver(waiting_records=100)
    for start in range(0, len(messages), 700):
        pieces.send(messages[start : start + 700], 33).restart()
    assert (pieces.values, pieces.alarms, pieces.labels) == (whole.values, whole.alarms, whole.labels)


def test_a_snapshot_rewrites_only_the_segments_that_changed():
    records = [{"id": i, "a": 1} for i in range(3 * SEGMENT_RECORDS)]
    driver = Driver(learner="hoeffding-tree", label_timeout="999999", default_label="ok").send(records, 9_999)
    driver.snapshot()
    export = driver.send([{"id": SEGMENT_RECORDS, "label": "fraud"}]).partition.export()
    assert [name for name in export.changed if name.startswith("waiting/")] == ["waiting/1"]
    driver.parts |= export.changed
    driver.restart().send([{"id": SEGMENT_RECORDS, "label": "fraud"}])
    assert (driver.partition.pending_records, driver.labels["repeated"]) == (len(records), 1)


@pytest.mark.parametrize("classes", [2, 40])
def test_half_a_million_records_of_ten_fields_fit_by_default(classes):
    rng, count = np.random.default_rng(1), 4_000
    texts = {f"text{n}": [f"v{one}" for one in rng.integers(50, size=count)] for n in range(5)}
    labels = [f"c{one}" for one in rng.integers(classes, size=count)]
    batch = Batch(tuple("abcde"), rng.random((count, 5)), labels, texts, times=np.arange(count))
    stream = Stream(Options.of({"entity_field": ["text0"], "time_field": "time"}))
    stream.process(batch)
    stream.process(replace(batch, labels=[None] * count, ids=[f"{n:036}" for n in range(count)]))
    assert len(stream.waiting) == count
    # The stack's outputs wait with a share of the records that falls as the backlog grows.
    sizes = stream.waiting.packed().columns["size"].astype(np.int64)
    sampled = np.clip(FULL_BACKLOG / np.arange(1, 500_001), LEAST_CLASSES_CACHED / classes, 1).sum()
    assert 500_000 * sizes.min() + sampled * np.ptp(sizes) < stream.waiting.pending.most_bytes


@pytest.mark.slow
def test_half_a_million_records_wait_through_a_restart_and_are_all_learnt():
    count, rng = 500_000, random.Random(1)
    fields = [{"shop": f"s{n % 50}", **{name: rng.random() for name in "abcdefghi"}} for n in range(997)]
    driver = Driver().send([fields[n] | {"label": n % 2} for n in range(100)])
    driver.send([fields[n % 997] | {"id": n} for n in range(count)], 20_000).restart()
    driver.send([{"id": n, "label": n % 2} for n in range(count)], 20_000)
    assert driver.labels == {"inline": 100, "matched": count}

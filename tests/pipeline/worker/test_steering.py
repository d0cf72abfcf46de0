"""`awoe pause`, `resume` and `restore` on a real group."""

import json
import re
import threading
import time
from itertools import pairwise

import pytest

from awoe.pipeline.control import chunks
from awoe.pipeline.partition.partition import Inputs, Partition
from tests.pipeline.worker.rig import START_MS, Sent, stream
from tests.pipeline.worker.scenarios import as_json
from tests.support.records import simple_records

OPPOSITE = {"high": "low", "low": "high"}


class Feed(threading.Thread):
    """About 1,000 records a second, whose labels can be turned over."""

    def __init__(self, rig):
        super().__init__(daemon=True)
        self._rig, self.truths = rig, []
        self.is_inverted = self.is_stopping = False

    def run(self):
        documents = simple_records(200_000)
        while not self.is_stopping:
            some = documents[len(self.truths) :][:50]
            self.truths += [one["label"] for one in some]
            some = [one | {"label": OPPOSITE[one["label"]]} if self.is_inverted else one for one in some]
            self._rig.send([Sent(0, None, as_json(one), START_MS) for one in some])
            time.sleep(0.05)


def rows_in(listed):
    return [re.split(" {2,}", line) for line in listed.splitlines() if re.match(r"\d{4}-", line)]


def offset_in(printed):
    return int(re.search(r"from offset (\d+)", printed)[1])


@pytest.mark.slow
def test_an_incident_of_inverted_labels(rig, capsys):
    worker, feed = rig.start("--checkpoint-every", 4_000, "--checkpoints", 20), Feed(rig)
    transcript = []

    def steer(*command):
        assert rig.steer(*command) == 0
        transcript.append(capsys.readouterr().out)
        return transcript[-1]

    def wait_for_records(count):
        wanted = len(feed.truths) + count
        worker.wait_for(lambda: worker.total("awoe_records_total") >= wanted, "more records")

    def wait_for_a_checkpoint():
        count = worker.log.read_text().count("kept a checkpoint")
        worker.wait_for(lambda: worker.log.read_text().count("kept a checkpoint") > count, "a checkpoint")

    worker.wait_for(lambda: "kept a checkpoint" in worker.log.read_text(), "the first checkpoint")
    feed.start()
    try:
        wait_for_a_checkpoint()
        broke_at, feed.is_inverted = len(feed.truths), True
        worker.wait_for(lambda: worker.total("awoe_drift_alarms_total"), "an alarm")
        wait_for_a_checkpoint()
        paused_at = offset_in(steer("pause"))
        worker.wait_for(lambda: worker.total("awoe_learning_paused") == 1, "the gauge")
        assert re.search(f"learning is paused since .* from offset {paused_at}", steer("inspect"))
        feed.is_inverted = False
        wait_for_records(2_000)

        listed = steer("restore", "--list")
        rows = rows_in(listed)
        start, good, *_, spoilt = rows
        assert start[2] == "0"
        assert float(good[6][:-1]) > 90 > 30 > float(spoilt[6][:-1])
        assert good[8] == "none" and "error" in spoilt[8]
        plan = steer("restore", "--to", good[0], "--yes")
        assert "Lost: all that was learnt since" in plan
        resumed_at = offset_in(steer("resume"))
        worker.wait_for(lambda: worker.total("awoe_learning_paused") == 0, "the gauge")
        wait_for_records(1_000)
    finally:
        feed.is_stopping = True
        feed.join()
    wait_for_records(0)
    worker.stop()

    messages = sorted(rig.read("predictions"), key=lambda one: json.loads(one.value())["source"]["offset"])
    predictions, restored_at = [json.loads(one.value()) for one in messages], offset_in(plan)
    assert [one["id"] for one in predictions] == [f"r{n}" for n in range(len(feed.truths))]
    seen = [one["labels_seen"] for one in predictions]
    assert set(seen[paused_at:restored_at]) == {paused_at}
    assert set(seen[restored_at : resumed_at + 1]) == {kept := int(good[2].replace(",", ""))}
    assert seen[resumed_at:] == [*range(kept, kept + len(seen) - resumed_at)]

    def accuracy(start):
        pairs = zip(predictions[start:][:1_000], feed.truths[start:], strict=False)
        return sum(one["prediction"] == truth for one, truth in pairs) / 1_000

    # On the same records, as two samples of a thousand differ by a point or so.
    twin = Partition(rig.topic, 0, {})
    values = [as_json(one) for one in simple_records(restored_at + 1_000)]
    values = values[:broke_at] + values[restored_at:]
    said = twin.process(Inputs(values, [None] * len(values), range(len(values)), [0] * len(values)))
    unharmed = zip(said.prediction_values[broke_at:], feed.truths[restored_at:], strict=False)
    usual = sum(json.loads(value)["prediction"] == truth for value, truth in unharmed) / 1_000
    gap = max(later.timestamp()[1] - one.timestamp()[1] for one, later in pairwise(messages)) / 1_000
    print(*transcript, f"{accuracy(restored_at - 1_000)=}, {accuracy(restored_at)=}, {usual=}, {gap=}")
    assert accuracy(restored_at - 1_000) < 0.3
    assert accuracy(restored_at) >= usual - 0.01
    assert gap < 2


def test_a_pause_outlasts_restarts_and_a_reset(make_rig, capsys):
    rig, messages = make_rig(2), stream(900, partitions=2)
    rig.send(messages[:600])
    assert rig.work("--model-per", "topic") == 0
    assert rig.steer("pause") == 0
    assert "is not running" in capsys.readouterr().out
    rig.send(messages[600:1_000])
    assert rig.work() == 0
    rig.cluster.shared_admin.delete_topics([name := f"{rig.group}.control"])[name].result(30)
    assert rig.reset("--keep-model") == 0
    plan = capsys.readouterr().out
    assert (plan.count("Lost: nothing."), plan.count("stay at offset 500")) == (1, 2)
    rig.send(messages[1_000:])
    assert rig.work() == 0
    assert max(one["labels_seen"] for one in rig.predictions()) == 600


def test_a_file_is_restored_and_a_mistake_changes_nothing(rig, tmp_path, capsys, awoe):
    file, other = tmp_path / "good.awoe", tmp_path / "other.awoe"
    documents = simple_records(700)

    def send(some):
        rig.send([Sent(0, None, as_json(one), START_MS) for one in some])

    def refusal(*options):
        return awoe("restore", "--group", rig.group, *options, *rig.broker, status=1).err

    send(documents[:300])
    assert rig.work() == 0
    assert rig.steer("inspect", "--save", file) == 0
    awoe("evaluate", "sea", "--records", 10, "--learner", "awoe-plus", "--set", "members=3", "--save", other)
    send(
        [*documents[300:500], *({"id": one["id"], "features": one["features"]} for one in documents[500:600])]
    )
    worker = rig.start()
    worker.wait_for(lambda: worker.total("awoe_pending_records") == 100, "the records")
    assert "has no checkpoint" in refusal("--to", "2026-01-01", "--yes")
    assert "--to takes" in refusal("--to", "noon")
    assert "give one of" in refusal()
    assert "--partition" in refusal("--from", file, "--partition", 3)
    assert "members" in refusal("--from", other, "--yes")
    assert rig.steer("restore", "--from", file, "--yes") == 0
    assert "restored from offset 600" in capsys.readouterr().out
    send([*({"id": one["id"], "label": one["label"]} for one in documents[500:600]), documents[600]])
    worker.wait_for(lambda: worker.total("awoe_labels_total", outcome="matched") == 100, "the labels")
    send([{"id": "waits", "features": {}}])
    worker.wait_for(lambda: worker.total("awoe_pending_records") == 1, "a record")
    worker.stop()
    assert {one["id"]: one["labels_seen"] for one in rig.predictions()}["r600"] == 400
    live = {one.key(): one.value() for one in rig.read("checkpoints")}
    assert {key.split(b"/")[3] for key, value in live.items() if value} == {b"0", b"1"}

    assert rig.steer("restore", "--from", file, "--yes") == 0
    assert rig.reset("--from", file) == 0
    plan = capsys.readouterr().out
    assert "Lost: all that the models have learnt.\n" in plan and "\n  1 waiting records stay." in plan
    assert rig.work() == 0
    assert "was reset" in rig.stored().control_state().restore.refusal


def test_a_reset_cancels_a_restore_that_followed_another_reset(rig, tmp_path):
    messages = stream(400)
    rig.send(messages[:200])
    assert rig.work() == rig.steer("inspect", "--save", tmp_path / "old.awoe") == 0
    assert rig.reset("--keep-model") == rig.steer("restore", "--from", tmp_path / "old.awoe", "--yes") == 0
    assert rig.reset() == 0
    rig.send(messages[200:])
    assert rig.work() == 0
    assert max(one["labels_seen"] for one in rig.predictions()) == 199


def test_an_idle_partition_does_not_stop_a_restore_and_few_are_copied_at_once(make_rig, monkeypatch, capsys):
    rig, copying, counts, plan = make_rig(4), [], [], chunks.plan

    def slow_plan(*arguments):
        copying.append(None)
        time.sleep(0.3)
        counts.append(len(copying))
        copying.pop()
        return plan(*arguments)

    monkeypatch.setattr(chunks, "plan", slow_plan)
    rig.send(stream(100, partitions=3))
    assert rig.work("--model-per", "partition", "--checkpoint-every", 100) == 0
    assert len(counts) == 4 + 3 and max(counts) == 2
    assert rig.steer("restore", "--to", "latest", "--yes") == 0
    printed = capsys.readouterr().out
    assert printed.count("go back to") == 3 and f"{rig.topic}/3: stays as it is" in printed


@pytest.mark.slow
def test_one_model_of_a_topic_is_tried_on_all_partitions_and_shows_no_earlier_pause(make_rig, capsys):
    rig, messages = make_rig(2), [one._replace(partition=1) for one in stream(1_400)]
    assert rig.work("--model-per", "partition") == rig.steer("pause") == 0
    assert rig.work() == rig.reset() == rig.steer("resume") == 0
    rig.send(messages[:1_000])
    assert rig.work("--model-per", "topic", "--checkpoint-every", 1_000) == 0
    rig.send(messages[1_000:])
    assert rig.work() == 0
    capsys.readouterr()
    assert rig.steer("restore", "--list") == rig.steer("inspect") == 0
    printed = capsys.readouterr().out
    assert "paused" not in printed
    assert float(rows_in(printed)[-1][6][:-1]) > 80

"""When checkpoints are taken, how long they are kept, and how they are scored."""

import re
from itertools import pairwise

import pytest

from awoe.pipeline.control import checkpointer, frozen_scores
from awoe.pipeline.control.retention import kept
from awoe.pipeline.state.control import Checkpoint, ChunkLocation
from awoe.pipeline.state.records import Progress
from tests.pipeline.worker.rig import START_MS, Sent, stream
from tests.pipeline.worker.scenarios import as_json
from tests.pipeline.worker.test_steering import OPPOSITE, rows_in
from tests.support.records import label_for, simple_records, unlabelled

HOUR, DAY = 3_600_000, 86_400_000


def checkpoint(time, before=""):
    return Checkpoint(time, Progress("id", 1, 0), ChunkLocation(0, str(time), 1, ""), 1, {}, [], {}, before)


@pytest.mark.parametrize(("every", "most"), [(6 * HOUR, 18), (HOUR // 2, 26), (10 * DAY, 5)])
def test_they_are_thinned_with_age_and_reach_back_35_days(every, most):
    listed, start = (), 20_000 * DAY + 123
    for now in range(start, start + 90 * DAY, every):
        listed = kept((*listed, checkpoint(now)), None)
        ages = [now - one.time for one in listed]
        assert min(now - start, 35 * DAY) <= ages[0] <= 35 * DAY + max(every, 8 * DAY)
        assert all(old - young <= max(every, min(old / 2, 8 * DAY)) for old, young in pairwise(ages))
        assert len(listed) <= most


def test_a_count_keeps_the_latest_and_commands_push_none_of_those_out():
    listed = [*map(checkpoint, range(3)), *(checkpoint(time, "restore") for time in range(3, 9))]
    assert [one.time for one in kept(listed, 2)] == [1, 2, 5, 6, 7, 8]
    assert [one.time for one in kept(listed, 2, spared=listed[3].location)] == [1, 2, 3, 5, 6, 7, 8]


def test_a_young_group_takes_them_early_and_a_restore_can_be_undone(rig, monkeypatch, capsys):
    messages = stream(400)

    def go_on(*command):
        """Returns how many labels the model has learnt just after the command."""
        assert not command or rig.steer("restore", "--yes", "--to", *command) == 0
        rig.send(messages[len(rig.sent) :][:50])
        assert rig.work() == 0
        return rig.predictions()[-50]["labels_seen"]

    monkeypatch.setattr(checkpointer, "now", lambda: now)
    for now in (20_000 * DAY, 20_000 * DAY + 9 * 60_000):  # noqa: B007
        go_on()
    now += 60_000
    go_on()
    assert [one.labels_seen for one in rig.stored().control_state().checkpoints] == [0, 100]
    assert go_on("latest") == 100
    (undo,) = re.findall(r"To undo this, restore --to (\S+),", capsys.readouterr().out)
    assert (go_on("2024-10-04T00:05Z"), go_on("latest"), go_on(undo)) == (0, 100, 150)


@pytest.mark.parametrize("has_label_topic", [False, True])
def test_they_are_scored_on_late_labels_whose_records_are_long_past(
    rig, monkeypatch, capsys, has_label_topic
):
    monkeypatch.setattr(frozen_scores, "TRIAL_MESSAGES", 100)
    monkeypatch.setattr(frozen_scores, "_SEARCH_STEP", 300)
    documents, topic = simple_records(2_500), rig.label_topic if has_label_topic else None
    if topic:
        rig.create(topic)
        rig.use(label_topic=topic)

    def send_and_work(labels, *options):
        rig.send([Sent(0, None, as_json(label_for(one)), START_MS + 1) for one in labels], topic)
        assert rig.work(*options) == 0

    rig.send([Sent(0, None, as_json(unlabelled(one)), START_MS) for one in documents])
    send_and_work(documents[:300], "--checkpoint-every", 2_800)
    send_and_work(
        [one | {"label": OPPOSITE[one["label"]]} for one in documents[300:1_800]], "--checkpoint-every", 4_300
    )
    send_and_work(documents[1_800:1_900])
    assert rig.steer("restore", "--list") == 0
    _, good, spoilt = rows_in(capsys.readouterr().out)
    assert float(good[6][:-1]) > 85 and float(spoilt[6][:-1]) < 30

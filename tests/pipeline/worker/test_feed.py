"""Reading a label topic, on a stand-in for the consumer."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, Message

from awoe.core.config.options import Options
from awoe.core.formats.schemas import RegistryUnavailable, Schemas
from awoe.pipeline.kafka.reading import Reader
from awoe.pipeline.partition.inputs import Decoder
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.recovery import Recovered
from awoe.pipeline.serve import follower
from awoe.pipeline.state.records import LabelProgress, Progress
from awoe.pipeline.state.snapshot import SnapshotWriter
from awoe.pipeline.worker import intake, labels, lookahead, task
from awoe.pipeline.worker.intake import Intake
from awoe.pipeline.worker.labels import LabelCursor, LabelFeed

LABEL = b'{"id": 1, "label": 1}'


class Topic:
    """As a cluster and its consumer. Each partition has `count` labels, and each fetch gives ten of them."""

    def __init__(self, count, value=LABEL):
        self.count, self.value, self.positions = count, value, {}

    def consumer(self, *_):
        return self

    def trying_to(self, _):
        return nullcontext()

    def incremental_assign(self, places):
        self.positions |= {one.partition: one.offset for one in places}

    def incremental_unassign(self, places):
        del self.positions[places[0].partition]

    def get_watermark_offsets(self, *_, cached):
        return 0, self.count

    def consume(self, *_):
        found = []
        for number, start in self.positions.items():
            self.positions[number] = stop = min(start + 10, self.count)
            place = {"topic": "labels", "partition": number}
            found += [
                Message(**place, offset=at, value=self.value, timestamp=(1, at)) for at in range(start, stop)
            ]
            if stop == self.count:
                found.append(Message(**place, offset=stop, error=KafkaError(KafkaError._PARTITION_EOF)))
        return found


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    monkeypatch.setattr(labels, "GRACE_SECONDS", 0)
    for module in (labels, lookahead):  # in proportion to these few labels
        monkeypatch.setattr(module, "LOOKAHEAD", 5)
    monkeypatch.setattr(intake, "offsets_at", lambda *_, patience: [0])


def feed_of(topic, lookup=None):
    return LabelFeed(topic, "group", "labels", Decoder(Options.of({}), Schemas(lookup)))


def no_records():
    topic, partition = Topic(0), Partition("labels", 0, {"learner": "awoe"})
    records = Intake(topic, partition, Progress("", 1, 0))
    records.fill(reader := Reader(topic, "group"), 10, 10)
    reader.fetch(10, 0)
    records.note_fetch(reader)
    return records


@pytest.mark.parametrize(
    "starts", [[(0, 150), (150, 0)], [(0, 0), (150, 150)], [(200, 0), (0, 200), (70, 70)]]
)
def test_each_cursor_takes_each_label_once_wherever_the_others_are(monkeypatch, starts):
    monkeypatch.setattr(labels, "_MOST_KEPT", 40)
    feed, idle = feed_of(Topic(200)), no_records()
    taken = {LabelCursor(feed, LabelProgress("labels", "", start)): [] for start in starts}
    for _ in range(300):
        feed.fetch()
        for cursor, places in taken.items():
            for batch in cursor.merge(idle, Schemas(None))[0]:
                places += zip(batch.partitions.tolist(), batch.offsets.tolist(), strict=True)
    for start, places in zip(starts, taken.values(), strict=True):
        assert sorted(places) == [(number, at) for number in (0, 1) for at in range(start[number], 200)]


def test_a_label_that_no_cursor_wants_any_more_holds_nothing_up():
    def unavailable(_):
        raise RegistryUnavailable("no answer")

    feed = feed_of(Topic(50, b"\0\0\0\0\1"), unavailable)
    behind, _ = (LabelCursor(feed, LabelProgress("labels", "", (start,))) for start in (0, 50))
    feed.fetch()
    assert feed.is_held
    feed.cursors.remove(behind)
    feed.fetch()
    assert not feed.is_held


def test_labels_that_only_a_replay_would_have_to_decode_bring_a_snapshot_on(monkeypatch):
    monkeypatch.setattr(task, "_REPLAY_SECONDS_PER_LABEL", task.REPLAY_SECONDS / 25)
    monkeypatch.setattr(task, "WORK_PER_SNAPSHOT_COST", 0)
    partition = Partition("records", 0, {"learner": "awoe"})
    partition.stream.warm_up()
    feed = feed_of(Topic(100))  # after compiling, or it would be due to look for new partitions
    progress = Progress("", 1, 0, labels=LabelProgress("labels", "", (0,)))
    recovered = Recovered(partition.place, partition, progress, SnapshotWriter(), 0)
    working, saved = task.Task(recovered, no_records(), LabelCursor(feed, progress.labels), True), []
    for _ in range(20):
        saved += [step.progress.messages for step in working.steps if step.snapshot_seconds is not None]
        working.steps.clear()
        feed.fetch()
        working.run_models(taken := working.take())
        working.add_step(taken)
    assert working.progress.messages == 100 and saved[-1] >= 75


def test_a_follower_reads_only_so_far_into_a_backlog_that_the_group_has_not_reached(monkeypatch):
    monkeypatch.setattr(follower, "_MOST_READ_AHEAD", 40)
    monkeypatch.setattr(follower._Copy, "_require_kept", lambda *_: None)
    copy = follower._Copy(SimpleNamespace(cluster=Topic(1_000), group="group"), ("records", 0), None, None)
    for start in range(0, 500, 20):
        assert not list(copy._read(("labels", 1), "", 0, 0))
        taken = copy._read(("labels", 0), "", start, start + 20)
        assert [one.offset() for one in taken] == list(range(start, start + 20))
    assert len(copy._inboxes["labels", 1].messages) <= 60
    assert [one.offset() for one in copy._read(("labels", 1), "", 0, 200)] == list(range(200))


class BusyTopic(Topic):
    """Each partition gets a label between any two fetches, so it never reports its end."""

    def consume(self, *arguments):
        found = [one for one in super().consume(*arguments) if not one.error()]
        self.count += 1
        return found

    def get_watermark_offsets(self, *_, cached):
        return 0, self.count - 1


def test_a_record_does_not_wait_for_a_busy_label_topic_to_report_its_end():
    topic, partition = Topic(1, b'{"id": 7, "x": 1}'), Partition("labels", 0, {"learner": "awoe"})
    records, reader = Intake(topic, partition, Progress("", 1, 0)), Reader(topic, "group")
    feed = feed_of(BusyTopic(1))
    cursor = LabelCursor(feed, LabelProgress("labels", "", (0, 0)))
    for _ in range(2):
        records.fill(reader, 10, 10)
        reader.fetch(10, 0)
        records.note_fetch(reader)
        feed.fetch()
        cursor.merge(records, Schemas(None))
    assert records.offsets == [1]

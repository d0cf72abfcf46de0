"""Keeps a copy of a group's models, from its state and its input. It joins no group and writes nothing.

Each new snapshot replaces the copy, whoever wrote it, so crashes, rebalances and resets need no rule of their
own. Between snapshots the copy replays what each commit adds, and checks it as a recovery does.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain
from threading import Event

from confluent_kafka import Message

from awoe.core.errors import UserError
from awoe.core.records.batch import Batch
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.offsets import EARLIEST, LATEST, offsets_at
from awoe.pipeline.kafka.reading import Cancelled, Inbox, Place, Reader
from awoe.pipeline.kafka.topics import find_topics
from awoe.pipeline.partition.partition import Outputs, Partition
from awoe.pipeline.recovery.replay import CannotReplay, Replay
from awoe.pipeline.serve.models import Models, warm_up
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.records import Manifest, Progress
from awoe.pipeline.state.snapshot import PROGRESS, Entry, Stored
from awoe.pipeline.state.topic import StateTopic

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_PATIENCE_SECONDS = 3.0
_TOPICS_SECONDS = 10.0  # The topics' partitions are counted this often.
_MOST_READ_AHEAD = 100_000
_SKIPPED_MESSAGES = 20_000  # Reading so many is quicker than starting a reader anew.


class Follower:
    def __init__(self, cluster: Cluster, group: str, state_topic: str, models: Models) -> None:
        self._cluster, self._group, self._state_topic, self._models = cluster, group, state_topic, models
        self.stopping = Event()
        self._last_warning = ""

    def run(self) -> None:
        """Follows until `stopping` is set. After a failure it keeps the models and reads the state anew."""
        while not self.stopping.is_set():
            try:
                with ExitStack() as readers:
                    self._follow(readers)
            except Cancelled:
                return
            except UserError as error:
                if str(error) != self._last_warning:
                    log.warning("%s; trying again", error)
                self._last_warning = str(error)
            except Exception:
                log.exception("following the group failed unexpectedly; please report this")
            self.stopping.wait(_RETRY_SECONDS)

    def _follow(self, readers: ExitStack) -> None:
        state = StateTopic(self._cluster, self._state_topic, self._group)
        tail = readers.enter_context(closing(_StateTail(state, self.stopping)))
        copies: dict[Place, _Copy] = {}
        topics_at = 0.0
        while not self.stopping.is_set():
            began = time.monotonic()
            changed = tail.read_to_end()
            if began - topics_at > _TOPICS_SECONDS or not copies.keys() >= changed.keys():
                found = find_topics(self._cluster, {topic for topic, _ in [*copies, *changed]})
                self._models.counts = self._models.counts | {
                    name: one.partitions for name, one in found.items()
                }
                topics_at = began
            for place, stored in changed.items():
                if place not in copies:
                    copies[place] = readers.enter_context(
                        closing(_Copy(state, place, self._models, self.stopping))
                    )
                copies[place].catch_up(stored)
            if all(copy.is_current for copy in copies.values()):
                self._models.note_current(began)
                self._last_warning = ""
            self.stopping.wait(began + _ROUND_SECONDS - time.monotonic())


class _StateTail:
    """Holds the state's entries as of each partition's last progress record, which ends its transaction."""

    def __init__(self, state: StateTopic, cancel: Event) -> None:
        self._state, self._cancel = state, cancel
        self._numbers = range(state.partitions)
        starts = offsets_at(state.cluster, state.name, self._numbers, EARLIEST, _PATIENCE_SECONDS)
        self._inboxes = [Inbox((state.name, number), start) for number, start in enumerate(starts)]
        self._reader = Reader(state.cluster, state.group)
        self._stored: dict[Place, Stored] = {}
        self._pending: dict[Place, list[Entry]] = {}

    def read_to_end(self) -> dict[Place, Stored]:
        """Returns what has changed. Asking for the end also shows that Kafka is there."""
        state, changed = self._state, {}
        ends = offsets_at(state.cluster, state.name, self._numbers, LATEST, _PATIENCE_SECONDS)
        for inbox, end in zip(self._inboxes, ends, strict=True):
            for message in chain.from_iterable(self._reader.read_up_to(inbox, end, self._cancel)):
                if not (key := state.parse_key(message)):
                    continue
                place, name = key
                self._pending.setdefault(place, []).append((name, message.value()))
                if name == PROGRESS:
                    changed[place] = self._stored.setdefault(place, Stored(inbox.place[1]))
                    changed[place].apply(self._pending.pop(place))
        return changed

    def close(self) -> None:
        self._reader.close()


class _Copy(Replay):
    """Copies one partition's models. It keeps its reader, since each replay goes on where the last ended."""

    def __init__(self, state: StateTopic, place: Place, models: Models, cancel: Event) -> None:
        super().__init__(state.cluster, state.group, place, cancel)
        self._models, self._reader = models, Reader(state.cluster, state.group)
        self._inboxes: dict[Place, Inbox] = {}
        self._manifest: Manifest | None = None
        self._reached: Progress | None = None
        self.is_current = True

    def catch_up(self, stored: Stored) -> None:
        try:
            self._catch_up(stored)
            self.is_current = True
        except (CannotReplay, UnreadableState) as error:
            if self.is_current:
                log.warning("%s/%d: %s; waiting for the next snapshot", *self._place, error)
            self._reached, self.is_current = None, False

    def close(self) -> None:
        self._reader.close()

    def _catch_up(self, stored: Stored) -> None:
        if not ((progress := stored.progress()) and progress.has_snapshot):  # A reset discarded the models.
            with self._models.lock:
                self._models.partitions.pop(self._place, None)
            self._manifest = None
            return
        if (manifest := stored.manifest()) != self._manifest:
            self._manifest, partition = manifest, Partition.restore(*self._place, stored.parts(manifest), {})
            warm_up(partition)
            self._reached = manifest.progress
        elif self._reached:
            partition = self._models.partitions[self._place]
        else:
            raise CannotReplay("its last replay failed")
        partition.version = stored.control_state().version
        self._models.partitions.setdefault(self._place, partition)  # A snapshot is better than no model.
        self.run(partition, self._reached, progress, stored.journal())
        self._models.partitions[self._place] = partition
        self._reached = progress

    def _take(self, partition: Partition, batches: list[Batch], label_topic: str | None) -> Outputs:
        with self._models.lock:
            return partition.take(batches, label_topic)

    def _read(self, place: Place, topic_id: str, start: int, end: int) -> Iterator[Message]:
        inbox = self._inboxes.get(place)
        if not inbox or not inbox.offset <= start <= inbox.next_offset + _SKIPPED_MESSAGES:
            self._require_kept(place, topic_id, start, end)
            if inbox:
                self._reader.stop(inbox)
            inbox = self._inboxes[place] = Inbox(place, start)
        for _ in self._reader.read_up_to(inbox, start, self._cancel):  # A snapshot has covered these.
            pass
        return chain.from_iterable(self._read_up_to(inbox, end))

    def _read_up_to(self, inbox: Inbox, end: int) -> Iterator[list[Message]]:
        """A fetch fills every inbox, and one with a backlog that the group has not reached would grow on."""
        for other in self._inboxes.values():
            if other is not inbox:
                self._reader.fill_up_to(other, _MOST_READ_AHEAD)
        yield from self._reader.read_up_to(inbox, end, self._cancel)

"""An operator's client gives a group one command, and waits until each partition has recorded it."""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import cached_property

from awoe.core.errors import UserError
from awoe.pipeline.control.commands import EVERY_PLACE, entry_name
from awoe.pipeline.control.formatting import name_of
from awoe.pipeline.control.topics import open_topic
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.membership import assignments_of
from awoe.pipeline.kafka.offsets import LATEST, offsets_at
from awoe.pipeline.kafka.reading import Inbox, Place, Reader
from awoe.pipeline.kafka.transactions import Transactions
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.state.control import Command, ControlState, Receipt
from awoe.pipeline.state.records import seal
from awoe.pipeline.state.snapshot import CONTROL, Stored
from awoe.pipeline.state.topic import StateTopic, Write


class NotRunning(Exception):
    """The command waits in the control topic for the group's next worker."""


class GroupClient:
    def __init__(self, cluster: Cluster, job: Job) -> None:
        if cluster.is_embedded:
            raise UserError("a group on the embedded broker takes no commands")
        self.cluster, self.job = cluster, job
        self.state = StateTopic(cluster, job.state_topic, job.group)
        self.id = uuid.uuid4().hex

    @cached_property
    def control(self) -> StateTopic:
        return open_topic(self.cluster, self.job.group, self.job.control(), "Write", creates=True)

    @cached_property
    def _sender(self) -> Transactions:
        return Transactions(self.cluster, f"{self.job.group}.command-{self.id}")

    def checkpoint_topic(self, right: str) -> StateTopic:
        return open_topic(
            self.cluster, self.job.group, self.job.checkpoints(), right, creates=right == "Write"
        )

    def write(self, place: Place, write: Write) -> None:
        with self._sender.transaction([], None):
            write.topic.write(self._sender, place, write.partition, write.entries)

    def command(self, commands: Mapping[Place, Command], seconds: float) -> Iterator[tuple[Place, Receipt]]:
        """Sends the commands in one transaction, and yields each partition's receipt as it comes."""
        control, state, numbers = self.control, self.state, range(self.state.partitions)
        ends = offsets_at(self.cluster, state.name, numbers, LATEST)
        with self._sender.transaction([], None):
            for place, command in commands.items():
                control.write(self._sender, place, 0, [(entry_name(command), seal(command))])
        if not (members := assignments_of(self.cluster, self.job.group)):
            raise NotRunning
        awaited = set(commands) - {EVERY_PLACE}
        if not awaited:  # The state may also hold topics that the group has stopped reading.
            topics = self.job.inputs or {topic for places in members for topic, _ in places}
            awaited = {place for place in state.served() if place[0] in topics or not topics}
        inboxes = [Inbox((state.name, number), end) for number, end in zip(numbers, ends, strict=True)]
        with closing(Reader(self.cluster, self.job.group)) as reader:
            yield from self._receipts(reader, inboxes, awaited, time.monotonic() + seconds)

    def _receipts(
        self, reader: Reader, inboxes: list[Inbox], awaited: set[Place], deadline: float
    ) -> Iterator[tuple[Place, Receipt]]:
        for inbox in inboxes:
            reader.start(inbox)
        while awaited:
            reader.fetch(1_000, 0.05)
            for message in (message for inbox in inboxes for message in inbox.take()):
                place, name = self.state.parse_key(message) or (EVERY_PLACE, "")
                if name == CONTROL and place in awaited and (receipt := self._own(message.value())):
                    awaited.remove(place)
                    yield place, receipt
            if awaited and time.monotonic() > deadline:
                raise UserError(
                    f"no answer yet from {', '.join(map(name_of, sorted(awaited)))}. The command takes effect"
                    " there when a worker reads it, and `awoe status` will show it. That worker needs the"
                    f" right to read topic {self.control.name}; see `awoe topics`."
                )

    def _own(self, data: bytes | None) -> Receipt | None:
        control_state = Stored(0, {CONTROL: data}).control_state() if data else ControlState()
        receipts = (control_state.learning, *control_state.history)
        return next((one for one in receipts if one and one.id == self.id), None)

"""A thread follows the group's control topic, so that no record waits for it."""

import logging
import time
from contextlib import closing
from threading import Event, Thread
from typing import Any

from awoe.core.errors import UserError
from awoe.pipeline.control.topics import open_topic
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.offsets import EARLIEST, offsets_at
from awoe.pipeline.kafka.reading import Inbox, Place, Reader
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.control import Learning, Restore
from awoe.pipeline.state.records import unseal

log = logging.getLogger(__name__)

EVERY_PLACE = ("*", 0)  # No topic can have this name.
RETRY_SECONDS = 15.0
_START_SECONDS = 15.0  # A dead command's transaction cannot hide the later ones for this long.


class Listener:
    """The latest command for each place is all that counts, so the topic is compacted."""

    def __init__(self, cluster: Cluster, job: Job) -> None:
        self._cluster, self._job = cluster, job
        self.commands: dict[Place, Learning | Restore] = {}
        self._ready_at = time.monotonic() + _START_SECONDS
        self._stopping, self._warning = Event(), ""
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def is_ready(self) -> bool:
        """Tells whether the commands from before the worker's start are known, or cannot be known."""
        return time.monotonic() >= self._ready_at

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(1)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._listen()
            except UserError as error:
                if not self._warning:
                    log.warning("this worker takes no pause, resume or restore for now: %s", error)
                self._warning = str(error)
            self._ready_at = 0.0
            self._stopping.wait(RETRY_SECONDS)

    def _listen(self) -> None:
        cluster, group = self._cluster, self._job.group
        topic = open_topic(cluster, group, self._job.control(), "Read", creates=bool(self._ready_at))
        inbox, commands = Inbox((topic.name, 0), *offsets_at(cluster, topic.name, [0], EARLIEST)), {}
        with closing(Reader(cluster, group)) as reader:
            reader.start(inbox)
            while not self._stopping.is_set():
                reader.fetch(1_000, 0.05)
                for message in inbox.take():
                    if (key := topic.parse_key(message)) and (command := _command_in(message.value())):
                        commands[key[0]] = command
                if inbox.is_at_end:
                    self.commands, self._warning, self._ready_at = dict(commands), "", 0.0


def _command_in(data: bytes | None) -> Learning | Restore | None:
    kind: Any = Learning | Restore
    try:
        return unseal(data, kind, "a command") if data else None
    except UnreadableState as error:
        log.warning("%s; it is passed over", error)
        return None

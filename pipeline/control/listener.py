"""A thread follows the group's control topic, so that no record waits for it."""

import logging
import time
from contextlib import closing
from threading import Event, Thread

from awoe.core.errors import UserError
from awoe.pipeline.control.commands import Commands
from awoe.pipeline.control.topics import open_topic
from awoe.pipeline.kafka.cluster import Cluster
from awoe.pipeline.kafka.offsets import EARLIEST, offsets_at
from awoe.pipeline.kafka.reading import Inbox, Reader
from awoe.pipeline.recovery.job import Job

log = logging.getLogger(__name__)

RETRY_SECONDS = 15.0
_START_SECONDS = 15.0  # A dead command's transaction cannot hide the later ones for this long.


class Listener:
    def __init__(self, cluster: Cluster, job: Job) -> None:
        self._cluster, self._job = cluster, job
        self.commands = Commands()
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
                    log.warning("this worker takes no pause, resume, set or restore for now: %s", error)
                self._warning = str(error)
            self._ready_at = 0.0
            self._stopping.wait(RETRY_SECONDS)

    def _listen(self) -> None:
        cluster, group = self._cluster, self._job.group
        topic = open_topic(cluster, group, self._job.control(), "Read", creates=bool(self._ready_at))
        inbox = Inbox((topic.name, 0), *offsets_at(cluster, topic.name, [0], EARLIEST))
        commands = Commands(topic.id)
        with closing(Reader(cluster, group)) as reader:
            reader.start(inbox)
            while not self._stopping.is_set():
                reader.fetch(1_000, 0.05)
                commands = commands.followed_by(topic, inbox.take())
                if inbox.is_at_end:
                    self.commands, self._warning, self._ready_at = commands, "", 0.0

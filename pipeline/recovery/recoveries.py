"""Recoveries run in threads of their own, so that the partitions that stay keep working."""

import logging
import time
from concurrent.futures import Future
from threading import Event, Lock, Semaphore, Thread

from awoe.pipeline.compiling import compile_on_two_cores
from awoe.pipeline.kafka.cluster import Unavailable
from awoe.pipeline.kafka.reading import Cancelled, Place
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.recovery.recovery import Recovered, Recovery, has_one_model
from awoe.pipeline.state.snapshot import Stored
from awoe.pipeline.state.topic import StateTopic

log = logging.getLogger(__name__)

_AT_ONCE = 6


class Recoveries:
    def __init__(self, job: Job, state: StateTopic) -> None:
        self._job, self._state = job, state
        self._wanted: dict[Place, tuple[Future[Recovered | None], Event]] = {}
        self._threads: list[Thread] = []
        self._turns, self._compiling = Semaphore(_AT_ONCE), Lock()
        self._summaries: dict[Place, Stored] | None = None  # Recoveries that run together share these.
        self._summarising = Lock()

    def __len__(self) -> int:
        return len(self._wanted)

    def start(self, place: Place) -> None:
        self.cancel(place)
        if not self._wanted:
            self._summaries = None
        self._wanted[place] = result, cancel = Future[Recovered | None](), Event()
        thread = Thread(target=self._recover, args=(place, result, cancel), daemon=True)
        self._threads = [*filter(Thread.is_alive, self._threads), thread]
        thread.start()

    def cancel(self, place: Place) -> None:
        if place in self._wanted:
            self._wanted.pop(place)[1].set()

    def finished(self) -> list[Recovered]:
        """Raises the refusal of any recovery that failed."""
        done = [place for place, (result, _) in self._wanted.items() if result.done()]
        return [found for place in done if (found := self._wanted.pop(place)[0].result())]

    def close(self) -> None:
        for place in list(self._wanted):
            self.cancel(place)
        deadline = time.monotonic() + 2  # A thread that compiles or waits for the broker is left behind.
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _recover(self, place: Place, result: Future[Recovered | None], cancel: Event) -> None:
        while not (result.done() or cancel.is_set()):
            try:
                result.set_result(self._attempt(place, cancel))
            except Unavailable as error:
                log.warning("%s/%d waits: %s", *place, error)
                cancel.wait(1)
            except Exception as error:
                result.set_exception(error)

    def _has_one_model(self, topic: str) -> bool:
        """This spares each of the topic's other partitions a reading of the whole state topic."""
        with self._summarising:
            if (summaries := self._summaries) is None:
                summaries = self._summaries = self._state.summaries()
            return has_one_model(summaries, topic)

    def _attempt(self, place: Place, cancel: Event) -> Recovered | None:
        if place[1] and self._has_one_model(place[0]):
            return None
        with self._turns:
            if cancel.is_set():
                raise Cancelled
            recovered = Recovery(self._job, self._state, place, cancel).run()
        if not recovered:
            return None
        with self._compiling:
            stream = recovered.partition.stream
            if not stream.is_compiled():
                learner = stream.options.settings.learner
                log.info("compiling %s for this machine, which is done once and may take a minute", learner)
                compile_on_two_cores(stream)
            recovered.partition.warm_up()
        return recovered

"""Promoted models must have taken just the messages that the group has, or labels would be lost or repeated.

So the group first works until it is nowhere behind them. They then take what they lack, in another thread.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import inf
from threading import Event

from awoe.pipeline.background import meanwhile
from awoe.pipeline.control.task import ControlledTask
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.positions import positions

CatchUp = Callable[[Partition, dict[Place, range], Event], None]


class Successor:
    def __init__(
        self, task: ControlledTask, models: Partition, offsets: Mapping[Place, int], catch_up: CatchUp
    ) -> None:
        self._task, self._models, self._offsets, self._catch_up = task, models, dict(offsets), catch_up

    @property
    def is_ahead(self) -> bool:
        own = positions(self._task.place, self._task.progress)
        return any(own[place] < offset for place, offset in self._offsets.items())

    def approach(self) -> Iterator[None]:
        """Follows the group, which may be working, for as long as that brings the models closer."""
        last = inf
        while 0 < (gap := self._gap()) < last:
            last = gap
            yield from self._reach_present()

    def _gap(self) -> int:
        return sum(positions(self._task.place, self._task.progress).values()) - sum(self._offsets.values())

    def _reach_present(self) -> Iterator[None]:
        """Labels that came while the group was paused are not learnt now either."""
        task, stream = self._task, self._models.stream
        present, history = positions(task.place, task.progress), task.control_state.history
        # Offsets from before a reset say nothing of those since.
        first = max((at for at, one in enumerate(history) if one.command == "reset"), default=0)
        stream.is_paused = False
        for receipt in history[first:]:
            then = positions(task.place, receipt.progress)
            yield from self._reach({place: min(end, then.get(place, 0)) for place, end in present.items()})
            stream.is_paused = receipt.is_paused
        yield from self._reach(present)

    def _reach(self, ends: dict[Place, int]) -> Iterator[None]:
        spans = {place: range(self._offsets.get(place, 0), end) for place, end in ends.items()}
        if any(spans.values()):
            # The group has read these messages, so it knows their schemas.
            self._models.decoder.schemas.adopt(self._task.partition.decoder.schemas)
            cancel = Event()
            try:
                yield from meanwhile(partial(self._catch_up, self._models, spans, cancel))
            finally:
                cancel.set()
            self._offsets |= {place: span.stop for place, span in spans.items() if span}

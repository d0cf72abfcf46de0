"""The compiled loop notes which models are idle, and when the pool must share out its memory again."""

from awoe.core.compiled.jit import entry, inlined
from awoe.core.compiled.state import State, integer, part
from awoe.core.model.codebook import Codebook
from awoe.core.stream.queue import Queue


class IdleModels(State):
    idle: Queue = part(Queue)  # Under --key-timeout, it orders the models by their last use.
    is_keyed: int = integer(saved=False)
    records_to_review: int = integer(saved=False)

    @inlined
    def touch(self, model: Codebook, address: int, time: int) -> None:
        if self.idle.timeout:
            if model.idle_place >= 0:
                self.idle.drop(model.idle_place)
            model.idle_place = self.idle.push(address, time)

    @inlined
    def tick(self, time: int, records: int) -> None:
        self.records_to_review -= records * self.is_keyed
        if self.idle.timeout:
            self.idle.tick(time, records)


@entry
def tick_queue(idle: Queue, time: int) -> None:
    if idle.timeout:
        idle.tick(time, 1)


@entry
def pop_expired(idle: Queue) -> int:
    """Returns the address of a model that has timed out, or 0."""
    if not idle.has_expired():
        return 0
    address: int = idle.marks[idle.first]["model"]
    idle.drop(idle.first)
    return address

"""The control topic holds a group's commands, and each partition knows which of them it has carried out."""

import logging
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

from confluent_kafka import Message

from awoe.pipeline.kafka.offsets import EARLIEST, offsets_at, stable_ends
from awoe.pipeline.kafka.reading import Place, offset_of, read_range
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.control import Command, ControlState, Learning, Restore, SetOptions
from awoe.pipeline.state.records import unseal
from awoe.pipeline.state.topic import StateTopic

log = logging.getLogger(__name__)

EVERY_PLACE = ("*", 0)  # No topic can have this name.


def entry_name(command: Command) -> str:
    """Compaction keeps only the latest pause and each partition's latest restore, but every `set`."""
    return f"set/{command.id}" if isinstance(command, SetOptions) else "command"


@dataclass(frozen=True)
class Commands:
    """Each restore and `set` has its offset in the control topic, since they are carried out in order."""

    topic_id: str = ""
    learning: Learning | None = None
    restores: dict[Place, tuple[int, Restore]] = field(default_factory=dict)
    sets: tuple[tuple[int, SetOptions], ...] = ()

    @classmethod
    def read(cls, topic: StateTopic) -> "Commands":
        commands, cluster = cls(topic.id), topic.cluster
        (first,) = offsets_at(cluster, topic.name, [0], EARLIEST)
        (end,) = stable_ends(cluster, topic.name, [0])
        for messages in read_range(cluster, topic.group, (topic.name, 0), first, end):
            commands = commands.followed_by(topic, messages)
        return commands

    def followed_by(self, topic: StateTopic, messages: Iterable[Message]) -> "Commands":
        commands = self
        for message in messages:
            key, offset = topic.parse_key(message), offset_of(message)
            command = key and _command_in(message.value())
            if isinstance(command, Learning):
                commands = replace(commands, learning=command)
            elif isinstance(command, SetOptions):
                commands = replace(commands, sets=(*commands.sets, (offset, command)))
            elif key and isinstance(command, Restore):
                commands = replace(commands, restores=commands.restores | {key[0]: (offset, command)})
        return commands

    def due(self, place: Place, done: ControlState) -> list[tuple[int, Restore | SetOptions]]:
        """Returns what a partition has yet to carry out, apart from a pause."""
        first = done.next_command[1] if done.next_command[0] == self.topic_id else 0
        later = self.sets[bisect_left(self.sets, first, key=itemgetter(0)) :]
        due: list[tuple[int, Restore | SetOptions]] = [
            (offset, one) for offset, one in later if place[0] in (one.topics or place[:1])
        ]
        offset, restore = self.restores.get(place, (-1, None))
        if restore and offset >= first and not (done.restore and done.restore.id == restore.id):
            due.append((offset, restore))
        return sorted(due, key=itemgetter(0))


def _command_in(data: bytes | None) -> Command | None:
    kind: Any = Command
    try:
        return unseal(data, kind, "a command") if data else None
    except UnreadableState as error:
        log.warning("%s; it is passed over", error)
        return None

"""The commands that steer a group, and what a partition keeps of them and of its checkpoints."""

from msgspec import Struct

from awoe.pipeline.state.records import Progress


class Parcel(Struct, frozen=True):
    """Where some models lie in the checkpoint topic."""

    partition: int
    slot: str
    chunks: int
    sha256: str


class Learning(Struct, frozen=True, tag=True):
    """A command to the whole group. It holds until the next, for partitions that are added too."""

    id: str
    is_paused: bool


class Restore(Struct, frozen=True, tag=True):
    id: str
    parcel: Parcel
    messages: int  # the partition's count when this was planned; it falls if the state is begun anew
    reset: str = ""  # the partition's last one then
    time: int = 0  # The checkpoints that are taken before the restore bear this time.


class Receipt(Struct, frozen=True):
    """Where a command took effect: before the first message that `progress` has not counted."""

    id: str
    time: int  # ms since 1970
    progress: Progress
    is_paused: bool
    refusal: str = ""
    lost_records: int = 0  # that waited


class Checkpoint(Struct, frozen=True):
    time: int
    progress: Progress
    parcel: Parcel
    labels_seen: int
    scores: dict[str, float]  # over the recent labels, those that were defined
    firing: list[str]  # kinds of alarm
    alarms: dict[str, int]  # by kind, those that had fired since the checkpoint before
    before: str = ""  # This is "restore" or "reset" if that command came next, and empty on schedule.


class Steering(Struct, frozen=True):
    learning: Receipt | None = None
    restore: Receipt | None = None
    checkpoints: tuple[Checkpoint, ...] = ()  # the oldest first
    alarms: dict[str, int] = {}  # since the last
    reset: str = ""  # an id of the last, which cancels the restores that were planned before it

    @property
    def is_paused(self) -> bool:
        return bool(self.learning and self.learning.is_paused)

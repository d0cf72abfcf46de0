"""These are the stored forms of a group's commands, their receipts and its list of checkpoints."""

from msgspec import Struct, field

from awoe.pipeline.state.records import Progress

FIRST_VERSION = "initial"  # Models have this `model_version` until the first restore, reset or `set`.


class ChunkLocation(Struct, frozen=True):
    """This says where some models are in the checkpoint topic."""

    partition: int
    slot: str
    chunks: int
    sha256: str


class Learning(Struct, frozen=True, tag=True):
    """This pauses or resumes the whole group until the next such command, added partitions included."""

    id: str
    is_paused: bool


class Restore(Struct, frozen=True, tag=True):
    id: str
    location: ChunkLocation = field(name="parcel")
    messages: (
        int  # This and `reset` are the partition's as the restore was planned, and a reset changes them.
    )
    reset: str = ""
    time: int = 0  # The checkpoints that are taken before the restore bear this time.


class Receipt(Struct, frozen=True):
    """A command took effect before the first message that `progress` has not counted."""

    id: str
    time: int  # All times are in milliseconds since 1970.
    progress: Progress
    is_paused: bool
    refusal: str = ""
    lost_records: int = 0  # So many pending records found no room in the new models.


class Checkpoint(Struct, frozen=True):
    time: int
    progress: Progress
    location: ChunkLocation = field(name="parcel")
    labels_seen: int
    scores: dict[str, float]  # These cover the recent labels, and undefined ones are left out.
    firing: list[str]  # These kinds of alarm were firing.
    alarms: dict[str, int]  # So many of each kind had fired since the checkpoint before.
    before: str = ""  # This is "restore" or "reset" if that command came next, and empty on schedule.


class ControlState(Struct, frozen=True):
    learning: Receipt | None = None
    restore: Receipt | None = None
    checkpoints: tuple[Checkpoint, ...] = ()  # The oldest comes first.
    alarms: dict[str, int] = {}  # These have fired since the last checkpoint.
    reset: str = ""  # The id of the last reset cancels the restores that were planned before it.

    @property
    def is_paused(self) -> bool:
        return bool(self.learning and self.learning.is_paused)

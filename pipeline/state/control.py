"""These are the stored forms of a group's commands, their receipts and its list of checkpoints."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from awoe.pipeline.state.records import Progress

FIRST_VERSION = "initial"  # Models have this `model_version` until the first restore, reset or `set`.
MOST_RECEIPTS = 100  # They must fit one message with the list of checkpoints.

OptionChanges = dict[str, tuple[Any, Any]]  # Each option has its old value and its new one.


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
    # These two are the partition's as the restore was planned, and a reset changes them.
    messages: int
    reset: str = ""
    time: int = 0  # The checkpoints that are taken before the restore bear this time.
    options: dict[str, Any] = {}  # These come with the models.
    source: str = ""  # This says in words where the models are from.
    offsets: tuple[tuple[str, int, int], ...] = ()  # A challenger's stand there, by topic and partition.


class SetOptions(Struct, frozen=True, tag=True):
    """`awoe set` sends this to the whole group. No later command replaces it."""

    id: str
    time: int
    options: dict[str, Any]
    ignored: tuple[str, ...] = ()  # These fields join those of --ignore-field.
    used: tuple[str, ...] = ()  # These leave them.
    topics: tuple[str, ...] = ()  # If there are any, it concerns only these.
    resets: tuple[str, ...] = ("",)  # The partitions' last resets were these, and another cancels it.


Command = Learning | Restore | SetOptions


class Receipt(Struct, frozen=True):
    """A command took effect before the first message that `progress` has not counted."""

    id: str
    time: int  # All times are in milliseconds since 1970.
    progress: Progress
    is_paused: bool
    refusal: str = ""
    lost_records: int = 0  # So many pending records found no room in the new models.
    command: str = ""
    version: str = FIRST_VERSION  # Predictions bear this from then on.
    source: str = ""
    changes: OptionChanges = {}
    warnings: tuple[str, ...] = ()


class Checkpoint(Struct, frozen=True):
    time: int
    progress: Progress
    location: ChunkLocation = field(name="parcel")
    labels_seen: int
    scores: dict[str, float]  # These cover the recent labels, and undefined ones are left out.
    firing: list[str]  # These kinds of alarm were firing.
    alarms: dict[str, int]  # So many of each kind had fired since the checkpoint before.
    before: str = ""  # This names the command that came next, and is empty on schedule.
    version: str = FIRST_VERSION


class ControlState(Struct, frozen=True):
    learning: Receipt | None = None
    restore: Receipt | None = None
    checkpoints: tuple[Checkpoint, ...] = ()  # The oldest comes first, as in `history`.
    alarms: dict[str, int] = {}  # These have fired since the last checkpoint.
    history: tuple[Receipt, ...] = ()

    # A partition that is added takes the rest from a sibling.
    reset: str = ""  # The id of the last reset cancels the commands that were planned before it.
    version: str = FIRST_VERSION
    explain: int = 0
    explain_class: str | None = None
    changed_options: tuple[str, ...] = ()  # Commands have changed these.
    worker_options: dict[str, list[Any]] = {}  # Workers were lately started with these values.
    next_command: tuple[str, int] = ("", 0)  # These are the control topic's id, and an offset in it.

    @property
    def is_paused(self) -> bool:
        return bool(self.learning and self.learning.is_paused)

    @property
    def explain_options(self) -> dict[str, Any]:
        return {"explain": self.explain, "explain_class": self.explain_class}

    def after(self, receipt: Receipt, **others: Any) -> "ControlState":
        history = (*self.history, receipt)[-MOST_RECEIPTS:]
        return replace(self, history=history, version=receipt.version, **others)

    def following(self, sibling: "ControlState") -> "ControlState":
        shared = self.__struct_fields__[self.__struct_fields__.index("reset") :]
        return replace(self, **{name: getattr(sibling, name) for name in shared})


def version_of(command_id: str, time: int) -> str:
    """The id is random, so no version comes twice, even if a group's state is lost."""
    return f"{datetime.fromtimestamp(time // 1000, UTC):%Y%m%dT%H%M%S}-{command_id[:8]}"

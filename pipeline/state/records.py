"""Defines the small records of the state topic: progress, manifests and the journal.

Each is JSON in an envelope with the format's version and a checksum. docs/state-format.md is the reference.
"""

import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Raw, Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from awoe.core.model.migrations import migrate_journal
from awoe.pipeline.state.arrays import FORMAT_VERSION, UnreadableState, checksum_of, require_readable

T = TypeVar("T")


class LabelProgress(Struct, frozen=True):
    topic: str
    topic_id: str
    offsets: tuple[int, ...]  # Each partition's next message is there.


class KnownGaps(Struct, frozen=True, array_like=True):
    """Says how many offsets of a backlog held no message when the group began or was last reset."""

    topic: str
    partition: int
    end: int  # The backlog ended here.
    count: int  # So many of them are still ahead.

    @property
    def place(self) -> tuple[str, int]:
        return self.topic, self.partition


class Progress(Struct, frozen=True):
    """Says where an input partition stands. Every transaction writes one."""

    topic_id: str
    partitions: int  # The topic had so many when this one was started or reset.
    offset: int  # This is the next to process.
    messages: int = 0  # So many were processed, a label topic's included.
    digests: tuple[int, int] = (0, 0)  # These are running CRC-32s of the predictions and of the alarms.
    labels: LabelProgress | None = None
    has_snapshot: bool = False
    digest_version: int = 1  # A worker's first snapshot raises it.
    other_offsets: tuple[int, ...] | None = None  # Under --model-per topic, partitions 1 and up are there.
    known_gaps: tuple[KnownGaps, ...] = ()
    counts: dict[str, int] = {}  # These count the records, the dead letters, and the labels by outcome.

    @property
    def spans_topic(self) -> bool:
        return self.other_offsets is not None

    @property
    def offsets(self) -> tuple[int, ...]:
        """Returns the next offset of each input partition that it stands for."""
        return self.offset, *(self.other_offsets or ())

    def at(self, offsets: Sequence[int]) -> "Progress":
        return self.spanning(offsets) if self.spans_topic else replace(self, offset=offsets[0])

    def spanning(self, offsets: Sequence[int]) -> "Progress":
        return replace(self, partitions=len(offsets), offset=offsets[0], other_offsets=tuple(offsets[1:]))

    @property
    def label_topic(self) -> str | None:
        return self.labels.topic if self.labels else None


class PartLocation(Struct, frozen=True, array_like=True):
    """Says which entries hold one part of a snapshot."""

    slot: int  # A new version goes to the other of two slots, so the last good one stays meanwhile.
    chunks: int
    sha256: str


class Manifest(Struct, frozen=True):
    software: str
    progress: Progress
    options: dict[str, Any]
    waiting_records: int
    parts: dict[str, PartLocation]


# A journal has a row for each message from elsewhere, with the count of messages before it and its source.
# The source is the label topic's partition, or under --model-per topic OWN minus the input's.
Journal = NDArray[np.int64]
OWN = -1


def journal_of(first: int, sources: NDArray[np.int64]) -> Journal | None:
    """Returns the journal of the messages after `first` others, or None if all are the partition's own."""
    rows = np.flatnonzero(sources != OWN)
    return np.column_stack([first + rows, sources[rows]]) if len(rows) else None


class PackedJournal(Struct):
    first: int
    steps: bytes  # Compressed int32 pairs hold the messages since the last row, and the source.

    @classmethod
    def of(cls, journal: Journal) -> "PackedJournal":
        steps = journal.astype("<i4")
        steps[:, 0] = np.diff(journal[:, 0], prepend=journal[0, 0])
        return cls(int(journal[0, 0]), zlib.compress(steps.tobytes(), 1))


def unseal_journal(data: bytes) -> Journal:
    body = migrate_journal(bytes(unseal(data, Raw, "its journal")))
    stored = msgspec.json.decode(body, type=PackedJournal)
    journal = np.frombuffer(zlib.decompress(stored.steps), "<i4").reshape(-1, 2).astype(np.int64)
    journal[:, 0] = stored.first + np.cumsum(journal[:, 0])
    return journal


class _Envelope(Struct):
    format: int
    crc32: int = -1  # A newer format may lack these two, and must still be named as newer.
    body: Raw = Raw()


def seal(record: Struct) -> bytes:
    body = msgspec.json.encode(record)
    return msgspec.json.encode(_Envelope(FORMAT_VERSION, checksum_of(body, FORMAT_VERSION), Raw(body)))


def unseal(data: bytes, kind: type[T], what: str) -> T:
    try:
        envelope = msgspec.json.decode(data, type=_Envelope)
        require_readable(envelope.body, envelope.format, envelope.crc32, what)
        return msgspec.json.decode(envelope.body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnreadableState(f"{what} is damaged: {error}") from None

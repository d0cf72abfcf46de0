"""Turns a partition's state into named entries, each small enough for a message. It does no I/O.

Invariant: after every transaction, the entries hold the whole snapshot that the manifest describes. So a
changed part goes to its other slot, in as many transactions as it takes, and the last one switches the
manifest and deletes what is no longer needed.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count, takewhile
from math import inf
from typing import Any

import numpy as np
from msgspec.structs import replace

from awoe.core.model.migrations import migrate_options
from awoe.pipeline import __version__
from awoe.pipeline.state.arrays import UnreadableState
from awoe.pipeline.state.control import ControlState
from awoe.pipeline.state.records import (
    Journal,
    Manifest,
    PackedJournal,
    PartLocation,
    Progress,
    seal,
    unseal,
    unseal_journal,
)
from awoe.pipeline.state.report import Report

Entry = tuple[str, bytes | None]  # None deletes the entry.

PROGRESS, MANIFEST, JOURNAL = "progress", "manifest/", "journal/"
CONTROL = "steering"  # The entry of the `ControlState` is stored under this name.
REPORT = "report"
SMALL_ENTRIES = PROGRESS, CONTROL, REPORT  # These are no part of a snapshot.
CHUNK_BYTES = 900_000
TRANSACTION_BYTES = 16 << 20


@dataclass
class Stored:
    """Holds the latest entries, and the partition of the state topic that holds them."""

    state_partition: int
    entries: dict[str, bytes] = field(default_factory=dict)

    def apply(self, entries: Iterable[Entry]) -> None:
        for name, data in entries:
            if data is None:
                self.entries.pop(name, None)
            else:
                self.entries[name] = data

    def progress(self) -> Progress | None:
        if PROGRESS in self.entries:
            return unseal(self.entries[PROGRESS], Progress, "its progress record")
        if f"{MANIFEST}0" in self.entries:
            raise UnreadableState("its snapshot is damaged: the progress record is missing")
        return None

    def control_state(self) -> ControlState:
        data = self.entries.get(CONTROL)
        return (
            unseal(data, ControlState, "its record of commands and checkpoints") if data else ControlState()
        )

    def report(self) -> Report | None:
        return unseal(self.entries[REPORT], Report, "its report") if REPORT in self.entries else None

    def manifest(self) -> Manifest:
        if not (chunks := self._series(MANIFEST)):
            raise UnreadableState("its snapshot is damaged: the manifest is missing")
        manifest = unseal(b"".join(chunks), Manifest, "its snapshot")
        return replace(manifest, options=migrate_options(manifest.options))

    def parts(self, manifest: Manifest) -> dict[str, bytes]:
        parts = {}
        for name, location in manifest.parts.items():
            parts[name] = b"".join(self.entries.get(chunk, b"") for chunk in _chunk_names(name, location))
            if sha256(parts[name]).hexdigest() != location.sha256:
                raise UnreadableState(f"its snapshot is damaged: part {name!r} does not match its checksum")
        return parts

    def journal(self) -> Journal:
        return np.concatenate([np.zeros((0, 2), np.int64), *map(unseal_journal, self._series(JOURNAL))])

    def _series(self, prefix: str) -> list[bytes]:
        names = takewhile(self.entries.__contains__, (f"{prefix}{number}" for number in count()))
        return [self.entries[name] for name in names]


class SnapshotWriter:
    """Plans entries on the assumption that all it planned before is committed first."""

    def __init__(self, names: Collection[str] = (), parts: Mapping[str, PartLocation] | None = None) -> None:
        self._names = set(names).difference(SMALL_ENTRIES)
        self._parts = dict(parts or {})
        self._journals = sum(name.startswith(JOURNAL) for name in self._names)
        self._later_journals: list[bytes] = []  # These came after the snapshot that is being written.
        self.is_midway, self.bytes_left = False, 0  # These tell of the snapshot that is being written.
        self.step_bytes = inf  # The next transaction of a snapshot ends early, once it has so many.
        self.has_base = False  # What comes next can be replayed from the stored snapshot.
        self.is_new = True  # It must be shown every part once, and writes only those that differ.

    def journal(self, journal: Journal) -> Entry:
        data = seal(PackedJournal.of(journal))
        if self.is_midway:
            self._later_journals.append(data)
        return self._next_journal(data)

    def snapshot(
        self,
        changed: Mapping[str, bytes],
        part_names: Iterable[str],
        progress: Progress,
        options: dict[str, Any],
        waiting_records: int,
    ) -> Iterator[list[Entry]]:
        """Yields the entries of each transaction. The last must also carry `progress`, or a later one.

        Each is planned when it is asked for, and journals may come in between.
        """
        assert not self.is_midway
        self.is_new, self.is_midway, self.bytes_left = False, True, sum(map(len, changed.values()))
        manifest = Manifest(__version__, progress, options, waiting_records, {})
        return self._transactions(deque(changed.items()), part_names, manifest)

    def delete_all(self, but: Collection[str] = ()) -> list[Entry]:
        surplus = sorted(self._names.difference(but))
        self._names = set(but)
        return [(name, None) for name in surplus]

    def _transactions(
        self, changed: deque[tuple[str, bytes]], part_names: Iterable[str], manifest: Manifest
    ) -> Iterator[list[Entry]]:
        entries, size = list[Entry](), 0
        while changed:
            name, data = changed.popleft()  # The part is then freed once it is sent.
            # An empty piece stands for a part that need not be written, whose checksum took time too.
            for piece in [[chunk] for chunk in self._write_part(name, data)] or [[]]:
                if size >= min(self.step_bytes, TRANSACTION_BYTES):
                    yield entries
                    entries, size = [], 0
                length = size_of(piece) if piece else len(data)
                entries += piece
                size, self.bytes_left = size + length, self.bytes_left - length
        self._parts = {name: self._parts[name] for name in part_names}
        chunks = split(seal(replace(manifest, parts=self._parts)))
        switch: list[Entry] = [(f"{MANIFEST}{number}", data) for number, data in enumerate(chunks)]
        self._journals, self.is_midway, self.has_base = 0, False, True
        switch += map(self._next_journal, self._later_journals)
        self._later_journals = []
        needed = {name for name, _ in switch}.union(*(_chunk_names(*item) for item in self._parts.items()))
        yield entries + switch + self.delete_all(but=needed)

    def _next_journal(self, data: bytes) -> Entry:
        name = f"{JOURNAL}{self._journals}"
        self._journals += 1
        self._names.add(name)
        return name, data

    def _write_part(self, name: str, data: bytes) -> list[Entry]:
        checksum, old = sha256(data).hexdigest(), self._parts.get(name)
        if old and old.sha256 == checksum:
            return []
        chunks = split(data)
        self._parts[name] = location = PartLocation(1 - old.slot if old else 0, len(chunks), checksum)
        return list(zip(_chunk_names(name, location), chunks, strict=True))


def size_of(entries: Iterable[Entry]) -> int:
    return sum(len(data or b"") for _, data in entries)


def _chunk_names(name: str, location: PartLocation) -> list[str]:
    return [f"part/{name}/{location.slot}/{number}" for number in range(location.chunks)]


def split(data: bytes) -> list[bytes]:
    return [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]

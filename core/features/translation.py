"""Says how the columns and classes of one learner are numbered in the learner that takes its place."""

from typing import Any, NamedTuple

import numpy as np

from awoe.core.compiled.state import Floats, Longs


class Translation(NamedTuple):
    """Each array gives the new number for each old one, or -1, and ends with a -1 for the index -1."""

    old: Any  # These two are learners.
    new: Any
    columns: Longs
    classes: Longs

    def notes(self, notes: "Notes") -> "Notes":
        """Returns what the new learner would have noted for these records, as far as the old one knew it."""
        if type(self.old) is not type(self.new):
            return Notes.whole(notes.cells[:, :0])
        translated: Notes = self.new.translate_notes(notes, self)
        return translated


class Notes(NamedTuple):
    """These are the cached features of several records. A record has those of its cells that are used."""

    cells: Floats  # Each record has a row.
    is_used: Any

    @classmethod
    def whole(cls, cells: Floats) -> "Notes":
        return cls(cells, np.ones(cells.shape, bool))

    @classmethod
    def joined(cls, parts: list["Notes"]) -> "Notes":
        return cls(*map(np.hstack, zip(*parts, strict=True)))


class NoteReader:
    """Reads the notes of several records at once, in the order in which `Row.next_note` reads one's."""

    def __init__(self, notes: Notes) -> None:
        """The used cells must come first in each row."""
        cells = np.where(notes.is_used, notes.cells, np.nan)
        self._cells = np.pad(cells, ((0, 0), (0, 1)), constant_values=np.nan)
        self._read = np.zeros((len(cells), 1), np.int64)

    def next_note(self) -> Floats:
        return self.next_notes(np.ones(len(self._read), np.int64), 1)[:, 0]

    def next_count(self) -> Longs:
        return np.nan_to_num(self.next_note()).astype(np.int64)

    def next_notes(self, counts: Longs, width: int) -> Floats:
        """Reads each record's own count of notes, and pads them with NaN to `width`."""
        reach, last = np.arange(width), self._cells.shape[1] - 1
        places = np.where(reach < counts[:, None], np.minimum(self._read + reach, last), last)
        self._read += counts[:, None]
        return np.take_along_axis(self._cells, places, axis=1)

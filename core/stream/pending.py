"""Kernels keep the waiting records as columns by place in a queue, with a table of their ids."""

import numpy as np

from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.maths import scramble
from awoe.core.compiled.state import Floats, Records, State, integer, link, part, scratch
from awoe.core.compiled.state_type import state_at
from awoe.core.model.codebook import Codebook
from awoe.core.model.int_map import IntMap
from awoe.core.stream.holding import Holding
from awoe.core.stream.outcome import REPEATED, TOO_LATE
from awoe.core.stream.queue import Queue
from awoe.core.stream.recent_ids import RecentIds
from awoe.core.stream.sample import Sample
from awoe.core.stream.shapes import Shapes

BYTES_PER_RECORD = 320  # This is counted for each, beside its id, its key and its floats.
PENDING = np.dtype(
    [
        ("id", np.int64),  # This is its hash, or 0 once the record takes no more labels.
        ("number", np.int64),  # Records are numbered in order of arrival.
        ("timestamp", np.int64),
        ("happened", np.int64),  # This is its time by --time-field, or else its timestamp.
        ("offset", np.int64),
        ("start", np.int64),  # Its floats begin here: its own values, the cached features and the outputs.
        ("target", np.float64),  # It is NaN until a label has come, which may then be held.
        ("rank", np.float64),  # It is uniform from 0 to 1, and the lowest stay when too many wait.
        ("share", np.float64),  # So many of the records that came about then are still kept.
        ("width", np.int32),  # These three count its floats.
        ("cached", np.int32),
        ("outputs", np.int32),
        ("name_bytes", np.int32),  # Its id and its key take so many.
        ("size", np.int32),  # It counts as so many bytes.
        ("published", np.int32),  # This output was the prediction.
        ("is_paused", np.int32),  # Its label is only scored: it came during a pause, or as presumed.
        ("is_presumed", np.int32),  # It has been learnt as the slow class.
        ("row", np.int32),  # It had this row in the batch that brought it.
    ],
    align=True,
)


class PendingRecords(State):
    """A record is first written at the place after the last, and waits once it is added."""

    like: Codebook = link(Codebook)  # It is never set, and gives the type of what is at a model's address.
    queue: Queue = part(Queue)
    columns: Records = scratch(PENDING, "places")
    values: Floats = scratch(np.float64, "values")
    values_end: int = integer(saved=False)
    by_id: IntMap = part(IntMap)  # It has the places of those that take labels.
    added: int = integer(saved=False)
    size: int = integer(saved=False)
    most: int = integer(saved=False)
    most_bytes: int = integer(saved=False)

    sample: Sample = part(Sample)
    holding: Holding = part(Holding)
    shapes: Shapes = part(Shapes)
    endings: RecentIds = part(RecentIds)  # These have stopped waiting, each with a further label's outcome.
    early: RecentIds = part(RecentIds)  # These have a label, as its two tokens, and no record yet.

    @inlined
    def model_at(self, place: int) -> Codebook:
        return state_at(self.like, self.queue.marks[place]["model"])

    @inlined
    def has_room_for(self, model: Codebook) -> bool:
        needed = model.row.columns + len(model.row.cached_features) + len(model.row.outputs)
        return not self.queue.is_full() and self.values_end + needed <= len(self.values)

    @inlined
    def overflows(self) -> bool:
        return self.queue.count > self.most or (self.queue.count > 0 and self.size > self.most_bytes)

    @inlined
    def least_share(self) -> float:
        return float(self.columns[self.queue.first]["share"]) if self.queue.count else 1.0

    @kernel
    def write_next(self, model: Codebook) -> None:
        """Copies the record that the model has just predicted."""
        row, record, start = model.row, self.columns[self.queue.end], self.values_end
        record["start"], record["width"], record["cached"] = start, row.columns, row.cached_count
        record["published"], record["outputs"] = row.published, row.output_count
        for column in range(row.columns):
            self.values[start + column] = row.values[column]
        for at in range(row.cached_count):
            self.values[start + row.columns + at] = row.cached_features[at]
        for at in range(row.output_count):
            self.values[start + row.columns + row.cached_count + at] = row.outputs[at]

    @kernel
    def recall(self, place: int, model: Codebook) -> None:
        """Puts the record back in its model's row."""
        row, record = model.row, self.columns[place]
        start, width = record["start"], record["width"]
        row.cached_count = record["cached"]
        row.output_count = record["outputs"]
        row.published = record["published"]
        for column in range(row.columns):
            row.values[column] = self.values[start + column] if column < width else np.nan
        for at in range(row.cached_count):
            row.cached_features[at] = self.values[start + width + at]
        for at in range(row.output_count):
            row.outputs[at] = self.values[start + width + row.cached_count + at]

    @kernel
    def add(self, address: int, name_bytes: int) -> None:
        """Adds the record that was written, once the caller has given it its id, target and origin."""
        record = self.columns[self.queue.end]
        place = self.queue.push(address, record["happened"])
        floats = record["width"] + record["cached"] + record["outputs"]
        record["number"], record["size"] = self.added, BYTES_PER_RECORD + 8 * floats + name_bytes
        record["name_bytes"], record["share"], record["is_presumed"] = name_bytes, 1.0, 0
        record["rank"] = scramble(self.added + 1) / 2.0**53
        self.added += 1
        self.values_end += floats
        self.size += record["size"]
        self.model_at(place).pending += 1
        if record["id"]:
            self.by_id.put(record["id"], place)

    @kernel
    def close(self, place: int, ending: int) -> None:
        """Takes no more labels for this record. `ending` is what a further one will count as."""
        id_ = self.columns[place]["id"]
        if id_ and self.by_id.get(id_) == place:  # Otherwise a later record has taken its id.
            self.by_id.remove(id_)
            self.endings.put(id_, ending, 0, 0)
        self.columns[place]["id"] = 0

    @kernel
    def close_with_label(self, place: int) -> None:
        record = self.columns[place]
        self.sample.note_delay(self.added, self.added - record["number"], record["share"])
        self.shapes.suspected_labels = 0
        self.close(place, REPEATED)

    @kernel
    def remove(self, place: int) -> None:
        self.close(place, TOO_LATE)
        self.size -= self.columns[place]["size"]
        self.model_at(place).pending -= 1
        self.queue.drop(place)

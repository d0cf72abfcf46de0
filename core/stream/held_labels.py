"""Two streams that have taken the same rows may differ in which labels they hold back, or presume.

When one takes the other's models it keeps its own waiting records, so those differences are settled first.
"""

import numpy as np

from awoe.core.model.int_map import NOT_FOUND
from awoe.core.records.batch import LABEL, Batch
from awoe.core.records.times import NO_TIME
from awoe.core.records.values import Label
from awoe.core.stream.ids import id_hashes
from awoe.core.stream.outcome import REPEATED
from awoe.core.stream.pending import PendingRecords
from awoe.core.stream.stream import Stream
from awoe.core.stream.waiting import Packed
from awoe.core.tasks.choice import task_of

_DELAY_COUNTS = "labels", "groups", "is_holding", "commonest", "is_presuming", "age", "least_labels"
_DELAY_ARRAYS = "tokens", "delays", "totals", "spans", "is_quick"


def settle(stream: Stream, successor: Stream) -> None:
    """The successor learns what only the stream has, and the stream marks what only the successor has."""
    ours = stream.waiting.packed()
    # Where too many wait, each keeps another sample, and a record's absence says nothing of its label.
    is_whole = all(one.waiting.packed().columns["share"].min(initial=1) == 1 for one in (stream, successor))
    successor.is_paused = False
    if is_whole:
        _learn_presumed(stream, ours, successor)
        _learn_released(ours, successor)
    theirs, endings = successor.waiting.packed().columns, successor.waiting.pending.endings
    columns, places = stream.waiting.pending.columns, stream.waiting.pending.queue.places()
    slots = endings.slots.values_of(id_hashes(ours.ids.tolist()))
    learns_all = is_whole and stream.options.default_label is not None
    is_learnt = (slots != NOT_FOUND) & ((endings.entries["value"][slots] == REPEATED) | learns_all)
    is_learnt &= ~np.isin(ours.columns["offset"], theirs["offset"])
    columns["is_paused"][places[is_learnt]] = True
    is_presumed = np.isin(ours.columns["offset"], theirs["offset"][theirs["is_presumed"] != 0])
    columns["is_presumed"][places[is_presumed]] = True
    if successor.waiting.pending.holding.is_presuming and not stream.waiting.pending.holding.is_presuming:
        _take_delays(stream.waiting.pending, successor.waiting.pending)


def _take_delays(ours: PendingRecords, theirs: PendingRecords) -> None:
    """Without them, the stream would not know which class its presumed records were learnt as."""
    for name in _DELAY_COUNTS:
        setattr(ours.holding, name, getattr(theirs.holding, name))
    for name in _DELAY_ARRAYS:
        getattr(ours.holding, name)[:] = getattr(theirs.holding, name)
    ours.holding.latest[:] = np.maximum(theirs.holding.latest + ours.added - theirs.added, 0)


def _learn_presumed(stream: Stream, ours: Packed, successor: Stream) -> None:
    """Each of these labels also releases the quick ones behind it, so that the two classes come mixed."""
    theirs = successor.waiting.packed()
    is_due = np.isin(theirs.columns["offset"], ours.columns["offset"][ours.columns["is_presumed"] != 0])
    is_due &= (theirs.columns["is_presumed"] == 0) & np.isnan(theirs.columns["target"])
    if (count := int(is_due.sum())) and (label := _presumed_class(stream)) is not None:
        ids, kinds, times = (
            theirs.ids[is_due].tolist(),
            np.full(count, LABEL, np.uint8),
            np.full(count, NO_TIME),
        )
        successor.process(Batch((), np.empty((count, 0)), [label] * count, {}, ids, kinds, timestamps=times))


def _presumed_class(stream: Stream) -> Label | None:
    holding, task = stream.waiting.pending.holding, task_of(stream.options.settings)
    labels = (label for model in stream.models.values() for label in model.load().classes.labels)
    return next((one for one in labels if task.encode(one)[1] == holding.tokens[holding.commonest, 1]), None)


def _learn_released(ours: Packed, successor: Stream) -> None:
    """Ends the waits of the records that have their labels, if they no longer wait in the other stream."""
    waiting = successor.waiting
    columns = waiting.pending.columns[places := waiting.pending.queue.places()]
    is_due = ~np.isnan(columns["target"]) & ~np.isin(columns["offset"], ours.columns["offset"])
    if is_due.any():
        others = waiting.packed(places[~is_due])
        waiting.refill(waiting.packed(places[is_due]))
        successor.finish()
        waiting.refill(others)

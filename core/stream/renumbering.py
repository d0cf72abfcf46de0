"""Keeps waiting records right when their model loses columns or classes, or is replaced."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from awoe.core.compiled.state import Floats, Longs
from awoe.core.features.row import NO_OUTPUT
from awoe.core.features.translation import CachedFeatures, Translation
from awoe.core.model.model import Model
from awoe.core.records.batch import distinct_of
from awoe.core.records.values import Key
from awoe.core.stream.waiting import Packed, Waiting, spans

_CHUNK = 4_096  # So many records are translated at once, which bounds the memory that it takes.


class RecordGroup(NamedTuple):
    """These records wait for one model, in this order."""

    model: Model
    pending: Any  # Its type is PENDING.
    values: Any  # It has a row for each record.
    key: Key = None  # The first record's message had it.


# A change returns the records with their new model, widths and values, and the translation of their cached
# features and outputs. It returns None if no model takes them.
Change = Callable[[RecordGroup], tuple[RecordGroup, Translation] | None]


def prune(waiting: Waiting, model: Model, translation: Translation) -> int:
    """Follows a model's loss of columns or classes. Returns how many records go with their label's class."""
    targets, is_kept = waiting.pending.columns["target"], translation.columns[:-1] >= 0
    own = np.flatnonzero((waiting.pending.queue.marks["model"] == model.address) & ~np.isnan(targets))
    carried = model.task.carry_targets(targets[own], model.task, model.classes, translation.classes)
    waiting.remove(lost := own[np.isnan(carried)])

    def without_columns(group: RecordGroup) -> tuple[RecordGroup, Translation]:
        group.pending["width"] = np.append(0, np.cumsum(is_kept))[group.pending["width"]]
        return group._replace(values=group.values[:, is_kept[: group.values.shape[1]]]), translation

    if model.pending:
        rewrite(waiting, {model.address: lambda: model}, without_columns)
    return len(lost)


def rewrite(
    waiting: Waiting, loaders: Mapping[int, Callable[[], Model]], change: Change, by_key: bool = False
) -> int:
    """Changes the records of the models at these addresses. Returns how many no model took.

    `by_key` deals with each message key's records apart, for a stream that has had one model.
    """
    packed, taken = waiting.packed(), Counter[int]()
    marks, columns = packed.marks, packed.columns
    columns["start"] = spans(columns)[1]
    is_changed = np.isin(marks["model"], list(loaders))
    pieces = [(np.flatnonzero(~is_changed), packed.values[np.repeat(~is_changed, spans(columns)[0])])]
    owners = distinct_of(packed.keys.tolist())[1] if by_key else marks["model"]
    for rows in _by_owner(owners, np.flatnonzero(is_changed)):
        old, model = columns[rows], loaders[int(marks["model"][rows[0]])]()
        values = padded_rows(packed.values, old["start"], old["width"]).cells
        if not (changed := change(RecordGroup(model, old.copy(), values, packed.keys[rows[0]]))):
            marks["model"][rows] = 0
            for name in ("width", "cached", "outputs"):
                columns[name][rows] = 0
            continue
        task, classes = model.task, model.classes
        (model, pending, values, _), translation = changed
        pending["target"] = model.task.carry_targets(old["target"], task, classes, translation.classes)
        if model.task is not task:
            old["published"], old["outputs"] = NO_OUTPUT, 0
        for start in range(0, len(rows), _CHUNK):
            some = slice(start, start + _CHUNK)
            starts = old["start"][some] + old["width"][some]
            cached = translation.cached_features(padded_rows(packed.values, starts, old["cached"][some]))
            outputs = padded_rows(packed.values, starts + old["cached"][some], old["outputs"][some]).cells
            published, outputs = model.task.carry_outputs(
                old["published"][some], outputs, translation.classes
            )
            pending["published"][some], pending["cached"][some] = published, cached.is_used.sum(axis=1)
            is_output = np.broadcast_to(~np.isnan(outputs[:, :1]), outputs.shape)
            pending["outputs"][some] = is_output.sum(axis=1)
            own = CachedFeatures(values[some], np.arange(values.shape[1]) < pending["width"][some, None])
            cells, is_used = CachedFeatures.joined([own, cached, CachedFeatures(outputs, is_output)])
            pieces.append((rows[some], cells[is_used]))
        taken[model.address] += len(rows)
        marks["model"][rows], columns[rows], model.pending = model.address, pending, taken[model.address]
    floats, starts = spans(columns)
    flat, is_kept = np.empty(floats.sum()), marks["model"] != 0
    while pieces:
        rows, cells = pieces.pop()
        flat[np.repeat(starts[rows] - spans(columns[rows])[1], floats[rows]) + np.arange(len(cells))] = cells
    waiting.refill(Packed(marks[is_kept], columns[is_kept], flat, packed.ids[is_kept], packed.keys[is_kept]))
    return int(np.count_nonzero(~is_kept))


def take_features(waiting: Waiting, others: Waiting) -> None:
    """A record that is among the others too takes its values and cached features from there.

    Both must number their columns alike. What was published for a record stays, since that is scored.
    """
    ours, theirs = waiting.packed(), others.packed()
    columns, starts = ours.columns, spans(ours.columns)[1]
    _, rows, sources = np.intersect1d(columns["offset"], theirs.columns["offset"], return_indices=True)
    is_same = ours.marks["model"][rows] == theirs.marks["model"][sources]
    rows = rows[is_same]
    sources = sources[is_same]
    output_starts = starts + columns["width"] + columns["cached"]
    starts[rows] = len(ours.values) + spans(theirs.columns)[1][sources]
    for name in ("width", "cached"):
        columns[name][rows] = theirs.columns[name][sources]
    firsts = np.column_stack([starts, output_starts]).ravel()
    counts = np.column_stack([columns["width"] + columns["cached"], columns["outputs"]]).ravel()
    cells = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    waiting.refill(ours._replace(values=np.concatenate([ours.values, theirs.values])[cells]))


def _by_owner(owners: Longs, rows: Longs) -> list[Longs]:
    """Groups the rows, in an order that does not depend on the owners' numbers."""
    rows = rows[np.argsort(owners[rows], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(owners[rows])) + 1) if len(rows) else []
    return sorted(groups, key=lambda group: group[0])


def padded_rows(flat: Floats, starts: Longs, counts: Longs) -> CachedFeatures:
    """Returns a row for each record, padded with NaN."""
    reach = np.arange(counts.max())
    is_used = reach < counts[:, None]
    return CachedFeatures(np.where(is_used, flat.take(starts[:, None] + reach, mode="clip"), np.nan), is_used)

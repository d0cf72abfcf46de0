"""Keeping waiting records right when their model loses columns or classes, or is replaced."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from awoe.core.engine.pruning import Kept, renumbering
from awoe.core.model.codebook import UNLABELLED
from awoe.core.model.model import Model
from awoe.core.stream.waiting import Packed, Waiting, spans


class Held(NamedTuple):
    """The records that wait for one model, in order."""

    model: Model
    waits: Any  # of WAIT
    values: Any  # by record and column


def prune(waiting: Waiting, model: Model, kept: Kept) -> int:
    """For a model that has lost columns or classes. Returns how many go with their label's class."""
    codes, labels = renumbering(kept.classes), waiting.waits.columns["label"]
    own = np.flatnonzero(waiting.waits.queue.marks["model"] == model.address)
    waiting.remove(lost := own[(labels[own] != UNLABELLED) & (codes[labels[own]] < 0)])
    if not model.waits:
        return len(lost)
    packed = waiting.packed()
    columns, is_own = packed.columns, packed.marks["model"] == model.address
    floats, starts = spans(columns)
    # The notes go too, as the experts that wrote them have started anew.
    stays = np.repeat(~is_own, floats)
    for start, width in zip(starts[is_own].tolist(), columns["width"][is_own].tolist(), strict=True):
        stays[start : start + width] = kept.columns[:width]
    changed = columns[is_own]
    changed["width"], changed["notes"] = np.append(0, np.cumsum(kept.columns))[changed["width"]], 0
    changed["label"], changed["published"] = codes[changed["label"]], codes[changed["published"]]
    if not kept.classes[:2].all():
        changed["probability"] = np.nan
    columns[is_own] = changed
    waiting.refill(packed._replace(values=packed.values[stays]))
    return len(lost)


def rewrite(waiting: Waiting, by_address: Mapping[int, Model], change: Callable[[Held], Held | None]) -> int:
    """Gives each model's records to another, without their notes. Returns how many none took."""
    marks, columns, old_values, ids, keys = waiting.packed()
    columns["start"] = spans(columns)[1]
    order, values = np.argsort(marks["model"], kind="stable"), []
    addresses, firsts = np.unique(marks["model"][order], return_index=True)
    groups = sorted(zip(addresses.tolist(), np.split(order, firsts[1:]), strict=False), key=_first_row)
    for address, rows in groups:
        old, reach = columns[rows], np.arange(columns["width"][rows].max())
        cells = old_values.take(old["start"][:, None] + reach, mode="clip")
        cells[reach >= old["width"][:, None]] = np.nan
        new = change(Held(by_address[address], old, cells))
        marks["model"][rows] = new.model.address if new else 0
        if new:
            new.model.waits = len(rows)
            new.waits["width"], new.waits["notes"] = new.values.shape[1], 0
            columns[rows] = new.waits
            values.append((rows, new.values))
    is_kept = marks["model"] != 0
    columns["width"][~is_kept] = columns["notes"][~is_kept] = 0
    floats, starts = spans(columns)
    flat = np.empty(floats.sum())
    for rows, cells in values:
        flat[starts[rows][:, None] + np.arange(cells.shape[1])] = cells
    waiting.refill(Packed(marks[is_kept], columns[is_kept], flat, ids[is_kept], keys[is_kept]))
    return int(np.count_nonzero(~is_kept))


def _first_row(group: tuple[int, Any]) -> int:
    """An order of models that does not depend on their addresses."""
    return int(group[1][0])

"""Checks the waiting records that came from a file, against the one model for which they wait."""

from typing import Any

import numpy as np

from awoe.core.checks import COUNT, Index, Range, check_state, require
from awoe.core.compiled.state import Floats
from awoe.core.features.row import NO_OUTPUT
from awoe.core.features.stage import Stage
from awoe.core.features.translation import CachedReader
from awoe.core.model.model import Model
from awoe.core.stream.outcome import REPEATED, TOO_LATE
from awoe.core.stream.renumbering import padded_rows
from awoe.core.stream.waiting import Waiting, spans

_CHUNK_CELLS = 1 << 21  # Records are read so many cells at a time, which bounds the memory.
_SHARE = Range(1e-30, 1)  # The sample divides by these.


def check_waiting(waiting: Waiting, model: Model) -> None:
    pending = waiting.pending
    for state in (pending, waiting.monitor.counts):
        check_state(state)
    waiting.early.check(model.task)
    endings = pending.endings.entries[pending.endings.order()]
    outcomes = endings["value"][endings["id"] != 0]
    require(np.isin(outcomes, (REPEATED, TOO_LATE)).all(), "a wait has an unknown ending")
    records = pending.columns[: pending.queue.end]
    _check_columns(records, model, pending.added)
    floats = spans(records)[0]
    require(floats.sum() == pending.values_end, "the waiting records do not match their values")
    step = 1 + _CHUNK_CELLS // floats.max(initial=1)
    for start in range(0, len(records), step):
        _check_values(records[start : start + step], pending.values, model)


def _check_columns(records: Any, model: Model, added: int) -> None:
    row = model.engine.row
    ranges = {
        "width": Range(0, row.columns),
        "cached": Range(0, len(row.cached_features)),
        "outputs": Range(0, len(row.outputs)),
        "published": Range(NO_OUTPUT, 0 if model.engine.settings.regresses else row.classes - 1),
        "number": Range(0, added - 1),
        "rank": _SHARE,
        "share": _SHARE,
    }
    for name, allowed in ranges.items():
        require(allowed.covers(records[name]), f"a waiting record's {name} is out of range")
    is_in_order = COUNT.covers(added) and (np.diff(records["number"]) > 0).all()
    require(is_in_order, "the waiting records are out of order")
    targets = records["target"][~np.isnan(records["target"])]
    is_known = model.engine.settings.regresses or np.isin(targets, np.arange(row.classes)).all()
    require(is_known, "a waiting record has an unknown class")


def _check_values(records: Any, values: Floats, model: Model) -> None:
    row, own = model.engine.row, padded_rows(values, records["start"], records["width"]).cells
    for column, count in zip(
        row.column_of_categorical[: row.categoricals], row.category_counts, strict=False
    ):
        codes = own[:, column : column + 1]
        require(Index(count).covers(codes[np.isfinite(codes)]), "a waiting record has an unknown category")
    reader = CachedReader(padded_rows(values, records["start"] + records["width"], records["cached"]))
    for _, stage in model.engine.learner.walk():
        if isinstance(stage, Stage):
            stage.check_cached(reader)

"""Runs arrays of coded rows through engines, with no names, admission or waiting in between."""

from collections import namedtuple
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import entry
from awoe.core.compiled.state import Floats, Ints, Longs
from awoe.core.compiled.state_type import state_at
from awoe.core.engine.engine import Engine as BareEngine
from awoe.core.features.row import ALARM, DONE, LATE, NEEDS_ROOM, PEEK, PREDICT, Row
from awoe.core.records.tokens import NO_TOKEN, number_token

BAD_LABEL = ALARM + 1
RowAlarm = namedtuple("RowAlarm", "row labels_seen error_before error_after window_before window_after moved")


class Rows(NamedTuple):
    values: Floats  # (rows, any width); NaN, infinity and absent columns are missing; a category is its code
    labels: Ints
    modes: NDArray[Any]
    published: Ints  # for LATE: the class predicted, -1 for none, or -2 - j for what row j here predicts


class Results(NamedTuple):
    predictions: Ints  # -1 where there is none
    probabilities: Floats  # (rows, classes)
    labels_seen: Longs  # before each row
    alarms: list[RowAlarm]


@entry
def run_rows(
    like: Row, buffers: Longs, rows: tuple[Any, ...], results: tuple[Any, ...], start: int
) -> tuple[int, int]:
    """Run the rows from `start` on, and return why and at which row it stopped. An alarm's row was run."""
    values, labels, modes, published, owners, times, cached_features = rows
    predictions, probabilities, labels_seen = results
    for at in range(start, len(modes)):
        buffer = state_at(like, buffers[owners[at]])
        buffer.mode, buffer.target, buffer.output_count = modes[at], labels[at], 0
        if buffer.mode not in (PREDICT, PEEK) and not 0 <= labels[at] < buffer.classes:
            return BAD_LABEL, at
        if buffer.mode == LATE:
            if not -2 - at < published[at] < buffer.classes:
                return BAD_LABEL, at
            buffer.published = published[at] if published[at] >= -1 else predictions[-2 - published[at]]
            noted = cached_features[(-2 - published[at]) % len(cached_features)]
            buffer.cached_count = int(noted[-1]) if published[at] < -1 else 0
            for note in range(buffer.cached_count):
                buffer.cached_features[note] = noted[note]
        buffer.time = times[at]
        given = min(buffer.columns, values.shape[1])
        for column in range(given):
            buffer.values[column] = value = values[at, column]
            buffer.tokens[column] = number_token(value) if abs(value) < np.inf else NO_TOKEN
        for column in range(given, buffer.columns):
            buffer.values[column], buffer.tokens[column] = np.nan, NO_TOKEN
        ending = buffer.run()
        if ending == NEEDS_ROOM:
            return ending, at
        cached_features[at % len(cached_features), -1] = buffer.cached_count
        for note in range(buffer.cached_count):
            cached_features[at % len(cached_features), note] = buffer.cached_features[note]
        predictions[at], labels_seen[at] = buffer.prediction, buffer.labels_seen
        for label in range(buffer.classes if buffer.prediction >= 0 else 0):
            probabilities[at, label] = buffer.outputs[label]
        if ending == ALARM:
            return ending, at
    return DONE, len(modes)


def run_many(engines: Sequence[Any], owners: Ints, rows: Rows, times: Longs | None = None) -> Results:
    """Run each row on `engines[owners[row]]`. A late row gets the cached features of the row it names."""
    kinds = (np.float64, np.int32, np.uint8, np.int32, np.int32, np.int64)
    given = (*rows, owners, np.full(len(owners), -1) if times is None else times)
    arrays = tuple(np.require(each, kind, ["C", "W"]) for each, kind in zip(given, kinds, strict=True))
    count = len(rows.modes)
    if arrays[0].ndim != 2 or any(len(each) != count for each in arrays):
        raise ValueError("the rows' arrays differ in length")
    for engine in engines:
        engine.prepare()
    classes = max(engine.class_count for engine in engines)
    results = Results(np.empty(count, np.int32), np.zeros((count, classes)), np.empty(count, np.int64), [])
    buffers, row = np.array([engine.row.address for engine in engines], np.int64), 0
    waits = np.where(arrays[3] < -1, np.arange(count) + 2 + arrays[3], 0)
    cached_features = np.zeros(
        (1 + waits.max(initial=0), 1 + max(len(engine.row.cached_features) for engine in engines))
    )
    while True:
        ending, row = run_rows(engines[0].row, buffers, (*arrays, cached_features), results[:3], row)
        if ending == DONE:
            return results
        if ending == BAD_LABEL:
            raise ValueError(f"row {row} names a class or a prediction that does not exist")
        engine = engines[arrays[4][row]]
        if ending == NEEDS_ROOM:
            engine.make_room()
        else:
            results.alarms.append(RowAlarm(row, *engine.alarm()))
            row += 1


class Engine(BareEngine):
    def run(self, rows):
        return run_many([self], np.zeros(len(rows.modes), np.int32), rows)

"""The compiled step predicts, scores, watches for drift and learns, as the row's mode asks."""

import numpy as np

from awoe.core.compiled.jit import entry, inlined
from awoe.core.engine.shifts import measure_shifts
from awoe.core.features.row import (
    ALARM,
    ANY_OUTPUT,
    DONE,
    HELD,
    LATE,
    LEARN,
    NEEDS_ROOM,
    NO_OUTPUT,
    PEEK,
    PREDICT,
)
from awoe.core.learners.base import Learner
from awoe.core.tasks.evaluator import Evaluator


@inlined
def _predict(learner: Learner, evaluator: Evaluator) -> bool:
    """Does all that must not know the label. Returns whether the prediction is held for an explanation."""
    row, mode = learner.row, learner.row.mode
    row.read(row.values)
    row.is_late, row.will_wait = mode == LATE, mode == PREDICT
    row.is_predicted = mode not in (LEARN, LATE) and evaluator.labels_seen > row.least_labels
    row.prediction, row.band, row.labels_seen, row.cached_read = NO_OUTPUT, -1, evaluator.labels_seen, 0
    if mode != LATE:
        row.cached_count, row.output_count, row.published = 0, 0, NO_OUTPUT
    row.changes += mode != PEEK
    learner.read()
    if row.is_predicted:
        learner.predict()
        evaluator.publish(row)
        row.published = row.prediction
        if row.held_output in (row.prediction, ANY_OUTPUT):
            return True
    elif mode not in (PREDICT, PEEK):
        learner.recall()
    if mode not in (LATE, PEEK):
        learner.arrive()
    return False


@entry
def step(learner: Learner, evaluator: Evaluator) -> int:
    row, mode, target = learner.row, learner.row.mode, learner.row.target
    if mode != PEEK and not learner.has_room():
        return NEEDS_ROOM

    row.target, row.label = np.nan, -1  # The learner cannot see the label while it predicts.
    is_held, row.target = _predict(learner, evaluator), target
    if is_held or mode in (PREDICT, PEEK):
        return HELD if is_held else DONE

    has_drifted = mode != LEARN and not row.is_unscored and evaluator.score(learner)
    if not row.is_paused:
        learner.summaries.observe(row)
        evaluator.teach(learner, has_drifted)
        evaluator.labels_seen += 1
    if has_drifted:
        measure_shifts(learner.summaries, row)
    return ALARM if has_drifted else DONE

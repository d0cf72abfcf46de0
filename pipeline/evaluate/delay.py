"""Labels that come at once flatter a learner. This module runs it again with labels that come late."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from awoe.core.config.timeout import Timeout
from awoe.core.records.batch import Batch
from awoe.pipeline.evaluate.evaluation import Evaluation, Result
from awoe.pipeline.evaluate.history import KeptRecords, RecordKeeper
from awoe.pipeline.evaluate.measures import Measure, measure_of
from awoe.pipeline.evaluate.progress import progress_bar
from awoe.pipeline.evaluate.waiting_room import WaitingRoom
from awoe.producers.feed import Feed
from awoe.producers.late_labels import Labelling
from awoe.producers.spool import Spool

DELAYS = ("1d", "1h", "1m", "1s")  # The first is that of a nightly refit. The others are for short files.
MOST_SHARE = 0.1  # A longer delay than this share of the file would leave too many records unpredicted.
_AT_ONCE = "each label came at once, which flatters the scores if yours come later"
_ADVICE = "Give --label-time-field or --label-delay, or --label-delay 0 if they do come at once"
UNDATED = f"{_AT_ONCE}: hold them back with --time-field and --label-time-field, or with --label-delay"


class DelayCost(NamedTuple):
    """Both scores are for the records that both runs predicted."""

    delay: str
    measure: Measure
    at_once: float
    late: float
    records: KeptRecords  # These are the late run's.


class DelayTrial:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._spool: Spool[Batch] = Spool()
        self._places: list[int] = []

    def add(self, batch: Batch) -> None:
        self._places.append(self._spool.put(batch))

    def cost(self, evaluation: Evaluation, result: Result, records: KeptRecords) -> DelayCost | None:
        """Returns None if the file's times lie too close for any delay."""
        assert records.times is not None
        lengths = {delay: Timeout.parse(delay, "a delay").length for delay in DELAYS}
        longest = MOST_SHARE * np.ptp(records.times)
        if not (delay := next((delay for delay in DELAYS if lengths[delay] <= longest), None)):
            return None
        late_result, late = self._run(evaluation.without_timeout(), lengths[delay], delay)
        measure, rows = measure_of(result), np.isfinite(records.labels + late.labels)
        if measure_of(late_result) is not measure or not rows.any():
            return None
        at_once_score, late_score = (
            measure.of(one.labels[rows], one.outputs[rows]) for one in (records, late)
        )
        return DelayCost(delay, measure, at_once_score, late_score, late)

    def _run(self, evaluation: Evaluation, delay_ms: int, delay: str) -> tuple[Result, KeptRecords]:
        feed = replace(self._feed, batches=map(self._spool.get, self._places))
        history = RecordKeeper(evaluation)
        WaitingRoom(evaluation.stream)
        with progress_bar() as bar:
            task = bar.add_task(f"Again, with labels {delay} late", total=feed.records)
            for batch in Labelling(delay_ms=delay_ms).apply(feed, seed=0):
                evaluation.add(batch, feed.place)
                history.add(batch)
                bar.update(task, completed=evaluation.records)
        result = evaluation.finish()
        return result, history.finish(result)


def came_at_once(result: Result) -> bool:
    """A file of messages may hold late labels of its own."""
    return result.labels["inline"] > result.labels["matched"]


def delay_warning(learner: str, cost: DelayCost | None) -> str:
    if cost is None:
        return f"{_AT_ONCE}. {_ADVICE}"
    late, at_once = map(cost.measure.shown, (cost.late, cost.at_once))
    change = f"{learner}'s {cost.measure.name} goes from {at_once} to {late}"
    return f"{_AT_ONCE}: with labels {cost.delay} late, {change}. {_ADVICE}"

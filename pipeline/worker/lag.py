"""Warns when a worker is busy and still falls further behind."""

import logging
from itertools import pairwise
from typing import NamedTuple

log = logging.getLogger(__name__)

SAMPLE_SECONDS = 15.0
_RISES = 4  # The lag must rise so many times in a row, which a backlog that is being worked off does not.
_LEAST_BUSY_SHARE = 0.5  # A worker that mostly waits, as for a registry, would gain nothing from more cores.
_REPEAT_SECONDS = 600.0


class LagSample(NamedTuple):
    seconds: float
    lag: int
    committed: int  # This is the sum of the committed offsets.
    busy_seconds: float  # The worker has spent this long on the batches of all its tasks.


class LagWatch:
    """Follows the lag of one task."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._samples: list[LagSample] = []
        self._quiet_until = 0.0

    def add(self, sample: LagSample, advice: str) -> None:
        self._samples = [*self._samples[-_RISES:], sample]
        if len(self._samples) <= _RISES or sample.seconds < self._quiet_until:
            return
        first = self._samples[0]
        seconds, committed = sample.seconds - first.seconds, sample.committed - first.committed
        is_busy = sample.busy_seconds - first.busy_seconds >= _LEAST_BUSY_SHARE * seconds
        is_rising = all(before.lag < after.lag for before, after in pairwise(self._samples))
        # The lag of a worker that keeps up varies by a batch or two, and may rise by chance.
        if is_busy and is_rising and sample.lag > committed / _RISES:
            self._quiet_until = sample.seconds + _REPEAT_SECONDS
            log.warning(
                f"{self._name}: the worker cannot keep up. It takes {committed / seconds:,.0f} messages a "
                f"second, and its lag grew from {first.lag:,} to {sample.lag:,} in {seconds:.0f} s. "
                f"{advice} (docs/operations.md#scaling-and-sizing)"
            )


def advice_for(model_per: str, partitions: int, tasks: int) -> str:
    """The task reads `partitions` partitions, and is one of the `tasks` that share the worker."""
    first = "Start more workers, since this one has several models to serve. " if tasks > 1 else ""
    if model_per != "topic":
        return f"{first}A partition can use only one core, so its topic may need more partitions"
    more = "give the topic more partitions, and " if partitions == 1 else ""
    return (
        f"{first}One model for a topic can use only one core: to share the topic among workers, "
        f"{more}change the group to --model-per partition with `awoe reset --keep-model`"
    )

"""This module decides which checkpoints a partition keeps, and what its list says of each."""

from collections.abc import Sequence
from itertools import count
from math import floor, log2
from typing import Any

from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.state.control import Checkpoint, ChunkLocation

ALWAYS_KEPT = 4  # This many of the latest scheduled ones are kept, and as many from before a command.
_DAY_MS = 86_400_000
REACH_MS = 35 * _DAY_MS
_WIDEST_GAP_DAYS = 8


def kept(
    checkpoints: Sequence[Checkpoint], most: int | None, spared: ChunkLocation | None = None
) -> tuple[Checkpoint, ...]:
    """Keeps the `most` latest scheduled checkpoints or, if that is None, thins them with age.

    Those from before a command are counted apart, so that they push no good one out.
    """
    scheduled = [one for one in checkpoints if not one.before]
    chosen = _thinned(scheduled) if most is None else scheduled[-most:]
    chosen += [one for one in checkpoints if one.before][-ALWAYS_KEPT:]
    return tuple(one for one in checkpoints if one in chosen or one.location == spared)


def free_slot(checkpoints: Sequence[Checkpoint]) -> str:
    used = {one.location.slot for one in checkpoints}
    return next(name for name in map(str, count()) if name not in used)


def description(partition: Partition) -> dict[str, Any]:
    """Returns the fields of a checkpoint that describe its models."""
    return {
        "labels_seen": partition.labels_seen,
        "scores": partition.recent_scores(),
        "firing": sorted({finding.kind for finding in partition.health().firing}),
        "version": partition.version,
    }


def _thinned(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Keeps the first checkpoint of each period, where a period is at most half the checkpoint's age.

    Periods are a day times a power of two, counted from 1970, so all partitions keep the same times.
    """
    thinned: list[Checkpoint] = []
    for one in checkpoints[:-ALWAYS_KEPT]:
        age = max(checkpoints[-1].time - one.time, 1)
        period = _DAY_MS * min(2.0 ** floor(log2(age / _DAY_MS / 2)), _WIDEST_GAP_DAYS)
        if not thinned or one.time // period != thinned[-1].time // period:
            thinned = [one] if age >= REACH_MS else [*thinned, one]
    return thinned + checkpoints[-ALWAYS_KEPT:]

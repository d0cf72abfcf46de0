"""`restore --list` shows a group's checkpoints, with the scores by which to choose one."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from awoe.core.errors import UserError
from awoe.pipeline.control.client import GroupClient
from awoe.pipeline.control.formatting import name_of, time_of
from awoe.pipeline.control.frozen_scores import frozen_scores
from awoe.pipeline.control.restore import PartitionState
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.state.steering import Checkpoint

log = logging.getLogger(__name__)

_COLUMNS = {
    "accuracy": ("accuracy", ".1%"),
    "roc auc": ("roc_auc", ".3f"),
    "log loss": ("log_loss", ".3f"),
    "frozen accuracy": ("frozen_accuracy", ".1%"),
    "frozen log loss": ("frozen_log_loss", ".3f"),
}


class _Listed(NamedTuple):
    place: Place
    checkpoint: Checkpoint
    scores: Mapping[str, float]


def rows_of(client: GroupClient, partitions: list[PartitionState]) -> list[dict[str, str]]:
    """The oldest row comes first. It has at most one checkpoint of each partition, and mean scores."""
    listed = chain.from_iterable(_tried(client, partition) for partition in partitions)
    rounds: list[dict[Place, _Listed]] = []
    for one in sorted(listed, key=lambda one: -one.checkpoint.time):
        befores = {other.checkpoint.before for other in rounds[-1].values()} if rounds else ()
        if one.checkpoint.before not in befores or one.place in rounds[-1]:
            rounds.append({})
        rounds[-1][one.place] = one
    return [_row(list(some.values()), len(partitions)) for some in reversed(rounds)]


def _row(some: list[_Listed], partitions: int) -> dict[str, str]:
    checkpoints = [one.checkpoint for one in some]
    row = {
        "time": time_of(checkpoints[0].time),
        "partitions": f"{len(some)} of {partitions}",
        "labels": f"{sum(one.labels_seen for one in checkpoints):,}",
    }
    for title, (name, style) in _COLUMNS.items():
        values = [one.scores[name] for one in some if name in one.scores]
        row[title] = format(np.mean(values), style) if values else "-"
    return row | {"alarms": _alarms(checkpoints), "taken before": checkpoints[0].before or "-"}


def _alarms(checkpoints: Iterable[Checkpoint]) -> str:
    fired, firing = Counter[str](), set[str]()
    for one in checkpoints:
        fired.update(one.alarms)
        firing.update(one.firing)
    told = [f"{count} {kind}" for kind, count in sorted(fired.items())]
    return ", ".join([*told, *(f"{kind} firing" for kind in sorted(firing))]) or "none"


def _tried(client: GroupClient, partition: PartitionState) -> list[_Listed]:
    trials: dict[int, dict[str, float]] = {}
    try:
        trials.update(frozen_scores(client, partition))
    except UserError as error:
        log.warning("%s: its checkpoints were not all tried: %s", name_of(partition.place), error)
    return [
        _Listed(partition.place, one, one.scores | trials.get(one.time, {})) for one in partition.checkpoints
    ]

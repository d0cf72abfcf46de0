"""`restore --list` shows a group's checkpoints, with the scores by which to choose one."""

import logging
from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from awoe.core.errors import UserError
from awoe.pipeline.control.client import GroupClient
from awoe.pipeline.control.formatting import name_of, time_of
from awoe.pipeline.control.frozen_scores import frozen_scores
from awoe.pipeline.control.restore import PartitionState
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.state.control import Checkpoint

log = logging.getLogger(__name__)

_COLUMNS = {
    "accuracy": ("accuracy", ".1%"),
    "roc auc": ("roc_auc", ".3f"),
    "log loss": ("log_loss", ".3f"),
    "frozen accuracy": ("frozen_accuracy", ".1%"),
    "frozen log loss": ("frozen_log_loss", ".3f"),
}
_NUMBER_COLUMNS = {
    "mae": ("mae", ".4g"),
    "r2": ("r2", ".3f"),
    "coverage": ("coverage", ".1%"),
    "frozen mae": ("frozen_mae", ".4g"),
    "frozen coverage": ("frozen_coverage", ".1%"),
}


def rows_of(client: GroupClient, partitions: list[PartitionState]) -> list[dict[str, str]]:
    """The oldest row comes first. It has at most one checkpoint of each partition, and mean scores."""
    listed = [(partition.place, one) for partition in partitions for one in _tried(client, partition)]
    rounds: list[dict[Place, Checkpoint]] = []
    for place, one in sorted(listed, key=lambda pair: -pair[1].time):
        if not rounds or place in rounds[-1] or any(c.before != one.before for c in rounds[-1].values()):
            rounds.append({})
        rounds[-1][place] = one
    has_numbers, has_classes = (any(name in one.scores for _, one in listed) for name in ("mae", "accuracy"))
    columns = (_COLUMNS if has_classes or not has_numbers else {}) | (_NUMBER_COLUMNS if has_numbers else {})
    return [_row(list(some.values()), len(partitions), columns) for some in reversed(rounds)]


def _row(
    checkpoints: list[Checkpoint], partitions: int, columns: dict[str, tuple[str, str]]
) -> dict[str, str]:
    row = {
        "time": time_of(checkpoints[0].time),
        "partitions": f"{len(checkpoints)} of {partitions}",
        "labels": f"{sum(one.labels_seen for one in checkpoints):,}",
    }
    for title, (name, style) in columns.items():
        values = [one.scores[name] for one in checkpoints if name in one.scores]
        row[title] = format(np.mean(values), style) if values else "-"
    row |= {"alarms": _alarms(checkpoints), "taken before": checkpoints[0].before or "-"}
    return row | {"version": ", ".join(dict.fromkeys(one.version for one in checkpoints))}


def _alarms(checkpoints: Iterable[Checkpoint]) -> str:
    fired, firing = Counter[str](), set[str]()
    for one in checkpoints:
        fired.update(one.alarms)
        firing.update(one.firing)
    told = [f"{count} {kind}" for kind, count in sorted(fired.items())]
    return ", ".join([*told, *(f"{kind} firing" for kind in sorted(firing))]) or "none"


def _tried(client: GroupClient, partition: PartitionState) -> list[Checkpoint]:
    trials: dict[int, dict[str, float]] = {}
    try:
        trials.update(frozen_scores(client, partition))
    except UserError as error:
        log.warning("%s: its checkpoints were not all tried: %s", name_of(partition.place), error)
    return [replace(one, scores=one.scores | trials.get(one.time, {})) for one in partition.checkpoints]

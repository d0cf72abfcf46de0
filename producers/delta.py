"""This module replays a Delta table's log, which says which of the table's files hold its rows now."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from awoe.core.errors import UserError

LOG = "_delta_log"

_COMMIT = re.compile(r"\d{20}\.json")
_CHECKPOINT = re.compile(r"\d{20}\.checkpoint(?:\.\d{10}\.(?P<parts>\d{10}))?\.parquet")
_ACTIONS = ("protocol", "metaData", "add", "sidecar")
# These features change nothing for a reader of the Parquet files, or are refused where they are used.
_KNOWN_FEATURES = {
    *("timestampNtz", "typeWidening", "vacuumProtocolCheck"),
    *("columnMapping", "deletionVectors", "v2Checkpoint"),
}


class DeltaFile(NamedTuple):
    partition: dict[str, str | None]
    written: int


class _Unsupported(Exception):
    """Its text names what the table has."""


def current_files(table: Path) -> dict[Path, DeltaFile]:
    try:
        return _replay(table)
    except _Unsupported as what:
        cause = f"it has {what}"
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"its log is damaged ({error!r})"
    raise UserError(f"cannot read the Delta table {table}, since {cause}: export it as plain Parquet")


def _replay(table: Path) -> dict[Path, DeltaFile]:
    added: dict[str, Any] = {}
    latest: dict[str, Any] = {"protocol": {}, "metaData": {}}
    for actions in _versions(table / LOG):
        # A file whose rows are deleted is removed and added again in one version, in either order.
        for action in sorted(actions, key=lambda action: "remove" not in action):
            if remove := action.get("remove"):
                added.pop(unquote(remove["path"]), None)
            if add := action.get("add"):
                added[unquote(add["path"])] = add
            if action.get("sidecar"):
                raise _Unsupported("a checkpoint with sidecar files")
            latest |= {name: action[name] for name in latest if action.get(name)}
    for feature in sorted(set(latest["protocol"].get("readerFeatures") or ()) - _KNOWN_FEATURES):
        raise _Unsupported(f"the feature {feature!r}")
    if dict(latest["metaData"].get("configuration") or ()).get("delta.columnMapping.mode", "none") != "none":
        raise _Unsupported("column mapping")
    return {table / name: _described(name, add) for name, add in added.items()}


def _described(name: str, add: dict[str, Any]) -> DeltaFile:
    if add.get("deletionVector"):
        raise _Unsupported("deletion vectors")
    if re.match(r"\w+:/|/", name):
        raise _Unsupported("files outside its folder")
    values = dict(add.get("partitionValues") or ())
    partition = {key: str(value) if value else None for key, value in values.items()}
    return DeltaFile(partition, int(add.get("modificationTime") or 0))


def _versions(log: Path) -> Iterator[list[dict[str, Any]]]:
    """Yields the actions of the last whole checkpoint, and then those of each later commit."""
    commits: dict[int, Path] = {}
    checkpoints: dict[tuple[int, int], list[Path]] = defaultdict(list)
    for path in log.iterdir():
        if _COMMIT.fullmatch(path.name):
            commits[int(path.name[:20])] = path
        elif match := _CHECKPOINT.fullmatch(path.name):
            checkpoints[int(path.name[:20]), int(match["parts"] or 1)].append(path)
    start, parts = max((key for key, paths in checkpoints.items() if len(paths) == key[1]), default=(-1, 0))
    yield from map(_checkpoint, checkpoints[start, parts])
    for version in range(start + 1, max(commits, default=0) + 1):
        if version not in commits:
            raise _Unsupported(f"no commit or plain checkpoint of its version {version}")
        yield [json.loads(line) for line in commits[version].read_bytes().splitlines() if line.strip()]


def _checkpoint(path: Path) -> list[dict[str, Any]]:
    from pyarrow import parquet  # It is slow to import.

    with parquet.ParquetFile(path) as file:
        return list(file.read([name for name in _ACTIONS if name in file.schema_arrow.names]).to_pylist())

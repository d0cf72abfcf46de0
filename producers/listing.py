"""This module finds the files of a folder or a glob, with the columns that their folders' names hold."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from awoe.core.errors import UserError
from awoe.core.records.values import Value
from awoe.producers import delta
from awoe.producers.files import DELIMITED, EXCEL, JSON_LINES, PARQUET, unpacked_name

_IN_A_FOLDER = {*DELIMITED, *EXCEL, *JSON_LINES, *PARQUET, ".arff"}
# The folders of these tables keep rows that were deleted or replaced. Each is known by a file of its own.
_OTHER_TABLES = {
    "Iceberg": "metadata/*.metadata.json*",
    "Hudi": ".hoodie",
    "Paimon": "snapshot/snapshot-[0-9]*",
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_QUANTITY = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


class ListedFile(NamedTuple):
    path: Path
    partition: Mapping[str, Value] = {}  # A folder such as `channel=web` gives each of its rows this value.
    written: int = 0  # Only a Delta table's log says when.


def parts_of(source: str) -> list[ListedFile]:
    """Returns the files in order of name, with part-2 before part-10."""
    if os.path.isfile(source):  # noqa: PTH113 (Path's raises for a closed folder or a long name)
        return [ListedFile(Path(source))]
    root = _root_of(source)
    parts = list(_current(root, _paths(source, root)))
    if not parts and root == Path(source):
        raise UserError(f"the folder {source!r} holds no .csv, .tsv, .jsonl, .arff or .parquet file")
    return _typed(sorted(parts, key=_order))


def files_of(source: str) -> list[Path]:
    return [part.path for part in parts_of(source)]


def name_of(source: str) -> str:
    """Returns a file's name without its extensions, or that of the folder which a glob looks in."""
    if os.path.isfile(source):  # noqa: PTH113
        return unpacked_name(Path(source)).stem
    return _root_of(source).resolve().name


def _root_of(source: str) -> Path:
    return next(filter(os.path.isdir, (Path(source), *Path(source).parents)))


def _paths(source: str, root: Path) -> list[Path]:
    """A glob that matches only hidden files, or only folders, means those."""
    matches = [root] if root == Path(source) else list(map(Path, glob.glob(source, recursive=True)))  # noqa: PTH207
    files = list(filter(Path.is_file, matches))
    if shown := [path for path in files if not _is_hidden(path.relative_to(root))]:
        return shown
    inside = {path for folder in matches if folder.is_dir() for path in folder.rglob("*")}
    data = (path for path in inside if unpacked_name(path).suffix.lower() in _IN_A_FOLDER)
    return [path for path in data if path.is_file() and not _is_hidden(path.relative_to(root))] or files


def _is_hidden(path: Path) -> bool:
    """Spark and others leave files such as _SUCCESS and .part-0.crc beside theirs."""
    return any(name.startswith(".") or (name.startswith("_") and "=" not in name) for name in path.parts)


def _current(root: Path, paths: Sequence[Path]) -> Iterator[ListedFile]:
    """Leaves out the files that a Delta table has removed, or has never committed."""
    log_of = cache(lambda table: _checked(delta.current_files(table), root.resolve()))
    table_of, resolved = cache(_delta_table_around), cache(Path.resolve)
    for path in paths:
        if (table := table_of(folder := resolved(path.parent))) is None:
            yield ListedFile(path, _partition_in(path.relative_to(root)))
        elif file := log_of(table).get(folder / path.name):
            yield ListedFile(path, file.partition, file.written)


def _delta_table_around(start: Path) -> Path | None:
    for folder in (start, *start.parents):
        if os.path.isdir(folder / delta.LOG):  # noqa: PTH112
            return folder
        for name, pattern in _OTHER_TABLES.items():
            if glob.glob(pattern, root_dir=folder):  # noqa: PTH207
                raise UserError(
                    f"{folder} is a table of Apache {name}, whose files may hold deleted rows:"
                    " export it as plain Parquet"
                )
    return None


def _checked(files: dict[Path, delta.DeltaFile], root: Path) -> dict[Path, delta.DeltaFile]:
    for path in (path for path in files if path.is_relative_to(root) and not path.is_file()):
        raise UserError(f"the log of a Delta table names {path}, which is missing")
    return files


def _partition_in(path: Path) -> dict[str, Value]:
    pairs = (map(unquote, name.split("=", 1)) for name in path.parent.parts if "=" in name[1:])
    return {name: None if text in ("", _HIVE_NULL) else text for name, text in pairs}


def _order(part: ListedFile) -> tuple[object, ...]:
    """A Delta table's files have random names, so those of one folder go by when they were written."""
    *folders, name = (re.sub(r"\d+", lambda digits: digits[0].zfill(20), one) for one in part.path.parts)
    return (*folders, f"{part.written:020}", name) if part.written else (*folders, name)


def _typed(parts: list[ListedFile]) -> list[ListedFile]:
    """A partition column is numeric if every folder has a number there."""
    values = {pair for part in parts for pair in part.partition.items() if pair[1] is not None}
    texts = {name for name, text in values if not _QUANTITY.fullmatch(str(text))}
    typed = {(name, text): _value_of(str(text), name not in texts) for name, text in values}
    return [
        part._replace(partition={one[0]: typed.get(one) for one in part.partition.items()}) for part in parts
    ]


def _value_of(text: str, is_numeric: bool) -> Value:
    if is_numeric:
        return float(text) if "." in text else int(text)
    return {"true": True, "false": False}.get(text, text)

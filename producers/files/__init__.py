"""This package streams users' files in bounded memory. The extension tells the format."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeVar

from awoe.core.errors import UserError
from awoe.core.records.values import Value
from awoe.producers.feed import Feed, NoRecords, Reading
from awoe.producers.files.json_lines import read_json_lines, unit_of
from awoe.producers.files.text import read_lines

JSON_LINES = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")
DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat")

T = TypeVar("T")


def unpacked_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


def is_json_lines(path: Path) -> bool:
    return unpacked_name(path).suffix.lower() in JSON_LINES


def open_file(path: Path, reading: Reading, partition: Mapping[str, Value] = {}) -> Feed:
    """Reads the first records at once, so that most mistakes show before anything else is started.

    Each record gets the values of `partition`, unless the file has fields of those names itself.
    """
    name = unpacked_name(path)
    with _naming(path):
        if is_json_lines(path):
            fields, batches = read_json_lines(path, reading, partition)
            return Feed(name.stem, naming_errors(path, batches), None, unit_of(path), fields)
        return _open_table(path, name, reading, partition)


def _open_table(path: Path, name: Path, reading: Reading, partition: Mapping[str, Value]) -> Feed:
    """Arrow is slow to import, so it is imported only for a table."""
    from awoe.producers.files.arff import read_arff
    from awoe.producers.files.delimited import read_delimited
    from awoe.producers.files.numbers import NumberReader
    from awoe.producers.files.table import ChunkConverter

    mark, expects_points, unit, limits = ".", True, "line", reading.options.limits
    if path.suffix.lower() in PARQUET:
        from awoe.producers.files.parquet import read_parquet

        chunks, unit = read_parquet(path, reading.options), "row"
    elif path.suffix.lower() in EXCEL:
        from awoe.producers.files.excel import read_excel

        (mark, chunks), unit = read_excel(path, reading.decimal_mark, limits), "row"
    elif name.suffix.lower() == ".arff":
        chunks = read_arff(read_lines(path, limits), limits)
    elif name.suffix.lower() in DELIMITED:
        separator, chunks = read_delimited(read_lines(path, limits), limits)
        mark, expects_points = "", separator != ";"
    else:
        raise UserError(
            "the name must end in .csv, .tsv, .jsonl or .arff (with or without .gz), .parquet or .xlsx"
        )
    chunks = (chunk.after(partition) for chunk in chunks)
    if (first := next(chunks, None)) is None:
        raise NoRecords("it holds no records")
    numbers = NumberReader(reading.decimal_mark or mark, expects_points, unit)
    table = ChunkConverter(first, reading, numbers, unit)
    batches = chain([table.batch(first)], map(table.batch, chunks))
    return Feed(name.stem, naming_errors(path, batches), None, unit, table.model_fields(), first.names())


def naming_errors(path: Path, items: Iterator[T]) -> Iterator[T]:
    with _naming(path):
        yield from items


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except NoRecords as error:
        raise NoRecords(f"{path}: {error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None

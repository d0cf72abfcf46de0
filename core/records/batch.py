"""Every reader gives records as a batch of columns, and a stream or a topic takes them so."""

import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain, compress, count, repeat
from operator import iadd, itemgetter
from types import NoneType
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from awoe.core.records.values import Id, Key, Label, Value, text_of

Rows = NDArray[np.int64]

# These are the kinds of row. Any row with a label and the id of a waiting record is that record's label.
RECORD = 0  # It is predicted, and learnt once it has a label.
LEARN_ONLY = 1
LABEL = 2  # It is an id with its label.
SHARED_LABEL = 3  # Every partition gets it, so where it matches nothing it may be another's.
FAULTY = 4  # It is refused, for the cause in `faults`.
SKIPPED = 5
QUESTION = 6  # It is predicted, and leaves no trace.

_BY_ROW = (
    *("labels", "ids", "kinds", "keys", "timestamps", "times", "offsets", "label_times", "baselines"),
    *("are_flat", "messages", "guids", "partitions", "are_from_label_topic", "id_hashes", "id_lengths"),
)
_MANY_VALUES = 256
_FEW_CELLS = 1 << 18
_MOST_GROWTH = 4  # A join of more cells than that may have so many times the cells of its parts.


@dataclass(frozen=True)
class Batch:
    """A batch holds consecutive rows of one stream. The order of its columns carries no meaning."""

    numeric_names: tuple[str, ...]
    numbers: NDArray[np.float64]  # Its shape is (rows, numeric_names), and NaN is a missing value.
    labels: Sequence[Label | None]
    categories: dict[str, Sequence[Value]] = field(default_factory=dict)  # These hold more than numbers.
    ids: Sequence[Id | None] | None = None
    kinds: NDArray[np.uint8] | None = None  # Without it, each row is a RECORD.
    keys: Sequence[Key] | None = None
    timestamps: Rows | None = None  # They are Kafka's, in milliseconds, and -1 stands for none.
    times: Rows | None = None  # They come from --time-field, in the same form.
    offsets: Rows | None = None  # A file gives its line numbers.
    faults: Mapping[int, str] = field(default_factory=dict)
    label_times: Rows | None = None  # They come from --label-time-field.
    baselines: NDArray[Any] | None = None  # They come from --baseline-field: numbers, or classes as text.
    codes: frozenset[str] = frozenset()  # The caller declared these fields categorical, so they never heal.
    are_flat: Sequence[bool | None] | None = None  # A flat message's fields may be a label's own.

    # Only rows that were decoded from Kafka's messages have the rest.
    messages: Sequence[bytes | None] | None = None  # A dead letter carries its message's bytes.
    guids: Sequence[str | None] | None = None  # They name the schemas in the messages' headers.
    partitions: Rows | None = None
    are_from_label_topic: NDArray[np.bool_] | None = None
    id_hashes: Rows | None = None  # The merge and the stream both find a label's record by these.
    id_lengths: Rows | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def but(self, **changes: Any) -> "Batch":
        """Does what `dataclasses.replace` does, in a tenth of its time."""
        batch = object.__new__(Batch)
        vars(batch).update(vars(self), **changes)
        return batch

    def all_kinds(self) -> NDArray[np.uint8]:
        return np.zeros(len(self), np.uint8) if self.kinds is None else self.kinds

    def features_at(self, row: int) -> dict[str, Value]:
        numbers = dict(zip(self.numeric_names, self.numbers[row].tolist(), strict=True))
        return numbers | {name: column[row] for name, column in self.categories.items()}

    def features(self) -> Iterator[dict[str, Value] | None]:
        """Yields each row's features, or None for a row that is no record."""
        names = (*self.numeric_names, *self.categories)
        rows = zip(*self.numbers.T.tolist(), *self.categories.values(), strict=True) if names else repeat(())
        for kind, values in zip(self.all_kinds().tolist(), rows, strict=False):
            yield dict(zip(names, values, strict=True)) if kind in (RECORD, LEARN_ONLY) else None

    def take(self, rows: slice | Rows) -> "Batch":
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        pick, chosen = _picker(rows), np.arange(len(self))[rows] if self.faults else ()
        faulty = np.flatnonzero(np.isin(chosen, list(self.faults))).tolist() if self.faults else []
        return Batch(
            self.numeric_names,
            self.numbers[rows],
            categories={name: pick(column) for name, column in self.categories.items()},
            codes=self.codes,
            faults={row: self.faults[int(chosen[row])] for row in faulty},
            **{name: pick(column) for name in _BY_ROW if (column := getattr(self, name)) is not None},
        )

    def with_labels(self, labels: "Batch", before: Rows) -> "Batch":
        """Puts in rows without features, each after so many of this batch's. Both have the same `_BY_ROW`."""
        whole = replace(self, kinds=self.all_kinds(), ids=self.ids or [None] * len(self))
        return joined([whole, labels]).take(woven(len(self), before))


def with_shared_texts(batch: Batch) -> Batch:
    """Makes equal texts one object, so that later passes over a column find them in the processor's cache."""

    def shared(column: Sequence[Any]) -> Sequence[Any]:
        texts = {one: one for one in set(column) if type(one) is str}
        return list(map(texts.get, column, column)) if texts else column

    categories = {name: shared(column) for name, column in batch.categories.items()}
    return replace(batch, labels=shared(batch.labels), categories=categories)


def joined(batches: Sequence[Batch]) -> Batch:
    """Puts them one after another. A list that some lack is missing there; the first decides the arrays."""
    ends = np.cumsum([len(batch) for batch in batches]).tolist()
    categories: dict[str, list[Value]] = {
        name: [None] * ends[-1] for one in batches for name in one.categories
    }
    numeric = dict.fromkeys(name for one in batches for name in one.numeric_names if name not in categories)
    columns, faults = {name: at for at, name in enumerate(numeric)}, dict[int, str]()
    numbers = np.full((ends[-1], len(columns)), np.nan)
    for batch, end in zip(batches, ends, strict=True):
        rows = slice(end - len(batch), end)
        for name, column in zip(batch.numeric_names, batch.numbers.T, strict=True):
            if name in columns:
                numbers[rows, columns[name]] = column
            else:
                categories[name][rows] = [None if one != one else one for one in column.tolist()]
        for name, values in batch.categories.items():
            categories[name][rows] = values
        faults |= {rows.start + row: cause for row, cause in batch.faults.items()}
    by_row = {name: _join([getattr(batch, name) for batch in batches], batches) for name in _BY_ROW}
    return Batch(tuple(columns), numbers, categories={**categories}, faults=faults, **by_row)


def interleaved(sources: Sequence[Sequence[Batch]], order: Rows) -> list[Batch]:
    """Takes the next row of each source that `order` names. A batch that would be mostly gaps is split."""
    counts = np.bincount(order, minlength=len(sources)).tolist()
    parts = [
        part for source, count in zip(sources, counts, strict=True) for part in rows_of(source, 0, count)
    ]
    if np.count_nonzero(counts) <= 1:
        return parts
    names = [(*part.numeric_names, *part.categories) for part in parts]
    own_cells = sum(len(part) * max(len(own), 1) for part, own in zip(parts, names, strict=True))
    if len(order) * len(set(chain(*names))) > max(_FEW_CELLS, _MOST_GROWTH * own_cells):
        first, second = np.array_split(order, 2)
        rest = list(map(rows_of, sources, np.bincount(first, minlength=len(sources)).tolist(), counts))
        return interleaved(sources, first) + interleaved(rest, second)
    rows = np.empty_like(order)
    rows[np.argsort(order, kind="stable")] = np.arange(len(order))
    return [joined(parts).take(rows)]


def rows_of(batches: Iterable[Batch], start: int, stop: int) -> list[Batch]:
    """Returns a range of the rows of consecutive batches."""
    parts = []
    for batch in batches:
        if max(start, 0) < min(stop, len(batch)):
            parts.append(batch.take(slice(max(start, 0), stop)))
        start, stop = start - len(batch), stop - len(batch)
    return parts


def woven(records: int, before: Rows) -> Rows:
    """Returns each place's row among the records followed by the labels."""
    return np.insert(np.arange(records), before, np.arange(records, records + len(before)))


def _picker(rows: slice | Rows) -> Callable[[Any], Any]:
    """Returns a function that takes these rows from an array or a list."""
    if isinstance(rows, slice):
        return itemgetter(rows)
    if len(rows) < 2:  # An itemgetter has no tuple to give for fewer.
        return lambda column: column[rows] if isinstance(column, np.ndarray) else [column[at] for at in rows]
    from_list = itemgetter(*rows.tolist())
    return lambda column: column[rows] if isinstance(column, np.ndarray) else list(from_list(column))


def pick_rising(column: Sequence[Any], rows: Rows) -> Sequence[Any]:
    """Returns the values at rows that are in order and do not repeat."""
    if len(rows) == len(column):
        return column
    is_picked = np.zeros(len(column), np.bool_)
    is_picked[rows] = True
    return list(compress(column, is_picked.tobytes()))


def distinct_of(column: Sequence[Any]) -> tuple[list[Any], Rows]:
    """Returns the distinct values, and each row's place among them. Booleans may come back as their texts."""
    if (spelt := _as_bytes(column)) is not None:
        used = bytes(sorted(rows_where(np.bincount(np.frombuffer(spelt, np.uint8)) > 0), key=spelt.index))
        codes = np.frombuffer(spelt.translate(bytes.maketrans(used, bytes(range(len(used))))), np.uint8)
        return [msgspec.msgpack.decode(bytes([one])) for one in used], codes.astype(np.int64)
    known: dict[Any, int] = defaultdict(count().__next__)
    # With several, an itemgetter makes no call for each. It has no tuple to give for fewer.
    found = itemgetter(*column)(known) if len(column) > 1 else [known[one] for one in column]
    places = np.frombuffer(struct.Struct(f"{len(column)}q").pack(*found), np.int64)
    if (0 in known or 1 in known) and bool in (kinds := set(map(type, column))) and kinds & {int, float}:
        return distinct_of([text_of(one) if type(one) is bool else one for one in column])
    return list(known), places


def _as_bytes(column: Sequence[Any]) -> bytes | None:
    """MessagePack spells None, a boolean and a small whole number in one byte, and is quicker than a dict."""
    if len(column) < _MANY_VALUES or type(column[0]) not in (int, bool, NoneType):
        return None
    try:
        spelt = msgspec.msgpack.encode(column)
    except (TypeError, OverflowError, UnicodeError):
        return None
    header = 3 if len(column) < 1 << 16 else 5
    return spelt[header:] if len(spelt) == header + len(column) else None


def filled(shape: int | tuple[int, ...], value: Any, kind: type = np.int64) -> NDArray[Any]:
    """Does what `np.full` does, in a third of its time for a small array."""
    values: NDArray[Any] = np.empty(shape, kind)
    values.fill(value)
    return values


def rows_where(mask: NDArray[np.bool_]) -> list[int]:
    rows: list[int] = mask.nonzero()[0].tolist()
    return rows


def objects(values: Collection[Any]) -> NDArray[np.object_]:
    return np.fromiter(values, object, len(values))


def are_all_none(values: Sequence[Any]) -> bool:
    return not values or (values[0] is None and values.count(None) == len(values))


def packed(values: Iterable[Any], count: int, code: str = "q") -> NDArray[Any]:
    """Packs whole numbers, or with `code` "d" floats, in half the time that NumPy takes."""
    struct.pack_into(f"{count}{code}", (array := np.empty(count, code)).data, 0, *values)
    return array.view(np.int64) if code == "q" else array


def first_rows(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    for batch in batches:
        yield batch.take(slice(rows))
        rows -= len(batch)
        if rows <= 0:
            return


def _join(columns: list[Any], batches: Sequence[Batch]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    if all(column is None or isinstance(column, np.ndarray) for column in columns):
        return None
    filled = (column or [None] * len(one) for column, one in zip(columns, batches, strict=True))
    return reduce(iadd, filled, [])

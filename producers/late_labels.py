"""This module makes streams whose labels come late or never, from streams that have them all."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from awoe.core.errors import UserError
from awoe.core.formats.columns import Mask, is_given
from awoe.core.records.batch import FAULTY, LABEL, RECORD, Batch, Rows, joined, objects
from awoe.core.records.time_numbers import DAY
from awoe.core.records.times import NO_TIME, iso_texts
from awoe.core.records.values import Id
from awoe.producers.feed import Feed

MOST_DELAY = 10_000_000  # The labels that are held back must fit in memory.
_NEVER = np.iinfo(np.int64).max

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelling:
    delay: int = 0  # So many records pass between a record and its label.
    fraction: float = 1.0  # This share of the labels ever comes.
    delay_ms: int = 0  # A label that has no time of its own comes so much later than its record.
    has_default: bool = False  # Every record then waits, and a label without a time never comes.
    is_apart: bool = False  # Even a label that is not late follows its record, in a row of its own.

    def __post_init__(self) -> None:
        if not 0 <= self.delay <= MOST_DELAY:
            raise UserError(f"--label-delay must be from 0 to {MOST_DELAY:,} records, not {self.delay}")
        if not 0 <= self.fraction <= 1:
            raise UserError(f"--label-fraction must be from 0 to 1, not {self.fraction}")

    def apply(self, feed: Feed, seed: int) -> Iterator[Batch]:
        batches = feed.batches
        if self.fraction < 1:
            batches = _withhold(batches, self.fraction, seed)
        if not self.delay and (self.delay_ms or feed.has_label_times):
            return _delay(_after_records((self._dated(batch, feed) for batch in batches), feed), None)
        if self.delay or self.is_apart:
            return _delay(batches, self.delay)
        return (batch for batch, _ in _numbered(batches)) if self.has_default else batches

    def _dated(self, batch: Batch, feed: Feed) -> Batch:
        """Gives each label of a record its time."""
        assert batch.times is not None and batch.offsets is not None
        due = np.full(len(batch), NO_TIME) if batch.label_times is None else batch.label_times
        if self.delay_ms:
            due = np.where(due < 0, batch.times + self.delay_ms, due)
        labels = objects(batch.labels)
        if self.has_default:
            labels[(due < 0) & (batch.all_kinds() == RECORD)] = None
        for offset in batch.offsets[_has_label(batch, labels.tolist()) & (due < 0)]:
            cause = "the label has no time: give it one, or give such labels a --label-delay such as 30d"
            raise UserError(f"{feed.place(offset)}: {cause}")
        return replace(batch, labels=labels.tolist(), label_times=due)


def _after_records(batches: Iterable[Batch], feed: Feed) -> Iterator[Batch]:
    """Clocks that go back in autumn, or that are in two zones, date a label up to a day before its record."""
    has_warned = False
    for batch in batches:
        due, times = batch.label_times, batch.times
        assert due is not None and times is not None and batch.offsets is not None
        # A date that is stored as a timestamp has become the midnight at which its day begins.
        due = np.where((due < times) & (due == times // DAY * DAY), due + DAY - 1, due)
        early = np.flatnonzero(_has_label(batch, list(batch.labels)) & (due < times))
        far = early[times[early] - due[early] >= DAY]
        for row in far[:1] if len(far) or has_warned else early[:1]:
            label_time, time = iso_texts(np.array([due[row], times[row]]))
            cause = f"{feed.place(batch.offsets[row])}: the label is dated {label_time}, before its record"
            if len(far):
                raise UserError(
                    f"{cause} at {time}: mend the row, or check that --time-field and --label-time-field"
                    " name the right fields"
                )
            log.warning(
                "%s at %s; such labels come straight after their records: check the zones", cause, time
            )
            has_warned = True
        yield replace(batch, label_times=np.maximum(due, times))


def _withhold(batches: Iterable[Batch], fraction: float, seed: int) -> Iterator[Batch]:
    rng = np.random.default_rng([seed, 1])  # A generator draws other numbers from this seed.
    for batch in batches:
        is_kept = rng.random(len(batch)) < fraction
        thinned = replace(batch, labels=np.where(is_kept, objects(batch.labels), None).tolist())  # type: ignore[call-overload]
        yield thinned.take(np.flatnonzero(is_kept | np.isin(batch.all_kinds(), (RECORD, FAULTY))))


def _numbered(batches: Iterable[Batch]) -> Iterator[tuple[Batch, Rows]]:
    """Yields each batch with the count of records at each row. A record without an id takes its number."""
    count = 0
    for batch in filter(len, batches):
        is_record = batch.all_kinds() == RECORD
        numbers, ids = count + np.cumsum(is_record), objects(batch.ids or [None] * len(batch))
        is_nameless = is_record & ~is_given(ids)
        ids[is_nameless], count = objects(numbers[is_nameless].tolist()), numbers[-1]
        yield replace(batch, ids=ids.tolist()), numbers


def _delay(batches: Iterable[Batch], records: int | None) -> Iterator[Batch]:
    """Each label goes before the first row that is later than it is due: so many records on, or at its time.

    A label keeps its record's key.
    """
    held, count, now = _Held(), 0, NO_TIME
    for batch, numbers in _numbered(batches):
        is_record, labels = batch.all_kinds() == RECORD, objects(batch.labels)
        has_label = _has_label(batch, labels.tolist())
        rows = np.flatnonzero(has_label)
        times = np.maximum.accumulate(np.append(now, NO_TIME if batch.times is None else batch.times))
        if records is not None:  # The count is doubled, so that other rows fall between the records.
            clock, due = 2 * numbers + ~is_record, 2 * (numbers + records)
        else:
            assert batch.label_times is not None
            clock, due = times[1:], batch.label_times
        batch = held.with_distinct_ids(batch, numbers, clock, np.where(has_label, due, -1))
        held.add(_labels_of(batch, rows), due[rows])
        labels[rows], count, now = None, numbers[-1], times[-1]
        late, due = held.take_before(clock[-1])
        before = np.searchsorted(clock, due, side="right")
        if batch.times is not None:
            late = replace(late, times=due if records is None else times[before])
        yield replace(batch, labels=labels.tolist()).with_labels(late, before)
    if count:
        late, due = held.take_before(_NEVER)
        times = due if records is None else np.full(len(due), now)
        yield late if late.times is None else replace(late, times=times)


class _Held:
    """This class holds labels in the order in which they are due, and else in that of their records."""

    def __init__(self) -> None:
        self._runs: list[tuple[Batch, Rows]] = []
        self._due_by_id: dict[Id | None, int] = {}

    def with_distinct_ids(self, batch: Batch, numbers: Rows, clock: Rows, due: Rows) -> Batch:
        """Adds its number to a record's id if another's label is still held under that id."""
        ids, held = list(batch.ids or ()), self._due_by_id
        rows = np.flatnonzero(batch.all_kinds() == RECORD)
        for row, now, own in zip(rows.tolist(), clock[rows].tolist(), due[rows].tolist(), strict=True):
            if held.get(ids[row], -1) >= now:
                ids[row] = f"{ids[row]}#{numbers[row]}"
            else:
                held[ids[row]] = own
        if len(held) > 2 * (len(batch) + sum(len(run[1]) for run in self._runs)):
            end = int(clock[-1])
            self._due_by_id = {id_: due for id_, due in held.items() if due >= end}
        return replace(batch, ids=ids)

    def add(self, labels: Batch, due: Rows) -> None:
        order = np.argsort(due, kind="stable")
        self._runs = [run for run in self._runs if len(run[1])] + [(labels.take(order), due[order])]

    def take_before(self, end: int) -> tuple[Batch, Rows]:
        parts, dues = [self._runs[-1][0].take(slice(0))], [np.zeros(0, np.int64)]
        for at, (labels, due) in enumerate(self._runs):
            if count := int(np.searchsorted(due, end)):
                parts.append(labels.take(slice(count)))
                dues.append(due[:count])
                self._runs[at] = labels.take(slice(count, None)), due[count:]
        order = np.argsort(due := np.concatenate(dues), kind="stable")
        return joined(parts).take(order), due[order]


def _has_label(batch: Batch, labels: list[object]) -> Mask:
    return np.asarray((batch.all_kinds() == RECORD) & is_given(labels))


def _labels_of(batch: Batch, rows: Rows) -> Batch:
    kinds = np.full(len(batch), LABEL, np.uint8)
    return replace(batch, numeric_names=(), numbers=batch.numbers[:, :0], categories={}, kinds=kinds).take(
        rows
    )

"""This module warns of columns that are ids or were misread, and of classes spelt two ways."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from awoe.core.config.fields import Fields, spelt_as
from awoe.core.config.limits import quoted
from awoe.core.model.quantities import SMALL_CODES, FieldContent, content_of
from awoe.core.model.texts import holds_text
from awoe.core.records.batch import Batch
from awoe.core.records.tags import tags_in
from awoe.core.records.values import MISSING_MARKS, UNPARSED, is_missing, number_of, text_of, typed_like
from awoe.producers.feed import LABEL_TIME_FIELD, Feed
from awoe.producers.files.cells import NO_NUMBER

CHECKED_RECORDS = 10_000  # A sorted file's first batch may hold twenty times as many.
LEAST_EVIDENCE = 20  # With fewer records, a pattern may be chance.
DISTINCT_SHARE = 0.95
DATE_SERIALS = (25_569, 73_051)  # These are a spreadsheet's numbers for 1970 and 2100.
_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ])")
_DATE_NAME = re.compile(r"(?i)date|day|time|datum|_at$")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|key|index))$|[a-z]I[dD]$")


def column_warnings(batch: Batch, fields: Fields) -> Iterator[str]:
    batch = batch.take(slice(CHECKED_RECORDS))
    rows = [row for row in batch.features() if row is not None]
    for name in filter(fields.selects, dict.fromkeys(name for row in rows for name in row)):
        values: list[Any] = [value for row in rows if not is_missing(value := row.get(name))]
        if fields.is_text(name) or _are_texts(values):
            continue
        is_guessed = fields.is_categorical(name, "") and not fields.is_categorical(name, 0.0)
        content = _content_in(name, values) if is_guessed else FieldContent.CATEGORIES
        gains_from_option = content is FieldContent.QUANTITIES and _are_bare_numbers(values)
        if content or not fields.is_categorical(name, ""):
            values = [number for value in values if (number := number_of(value)) != UNPARSED]
        is_unique = _is_id_like(name, values) and not fields.is_entity(name)
        is_time = bool(values and _DATE.match(str(values[0])))
        if gains_from_option:
            yield f"column {quoted(name)} holds numbers as text, of a guessed type: consider --numeric-field"
        elif is_time and (is_unique or (not fields.time_field and _are_rising(values))):
            # It gets no advice to be ignored, since `awoe-plus` learns from its hour and weekday.
            yield f"column {quoted(name)} looks like a time: if it is the record's own, give --time-field"
        elif is_unique:
            yield f"column {quoted(name)} looks like an id or a time: if it never recurs, use --ignore-field"
        elif _are_date_serials(name, values):
            yield (
                f"column {quoted(name)} looks like a spreadsheet's numbers for dates, and is read as a"
                " quantity: save it as dates, or consider --ignore-field"
            )
        elif len(values) == 1 and len(rows) >= LEAST_EVIDENCE:
            yield (
                f"column {quoted(name)} has a value in only one of the first {len(rows):,} records:"
                " if it is no feature, use --ignore-field"
            )
        if pair := next(_spelt_alike(one for one in values if isinstance(one, str)), None):
            column = [row.get(name) for row in rows]
            first, second = (column.index(text) + 1 for text in pair)
            yield (
                f"in column {quoted(name)}, records {first:,} and {second:,} have two categories that are"
                " spelt almost alike, and may be meant as one"
            )


def file_warnings(feed: Feed, batch: Batch, fields: Fields, learnt: Iterable[str]) -> Iterator[str]:
    """Checks a file's first batch. `learnt` are the features of the initial model."""
    name = spelt_as(LABEL_TIME_FIELD, feed.columns)
    if name in feed.columns and name in fields.ignore_field and not feed.has_label_times:
        options = "--time-field and " * (fields.time_field is None) + f"--label-time-field {name}"
        yield f"column {name!r} is no feature, and is not used to date the labels: consider {options}"
    yield from column_warnings(batch, fields)
    present = {*batch.numeric_names, *batch.categories}
    if absent := [name for name in learnt if fields.selects(name) and name not in present]:
        yield (
            f"the first records lack {len(absent):,} of the initial model's features, such as "
            f"{quoted(absent[0])}: check the columns' names and --label-field"
        )


def class_warnings(classes: Sequence[str]) -> Iterator[str]:
    for text in classes:
        if text in NO_NUMBER:
            yield f"the label {quoted(text)} is a class: if it means that there is no label, leave it out"
    for first, second in _spelt_alike(classes):
        yield f"the labels {quoted(first)} and {quoted(second)} are two classes, but may be meant as one"


def _spelt_alike(texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    spellings: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        plain = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).casefold().strip().rstrip(".")
        if (first := spellings.setdefault(plain, text)) != text:
            yield first, text


def _are_texts(values: Sequence[Any]) -> bool:
    """Says whether a model would read them as free text or as tags."""
    texts = [value for value in values if isinstance(value, str)]
    return bool(texts and tags_in(texts[0])) or holds_text(set(texts), len(texts))


def _are_rising(times: Sequence[Any]) -> bool:
    """Days repeat, so only their order tells the record's own from another, such as a birthday."""
    texts = list(map(str, times))
    return len(texts) >= LEAST_EVIDENCE and texts[0] < texts[-1] and texts == sorted(texts)


def _are_date_serials(name: str, values: Sequence[Any]) -> bool:
    """Amounts may lie there too, but seldom all within three years of each other."""
    first, last = DATE_SERIALS
    if not values or not all(type(value) is float and first <= value < last for value in values):
        return False
    return bool(_DATE_NAME.search(name)) or (len(values) >= LEAST_EVIDENCE and 0 < np.ptp(values) < 1_100)


def _content_in(name: str, values: Sequence[Any]) -> FieldContent:
    """Says what a model would make of a field that begins with text."""
    if not (values and isinstance(values[0], str)):
        return FieldContent.CATEGORIES
    *first, last = list(dict.fromkeys(map(text_of, values)))[: 2 * SMALL_CODES]
    return content_of(name, first, last)


def _are_bare_numbers(values: Sequence[Any]) -> bool:
    """Money needs no option, and --numeric-field would lose any other text."""
    given = [value for value in values if value not in MISSING_MARKS]
    texts = {value for value in given if isinstance(value, str)}
    return bool(given) and isinstance(typed_like(given[0]), str) and UNPARSED not in map(number_of, texts)


def _is_id_like(name: str, values: Sequence[Any]) -> bool:
    if len(values) < LEAST_EVIDENCE or len(set(values)) < DISTINCT_SHARE * len(values):
        return False
    unquoted = [value for value in values if not isinstance(value, str)]
    if 2 * len(unquoted) <= len(values):
        return True
    # Amounts do not repeat either. An id is whole, and counts up or is named so.
    numbers = np.array(unquoted, np.float64)
    is_counter = (np.diff(numbers) >= 0).all() or np.ptp(numbers) < len(numbers) / DISTINCT_SHARE
    return bool((numbers == np.rint(numbers)).all() and (is_counter or _ID_NAME.search(name)))

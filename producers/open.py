"""A command's SOURCE, be it a name or a path, becomes a feed of records."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count

import numpy as np

from awoe.core.config.fields import spelt_as
from awoe.core.errors import UserError
from awoe.core.records.batch import Batch, first_rows
from awoe.core.records.time_texts import ORDER_IN_DOUBT
from awoe.producers.feed import Feed, Reading
from awoe.producers.folders import open_files
from awoe.producers.generators import cards
from awoe.producers.listing import ListedFile, parts_of
from awoe.producers.names import check_named_columns
from awoe.producers.ordering import in_time_order
from awoe.producers.sources import NAMES, TIMED, check_amounts, open_source


def is_named(source: str) -> bool:
    return source.lower() in NAMES


def open_feed(
    source: str, reading: Reading, records: int | None = None, seed: int = 1, forever: bool = False
) -> Feed:
    if is_named(source):
        return _open_named(source.lower(), reading, records, seed, forever)
    check_amounts(records, seed)
    if not (parts := parts_of(source)):
        raise UserError(f"{source!r} is neither a file nor one of {', '.join(NAMES)}")
    if forever and reading.options.fields.time_field is not None:
        raise UserError("--forever would turn a file's time back: leave it or --time-field out")
    feed = _in_either_date_order(lambda own: _open_files(source, parts, own, records, seed), reading)
    if forever:
        again = (_open_files(source, parts, reading, records, seed).batches for _ in count())
        return replace(feed, batches=chain(feed.batches, chain.from_iterable(again)))
    return feed


def _in_either_date_order(read: Callable[[Reading], Feed], reading: Reading) -> Feed:
    """A timed source is read to its end at once, so any later date may show which order is wrong."""
    try:
        return read(reading)
    except UserError as doubt:
        feeds = []
        for order in ("dmy", "mdy") if str(doubt).endswith(ORDER_IN_DOUBT) else ():
            with suppress(UserError):
                options = reading.options.updated({"date_order": order}, fixed=())
                feeds.append(read(replace(reading, options=options)))
        if len(feeds) != 1:
            raise
        return feeds[0]


def _open_files(
    source: str, parts: list[ListedFile], reading: Reading, records: int | None, seed: int
) -> Feed:
    feed = open_files(source, parts, reading)
    first = next(feed.batches)
    feed = replace(feed, batches=chain([first], feed.batches), has_label_times=first.label_times is not None)
    if (time_field := reading.options.fields.time_field) is not None:
        feed = in_time_order(feed, time_field, None if reading.keeps_order else seed)
    if not records:
        return feed
    return replace(
        feed, batches=first_rows(feed.batches, records), records=feed.records and min(feed.records, records)
    )


def _open_named(source: str, reading: Reading, records: int | None, seed: int, forever: bool) -> Feed:
    own = cards.FIELD_OPTIONS if source in TIMED else {}
    named = {"label_field", "id_field"} & reading.given.keys() | reading.side_fields().keys() - own.keys()
    for option in sorted(named):
        raise UserError(f"--{option.replace('_', '-')} is for files, not for {source}")
    for option, name in reading.side_fields().items():
        if name.casefold() != own[option]:
            raise UserError(f"the --{option.replace('_', '-')} of {source} is {own[option]!r}, not {name!r}")
    opened = open_source(source, records, seed, forever)
    batches = _numbered(opened.batches, reading, tuple(own.values()))
    has_label_times = reading.label_time_field is not None
    return Feed(opened.name, chain([next(batches)], batches), opened.records, has_label_times=has_label_times)


def _numbered(batches: Iterable[Batch], reading: Reading, times: tuple[str, ...]) -> Iterator[Batch]:
    start = 1
    for batch in batches:
        names = (*batch.numeric_names, *batch.categories, *times)
        check_named_columns(reading, names)
        if (key_field := reading.key_field and spelt_as(reading.key_field, names)) in times:
            raise UserError("a time cannot be the --key-field")
        keys = _keys(batch, key_field) if key_field else None
        batch = _with_features(batch, reading.options.fields.features_among(names))
        label_times = batch.label_times if reading.label_time_field else None
        yield replace(batch, keys=keys, offsets=np.arange(start, start + len(batch)), label_times=label_times)
        start += len(batch)


def _with_features(batch: Batch, names: list[str]) -> Batch:
    if len(numeric := [at for at, name in enumerate(batch.numeric_names) if name in names]) < len(
        batch.numeric_names
    ):
        numeric_names = tuple(batch.numeric_names[at] for at in numeric)
        batch = replace(batch, numeric_names=numeric_names, numbers=batch.numbers[:, numeric])
    return replace(batch, categories={name: one for name, one in batch.categories.items() if name in names})


def _keys(batch: Batch, name: str) -> list[bytes]:
    if name in batch.categories:
        return [str(value).encode() for value in batch.categories[name]]
    numbers = batch.numbers[:, batch.numeric_names.index(name)]
    return [str(number).removesuffix(".0").encode() for number in numbers.tolist()]

"""Things that happen to a running model, and that should cost it nothing."""

from dataclasses import replace

import numpy as np

from awoe.core.records.batch import LABEL
from awoe.core.stream.forgetting import forget
from awoe.core.stream.hot_swap import hand_over
from tests.core.tables import chances, plus_stream

UPSETS = ("stray record", "mistyped labels", "fields that stop", "forgotten fields", "restore")


def with_fields(table, rows):
    """Adds two numbers and two texts that say nothing, to these rows only."""
    is_sent = np.isin(np.arange(len(table.labels)), rows)
    draws = np.random.default_rng(0).integers(1, 9, size=(4, len(is_sent)))
    letters = np.array([*"abcdefghi"], object)
    numbers = {f"extra.{at}": np.where(is_sent, draws[at], np.nan) for at in (0, 1)}
    texts = {f"extra.{at}": np.where(is_sent, letters[draws[at]], None).tolist() for at in (2, 3)}
    return table._replace(numbers=table.numbers | numbers, texts=table.texts | texts)


def mistype(batch, typos):
    labels = list(batch.labels)
    for row, typo in zip(np.flatnonzero(batch.all_kinds() == LABEL)[-len(typos) :], typos, strict=True):
        labels[row] = typo
    return replace(batch, labels=labels)


def run(table, upset, **options):
    """Returns the stream and its chances. Bad input comes after a third of it, and a command halfway."""
    third = len(table.labels) // 3
    lengths = {"stray record": 1, "fields that stop": 25, "forgotten fields": 200}
    if upset in lengths:
        table = with_fields(table, range(third, third + lengths[upset]))
    stream, batches = plus_stream(**options), list(table.batches(5_000))
    if upset == "mistyped labels":
        batches[len(batches) // 3] = mistype(batches[len(batches) // 3], ["ture", "flase"])
    before = chances(stream, batches[: len(batches) // 2])
    if upset == "forgotten fields":
        assert forget(stream, ["extra"], []).fields
    if upset == "restore":
        assert hand_over(stream, plus_stream(stream.saved(), **options).pool) == 0
    return stream, np.concatenate([before, chances(stream, batches[len(batches) // 2 :])])

"""Whether cost stays in proportion: to the size of a request, to the columns and to the waiting records."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from awoe.core.config.options import Options
from awoe.core.records.batch import LABEL, Batch
from awoe.core.stream.stream import Stream
from awoe.pipeline.partition.partition import Inputs, Partition
from awoe.pipeline.serve.models import Models, Query
from benchmarks.report import table, times

ROUNDS = 3
BATCH = 10_000
REQUEST_RECORDS, MESSAGES, OWN_FIELDS = 300, 500, 250
Run = Callable[[], object]
Case = Callable[[], Run]  # It prepares a run, which is not timed.


def seconds_of(*cases: Case) -> list[float]:
    """Returns each one's least processor time. They take turns, so that a slow spell falls on all alike."""
    least = [np.inf] * len(cases)
    for _ in range(ROUNDS):
        for at, run in enumerate(case() for case in cases):
            began = time.process_time()
            run()
            least[at] = min(least[at], time.process_time() - began)
    return least


def messages(count: int, is_shared: bool, value: object = 1) -> list[bytes]:
    """Each has the field `x`, and many others whose names are the same in all, or are its own."""
    firsts = (0 if is_shared else row * OWN_FIELDS for row in range(count))
    records = ({f"f{first + at:06}": value for at in range(OWN_FIELDS)} for first in firsts)
    return [json.dumps({"x": row % 7} | one).encode() for row, one in enumerate(records)]


def inputs_of(values: list[bytes]) -> Inputs:
    return Inputs(values, [None] * len(values), range(len(values)), [-1] * len(values))


def settled() -> Partition:
    partition = Partition("t", 0, {})
    partition.process(inputs_of([b'{"x":%d,"label":%d}' % (row % 7, row % 2) for row in range(1_000)]))
    return partition


def request(is_shared: bool) -> Run:
    models = Models()
    models.partitions["t", 0], models.counts["t"] = settled(), 1
    return partial(models.answer, Query(), messages(REQUEST_RECORDS, is_shared))


def worker(is_shared: bool) -> Run:
    return partial(settled().process, inputs_of(messages(MESSAGES, is_shared)))


def columns(records: int, are_texts: bool, count: int) -> Run:
    values = np.random.default_rng(0).random((records, count))
    names, labels = [f"x{at}" for at in range(count)], (values[:, 0] + values[:, 1] > 1).tolist()
    batch = Batch(tuple(names), values, labels)
    if are_texts:
        texts = np.array([*"abcde"], object)[(5 * values.T).astype(int)].tolist()
        batch = Batch((), values[:, :0], labels, dict(zip(names, texts, strict=True)))
    return partial(Stream(Options()).process, batch)


def waiting(learner: str, count: int) -> Run:
    """All the records wait before the first of their labels comes."""
    values, stream = np.random.default_rng(0).random((BATCH, 10)), Stream(Options.of({"learner": learner}))
    labelled = Batch(tuple("abcdefghij"), values, (values[:, 0] + values[:, 1] > 1).tolist())
    stream.process(labelled.take(slice(1_000)))
    records = replace(labelled, labels=[None] * BATCH)
    labels = Batch((), values[:, :0], labelled.labels, kinds=np.full(BATCH, LABEL, np.uint8))

    def run() -> None:
        for batch in (records, labels):
            for start in range(0, count, BATCH):
                stream.process(replace(batch, ids=list(range(start, start + BATCH))))
        assert stream.model.engine.labels_seen == 1_000 + count

    return run


def _rows(cases: dict[str, Callable[..., Run]], *sizes: object) -> Iterator[list[str]]:
    for name, case in cases.items():
        first, second = seconds_of(*(partial(case, size) for size in sizes))
        yield [name, f"{first:.3f}", f"{second:.3f}", times(second / first)]


def proportion(scale: float) -> None:
    wide = {f"A request of {REQUEST_RECORDS} records": request, f"{MESSAGES} messages in a partition": worker}
    header = ["Processor seconds", "Shared names", "Each its own", "Ratio"]
    table(f"Records with {OWN_FIELDS} unknown fields", header, _rows(wide, True, False))
    records = int(2_000 * scale)
    kinds: dict[str, Callable[..., Run]] = {
        name: partial(columns, records, name == "Categories") for name in ("Numbers", "Categories")
    }
    header = ["Processor seconds", "200 columns", "2,000 columns", "Ratio"]
    table(f"Learning {records:,} records", header, _rows(kinds, 200, 2_000))
    few = max(round(5 * scale), 1) * BATCH
    kinds = {f"`{name}`": partial(waiting, name) for name in ("hoeffding-tree", "awoe-plus")}
    header = ["Processor seconds", f"{few:,} wait", f"{10 * few:,} wait", "Ratio"]
    table("Records that all wait, and then their labels", header, _rows(kinds, few, 10 * few))

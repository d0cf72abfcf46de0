"""Tells what a partition would publish for some messages now, and changes nothing."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from awoe.core.config.limits import Refusal, quoted
from awoe.core.records.batch import FAULTY, LEARN_ONLY, QUESTION, RECORD, Batch
from awoe.core.records.values import Key, is_missing
from awoe.pipeline.partition.outputs import Encoder
from awoe.pipeline.partition.partition import Inputs, Partition

_NO_RECORD = "the message has no features, so there is nothing to predict"
_MOST_FIELDS_NAMED = 50


def answer(partition: Partition, inputs: Inputs, explain: int = 0) -> Iterator[bytes | Refusal]:
    """Yields a prediction message or a refusal for each input. All the inputs have the same key."""
    for batch in partition.decoder.records(inputs):
        answers = _answer(partition, batch, inputs.keys[0], explain)
        yield from (answers.get(row) or Refusal(_NO_RECORD) for row in range(len(batch)))


def _answer(partition: Partition, batch: Batch, key: Key, explain: int) -> dict[int, bytes | Refusal]:
    try:
        stream = partition.stream.for_questions(key)
    except Refusal as refusal:
        return dict.fromkeys(range(len(batch)), refusal)
    is_record = (batch.all_kinds() == RECORD) | (batch.all_kinds() == LEARN_ONLY)
    # A model that has met no field yet answers any record, as the worker would.
    if fields := stream.pool.by_key[key if stream.pool.is_keyed else None].load().fields:
        is_record &= _has_any(fields, batch)
    causes = {row: batch.faults.get(row, _NO_RECORD) for row in np.flatnonzero(~is_record).tolist()}
    faults = {row: _expecting(fields) if "has no features" in one else one for row, one in causes.items()}
    kinds = np.where(is_record, QUESTION, FAULTY).astype(np.uint8)
    # With its label, a record could be taken for the label of one that waits.
    outcome = stream.process(replace(batch, kinds=kinds, labels=[None] * len(batch), faults=faults), explain)
    answers: dict[int, bytes | Refusal] = {row: Refusal(cause) for row, cause in outcome.refusals}
    for made in outcome.predictions:
        _, values = Encoder(*partition.place, batch).predictions(made)
        answers.update(zip(made.positions.tolist(), values, strict=True))
    return answers


def _has_any(fields: Collection[str], batch: Batch) -> NDArray[np.bool_]:
    """Tells for each row whether it has a value in any of the fields."""
    columns = [at for at, name in enumerate(batch.numeric_names) if name in fields]
    has_any = np.asarray(np.isfinite(batch.numbers[:, columns]).any(axis=1))
    texts = [column for name, column in batch.categories.items() if name in fields]
    for row in np.flatnonzero(~has_any).tolist():
        has_any[row] = not all(is_missing(column[row]) for column in texts)
    return has_any


def _expecting(fields: Collection[str]) -> str:
    if not fields:
        return _NO_RECORD
    names = ", ".join(map(quoted, list(fields)[:_MOST_FIELDS_NAMED]))
    rest = f" and {len(fields) - _MOST_FIELDS_NAMED:,} more" if len(fields) > _MOST_FIELDS_NAMED else ""
    return f"the message has a value for none of the fields that the model expects: {names}{rest}"

"""Tells what a partition would publish for some messages now, and changes nothing."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from math import isfinite

import numpy as np

from awoe.core.config.limits import Refusal, quoted
from awoe.core.features.row import FieldKind
from awoe.core.formats.documents import NO_FEATURES
from awoe.core.model.features import Feature
from awoe.core.records.batch import FAULTY, LEARN_ONLY, QUESTION, RECORD, Batch, filled
from awoe.core.records.values import UNPARSED, Value, is_missing, number_of
from awoe.core.stream.stream import Stream
from awoe.pipeline.partition.outputs import Encoder
from awoe.pipeline.partition.partition import Inputs, Partition

_NO_RECORD = "the message has no features, so there is nothing to predict"
_EMPTY = (_NO_RECORD, NO_FEATURES)
_MOST_FIELDS_NAMED = 50


def answer(partition: Partition, inputs: Inputs, explain: int = 0) -> Iterator[bytes | Refusal]:
    """Yields a prediction message or a refusal for each input. All the inputs have the same key."""
    try:
        stream = partition.stream.for_questions(key := inputs.keys[0])
    except Refusal as refusal:
        yield from [refusal] * len(inputs.values)
        return
    fields = stream.pool.by_key[key if stream.pool.is_keyed else None].load().fields
    for batch in partition.decoder.records(inputs, known=fields):
        answers = _answer(partition, stream, fields, batch, explain)
        yield from (answers.get(row) or Refusal(_NO_RECORD) for row in range(len(batch)))


def _answer(
    partition: Partition, stream: Stream, fields: Mapping[str, Sequence[Feature]], batch: Batch, explain: int
) -> dict[int, bytes | Refusal]:
    causes = {
        row: batch.faults.get(row, _NO_RECORD)
        for row, kind in enumerate(batch.all_kinds().tolist())
        # A model that has met no field yet answers any record, as the worker would.
        if kind not in (RECORD, LEARN_ONLY) or (fields and not _has_any(fields, batch, row))
    }
    faults = {row: _expecting(fields) if one in _EMPTY else one for row, one in causes.items()}
    kinds = filled(len(batch), QUESTION, np.uint8)
    for row in faults:
        kinds[row] = FAULTY
    # With its label, a record could be taken for the label of one that waits.
    questions = batch.but(kinds=kinds, labels=[None] * len(batch), faults=faults)
    outcome = stream.process(questions, explain)
    answers: dict[int, bytes | Refusal] = {row: Refusal(cause) for row, cause in outcome.refusals}
    for made in outcome.predictions:
        _, values = Encoder(*partition.place, batch, partition.version).predictions(made)
        answers.update(zip(made.positions.tolist(), values, strict=True))
    return answers


def _has_any(fields: Mapping[str, Sequence[Feature]], batch: Batch, row: int) -> bool:
    """Tells whether the row has a value in any of the fields."""
    for at, name in enumerate(batch.numeric_names):
        if name in fields and isfinite(batch.numbers.item(row, at)):
            return True
    texts = batch.categories.items()
    return any(name in fields and _is_usable(column[row], fields[name]) for name, column in texts)


def _is_usable(value: Value, features: Sequence[Feature]) -> bool:
    """A text that is no number is missing in a numeric field."""
    if value is None or is_missing(value):
        return False
    return number_of(value) != UNPARSED or any(one.kind is not FieldKind.NUMBER for one in features)


def _expecting(fields: Collection[str]) -> str:
    if not fields:
        return _NO_RECORD
    names = ", ".join(map(quoted, list(fields)[:_MOST_FIELDS_NAMED]))
    rest = f" and {len(fields) - _MOST_FIELDS_NAMED:,} more" if len(fields) > _MOST_FIELDS_NAMED else ""
    return f"the message has a value for none of the fields that the model expects: {names}{rest}"

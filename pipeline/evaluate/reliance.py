"""This module measures how much each learner relies on each field.

Near the end of the run, a learner is asked about records that it has yet to see, and again with one field's
values taken from other records. Records that it had learnt would favour the fields that it can memorise.
Questions teach it nothing.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from awoe.core.compiled.state import Floats
from awoe.core.records.batch import LABEL, QUESTION, Batch, Rows, joined, objects, rows_of
from awoe.core.stream.stream import Stream
from awoe.core.tasks.regression import NumberPredictions
from awoe.pipeline.evaluate.evaluation import Evaluation
from awoe.pipeline.evaluate.sample import MOST_CELLS, RecordSample, fields_of, only

UNSEEN_SHARE, MOST_UNSEEN = 0.2, 4_000  # The records to ask about are chosen among so many of the last.
MOST_ASKED, LEAST_ASKED = 400, 20
_MOST_WORK = 20_000_000  # This bounds records times fields squared, as each field costs a prediction.


class Reliance:
    def __init__(self, evaluations: Sequence[Evaluation], sample: RecordSample) -> None:
        self._evaluations, self._sample = evaluations, sample
        # Each learner has each field's share of the squared changes in its outputs.
        self.shares: list[dict[str, float]] = [{} for _ in evaluations]

    def passing(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yields the same rows, and measures just before the last records."""
        held, counts, records = deque[Batch](), deque[int](), 0
        for batch in filter(len, batches):
            held.append(batch)
            counts.append(len(_records_in([batch])))
            records += counts[-1]
            while sum(counts) - counts[0] >= MOST_UNSEEN:
                counts.popleft()
                yield held.popleft()
        unseen, end = min(int(UNSEEN_SHARE * records), MOST_UNSEEN), sum(map(len, held))
        start = int(_records_in(held)[-unseen]) if unseen else end
        yield from rows_of(held, 0, start)
        if last := rows_of(held, start, end):
            self.shares = [self._measure(one.stream, last, records) for one in self._evaluations]
        yield from last

    def _measure(self, stream: Stream, last: Sequence[Batch], records: int) -> dict[str, float]:
        fields = fields_of(stream)
        unseen = joined([only(fields, batch.take(_records_in([batch]))) for batch in last])
        if stream.pool.is_keyed:  # A question about a new key would make a model for it.
            unseen = unseen.take(np.flatnonzero([key in stream.pool.by_key for key in unseen.keys or ()]))
        if not (fields and len(unseen)):
            return {}
        most = min(_MOST_WORK // len(fields) ** 2, max(records // len(fields), 100), MOST_ASKED)
        asked = _chosen(stream, unseen, max(most, LEAST_ASKED))
        donors = self._sample.records(fields)
        donors = donors.take(np.random.default_rng(0).integers(len(donors), size=len(asked)))
        both = joined([unseen.take(asked), donors])
        names, changes = [*both.numeric_names, *both.categories], list[float]()
        step = max(MOST_CELLS // max(len(asked) * len(names), 1), 1)
        for start in range(0, len(names), step):
            changes += _changes(stream, both, names[start : start + step]).tolist()
        whole = sum(changes)
        return {name: change / whole for name, change in zip(names, changes, strict=True) if whole}


def _records_in(batches: Iterable[Batch]) -> Rows:
    return np.flatnonzero(np.concatenate([batch.all_kinds() for batch in batches]) != LABEL)


def _chosen(stream: Stream, unseen: Batch, count: int) -> Rows:
    """A quarter are those with the least usual outputs, or a rare class might have no part in the measure."""
    outputs = _outputs(stream, unseen)
    rows = np.argsort(-((outputs - outputs.mean(axis=0)) ** 2).sum(axis=1), kind="stable")
    unusual = 0 if stream.options.settings.regresses else count // 4
    np.random.default_rng(0).shuffle(rows[unusual:])
    return rows[:count]


def _changes(stream: Stream, both: Batch, names: Sequence[str]) -> Floats:
    """The first half of `both` is asked about as it is, and then with each field from the second half."""
    count = len(both) // 2
    rows = np.tile(np.arange(count), 1 + len(names))
    questions, variants = both.take(rows), np.arange(len(rows)) // count
    for variant, name in enumerate(names, 1):
        sources = rows + count * (variants == variant)
        if name in both.categories:
            questions.categories[name] = objects(both.categories[name])[sources].tolist()
        else:
            column = both.numeric_names.index(name)
            questions.numbers[:, column] = both.numbers[sources, column]
    outputs = _outputs(stream, questions).reshape(1 + len(names), -1)
    changes: Floats = ((outputs[1:] - outputs[0]) ** 2).sum(axis=1)
    return changes


def _outputs(stream: Stream, records: Batch) -> Floats:
    """Returns a row of probabilities or an estimate for each, with 0 for a null prediction."""
    outputs = np.zeros((len(records), 1))
    for made in stream.process(replace(records, kinds=np.full(len(records), QUESTION, np.uint8))).predictions:
        own = made.numbers[:, :1] if isinstance(made, NumberPredictions) else made.probabilities
        outputs = np.zeros((len(records), own.shape[1]))
        outputs[made.positions] = np.where(made.codes[:, None] < 0, 0, own)
    return outputs

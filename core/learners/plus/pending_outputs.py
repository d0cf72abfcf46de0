"""Caches the outputs that the stack weighed with a sample of the records that wait for their labels.

The stack must learn from what the experts said when the prediction was made. By the time that a late label
comes they have seen the labels just before it, and would teach the stack to trust the previous label. A
sample is enough for its few weights. It is drawn as records arrive, so no label or delay can bias it.
"""

from typing import Any, Self

import numpy as np

from awoe.core.checks import Count
from awoe.core.compiled.jit import kernel
from awoe.core.compiled.maths import scramble
from awoe.core.compiled.state import Sizes, integer, link
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation
from awoe.core.learners.plus.expert import Expert
from awoe.core.learners.plus.stack import Stack

FULL_BACKLOG = 512  # While no more records than this wait, all are in the sample.
LEAST_CLASSES_CACHED = 0.25  # The outputs for this many classes wait with a record, on average.


class PendingOutputs(Expert):
    """It is the last stage to cache anything, so a record outside the sample takes no room."""

    stack: Stack = link(Stack)
    records: Count = integer("predictions")
    unanswered: Count = integer("unanswered")  # This many of the records have not been learnt.

    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        self.stack = learner.by_name["stack"]

    def lengths(self, schema: Sizes) -> Sizes:
        return {"cached_features": 2 + schema["classes"] * self.stack.place}

    def take_over(self, old: Self, translation: Translation, spare_bytes: int) -> None:
        self.unanswered = old.unanswered

    def check_cached(self, reader: CachedReader) -> None:
        reader.next_count_up_to(self.row.classes)

    def translate_cached(self, old: Self, reader: CachedReader, translation: Translation) -> CachedFeatures:
        """What was said after this model was saved came from other experts, and cannot weigh these."""
        classes, numbers, each = reader.next_count(), reader.next_count(), self.stack.place
        outputs = reader.next_several(classes * each, classes.max() * each)
        codes = translation.classes[: classes.max()]
        sources = np.argsort(codes)[np.count_nonzero(codes < 0) :]
        sources = sources[codes[sources] == np.arange(len(sources))]
        is_own = np.logical_and.accumulate(sources < classes[:, None], axis=1)
        is_own &= (numbers < self.records)[:, None]
        cells = outputs[:, (each * sources[:, None] + np.arange(each)).ravel()]
        head = np.column_stack([is_own.sum(axis=1), numbers + self.records - old.records])
        is_used = np.hstack(
            [is_own.any(axis=1, keepdims=True).repeat(2, axis=1), is_own.repeat(each, axis=1)]
        )
        return CachedFeatures(np.hstack([head, cells]), is_used)

    @kernel
    def read(self) -> None:
        row = self.row
        if row.is_late:
            self.stack.classes, _ = row.next_count(), row.next_count()
            for label in range(self.stack.classes):
                for at in range(self.stack.place):
                    self.expert_outputs.output_values[label, at] = row.next_cached()

    @kernel
    def arrive(self) -> None:
        row = self.row
        if not row.will_wait:
            return
        self.records += 1
        self.unanswered += 1
        share = max(FULL_BACKLOG / self.unanswered, LEAST_CLASSES_CACHED / max(row.classes, 1))
        if row.is_predicted and scramble(-self.records) < share * 2.0**53:
            row.cache_feature(row.classes)
            row.cache_feature(self.records - 1)
            for label in range(row.classes):
                for at in range(self.stack.place):
                    row.cache_feature(self.expert_outputs.output_values[label, at])

    @kernel
    def learn(self) -> None:
        self.unanswered = max(self.unanswered - self.row.is_late, 0)

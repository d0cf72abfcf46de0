"""A partition keeps its latest labels with what it had published for them, for `awoe compare`.

Only the worker knows which label met which record, perhaps weeks later, or what a timeout decided. The log
is a ring, and a snapshot writes only the segments that have changed. It decides no output.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from awoe.core.model.cache import CachedModel
from awoe.core.records.tokens import NO_TOKEN
from awoe.core.stream.outcome import Outcome, Retired
from awoe.core.tasks.classification import ScoredClasses, label_tokens
from awoe.core.tasks.regression import ScoredNumbers

MOST_LABELS, _SEGMENT_LABELS = 100_000, 5_000
# A class is known by its token. Where the prediction was null, the loss or the estimate is NaN.
CLASS_ROW = np.dtype([("offset", "<i8"), ("label", "<i8"), ("published", "<i8"), ("loss", "<f4")])
NUMBER_ROW = np.dtype([("offset", "<i8"), *((name, "<f8") for name in ("label", "estimate", "low", "high"))])


class ScoreLog:
    def __init__(self, count: int = 0, segments: Mapping[int, NDArray[Any]] = {}) -> None:
        self.count = self._exported = count  # So many labels were ever added.
        self._ring: NDArray[Any] = np.zeros(MOST_LABELS, segments[0].dtype if segments else CLASS_ROW)
        for number, rows in segments.items():
            self._ring[number * _SEGMENT_LABELS :][: len(rows)] = rows

    def rows(self) -> NDArray[Any]:
        """Returns them in the order of scoring."""
        return self._ring.take(np.arange(max(self.count - MOST_LABELS, 0), self.count), mode="wrap")

    def add(self, outcome: Outcome, models: Mapping[int, CachedModel], regresses: bool) -> None:
        """Takes one batch's outcome. If the task has changed in it, the classes' scores count no more."""
        if (kind := NUMBER_ROW if regresses else CLASS_ROW) != self._ring.dtype:
            self._ring, self.count, self._exported = np.zeros(MOST_LABELS, kind), 0, 0
        if not outcome.scored or isinstance(scored := outcome.scored[-1], ScoredNumbers) != regresses:
            return
        if isinstance(scored, ScoredNumbers):
            columns: list[NDArray[Any]] = [scored.labels, scored.estimates, scored.lows, scored.highs]
        else:
            columns = [*_tokens_of(scored, models, outcome.retired), scored.losses]
        places = np.arange(self.count, self.count + len(scored.offsets))[-MOST_LABELS:] % MOST_LABELS
        for name, column in zip(kind.names or (), [scored.offsets, *columns], strict=True):
            self._ring[name][places] = column[-MOST_LABELS:]
        self.count += len(scored.offsets)

    def export(self, everything: bool) -> Iterator[tuple[int, NDArray[Any] | None]]:
        """Yields each segment's number, with its rows unless they are as they were last time."""
        since, self._exported = 0 if everything else self._exported, self.count
        added = np.arange(since, self.count)[-MOST_LABELS:] % MOST_LABELS
        changed, used = set(np.unique(added // _SEGMENT_LABELS).tolist()), self._ring[: self.count]
        for number, start in enumerate(range(0, len(used), _SEGMENT_LABELS)):
            yield number, used[start : start + _SEGMENT_LABELS] if number in changed else None


def class_token(text: str) -> int:
    """All the spellings of a class have the same one."""
    return label_tokens(text)[1]


def _tokens_of(
    scored: ScoredClasses, models: Mapping[int, CachedModel], retired: Sequence[Retired]
) -> list[NDArray[np.int64]]:
    """Each model numbers its classes in its own way."""
    addresses, gone = scored.models.copy(), {}
    for stand_in, one in enumerate(retired, -len(retired)):
        earlier, gone[stand_in] = addresses[: one.scored], one.classes
        earlier[earlier == one.address] = stand_in
    distinct, owners = np.unique(addresses, return_inverse=True)
    tables = [
        [NO_TOKEN, *map(class_token, gone[address] if address < 0 else models[address].classes_ever)]
        for address in distinct.tolist()
    ]
    tokens, firsts = np.array(list(chain(*tables)), np.int64), np.cumsum([1, *map(len, tables)])[owners]
    return [tokens[firsts + codes] for codes in (scored.labels, scored.published)]

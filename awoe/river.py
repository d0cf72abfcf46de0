"""A River estimator. Only this module needs River."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any

from river import base

from awoe.classifier import AWOE
from awoe.parameters import Parameters

__all__ = ["AWOEClassifier"]

_MOST_QUESTIONS = 100_000
_LATE_LABELS = 10  # Labels count as late while the late ones have lately been so many more than the others.


class _LateLabels:
    """Pairs a late label with the prediction that was made for the same features, since River has no ids.

    Otherwise awoe-plus is judged by fresh predictions, and trusts labels that it cannot have in time.
    Until labels are seen to come late, a prediction leaves no trace in the model.
    """

    def __init__(self, model: AWOE) -> None:
        self._model, self._labels, self._lateness = model, 0, 0
        # Each record has the count of labels when it was predicted, and whether it waits in the model.
        self._asked = OrderedDict[str, tuple[int, bool]]()

    def note_question(self, x: dict[Any, Any]) -> None:
        key, waits = _key_of(x), self._lateness >= _LATE_LABELS and not self._model._may_time_out
        if self._asked.get(key) != (self._labels, waits):  # One record may be asked about in two ways.
            if waits:
                self._model.observe_one(x, key)
            self._asked[key] = self._labels, waits
        if len(self._asked) > _MOST_QUESTIONS:
            self._asked.popitem(last=False)

    def learn(self, x: dict[Any, Any], y: Any) -> None:
        asked_at, waits = self._asked.pop(key := _key_of(x), (self._labels, False))
        if not (waits and self._model.label_one(key, y)):
            self._model.learn_one(x, y)
        step = 1 if asked_at < self._labels else -1
        self._labels, self._lateness = self._labels + 1, min(max(self._lateness + step, 0), 2 * _LATE_LABELS)


def _key_of(x: dict[Any, Any]) -> str:
    return blake2b(ascii(x).encode(), digest_size=8).hexdigest()


@dataclass(kw_only=True, repr=False, eq=False)
class AWOEClassifier(Parameters, base.MiniBatchClassifier):
    """An online classifier that adapts to drift. `model` is the `awoe.AWOE` inside."""

    def __post_init__(self) -> None:
        self.model = self._new_model()

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _raw_memory_usage(self) -> int:
        """River's own count would follow the kernels into all of Numba."""
        return self.model._stream.model.size

    @cached_property
    def _late_labels(self) -> _LateLabels:
        return _LateLabels(self.model)

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self._late_labels.learn(x, y)

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        label = self.model.predict_one(x)
        self._late_labels.note_question(x)
        return label

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        probabilities = self.model.predict_proba_one(x)
        self._late_labels.note_question(x)
        return probabilities

    def learn_many(self, X: Any, y: Any) -> None:
        self.model.learn_many(X, y)

    def predict_many(self, X: Any) -> Any:
        return self.model.predict_many(X)

    def predict_proba_many(self, X: Any) -> Any:
        return self.model.predict_proba_many(X)

"""Defines the River estimators. Only this module needs River.

River has no ids, so a late label is paired with the prediction that was made for the same features.
Otherwise awoe-plus would be judged by fresh predictions, and would trust labels that it cannot have in time.
Until labels are seen to come late, a prediction leaves no trace in the model.
"""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, TypeVar

from river import base

from awoe.frames import series_like
from awoe.model import AWOE
from awoe.parameters import ClassifierParameters, RegressorParameters

__all__ = ["AWOEClassifier", "AWOERegressor"]

T = TypeVar("T")
_MOST_QUESTIONS = 100_000
_LATE_LABELS = 10  # Labels count as late while the late ones have lately been so many more than the others.


def _key_of(x: dict[Any, Any]) -> str:
    return blake2b(ascii(x).encode(), digest_size=8).hexdigest()


class _Estimator:
    model: AWOE
    _labels = _lateness = 0

    @property
    def _raw_memory_usage(self) -> int:
        """River's own count would follow the kernels into all of Numba."""
        return self.model._stream.model.size

    @cached_property
    def _asked(self) -> OrderedDict[str, tuple[int, bool]]:
        """Each record that was predicted has the count of labels then, and whether it waits in the model."""
        return OrderedDict()

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        asked_at, waits = self._asked.pop(key := _key_of(x), (self._labels, False))
        if not (waits and self.model.label_one(key, y)):
            self.model.learn_one(x, y)
        step = 1 if asked_at < self._labels else -1
        self._labels, self._lateness = self._labels + 1, min(max(self._lateness + step, 0), 2 * _LATE_LABELS)

    def _answered(self, x: dict[Any, Any], answer: T) -> T:
        key, waits = _key_of(x), self._lateness >= _LATE_LABELS and not self.model._may_time_out
        if self._asked.get(key) != (self._labels, waits):  # One record may be asked about in two ways.
            if waits:
                self.model.observe_one(x, key)
            self._asked[key] = self._labels, waits
        if len(self._asked) > _MOST_QUESTIONS:
            self._asked.popitem(last=False)
        return answer

    def learn_many(self, X: Any, y: Any) -> None:
        self.model.learn_many(X, y)

    def predict_many(self, X: Any) -> Any:
        return self.model.predict_many(X)


@dataclass(kw_only=True, repr=False, eq=False)
class AWOEClassifier(ClassifierParameters, _Estimator, base.MiniBatchClassifier):
    """An online classifier that adapts to drift. `model` is the `awoe.AWOE` inside."""

    def __post_init__(self) -> None:
        self.model = self._new_model()

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self._answered(x, self.model.predict_one(x))

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        return self._answered(x, self.model.predict_proba_one(x))

    def predict_proba_many(self, X: Any) -> Any:
        return self.model.predict_proba_many(X)


@dataclass(kw_only=True, repr=False, eq=False)
class AWOERegressor(RegressorParameters, _Estimator, base.MiniBatchRegressor):
    """An online regressor that adapts to drift. Like River's own, it predicts 0 before its first label."""

    def __post_init__(self) -> None:
        self.model = self._new_model()

    def predict_one(self, x: dict[Any, Any]) -> float:
        return self._answered(x, self.model.predict_one(x) or 0.0)

    def predict_interval_one(self, x: dict[Any, Any]) -> tuple[float, float] | None:
        return self._answered(x, self.model.predict_interval_one(x))

    def predict_many(self, X: Any) -> Any:
        return (
            self.model.predict_many(X)
            if self.model._model.engine.labels_seen
            else series_like(X, [0.0] * len(X), True)
        )

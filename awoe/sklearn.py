"""Defines the scikit-learn estimators. Only this module needs scikit-learn."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import assert_all_finite, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from awoe.core.formats.objects import plain_label
from awoe.core.formats.tables import MemoryTable, library_of
from awoe.core.records.values import NO_LABEL, plain_class, text_of
from awoe.parameters import ClassifierParameters, RegressorParameters

__all__ = ["AWOEClassifier", "AWOERegressor"]

_SORTED_RUNS = 3  # A table counts as sorted by class if it has at most so many runs of each.


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _checked(self, X: Any, reset: bool) -> Any:
        if not library_of(X):
            return validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        is_known = not reset and MemoryTable(X).columns.keys() == set(getattr(self, "feature_names_in_", ()))
        return X if is_known else validate_data(self, X, reset=reset, skip_check_array=True)

    def _checked_pair(self, X: Any, y: Any, is_first: bool) -> tuple[Any, NDArray[Any]]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        X, y = self._checked(X, reset=is_first), column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        assert_all_finite(y, input_name="y")
        return X, y


class AWOEClassifier(ClassifierParameters, ClassifierMixin, _Estimator):  # type: ignore[misc]
    """An online classifier that adapts to drift. It learns rows in their order, and the latest count most.

    A data frame is read by column name, with its types; an array holds numbers. Once fitted, `model_` is the
    `awoe.AWOE` inside, with its other methods.
    """

    _aliases: Mapping[Any, str] = MappingProxyType({})  # The model knows these classes by other names.

    def fit(self, X: Any, y: Any) -> Self:
        """Starts anew. Rows that are sorted by class are shuffled, unless they have a `time_field`."""
        if self.__sklearn_is_fitted__():
            del self.model_
        return self._learn(X, y, None, may_shuffle=self.time_field is None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """A class may first appear in any call, so `classes` is optional."""
        return self._learn(X, y, classes, may_shuffle=False)

    def predict(self, X: Any) -> NDArray[Any]:
        X, places = self._asked(X)
        return self.classes_[[places[label] for label in np.asarray(self.model_.predict_many(X)).tolist()]]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        X, places = self._asked(X)
        found = np.asarray(self.model_.predict_proba_many(X))
        probabilities = np.zeros((len(found), len(places)))
        for label, column in zip(self.model_.classes, found.T, strict=True):
            if label in places:  # A declared class may have had no label.
                probabilities[:, places[label]] = column
        return probabilities

    def _learn(self, X: Any, y: Any, classes: Any, may_shuffle: bool) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        X, y = self._checked_pair(X, y, is_first)
        check_classification_targets(y)
        known: list[Any] = [] if is_first else [self.classes_]
        labels = unique_labels(y, *known, *([] if classes is None else [classes]))
        # In that order, each class would look like a drift that makes the one before obsolete.
        if may_shuffle and np.count_nonzero(y[1:] != y[:-1]) < _SORTED_RUNS * len(labels):
            X, y = _shuffled(X, y)
        model = self._new_model() if is_first else self.model_
        aliases = {} if is_first else dict(self._aliases)
        aliases |= _aliases_among(labels.tolist(), known[0].tolist() if known else [])
        model.learn_many(X, [aliases.get(one, one) for one in y.tolist()] if aliases else y)
        self.model_: Any = model
        self.classes_: NDArray[Any] = labels
        self._aliases = aliases
        return self

    def _asked(self, X: Any) -> tuple[Any, dict[Any, int]]:
        check_is_fitted(self)
        places = {plain_label(self._aliases.get(one, one)): at for at, one in enumerate(self.classes_)}
        return self._checked(X, reset=False), places


class AWOERegressor(RegressorParameters, RegressorMixin, _Estimator):  # type: ignore[misc]
    """An online regressor that adapts to drift. It reads and learns rows as `AWOEClassifier` does."""

    def fit(self, X: Any, y: Any) -> Self:
        """Starts anew. Rows that are sorted by their labels are shuffled, unless they have a `time_field`."""
        if self.__sklearn_is_fitted__():
            del self.model_
        return self._learn(X, y, may_shuffle=self.time_field is None)

    def partial_fit(self, X: Any, y: Any) -> Self:
        return self._learn(X, y, may_shuffle=False)

    def predict(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return np.asarray(self.model_.predict_many(self._checked(X, reset=False)), np.float64)

    def predict_interval(self, X: Any) -> NDArray[np.float64]:
        """Returns a row with the two ends for each record."""
        check_is_fitted(self)
        return np.asarray(self.model_.predict_interval_many(self._checked(X, reset=False)), np.float64)

    def _learn(self, X: Any, y: Any, may_shuffle: bool) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        X, y = self._checked_pair(X, y, is_first)
        assert_all_finite(y := y.astype(np.float64), input_name="y")
        if may_shuffle and ((np.diff(y) >= 0).all() or (np.diff(y) <= 0).all()):
            X, y = _shuffled(X, y)
        model = self._new_model() if is_first else self.model_
        model.learn_many(X, y)
        self.model_: Any = model
        return self


def _aliases_among(labels: list[Any], known: list[Any]) -> dict[Any, str]:
    """Names each new class that the model would take for no label (""), or for another ("1.0" for "1")."""
    taken, aliases = {*NO_LABEL, *(plain_class(text_of(one)) for one in known)}, {}
    for label in sorted(set(labels).difference(known)):
        if (spelling := plain_class(text_of(label))) in taken:
            aliases[label] = f"<class {label!r}>"
        taken.add(spelling)
    return aliases


def _shuffled(X: Any, y: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
    order = np.random.default_rng(0).permutation(len(y))
    return X.take(order) if library_of(X) in ("pandas", "pyarrow") else X[order], y[order]

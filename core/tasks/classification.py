"""In classification a label is a text, a whole number or a boolean, and each distinct one is a class."""

import pkgutil
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.state import Floats, Ints, Longs
from awoe.core.config.settings import LEARNERS, Settings
from awoe.core.learners.base import Learner
from awoe.core.records.batch import distinct_of, objects
from awoe.core.records.tokens import NO_TOKEN, token_of
from awoe.core.records.values import Label, Value, plain_class, text_of
from awoe.core.tasks.class_evaluator import ClassEvaluator
from awoe.core.tasks.task import FIRST_OUTPUTS, UNFIT, Classes, PredictionTask, Published

_REMEMBERED_LETTERS = 64


class ClassPredictions(Published):
    @property
    def probabilities(self) -> Floats:
        """It has a column for each class's code."""
        return self.outputs

    def labels(self) -> list[Label | None]:
        choices = [label for classes in self.classes for label in (None, *classes.labels)]
        starts = np.cumsum([1, *(len(classes.labels) + 1 for classes in self.classes)])
        return list(objects(choices)[starts[self.owners] + self.codes].tolist())


class ScoredClasses(NamedTuple):
    """These are labels and their published predictions, in the order of scoring."""

    labels: Ints  # They index `Model.classes_ever`.
    published: Ints  # So do these. A null prediction has -1 here, and NaN in the next two.
    probabilities: Floats  # It has a column for each of the first three classes.
    losses: Floats
    models: Longs  # These are their addresses.
    offsets: Longs  # These are the records'.


class Classification:
    def learner(self, settings: Settings) -> Learner:
        learner: Learner = pkgutil.resolve_name(LEARNERS[settings.learner])(settings)
        return learner

    def evaluator(self, settings: Settings) -> ClassEvaluator:
        return ClassEvaluator(settings)

    def encode(self, label: Label | None) -> tuple[int, int]:
        return label_tokens(label)

    def encode_all(self, labels: Sequence[Label | None]) -> tuple[Longs, Longs]:
        distinct, places = distinct_of(labels)
        pairs = np.array(list(map(label_tokens, distinct)), np.int64).reshape(-1, 2)
        tokens, plain = pairs.T.take(places, axis=1)
        return tokens, plain

    def why_unfit(self, label: Label) -> str:
        return "the label has a fraction, and the model predicts classes: --task regress predicts numbers"

    def bands(self, classes: Classes) -> tuple[str, ...]:
        return classes.texts

    def predictions(self, published: Published) -> ClassPredictions:
        return ClassPredictions(*published)

    def scored(self, scores: NDArray[Any]) -> ScoredClasses:
        labels, published = (scores[name].astype(np.int32) for name in ("target", "published"))
        probabilities = scores.view(np.float64).reshape(len(scores), -1)[:, FIRST_OUTPUTS]
        losses, models, offsets = (scores[name] for name in ("loss", "model", "offset"))
        return ScoredClasses(labels, published, probabilities, losses, models, offsets)

    def carry_targets(self, targets: Floats, old: PredictionTask, classes: Classes, codes: Longs) -> Floats:
        if old is not self:
            return np.full(len(targets), np.nan)
        return np.where(codes < 0, np.nan, codes)[np.nan_to_num(targets, nan=-1).astype(np.int64)]

    def carry_outputs(self, published: Ints, outputs: Floats, codes: Longs) -> tuple[Ints, Floats]:
        """A class that the other model did not have was given no probability."""
        carried = np.zeros((len(outputs), codes[: outputs.shape[1]].max(initial=-1) + 1))
        for code, probabilities in zip(codes.tolist(), np.nan_to_num(outputs).T, strict=False):
            if code >= 0:
                carried[:, code] += probabilities
        carried[(codes[published] < 0) | np.isnan(outputs).all(axis=1)] = np.nan
        return codes[published].astype(np.int32), carried


CLASSIFICATION = Classification()


def label_tokens(label: Value) -> tuple[int, int]:
    """Returns the tokens of a label as it is spelt and in its plain spelling. An empty text is no label."""
    if label is None or label == "":
        return NO_TOKEN, NO_TOKEN
    if type(label) is float and not label.is_integer():
        return UNFIT, UNFIT
    text = text_of(label)
    return (_known_tokens if len(text) <= _REMEMBERED_LETTERS else _tokens)(text)


def _tokens(text: str) -> tuple[int, int]:
    return token_of(text), token_of(plain_class(text))


_known_tokens = lru_cache(maxsize=1 << 12)(_tokens)

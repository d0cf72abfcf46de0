"""In regression a label is a number, which may be quoted."""

from collections.abc import Sequence
from math import nan
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.state import Floats, Ints, Longs
from awoe.core.config.limits import LARGEST_LABEL
from awoe.core.config.settings import Settings
from awoe.core.learners.regression.intervals import ESTIMATE, HIGH, LOW
from awoe.core.learners.regression.regressor import Regressor
from awoe.core.records.tokens import NO_TOKEN
from awoe.core.records.values import UNPARSED, Label, number_of
from awoe.core.tasks.number_evaluator import NumberEvaluator
from awoe.core.tasks.task import UNFIT, Classes, PredictionTask, Published

BANDS = ("low", "middle", "high")
_NUMBER = 1  # This is the first token of every label. The second has the bits of its float.
_FLOAT, _LONG = Struct("d"), Struct("q")


class NumberPredictions(Published):
    @property
    def numbers(self) -> Floats:
        """Each row has an estimate and the ends of its interval, with NaN for what is null."""
        numbers = np.full((len(self.codes), HIGH + 1), nan)
        numbers[self.codes >= 0] = self.outputs[self.codes >= 0, : HIGH + 1]
        return numbers

    def labels(self) -> list[Label | None]:
        return [one if one == one else None for one in self.numbers[:, ESTIMATE].tolist()]

    def intervals(self) -> list[list[float] | None]:
        return [ends if ends[0] == ends[0] else None for ends in self.numbers[:, LOW:].tolist()]


class ScoredNumbers(NamedTuple):
    """These are labels and their published predictions, in the order of scoring. What was null is NaN."""

    labels: Floats
    estimates: Floats
    lows: Floats
    highs: Floats
    offsets: Longs  # These are the records'.


class Regression:
    def learner(self, settings: Settings) -> Regressor:
        return Regressor(settings)

    def evaluator(self, settings: Settings) -> NumberEvaluator:
        return NumberEvaluator(settings)

    def encode(self, label: Label | None) -> tuple[int, int]:
        if (number := _number_in(label)) != number:
            return NO_TOKEN, NO_TOKEN
        if abs(number) > LARGEST_LABEL:
            return UNFIT, UNFIT
        return _NUMBER, _LONG.unpack(_FLOAT.pack(number))[0]

    def encode_all(self, labels: Sequence[Label | None]) -> tuple[Longs, Longs]:
        numbers = np.array(
            [one if one is None or type(one) is float else _number_in(one) for one in labels], np.float64
        )
        tokens = np.where(np.isnan(numbers), NO_TOKEN, np.where(abs(numbers) > LARGEST_LABEL, UNFIT, _NUMBER))
        return tokens, np.where(tokens == _NUMBER, numbers.view(np.int64), tokens)

    def why_unfit(self, label: Label) -> str:
        if number_of(label) == UNPARSED:
            return "the label is not a number, and the model predicts numbers"
        return f"the label is beyond ±{LARGEST_LABEL:g}"

    def bands(self, classes: Classes) -> tuple[str, ...]:
        return BANDS

    def predictions(self, published: Published) -> NumberPredictions:
        return NumberPredictions(*published)

    def scored(self, scores: NDArray[Any]) -> ScoredNumbers:
        return ScoredNumbers(*(scores[name] for name in ("target", "first", "second", "third", "offset")))

    def carry_targets(self, targets: Floats, old: PredictionTask, classes: Classes, codes: Longs) -> Floats:
        if old is self:
            return targets
        numbers = np.array([*map(number_of, classes.texts), nan])
        numbers[abs(numbers) > LARGEST_LABEL] = nan
        return numbers.take(np.nan_to_num(targets, nan=-1).astype(np.int64))

    def carry_outputs(self, published: Ints, outputs: Floats, codes: Longs) -> tuple[Ints, Floats]:
        return published, outputs


REGRESSION = Regression()


def _number_in(label: Label | None) -> float:
    """It is NaN for no label, and infinite for one that is no number."""
    return nan if label is None or label == "" else number_of(label)

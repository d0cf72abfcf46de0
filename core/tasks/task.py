"""`PredictionTask` is what every task must define. The other types are what its methods take."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypedDict

import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.state import Floats, Ints, Longs
from awoe.core.config.settings import Settings
from awoe.core.learners.base import Learner
from awoe.core.records.values import Label, Value, plain_class
from awoe.core.tasks.evaluator import Evaluator

UNFIT = -1  # This is the token of a label that the task cannot take.
# The loop notes this for each label that it scores.
SCORE = np.dtype(
    [
        ("target", np.float64),  # A class has its place in `Model.classes_ever`, here and in `published`.
        ("published", np.float64),  # This output was the prediction, unless it is -1.
        *((name, np.float64) for name in ("first", "second", "third")),  # These are the first outputs.
        ("loss", np.float64),
        ("model", np.int64),
        ("offset", np.int64),
    ]
)
FIRST_OUTPUTS = slice(2, 5)  # They are these words of a score.


class Classes(NamedTuple):
    """These are a model's name and its classes at one moment, by code. A regressor has no classes."""

    model: str
    labels: tuple[Label, ...]
    texts: tuple[str, ...]

    def code_of(self, text: str) -> int:
        """Returns the code of the class with this text, or else with another spelling of it, or else -1."""
        if text in self.texts:
            return self.texts.index(text)
        plain = plain_class(text)
        return next((code for code, own in enumerate(self.texts) if plain_class(own) == plain), -1)


class Reason(TypedDict):
    feature: str
    value: Value
    effect: float  # It is in log odds for the predicted class, or in the unit of a number.


class Published(NamedTuple):
    """This is what the loop published for a batch, in the order of the records."""

    positions: Longs
    classes: Sequence[Classes]  # The models that predicted had these at the time.
    owners: Ints  # Each indexes `classes`.
    codes: Ints  # This output is the prediction. It is -1 until the model has seen a label.
    outputs: Floats  # It has a row for each prediction.
    labels_seen: Longs
    explanations: Mapping[int, list[Reason]]  # Those that were explained are here, by position.


class PredictionTask(Protocol):
    def learner(self, settings: Settings) -> Learner: ...

    def evaluator(self, settings: Settings) -> Evaluator: ...

    def encode(self, label: Label | None) -> tuple[int, int]:
        """Returns the two tokens by which kernels know a label. The first is 0 for none, or may be UNFIT."""

    def encode_all(self, labels: Sequence[Label | None]) -> tuple[Longs, Longs]: ...

    def why_unfit(self, label: Label) -> str: ...

    def bands(self, classes: Classes) -> tuple[str, ...]:
        """Names the groups in which the monitors count predictions."""

    def predictions(self, published: Published) -> Any:
        """Wraps the loop's outputs in this task's type of prediction."""

    def scored(self, scores: NDArray[Any]) -> Any:
        """Reads rows of SCORE."""

    def carry_targets(self, targets: Floats, old: "PredictionTask", classes: Classes, codes: Longs) -> Floats:
        """Translates the targets of another model, which has these classes. NaN is no target."""

    def carry_outputs(self, published: Ints, outputs: Floats, codes: Longs) -> tuple[Ints, Floats]:
        """Translates what another model of this task published. Each row of outputs is padded with NaN."""

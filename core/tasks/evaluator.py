"""An evaluator is the compiled half of a task, which a model's step calls."""

from typing import Any

from awoe.core.checks import Count
from awoe.core.compiled.kept import Mask
from awoe.core.compiled.state import State, integer, part
from awoe.core.config.settings import Settings
from awoe.core.detectors.detector import Detector
from awoe.core.features.row import Row


class Evaluator(State):
    """A subclass defines the first three methods as kernels."""

    labels_seen: Count = integer("labels_seen")
    detector: Detector = part(Detector, "detector")

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.detector = Detector(settings)

    def publish(self, row: Row) -> None:
        """Turns what the learner has just predicted into the row's outputs, prediction and band."""
        raise NotImplementedError

    def score(self, learner: Any) -> bool:
        """Scores the published outputs against the target. Returns whether the detector fired."""
        raise NotImplementedError

    def teach(self, learner: Any, has_drifted: bool) -> None:
        raise NotImplementedError

    def commonest_among(self, is_kept: Mask) -> int:
        """Returns the new code of the commonest class that is kept."""
        return 0

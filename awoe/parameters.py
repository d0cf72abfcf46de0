"""The estimators share these parameters. Both libraries find them in the signature of `__init__`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from awoe.core.config.options import COVERAGE
from awoe.core.config.settings import Settings
from awoe.model import AWOE


@dataclass(kw_only=True, repr=False, eq=False)
class Parameters:
    _task: ClassVar[str]
    detector: str = Settings.detector
    drift_confidence: float = Settings.drift_confidence
    time_field: str | None = None
    entity_field: str | Sequence[str] | None = None
    feature_field: str | Sequence[str] | None = None
    ignore_field: str | Sequence[str] | None = None
    category_field: str | Sequence[str] | None = None
    numeric_field: str | Sequence[str] | None = None
    text_field: str | Sequence[str] | None = None
    options: Mapping[str, Any] | None = None  # This holds any other keywords of `AWOE`.

    def _new_model(self) -> AWOE:
        named = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "options"}
        return AWOE(task=self._task, **named, **(self.options or {}))


@dataclass(kw_only=True, repr=False, eq=False)
class ClassifierParameters(Parameters):
    _task: ClassVar[str] = "classify"
    learner: str = Settings.learner
    members: int = Settings.members
    buffer_size: int = Settings.buffer_size
    grace_period: int = Settings.grace_period
    tie_threshold: float = Settings.tie_threshold
    split_confidence: float = Settings.split_confidence
    threshold: str | Mapping[Any, float] | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class RegressorParameters(Parameters):
    _task: ClassVar[str] = "regress"
    coverage: float = COVERAGE

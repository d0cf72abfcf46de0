"""Chooses the task that a model's settings ask for."""

from awoe.core.config.settings import Settings
from awoe.core.tasks.classification import CLASSIFICATION
from awoe.core.tasks.regression import REGRESSION
from awoe.core.tasks.task import PredictionTask


def task_of(settings: Settings) -> PredictionTask:
    """Under `auto` a stream classifies, until `stream/task_switch.py` finds that it should regress."""
    return REGRESSION if settings.regresses else CLASSIFICATION

"""Chooses the task that a model's settings ask for."""

from awoe.core.config.settings import Settings
from awoe.core.tasks.classification import CLASSIFICATION
from awoe.core.tasks.task import PredictionTask


def task_of(settings: Settings) -> PredictionTask:
    return CLASSIFICATION

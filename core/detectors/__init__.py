"""A drift detector watches a sequence of errors, and raises an alarm when they become more frequent."""

from awoe.core.detectors.detector import find_alarms

__all__ = ["find_alarms"]

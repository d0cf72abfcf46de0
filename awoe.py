"""Online classification of drifting streams. See docs/python.md."""

from core.classifier import AWOE

__all__ = ["AWOE"]

"""A threshold is the probability at which a class is predicted, in place of whichever is likeliest."""

from contextlib import suppress
from dataclasses import dataclass

from awoe.core.errors import UserError


@dataclass(frozen=True)
class Threshold:
    label: str
    probability: float

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        label, _, number = text.rpartition("=")
        with suppress(ValueError):
            if label and 0 < float(number) <= 1:
                return cls(label, float(number))
        raise UserError(f"--threshold takes CLASS=P with P above 0 and at most 1 (fraud=0.1), not {text!r}")

    def __str__(self) -> str:
        return f"{self.label}={self.probability!r}"

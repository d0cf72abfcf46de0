"""The options that `produce` and `evaluate` share, so that both make the same stream."""

from dataclasses import dataclass
from typing import Literal

from cyclopts import Parameter

_MARKS = {"point": ".", "comma": ",", None: None}


@Parameter(name="*", group="Source")
@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    records: int | None = None
    """How many records to take (default: 1,000,000 of a generator, all of anything else).
    A generator's drifts lie at fixed fractions of this."""
    seed: int = 1
    """Seeds a generator, and the choice that --label-fraction makes."""
    label_delay: int = 0
    """Each label comes apart from its record, this many records later."""
    label_fraction: float = 1.0
    """Only this share of the labels ever comes."""
    decimal_mark: Literal["point", "comma"] | None = None
    """For a table whose numbers leave it open, as 1,234 does."""

    def mark(self) -> str | None:
        return _MARKS[self.decimal_mark]

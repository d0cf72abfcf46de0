"""`produce` and `evaluate` share these options, so that both make the same stream."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from cyclopts import Parameter

from awoe.core.config.options import Given, Options
from awoe.core.config.timeout import Timeout
from awoe.core.errors import UserError
from awoe.producers.feed import Reading
from awoe.producers.generators.cards import FIELD_OPTIONS
from awoe.producers.late_labels import Labelling
from awoe.producers.listing import name_of
from awoe.producers.open import is_named
from awoe.producers.sources import TIMED

_MARKS = {"point": ".", "comma": ",", None: None}


@Parameter(name="*", group="Source")
@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    records: int | None = None
    """How many records to take (default: 90 days of cards, 3 of clicks, 1,000,000 of another generator,
    all of anything else).
    A generator's drifts lie at fixed fractions of this."""
    seed: int = 1
    """Seeds a generator, the order of a file's records of one time, and the choice of --label-fraction."""
    keep_order: bool = False
    """Leave the records of one time in the file's order, which may hint at their labels."""
    label_delay: str | None = None
    """Each label comes apart from its record: so many records later or, with --time-field, a duration (7d).
    Beside --label-time-field, it is for the labels that have no time."""
    label_fraction: float = 1.0
    """Only this share of the labels ever comes."""
    decimal_mark: Literal["point", "comma"] | None = None
    """For a table whose numbers leave it open, as 1,234 does."""

    def implied(self, source: str) -> dict[str, Any]:
        """Returns the options that a built-in source sets by itself."""
        return FIELD_OPTIONS if source.lower() in TIMED else {}

    def reading(
        self, source: str, options: Options, given: Given, key_field: str | None, baseline: str | None = None
    ) -> Reading:
        fields, labelling = options.fields, self.labelling(options)
        if fields.time_field is None and labelling.delay_ms:
            raise UserError("a --label-delay that is a duration needs --time-field, to date each record")
        if "label_time_field" in given and labelling.delay:
            raise UserError("beside --label-time-field, --label-delay takes a duration such as 30d")
        if baseline in (fields.label_field, fields.id_field):
            raise UserError(f"{baseline!r} is the label or the id, so it is no baseline")
        # A --label-delay replaces the label times of `cards` or of a saved model.
        dates_labels = "label_time_field" in given or not (labelling.delay or labelling.delay_ms)
        label_time = fields.label_time_field if dates_labels else None
        mark = _MARKS[self.decimal_mark]
        return Reading(options, given, key_field, mark, label_time, baseline, self.keep_order)

    def labelling(self, options: Options) -> Labelling:
        delay = "0" if self.label_delay is None else self.label_delay
        try:
            records, duration = int(delay), 0
        except ValueError:
            records, duration = 0, Timeout.parse(delay, "--label-delay").length
        return Labelling(records, self.label_fraction, duration, options.default_label is not None)


def default_topic(source: str) -> str:
    if is_named(source):
        return f"records.{source.lower()}"
    return re.sub(r"[^A-Za-z0-9._-]+", "_", name_of(source))[:249]

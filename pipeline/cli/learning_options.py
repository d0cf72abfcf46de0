"""These options are shared by the commands that learn or read records.

Each group's `given()` holds only what the user gave, so that the rest can come from a saved model.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from awoe.core.config.fields import Envelope
from awoe.core.config.limits import LIMIT_NAMES
from awoe.core.config.settings import PARAMETERS
from awoe.core.errors import UserError

if TYPE_CHECKING:
    from awoe.core.stream.explanations import Explaining

# A name may hold spaces or look like JSON, so each use of the option gives exactly one.
_REPEATABLE = Parameter(negative=(), json_list=False, env_var_split=lambda _, text: text.split(","))
Texts = Annotated[list[str] | None, _REPEATABLE]
_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


@Parameter(name="*", group="Fields")
@dataclass(frozen=True, kw_only=True)
class FieldOptions:
    label_field: str | None = None
    """The field that holds the label (default: `label`; a table's is guessed by name, or is the last)."""
    id_field: str | None = None
    """The field that holds a record's id (default: `id`)."""
    features_field: str | None = None
    """Take only the features that are nested in this field; '' if records are flat (default: those in
    `features` and those beside it)."""
    envelope: Envelope | None = None
    """What records are wrapped in. The default, auto, knows Kafka Connect's and Debezium's shapes."""
    feature_field: Texts = None
    """Use only these fields as features. Repeatable; nested names join with dots."""
    ignore_field: Texts = None
    """Never use this field as a feature. Repeatable."""
    category_field: Texts = None
    """Treat this field as a category even if it holds numbers. Repeatable."""
    numeric_field: Texts = None
    """Treat this field as a number even if it holds text. Repeatable."""
    text_field: Texts = None
    """Treat this field as free text from its first value on. Repeatable."""
    time_field: str | None = None
    """The field that says when a record happened: a date, or seconds or milliseconds since 1970."""
    label_time_field: str | None = None
    """The field that says when a label became known. It needs --time-field, and is never a feature."""
    time_format: str | None = None
    """For times that are numbers: their unit (ms, s, m, h, d), excel, date (20210304), or a pattern of digits
    such as %y%m%d%H."""
    date_order: Literal["dmy", "mdy"] | None = None
    """For times that leave it open whether the day or the month comes first, as 03/04/2021 does."""
    entity_field: Texts = None
    """A field such as a card or a device, whose own past awoe-plus compares each record with. Repeatable."""

    def given(self) -> dict[str, Any]:
        return _without_none(vars(self))


@Parameter(name="*", group="Learning")
@dataclass(frozen=True, kw_only=True)
class LearningOptions:
    learner: Texts = None
    """awoe-plus (the default), awoe, hoeffding-tree, awe, aue1, aue2, dwm, lev, oaue, oza-bagging,
    oza-boosting or sea-ensemble."""
    task: Literal["auto", "classify", "regress"] | None = None
    """Whether the labels are classes or numbers. The default, auto, regresses if they have fractions."""
    coverage: float | None = None
    """The share of labels that the interval around a predicted number should hold (default: 0.9)."""
    detector: str | None = None
    """entropy (the default), entropy-paper, adwin, ddm or eddm."""
    set: Texts = None
    """NAME=VALUE for members, buffer_size, grace_period, tie_threshold, split_confidence,
    drift_confidence or recent_labels. Repeatable."""
    limit: Texts = None
    """NAME=VALUE for record_bytes, nesting, name_bytes, features, classes, categories, category_bytes,
    entities, model_bytes, partition_bytes, models or waiting_records. Repeatable; sizes take KiB, MiB and
    GiB."""
    declared_classes: Annotated[Texts, Parameter(name="--class")] = None
    """Declare a class ahead of its first label. Repeatable."""
    initial_model: Path | None = None
    """Start new models from this file, which `--save` wrote."""
    label_timeout: str | None = None
    """How long a record waits for its label: a count of records, or a duration (90s, 2h, 30d)."""
    default_label: str | None = None
    """The label of a record that has none at its timeout. Every record is then learnt at its timeout."""
    threshold: str | None = None
    """CLASS=P: predict CLASS when its probability is at least P, and else the likeliest other class."""

    def given(self) -> dict[str, Any]:
        """Returns the given options for a command that runs one learner."""
        first, *others = self.given_per_learner()
        if others:
            raise UserError("give one --learner: to compare two on a topic, run each in its own --group")
        return first

    def given_per_learner(self) -> list[dict[str, Any]]:
        names = (
            "detector",
            "declared_classes",
            "label_timeout",
            "default_label",
            "threshold",
            "task",
            "coverage",
        )
        shared = _without_none({name: getattr(self, name) for name in names})
        shared |= _assignments("--set", self.set, PARAMETERS)
        shared |= _assignments("--limit", self.limit, LIMIT_NAMES)
        return [shared | {"learner": learner} for learner in self.learner or ()] or [shared]


@Parameter(name="*", group="Explanations")
@dataclass(frozen=True, kw_only=True)
class ExplainOptions:
    explain: int | None = None
    """Add to each prediction the features that moved it most: so many, at most."""
    explain_class: str | None = None
    """Explain only the predictions of this class. In a running group, none explains all again."""

    def explaining(self) -> "Explaining":
        from awoe.core.stream.explanations import Explaining

        return Explaining(self.explain or 0, self.explain_class)

    def given(self) -> dict[str, Any]:
        return _without_none(vars(self))


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _assignments(option: str, texts: list[str] | None, names: Collection[str]) -> dict[str, float | str]:
    values = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        name = name.strip().lower().replace("-", "_")
        if not equals or name not in names:
            raise UserError(f"{option} takes NAME=VALUE with one of {', '.join(names)}; not {text!r}")
        values[name] = _number(value)
    return values


def _number(text: str) -> float | str:
    """Text that is no number is returned as it is, for the option's own check to name."""
    digits, unit = re.findall(r"(?s)^(.*?)((?:[kmg]i?)?b|)$", text.strip().lower())[0]
    try:
        number = float(digits) * _UNITS[unit]
    except ValueError:
        return text
    return int(number) if number.is_integer() else number

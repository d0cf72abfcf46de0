"""These are all the options that decide what a stream's models predict. They are saved with the models."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from awoe.core.config.fields import Fields
from awoe.core.config.limits import LARGEST_LABEL, LIMIT_NAMES, Limits, quoted
from awoe.core.config.settings import PARAMETERS, REGRESSOR, Settings
from awoe.core.config.threshold import Threshold
from awoe.core.config.timeout import Timeout
from awoe.core.errors import UserError

# This holds what a user gave, by the flat names of `Options.flat`: {"learner": "dwm", "features": 50}.
Given = Mapping[str, Any]
ModelPer = Literal["partition", "key", "topic"]

_GROUPS = {"settings": Settings, "limits": Limits, "fields": Fields}
COVERAGE = 0.9
_TIMEOUTS = ("label_timeout", "key_timeout")
SETTING_NAMES = tuple(setting.name for setting in fields(Settings))
FIELD_NAMES = tuple(option.name for option in fields(Fields))
# `awoe set` changes these, and the models need not be built anew for them.
SETTABLE_NAMES = ("threshold", "coverage", "ignore_field", "label_timeout", *LIMIT_NAMES)


class OptionConflict(UserError):
    """A given option differs from the one that the saved state depends on."""


@dataclass(frozen=True)
class Options:
    settings: Settings = field(default_factory=Settings)
    limits: Limits = field(default_factory=Limits)
    fields: Fields = field(default_factory=Fields)
    declared_classes: tuple[str, ...] = ()
    label_timeout: Timeout | None = None
    default_label: str | None = None
    threshold: Threshold | None = None
    model_per: ModelPer = "topic"
    key_timeout: Timeout | None = None
    label_id_field: str | None = None  # This names the id in a label topic's messages.
    label_value: str | None = None  # This is the label of those that hold none.
    coverage: float | None = None  # An interval should hold this share of the labels, or else COVERAGE.
    # Messages' labels lose their outer spaces, and N/A is none. A model that may have such classes has False.
    cleans_labels: bool = True

    def __post_init__(self) -> None:
        if self.default_label is not None and not self.label_timeout:
            raise UserError("--default-label needs --label-timeout, which says when a record gets it")
        if self.key_timeout and self.model_per != "key":
            raise UserError("--key-timeout needs --model-per key")
        if len(set(self.initial_classes)) > self.limits.classes:
            raise self.limits.refusal("too many classes are declared", "classes")
        for label in (*self.initial_classes, self.label_value or ""):
            self.limits.check_name("a label", label)
        if self.coverage is not None:
            self._check_coverage()
        if self.settings.regresses and (cause := self.why_only_classes()):
            raise UserError(f"{cause}, and --task regress predicts numbers")

    def _check_coverage(self) -> None:
        if not (isinstance(self.coverage, float) and 0.01 <= self.coverage <= 0.999):
            raise UserError(
                f"--coverage takes a share from 0.01 to 0.999, such as 0.9, not {self.coverage!r}"
            )
        if self.settings.task == "classify" or self.settings.learner != REGRESSOR:
            raise UserError("--coverage is for the interval around a number, and a class has none")

    def why_only_classes(self) -> str | None:
        """Names an option that makes no sense for a number, if there is one."""
        if self.declared_classes or self.threshold:
            return f"{'--threshold' if self.threshold else '--class'} is about classes"
        for option, text in {
            "--default-label": self.default_label,
            "--label-value": self.label_value,
        }.items():
            if text is not None and not _is_label_number(text):
                return f"{option} {quoted(text)} is not a number"
        return None

    @property
    def initial_classes(self) -> tuple[str, ...]:
        if self.settings.regresses:
            return ()
        return self.declared_classes + (() if self.default_label is None else (self.default_label,))

    @property
    def label_clock(self) -> tuple[bool, str | None] | None:
        """Says what a wait is measured in. Under another clock, every wait must begin anew."""
        if not (timeout := self.label_timeout):
            return None
        return timeout.is_duration, self.fields.time_field if timeout.is_duration else None

    @classmethod
    def of(cls, given: Given) -> "Options":
        """Returns the given options, and defaults for the rest."""
        rest: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in given.items()
        }
        for group, kind in _GROUPS.items():
            rest[group] = kind(**{one.name: rest.pop(one.name) for one in fields(kind) if one.name in rest})
        for name in _TIMEOUTS:
            text = rest.get(name)
            rest[name] = None if text in (None, "none") else Timeout.parse(str(text), flag_of(name).strip())
        text = rest.get("threshold")
        rest["threshold"] = None if text in (None, "none") else Threshold.parse(str(text))
        return cls(**rest)

    def flat(self) -> dict[str, Any]:
        """Returns plain values from which `of` builds these options again."""
        values = asdict(self)
        for group in _GROUPS:
            values |= values.pop(group)
        return values | {
            name: (one := getattr(self, name)) and str(one) for name in (*_TIMEOUTS, "threshold")
        }

    def updated(self, given: Given, fixed: Collection[str] | None = None) -> "Options":
        """Lays the given options over these saved ones. Those in `fixed`, by default all, may not differ."""
        saved = self.flat()
        if given.get("task") == "auto":  # A saved model has its task already.
            given = {**given, "task": saved["task"]}
        if fixed is not None and (saved["task"], given.get("task")) == ("auto", "classify"):
            saved["task"] = "classify"  # It has been a classifier so far.
        updated = Options.of({**saved, **given})
        for name, value in updated.flat().items():
            if (fixed is None or name in fixed) and not _agree(name, value, saved[name]):
                was = (
                    f"without {flag_of(name).strip()}"
                    if saved[name] in (None, ())
                    else f"with {saved[name]!r}"
                )
                raise OptionConflict(
                    f"{flag_of(name)}{value!r} conflicts with the model, which was saved {was}"
                )
        return updated


def _is_label_number(text: str) -> bool:
    try:
        return abs(float(text)) <= LARGEST_LABEL
    except ValueError:
        return False


def _agree(name: str, given: Any, saved: Any) -> bool:
    is_unordered = isinstance(saved, tuple) and name != "declared_classes"
    return bool(set(given) == set(saved) if is_unordered else given == saved)


def flag_of(name: str) -> str:
    """Returns what stands before this option's value on a command line."""
    if name in PARAMETERS or name in LIMIT_NAMES:
        return f"--{'set' if name in PARAMETERS else 'limit'} {name}="
    return "--class " if name == "declared_classes" else f"--{name.replace('_', '-')} "

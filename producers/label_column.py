"""This module chooses a table's label where no option names it, and says that it did."""

import re
from collections.abc import Sequence

from awoe.core.config.fields import spelt_as
from awoe.producers.feed import LABEL_TIME_FIELD, Feed, Reading

_USUAL_NAMES = ("label", "class", "target")
_LIKELY_NAME = re.compile(
    r"labels|y|y_true|outcome|(ground_)?truth|(?!pred)\w+_(label|target)"
    r"|(is_?)?(fraud|fraudulent|churn|churned|spam|defaulted|anomaly)(_flag)?"
)


def label_column(names: Sequence[str], reading: Reading, is_saved: bool) -> str:
    """With `is_saved`, the options' label may be that of an initial model."""
    field = reading.options.fields.label_field
    if "label_field" in reading.given or (is_saved and field in names):
        return field
    last = next((name for name in reversed(names) if name.casefold() != LABEL_TIME_FIELD), names[-1])
    if last.casefold() in _USUAL_NAMES:
        return last
    if (named := spelt_as("label", names)) in names:
        return named
    likely = _named_like_labels(names, reading)
    usual = [name for name in likely if name.casefold() in _USUAL_NAMES]
    return last if last in likely or not likely else (usual or likely)[-1]


def label_guess(feed: Feed, reading: Reading) -> str | None:
    """Returns a sentence on how the label was guessed, or None if it was not."""
    label = feed.label_field
    if not (feed.columns and label) or label.casefold() == reading.options.fields.label_field.casefold():
        return None
    cause = "its name" if label in _named_like_labels(feed.columns, reading) else "its place, last"
    return f"the label {label!r} is a guess from {cause}: --label-field names another"


def _named_like_labels(names: Sequence[str], reading: Reading) -> list[str]:
    """A column to which an option gives another use is no label, and nor is a `y` beside an `x`."""
    options = ("feature_field", "ignore_field", "entity_field")
    taken = [name for option in options for name in reading.given.get(option, ())]
    taken += [reading.options.fields.id_field, reading.key_field or ""]
    taken += ["y"] * ("x" in map(str.casefold, names))
    free = (name for name in names if name.casefold() not in map(str.casefold, taken))
    return [name for name in free if name.casefold() in _USUAL_NAMES or _LIKELY_NAME.fullmatch(_words(name))]


def _words(name: str) -> str:
    """Spells `isFraud` and `Is Fraud?` as `is_fraud`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))

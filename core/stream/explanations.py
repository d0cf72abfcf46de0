"""Says what to explain, and puts the explanations in the user's terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, isfinite

import numpy as np

from awoe.core.engine.reasons import REASON, Reasons
from awoe.core.errors import UserError
from awoe.core.features.recipes import Kind, Recipe
from awoe.core.model.cache import CachedModel
from awoe.core.model.model import Model
from awoe.core.model.texts import category_token
from awoe.core.records.tokens import NO_TOKEN
from awoe.core.records.values import Value
from awoe.core.stream.encoded_batch import EncodedBatch
from awoe.core.stream.encoded_texts import word_in
from awoe.core.tasks.classification import label_tokens
from awoe.core.tasks.task import Reason

MOST_REASONS = 100  # A prediction must fit a message.
_MOST_LETTERS = 256  # A longer value is cut.
_NO_REASONS = Reasons()  # Nothing is ever written to it.


@dataclass(frozen=True)
class Explaining:
    """It decides no prediction, so a model file does not hold it."""

    count: int = 0  # Each prediction names this many features.
    label: str | None = None  # Only this class is explained.

    def __post_init__(self) -> None:
        if type(self.count) is not int or not 0 <= self.count <= MOST_REASONS:
            raise UserError(f"an explanation has from 0 to {MOST_REASONS} features, not {self.count!r}")
        if self.label is not None and not self.count:
            raise UserError("--explain-class needs --explain, which says how many features to name")

    def check(self, task: object) -> None:
        if self.label is not None and task == "regress":
            raise UserError("--explain-class is about classes, and --task regress predicts numbers")

    def reasons_for(self, rows: int) -> Reasons:
        if not self.count:
            return _NO_REASONS
        reasons = Reasons()
        reasons.most = self.count
        reasons.label, reasons.plain_label = label_tokens(self.label)
        reasons.found = np.empty(rows * self.count, REASON)
        return reasons


def prepare_to_explain(model: Model) -> None:
    def token_of(column: int, code: int) -> int:
        categories = model.features[column].categories or {}
        return next((category_token(text) for text, own in categories.items() if own == code), NO_TOKEN)

    model.engine.prepare_explainer(token_of)


def name_reasons(
    reasons: Reasons,
    encoded: EncodedBatch,
    models: Mapping[int, CachedModel],
    time_field: str,
    by_row: dict[int, list[Reason]],
) -> None:
    """Moves them to `by_row`, while their models are still as they were."""
    found, reasons.count = reasons.found[: reasons.count].tolist(), 0
    for row, address, column, number, effect in found:
        model = models[address].load()
        if column < 0:
            name, number = _derived(model, -1 - column, number, time_field)
        else:
            name = model.features[column].name
        value: Value = number if isfinite(number) else None
        if column >= 0 and model.features[column].is_text and model.engine.learner.text_terms:
            value = _as_given(word_in(name, str(encoded.record_at(row)[0].get(name)), int(number)))
        elif column >= 0 and model.features[column].categories is not None:
            value = _as_given(encoded.record_at(row)[0].get(name))
        by_row.setdefault(row, []).append({"feature": name, "value": value, "effect": effect})


def _derived(model: Model, at: int, number: float, time_field: str) -> tuple[str, float]:
    assert model.engine.learner.inputs
    kind, *rest = model.engine.learner.inputs.recipes[at].tolist()
    if kind in (Kind.AGAINST_USUAL, Kind.LATELY_AGAINST_USUAL):  # It is shown as a multiple.
        number = (1 + number) / (1 - number) if number < 1 else inf
    by_column = [feature.name for feature in model.features]  # A healed field has two.
    return Recipe(Kind(kind), *rest).name(by_column, list(model.classes.texts), time_field), number


def _as_given(value: Value) -> Value:
    if isinstance(value, float):
        return int(value) if value.is_integer() else value if isfinite(value) else None
    return value[:_MOST_LETTERS] if isinstance(value, str) else value

"""Two models number their columns, categories and classes differently, so records move by name."""

from contextlib import suppress
from typing import Any

import numpy as np

from awoe.core.config.limits import Refusal
from awoe.core.features.row import FieldKind
from awoe.core.features.translation import Translation
from awoe.core.model.features import Feature
from awoe.core.model.model import MakeRoom, Model
from awoe.core.model.texts import mask_of
from awoe.core.records.values import Value
from awoe.core.stream.renumbering import RecordGroup


def translation_between(model: Model, new: Model) -> Translation:
    columns = [own.column if (own := _counterpart(feature, new)) else -1 for feature in model.features]
    classes = [-1 if (code := new.code_of(text)) is None else code for text in model.classes.texts]
    learners = model.engine.learner, new.engine.learner
    return Translation(*learners, np.array([*columns, -1]), np.array([*classes, -1]))


def recoded_for(group: RecordGroup, new: Model, make_room: MakeRoom) -> RecordGroup:
    """The new model is given the fields, categories and classes that the records have."""
    model = group.model
    for feature in model.text_features:  # They come first, so that their flags are known as such.
        with suppress(Refusal):
            new.grow({feature.name: mask_of("")}, None, make_room)
        if (own := _counterpart(feature, new)) and own.kind is FieldKind.CATEGORY:
            new.read_as_text(own, feature.kind)
    known = dict(enumerate(model.features[: group.values.shape[1]]))
    used = {column: _values_in(group.values[:, column], feature) for column, feature in known.items()}
    firsts = {known[column].name: next(iter(one.values())) for column, one in used.items() if one}
    with suppress(Refusal):
        new.grow(firsts, None, make_room)
    moved = {}
    for column, feature in known.items():
        if own := _counterpart(feature, new):
            cells = group.values[:, column]
            is_numeric = own.kind is FieldKind.NUMBER
            moved[own.column] = (
                cells if is_numeric else _recoded_cells(cells, used[column], own, new, make_room)
            )
    values = np.full((len(group.values), len(new.features)), np.nan)
    for column, cells in moved.items():
        values[:, column] = cells

    pending = group.pending
    pending["width"] = len(new.features)
    targets = pending["target"][~np.isnan(pending["target"])]
    for code in np.unique(targets).astype(int).tolist() if model.classes.labels else ():
        with suppress(Refusal):
            new.grow({}, model.classes.labels[code], make_room)
            new.add_class(model.classes.labels[code])
    return RecordGroup(new, pending, values)


def _counterpart(feature: Feature, new: Model) -> Feature | None:
    is_numeric = feature.kind is FieldKind.NUMBER
    return next(
        (one for one in new.fields.get(feature.name, ()) if (one.kind is FieldKind.NUMBER) == is_numeric),
        None,
    )


def _values_in(cells: Any, feature: Feature) -> dict[float, Value]:
    """Returns each category among the cells by its code, or else one of their numbers."""
    present = cells[np.isfinite(cells)]
    if feature.categories is None:
        return {number: number for number in present[:1].tolist()}
    codes = set(present.tolist())
    return {code: text for text, code in feature.categories.items() if code in codes}


def _recoded_cells(
    cells: Any, texts: dict[float, Value], own: Feature, new: Model, make_room: MakeRoom
) -> Any:
    """A value that had no category of its own shares the new model's bucket, if it has one."""
    assert own.categories is not None
    bucket = np.nan if own.bucket is None or own.bucket < 0 else own.bucket
    is_present, recoded = np.isfinite(cells), np.full(len(cells), np.nan)
    codes = np.full(int(np.max(cells, initial=0, where=is_present)) + 1, bucket, np.float64)
    for code, text in texts.items():
        if text not in own.categories:
            with suppress(Refusal):
                new.grow({own.name: text}, None, make_room)
        codes[int(code)] = bucket if (found := new.codebook.category_of(own, str(text))) is None else found
    recoded[is_present] = codes[cells[is_present].astype(np.int64)]
    return recoded

"""Finds the rows of a batch that need nothing but an engine: no growth, refusal, warning or wait."""

from collections.abc import Sequence
from types import NoneType

import numpy as np
from numpy.typing import NDArray

from core.batch import Batch, Label
from core.limits import is_longer
from core.model import NEW_CLASS, UNLABELLED, Model
from core.options import Options
from core.records import Id, text_of
from core.waiting import Waiting


def encode_plain_prefix(
    batch: Batch, rows: slice, model: Model, waiting: Waiting, options: Options
) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    """The values and label codes of `rows`, up to the first that is not plain."""
    values, is_plain = model.features.encode_batch(batch, rows)
    labels = _codes(batch.labels[rows], model)
    is_plain &= labels != NEW_CLASS
    if batch.ids is not None:
        ids, most_bytes = batch.ids[rows], options.limits.name_bytes
        if waiting or (labels == UNLABELLED).any() or not _are_surely_short(ids, most_bytes):
            texts = [None if one is None else text_of(one) for one in ids]
            is_plain &= [
                text is None or (code >= 0 and text not in waiting.by_id and not is_longer(text, most_bytes))
                for text, code in zip(texts, labels.tolist(), strict=True)
            ]
    count = len(labels) if is_plain.all() else is_plain.argmin()
    return values[:count], labels[:count]


def _codes(labels: Sequence[Label | None], model: Model) -> NDArray[np.int32]:
    if {bool, int} <= set(map(type, labels)):  # to a dict, True is 1
        return np.fromiter(map(model.code_of, labels), np.int32)
    codes = {label: model.code_of(label) for label in set(labels)}
    return np.fromiter(map(codes.__getitem__, labels), np.int32, len(labels))


def _are_surely_short(ids: Sequence[Id | None], most_bytes: int) -> bool:
    types = set(map(type, ids))
    if types == {str}:
        return 4 * max(map(len, ids)) <= most_bytes  # type: ignore[arg-type]
    if types == {int}:
        return max(map(int.bit_length, ids)) < 3 * (most_bytes - 1)  # type: ignore[arg-type]
    return types == {NoneType}

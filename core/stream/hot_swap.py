"""A hot swap gives a stream new models. Its waiting records, monitors and entities' histories stay."""

from contextlib import suppress
from typing import Any

import numpy as np

from awoe.core.config.limits import Refusal
from awoe.core.features.row import FieldKind
from awoe.core.features.translation import Translation
from awoe.core.model.contents import Growth
from awoe.core.model.features import Feature
from awoe.core.model.model import MakeRoom, Model
from awoe.core.model.texts import mask_of
from awoe.core.records.values import Key, Value
from awoe.core.stream import stored_waiting
from awoe.core.stream.pool import ModelPool
from awoe.core.stream.renumbering import Held, rewrite
from awoe.core.stream.stream_state import StreamState
from awoe.core.stream.waiting import Waiting


def hand_over(stream: StreamState, pool: ModelPool) -> int:
    """A key that has no new model starts anew. Returns how many waiting records found no room."""
    for key, model in stream.pool.by_key.items():
        new = pool.by_key.get(key)
        # Thousands of keys would take too long, so a key's monitors move only for the sake of an incident.
        has_monitors_to_move = model.firing or (new and new.firing) or not pool.is_keyed
        if has_monitors_to_move or (model.pending and not new):
            with suppress(Refusal):
                if pool.make_room(loaded := new.load() if new else pool.candidate(key), Growth()):
                    loaded.take_monitors(model.load())
    for key, new in pool.by_key.items():
        if new.firing and key not in stream.pool.by_key:  # They were resolved when the key retired.
            new.load().monitors.end_incidents()
    lost = _move_to(pool, stream)
    stream.replace_pool(pool)
    return lost


def take_waiting(new: StreamState, old: StreamState) -> int:
    """Moves the waiting records and histories to a stream in which nothing waits, and spoils the old one.

    Returns how many records found no room.
    """
    for key in _waiting_keys(old) if new.pool.is_keyed else ():
        if key not in new.pool.by_key:
            with suppress(Refusal):
                new.pool.make_room(new.pool.candidate(key), Growth())
    lost = _move_to(new.pool, old, keeps_uses=new.options.key_timeout == old.options.key_timeout)
    wait_anew(new, old.waiting, keeps_time=new.options.label_clock == old.options.label_clock)
    return lost


def wait_anew(stream: StreamState, waiting: Waiting, keeps_time: bool) -> None:
    """Gives a stream these records, which are its models' already, under its own limits and timeout."""
    pool, arrays = stream.pool, stored_waiting.export_all(waiting, stream.pool.by_address)
    stream.waiting = Waiting(stream.options, pool.room_for_waiting)
    for model in pool.by_key.values():
        model.pending = 0  # Restoring counts them again.
    stored_waiting.restore(
        stream.waiting, arrays, [], {one.name: one for one in pool.by_key.values()}, keeps_time
    )


def _waiting_keys(stream: StreamState) -> list[Key]:
    if stream.pool.is_keyed:
        return [key for key, model in stream.pool.by_key.items() if model.pending]
    return list(dict.fromkeys(stream.waiting.packed().keys.tolist()))


def _move_to(pool: ModelPool, stream: StreamState, keeps_uses: bool = True) -> int:
    pool.take_last_uses(stream.pool if keeps_uses else pool)
    with_records = {key for key, model in stream.pool.by_key.items() if model.pending}
    is_split = pool.is_keyed and not stream.pool.is_keyed

    def translate(held: Held) -> tuple[Held, Translation] | None:
        key = held.key if is_split else held.model.key
        if not (new := pool.by_key.get(key if pool.is_keyed else None)):
            return None
        # No key may get the histories of a whole stream, which would multiply them.
        translate_for = _translation if is_split else _take_over
        return _translated(held, new.load(), pool.make_room), translate_for(held.model, new.load())

    loaders = {address: model.load for address, model in stream.pool.by_address.items()}
    lost = rewrite(stream.waiting, loaders, translate, by_key=is_split)
    # Loading thousands of keys takes long, so one without waiting records is loaded only for its entities.
    if stream.options.fields.entity_field or not pool.is_keyed:
        for key, model in stream.pool.by_key.items():
            if key not in with_records and (new := pool.by_key.get(key)):
                _take_over(model.load(), new.load())
    return lost


def _take_over(model: Model, new: Model) -> Translation:
    new.take_over(translation := _translation(model, new))
    return translation


def _translation(model: Model, new: Model) -> Translation:
    """Two models number their columns and classes differently, so these go by name."""
    columns = [own.column if (own := _counterpart(feature, new)) else -1 for feature in model.features]
    classes = [-1 if (code := new.code_of(text)) is None else code for text in model.classes.texts]
    learners = model.engine.learner, new.engine.learner
    return Translation(*learners, np.array([*columns, -1]), np.array([*classes, -1]))


def _translated(held: Held, new: Model, make_room: MakeRoom) -> Held:
    """The new model is given the fields, categories and classes that the records have."""
    model = held.model
    for feature in model.text_features:  # They come first, so that their flags are known as such.
        with suppress(Refusal):
            new.grow({feature.name: mask_of("")}, None, make_room)
        if (own := _counterpart(feature, new)) and own.kind is FieldKind.CATEGORY:
            new.read_as_text(own, feature.kind)
    known = dict(enumerate(model.features[: held.values.shape[1]]))
    used = {column: _values_in(held.values[:, column], feature) for column, feature in known.items()}
    firsts = {known[column].name: next(iter(one.values())) for column, one in used.items() if one}
    with suppress(Refusal):
        new.grow(firsts, None, make_room)
    moved = {}
    for column, feature in known.items():
        if own := _counterpart(feature, new):
            cells = held.values[:, column]
            is_numeric = own.kind is FieldKind.NUMBER
            moved[own.column] = cells if is_numeric else _recoded(cells, used[column], own, new, make_room)
    values = np.full((len(held.values), len(new.features)), np.nan)
    for column, cells in moved.items():
        values[:, column] = cells

    pending = held.pending
    pending["width"] = len(new.features)
    targets = pending["target"][~np.isnan(pending["target"])]
    for code in np.unique(targets).astype(int).tolist() if model.classes.labels else ():
        with suppress(Refusal):
            new.grow({}, model.classes.labels[code], make_room)
            new.add_class(model.classes.labels[code])
    return Held(new, pending, values)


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


def _recoded(cells: Any, texts: dict[float, Value], own: Feature, new: Model, make_room: MakeRoom) -> Any:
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

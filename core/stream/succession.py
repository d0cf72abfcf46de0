"""Putting other models in the place of a running stream's. Waiting records, monitors and histories stay."""

from contextlib import suppress
from typing import Any

import numpy as np

from awoe.core.config.limits import Refusal
from awoe.core.learners.translation import Translation
from awoe.core.model.contents import Growth
from awoe.core.model.features import Feature
from awoe.core.model.model import MakeRoom, Model
from awoe.core.records.values import Value
from awoe.core.stream import stored_waiting
from awoe.core.stream.fleet import Fleet
from awoe.core.stream.renumbering import Held, rewrite
from awoe.core.stream.stream import Stream


def hand_over(stream: Stream, heirs: Fleet) -> int:
    """A key that has no heir starts anew. Returns how many waiting records found no room."""
    for key, model in stream.fleet.by_key.items():
        heir = heirs.by_key.get(key)
        # Thousands of keys would take too long, so a key's monitors move only for the sake of an incident.
        has_monitors_to_move = model.firing or (heir and heir.firing) or not heirs.is_keyed
        if has_monitors_to_move or (model.waits and not heir):
            with suppress(Refusal):
                if heirs.make_room(loaded := heir.load() if heir else heirs.candidate(key), Growth()):
                    loaded.take_monitors(model.load())
    for key, heir in heirs.by_key.items():
        if heir.firing and key not in stream.fleet.by_key:  # they were resolved when the key retired
            heir.load().monitors.end_incidents()
    lost = _move_to(heirs, stream)
    stream.replace_fleet(heirs)
    return lost


def take_waiting(new: Stream, old: Stream) -> int:
    """Moves the waiting records and histories to a stream in which nothing waits, and spoils the old one.

    Returns how many records found no room.
    """
    for key, model in old.fleet.by_key.items():
        if model.waits and key not in new.fleet.by_key:
            with suppress(Refusal):
                new.fleet.make_room(new.fleet.candidate(key), Growth())
    lost = _move_to(new.fleet, old, keeps_uses=new.options.key_timeout == old.options.key_timeout)
    keeps_time = new.options.label_timeout == old.options.label_timeout
    arrays = stored_waiting.export_all(old.waiting, new.fleet.by_address)
    for model in new.fleet.by_key.values():
        model.waits = 0  # Restoring counts them again.
    stored_waiting.restore(new.waiting, arrays, [], new.models, keeps_time)
    return lost


def _move_to(heirs: Fleet, stream: Stream, keeps_uses: bool = True) -> int:
    heirs.take_last_uses(stream.fleet if keeps_uses else heirs)
    with_records = {key for key, model in stream.fleet.by_key.items() if model.waits}

    def translate(held: Held) -> tuple[Held, Translation] | None:
        if not (heir := heirs.by_key.get(held.model.key)):
            return None
        return _translated(held, heir.load(), heirs.make_room), _succeed(held.model, heir.load())

    loaders = {address: model.load for address, model in stream.fleet.by_address.items()}
    lost = rewrite(stream.waiting, loaders, translate)
    # Loading thousands of keys takes long, so one without waiting records is loaded only for its entities.
    if stream.options.fields.entity_field or not heirs.is_keyed:
        for key, model in stream.fleet.by_key.items():
            if key not in with_records and (heir := heirs.by_key.get(key)):
                _succeed(model.load(), heir.load())
    return lost


def _succeed(model: Model, heir: Model) -> Translation:
    """Two models number their columns and classes differently, so these go by name."""
    columns = [own.column if (own := _counterpart(feature, heir)) else -1 for feature in model.features]
    classes = [-1 if (code := heir.code_of(text)) is None else code for text in model.classes.texts]
    learners = model.engine.learner, heir.engine.learner
    heir.succeed(translation := Translation(*learners, np.array([*columns, -1]), np.array([*classes, -1])))
    return translation


def _translated(held: Held, heir: Model, make_room: MakeRoom) -> Held:
    """The heir is given the fields, categories and classes that the records have."""
    model = held.model
    known = dict(enumerate(model.features[: held.values.shape[1]]))
    used = {column: _values_in(held.values[:, column], feature) for column, feature in known.items()}
    firsts = {known[column].name: next(iter(one.values())) for column, one in used.items() if one}
    with suppress(Refusal):
        heir.grow(firsts, None, make_room)
    moved = {}
    for column, feature in known.items():
        if own := _counterpart(feature, heir):
            cells = held.values[:, column]
            is_numeric = own.categories is None
            moved[own.column] = cells if is_numeric else _recoded(cells, used[column], own, heir, make_room)
    values = np.full((len(held.values), len(heir.features)), np.nan)
    for column, cells in moved.items():
        values[:, column] = cells

    waits = held.waits
    waits["width"] = len(heir.features)
    for code in np.unique(waits["label"][waits["label"] >= 0]).tolist():
        with suppress(Refusal):
            heir.grow({}, model.classes.labels[code], make_room)
            heir.add_class(model.classes.labels[code])
    return Held(heir, waits, values)


def _counterpart(feature: Feature, heir: Model) -> Feature | None:
    is_numeric = feature.categories is None
    return next(
        (one for one in heir.fields.get(feature.name, ()) if (one.categories is None) == is_numeric), None
    )


def _values_in(cells: Any, feature: Feature) -> dict[float, Value]:
    """Each category among the cells, by its code; or one of their numbers."""
    present = cells[np.isfinite(cells)]
    if feature.categories is None:
        return {number: number for number in present[:1].tolist()}
    codes = set(present.tolist())
    return {code: text for text, code in feature.categories.items() if code in codes}


def _recoded(cells: Any, texts: dict[float, Value], own: Feature, heir: Model, make_room: MakeRoom) -> Any:
    """A value that had no category of its own shares the heir's bucket, if it has one."""
    assert own.categories is not None
    bucket = np.nan if own.bucket is None or own.bucket < 0 else own.bucket
    is_present, recoded = np.isfinite(cells), np.full(len(cells), np.nan)
    codes = np.full(int(np.max(cells, initial=0, where=is_present)) + 1, bucket, np.float64)
    for code, text in texts.items():
        if text not in own.categories:
            with suppress(Refusal):
                heir.grow({own.name: text}, None, make_room)
        codes[int(code)] = own.categories.get(str(text), bucket)
    recoded[is_present] = codes[cells[is_present].astype(np.int64)]
    return recoded

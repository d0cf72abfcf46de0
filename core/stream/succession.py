"""Putting other models in the place of a running stream's. Its waiting records and its monitors stay."""

from contextlib import suppress
from typing import Any

import numpy as np

from awoe.core.config.limits import Refusal
from awoe.core.model.contents import Growth
from awoe.core.model.features import Feature
from awoe.core.model.model import MakeRoom, Model
from awoe.core.records.values import Value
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
                if heirs.make_room(heir := heir or heirs.candidate(key), Growth()):
                    heir.take_monitors(model)
    for key, heir in heirs.by_key.items():
        if heir.firing and key not in stream.fleet.by_key:  # they were resolved when the key retired
            heir.monitors.end_incidents()
    heirs.take_last_uses(stream.fleet)

    def translate(held: Held) -> Held | None:
        heir = heirs.by_key.get(held.model.key)
        return _translated(held, heir, heirs.make_room) if heir else None

    lost = rewrite(stream.waiting, stream.fleet.by_address, translate)
    stream.replace_fleet(heirs)
    return lost


def _translated(held: Held, heir: Model, make_room: MakeRoom) -> Held:
    """Two models number their columns, categories and classes differently, so these go by name."""
    model = held.model
    known = dict(enumerate(model.features[: held.values.shape[1]]))
    used = {column: _values_in(held.values[:, column], feature) for column, feature in known.items()}
    firsts = {known[column].name: next(iter(one.values())) for column, one in used.items() if one}
    with suppress(Refusal):
        heir.grow(firsts, None, make_room)
    moved = {}
    for column, feature in known.items():
        if own := next((one for one in heir.fields.get(feature.name, ()) if _is_like(one, feature)), None):
            cells = held.values[:, column]
            is_numeric = own.categories is None
            moved[own.column] = cells if is_numeric else _recoded(cells, used[column], own, heir, make_room)
    values = np.full((len(held.values), len(heir.features)), np.nan)
    for column, cells in moved.items():
        values[:, column] = cells

    waits = held.waits.copy()
    for code in np.unique(waits["label"][waits["label"] >= 0]).tolist():
        with suppress(Refusal):
            heir.grow({}, model.classes.labels[code], make_room)
            heir.add_class(model.classes.labels[code])
    found = [heir.code_of(text) for text in model.classes.texts]
    codes = np.array([-1 if code is None else code for code in found] + [-1])
    for name in ("label", "published", "overruled"):
        waits[name] = codes[waits[name]]
    if found[:2] != [0, 1]:  # it is the second class's
        waits["probability"] = 1 - waits["probability"] if found == [1, 0] else np.nan
    return Held(heir, waits, values)


def _is_like(one: Feature, other: Feature) -> bool:
    return (one.categories is None) == (other.categories is None)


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

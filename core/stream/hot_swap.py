"""A hot swap gives a stream new models. Its waiting records, monitors and entities' histories stay."""

from contextlib import suppress

from awoe.core.config.limits import Refusal
from awoe.core.features.translation import Translation
from awoe.core.model.contents import Growth
from awoe.core.model.model import Model
from awoe.core.records.values import Key
from awoe.core.stream import stored_waiting
from awoe.core.stream.pool import ModelPool
from awoe.core.stream.recoding import recoded_for, translation_between
from awoe.core.stream.renumbering import RecordGroup, rewrite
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
    """Moves the waiting records and histories to a stream in which nothing waits.

    The old stream must not be used again. Returns how many records found no room.
    """
    for key in _waiting_keys(old) if new.pool.is_keyed else ():
        if key not in new.pool.by_key:
            with suppress(Refusal):
                new.pool.make_room(new.pool.candidate(key), Growth())
    lost = _move_to(new.pool, old, keeps_uses=new.options.key_timeout == old.options.key_timeout)
    refill_waiting(new, old.waiting, keeps_time=new.options.label_clock == old.options.label_clock)
    return lost


def refill_waiting(stream: StreamState, waiting: Waiting, keeps_time: bool) -> None:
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

    def translate(group: RecordGroup) -> tuple[RecordGroup, Translation] | None:
        key = group.key if is_split else group.model.key
        if not (new := pool.by_key.get(key if pool.is_keyed else None)):
            return None
        # No key may get the histories of a whole stream, which would multiply them.
        translate_for = translation_between if is_split else _take_over
        return recoded_for(group, new.load(), pool.make_room), translate_for(group.model, new.load())

    loaders = {address: model.load for address, model in stream.pool.by_address.items()}
    lost = rewrite(stream.waiting, loaders, translate, by_key=is_split)
    # Loading thousands of keys takes long, so one without waiting records is loaded only for its entities.
    if stream.options.fields.entity_field or not pool.is_keyed:
        for key, model in stream.pool.by_key.items():
            if key not in with_records and (new := pool.by_key.get(key)):
                _take_over(model.load(), new.load())
    return lost


def _take_over(model: Model, new: Model) -> Translation:
    new.take_over(translation := translation_between(model, new))
    return translation

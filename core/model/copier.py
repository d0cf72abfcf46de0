"""Copies a model out to an evicted model, and an evicted model into the objects that another model left."""

import io
from collections.abc import Iterator
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from awoe.core.compiled.calls import Calls
from awoe.core.compiled.state import Array, Part, Scalar, State
from awoe.core.config.settings import Settings
from awoe.core.engine.engine import Engine
from awoe.core.features.row import Row
from awoe.core.model.admission import AdmissionFilter
from awoe.core.model.codebook import Codebook
from awoe.core.model.contents import CLASSES, COLUMN_STATS, ENGINE, FIELDS
from awoe.core.model.evicted import (
    ArrayLayout,
    DamagedModel,
    EvictedModel,
    Layout,
    StoredField,
    code_digest,
    compress,
)
from awoe.core.model.migrations import migrate_model
from awoe.core.model.model import Model
from awoe.core.model.saved import Arrays, under
from awoe.core.monitors.monitors import RULES

# These hold addresses, or stay in the cache while a model is evicted.
_NOT_COPIED: set[Any] = {
    Calls.addresses,
    *(field for name, field in Row.fields.items() if name.endswith("_address")),
    *(Codebook.pending, Codebook.idle_place, Codebook.needs_binding),
}


class Memory(NamedTuple):
    """This lists where a model keeps its numbers. It holds until the model next runs or grows."""

    model: Model
    states: list[State]
    tables: list[Any]
    arrays: list[Any]

    def words(self) -> Any:
        return np.frombuffer(bytearray().join(self.tables), np.int64)


class Copier:
    """It serves all models that have the example's learner, since their states line up."""

    def __init__(self, example: Model) -> None:
        # The engine's states stay for its whole life, but those of the codebook may be replaced.
        self._codebook_states = attrgetter(*_paths("codebook", example.codebook))
        states, prefixes = self._states(example), _stored_prefixes(example)
        starts = np.cumsum([0, *(state.words for state in states)]).tolist()
        scalars, arrays, scalar_places, shape_places = [], [], list[int](), list[int]()
        self._arrays: list[tuple[int, Array]] = []  # Each array is a field of the state with this index.
        for at, state in enumerate(states):
            for field in (one for one in state.fields.values() if one not in _NOT_COPIED):
                name = f"{prefixes[state]}{field.saved}" if field.saved and state in prefixes else ""
                place = starts[at] + field.offset
                if isinstance(field, Scalar):
                    scalars.append(StoredField(name, field.dtype.str, 0) if name else None)
                    scalar_places.append(place)
                elif isinstance(field, Array):
                    arrays.append(ArrayLayout(len(field.axes), field.dtype.itemsize, _columns(field, name)))
                    shape_places += range(place + 1, place + field.words)
                    self._arrays.append((at, field))
        self.layout = Layout(code_digest(), scalars, arrays)
        self.layout_id = self.layout.id()
        self._owners_in = itemgetter(*(at for at, _ in self._arrays))
        self._array_names = [field.name for _, field in self._arrays]
        # The layout's words are at these places when the states' tables are laid end to end.
        self._places = np.array(scalar_places + shape_places)
        self._array_of_axis = np.repeat(np.arange(len(arrays)), [one.axes for one in arrays])

    def memory_of(self, model: Model) -> Memory:
        states = self._states(model)
        arrays = list(map(getattr, self._owners_in(states), self._array_names))
        return Memory(model, states, [state.table for state in states], arrays)

    def copy_out(self, memory: Memory) -> EvictedModel:
        model, data = memory.model, b"".join([memory.words()[self._places], *memory.arrays])
        return EvictedModel(
            self.layout_id,
            model.size,
            model.engine.labels_seen,
            model.monitors.firing(),
            model.encoded_names(),
            model.monitors.encoded_rules(),
            list(model.classes_ever),
            len(data),
            compress(data),
        )

    def copy_in(self, evicted: EvictedModel, memory: Memory) -> None:
        """Overwrites what a model has learnt. The evicted model must have this layout."""
        data, words, scalars = evicted.memory(), memory.words(), len(self.layout.scalars)
        saved = np.frombuffer(data.read(8 * len(self._places)), np.int64)
        differs = saved[scalars:] != words[self._places[scalars:]]
        for array in set(self._array_of_axis[differs].tolist()):
            (at, field), shape = self._arrays[array], saved[scalars:][self._array_of_axis == array].tolist()
            memory.arrays[array] = field.allocate(tuple(shape))
            setattr(memory.states[at], field.name, memory.arrays[array])
        words = memory.words()  # The new arrays have other addresses.
        words[self._places] = saved
        read_words = io.BytesIO(words.data).readinto
        for table in memory.tables:
            read_words(table)
        if saved.nbytes + sum(map(data.readinto, memory.arrays)) != evicted.memory_bytes:
            raise DamagedModel
        memory.model.reload(evicted.names, evicted.monitor_rules)

    def _states(self, model: Model) -> list[State]:
        return [*model.engine.states, *self._codebook_states(model)]


def exported(evicted: EvictedModel, layout: Layout, settings: Settings) -> Arrays:
    """Returns what the model would have exported, whichever version evicted it."""
    texts = {"names": evicted.names, RULES: evicted.monitor_rules}
    arrays = layout.named_arrays(evicted.memory())
    arrays |= {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
    for prefix in (FIELDS, CLASSES):
        arrays |= {
            prefix + name: one for name, one in AdmissionFilter.exported(under(prefix, arrays)).items()
        }
    arrays |= {COLUMN_STATS + name: one for name, one in under(COLUMN_STATS + "columns.", arrays).items()}
    arrays = migrate_model(arrays, settings)
    engine = Engine.restore(settings, evicted.size, under(ENGINE, arrays), has_spare=True)
    return arrays | {ENGINE + name: one for name, one in engine.export().items()}


def _paths(path: str, state: State) -> Iterator[str]:
    """Yields the attribute path of this state and of each below it, but for the engine's."""
    yield path
    for name, field in state.fields.items():
        if isinstance(field, Part) and field.kind is not Row:
            yield from _paths(f"{path}.{name}", getattr(state, name))


def _stored_prefixes(model: Model) -> dict[State, str]:
    """Returns what goes before the stored names of each state's fields."""
    codebook = model.codebook
    roots = [(ENGINE, root) for root in model.engine.roots] + model.monitors.roots()
    roots += [
        (FIELDS, codebook.field_admission),
        (CLASSES, codebook.class_admission),
        (COLUMN_STATS, codebook.column_stats),
    ]
    return {state: prefix for start, root in roots for prefix, state in root.walk(start)}


def _columns(field: Array, name: str) -> list[StoredField]:
    members = (field.dtype.fields or {}).items()
    columns = [StoredField(f"{name}.{member}", dtype.str, offset) for member, (dtype, offset, *_) in members]
    return (columns or [StoredField(name, field.dtype.str, 0)]) if name else []

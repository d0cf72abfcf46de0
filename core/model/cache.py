"""The model cache keeps some of a pool's models loaded, and the others evicted. It changes no output.

Building a model takes over a millisecond, so a load reuses the objects of the model that it evicts. A `Model`
from the cache is therefore valid only until the cache loads another. Keep the `CachedModel` instead.
"""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from weakref import WeakSet

from awoe.core.config.options import Options
from awoe.core.model.codebook import Codebook
from awoe.core.model.copier import Copier, Memory, exported
from awoe.core.model.evicted import DamagedModel, EvictedModel, Layout, code_digest
from awoe.core.model.model import Model
from awoe.core.model.saved import EVERY_MODEL, Arrays
from awoe.core.monitors.incidents import Finding
from awoe.core.records.values import Key
from awoe.core.tasks.task import Classes

MOST_LOADED, LEAST_LOADED = 1_024, 64
LOADED_IN_PROCESS = 4_096  # All the caches of a process share this many.
LARGEST_EVICTED = 512 << 10  # A larger model has little memory to give back, and would take long to load.
_OLDEST_EVERY = 16  # One load in so many evicts the oldest model.
_PENDING, _IDLE_PLACE = (Codebook.fields[name].offset for name in ("pending", "idle_place"))

_CACHES: "WeakSet[ModelCache]" = WeakSet()


class CachedModel:
    """This stands for one model for its whole life. Only `load` loads the model."""

    def __init__(self, cache: "ModelCache", name: str, key: Key, allowance: int) -> None:
        self._cache, self.name, self.key, self.allowance = cache, name, key, allowance
        # The compiled loop knows a model by the address of its codebook's table, so the table stays here.
        self._table = Codebook.vacant_table()
        self.address: int = self._table.ctypes.data
        self.classes_ever: dict[str, int] = {}
        self._classes: Classes | None = None
        self.loaded: Model | None = None
        # The rest holds only while the model is evicted.
        self.evicted = b""
        self._size = self._labels_seen = 0
        self._firing: tuple[Finding, ...] = ()
        self._is_changed = True

    def load(self) -> Model:
        return self.loaded or self._cache.load(self)

    @property
    def size(self) -> int:
        return self.loaded.size if self.loaded else self._size

    @property
    def labels_seen(self) -> int:
        return self.loaded.engine.labels_seen if self.loaded else self._labels_seen

    @property
    def firing(self) -> list[Finding]:
        return self.loaded.monitors.firing() if self.loaded else list(self._firing)

    @property
    def is_changed(self) -> bool:
        return self.loaded.is_changed if self.loaded else self._is_changed

    @property
    def pending(self) -> int:
        """This many of its records wait for a label."""
        return int(self._table[_PENDING])

    @pending.setter
    def pending(self, count: int) -> None:
        self._table[_PENDING] = count

    def note_idle_place(self, place: int) -> None:
        self._table[_IDLE_PLACE] = place

    def note_stored(self) -> None:
        self._is_changed = False
        if self.loaded:
            self.loaded.note_stored()

    def rename(self, name: str, key: Key) -> None:
        model = self.load()
        model.rename(name)
        self.name, self.key, model.key = name, key, key

    def allow(self, allowance: int) -> None:
        self.allowance = allowance
        if self.loaded:
            self.loaded.allow(allowance)

    def attach(self, model: Model) -> None:
        """Makes a model that holds this one's contents take its name and address too."""
        model.rename(self.name)
        model.codebook.move_to(self._table, self.address)
        model.key, model.address, model.classes_ever = self.key, self.address, self.classes_ever
        model.classes = self._classes or model.classes  # A batch tells class versions apart by identity.
        model.allow(self.allowance)
        if not self._is_changed:
            model.note_stored()
        self.loaded, self.evicted = model, b""

    def detach(self, evicted: EvictedModel, data: bytes) -> None:
        """Keeps `data`, which is the evicted model in bytes, in place of the loaded one."""
        if model := self.loaded:
            self._classes = model.classes
            self._is_changed = model.is_changed
            model.codebook.needs_binding = True
        else:
            self.classes_ever = {text: serial for serial, text in enumerate(evicted.classes_ever)}
        self.loaded, self.evicted = None, data
        self._size, self._labels_seen, self._firing = evicted.size, evicted.labels_seen, tuple(evicted.firing)


class ModelCache:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.layouts: dict[str, Layout] = {}  # It has the layout of every model that was evicted, by its id.
        self._known_copier: Copier | None = None
        self._loaded = OrderedDict[CachedModel, None]()  # These are in the order of loading.
        self._large: dict[CachedModel, None] = {}
        self._evicted_bytes = self._loads = 0
        self._blank: tuple[Arrays | None, bytes] | None = None  # It is a seed, and a new model made from it.
        if options.model_per == "key":
            _CACHES.add(self)
            code_digest()  # An upgrade may replace the source files while this process runs.

    def loaded(self) -> Iterator[Model]:
        return (one.load() for one in (*self._large, *self._loaded))

    @property
    def size(self) -> int:
        return self._evicted_bytes + sum(model.size for model in self.loaded())

    def add_layouts(self, layouts: Mapping[str, Layout]) -> None:
        """This must come before their models."""
        self.layouts |= layouts
        if layouts:  # Today's layout must be known before a snapshot lists them all.
            self._copier()

    def new(self, name: str, key: Key, seed: Arrays | None) -> CachedModel:
        """Once the cache is full, loading a blank model is much quicker than building one."""
        if not self.layouts:
            return self.add(name, key, seed)
        if not self._blank or self._blank[0] is not seed:
            blank = Model(EVERY_MODEL, self._options, seed)
            blank.reserve_like(min(self.loaded(), key=lambda model: model.size, default=blank))
            self._blank = seed, self._compress(blank)
        return self.add(name, key, self._blank[1])

    def add(self, name: str, key: Key, saved: Arrays | bytes | None) -> CachedModel:
        """Takes a model's named arrays, an evicted model's bytes, or None for an untrained model."""
        cached = CachedModel(self, name, key, self._options.limits.model_bytes)
        if isinstance(saved, bytes):
            if (evicted := EvictedModel.from_bytes(saved)).layout not in self.layouts:
                raise DamagedModel
            cached.detach(evicted, saved)
            self._evicted_bytes += evicted.size
        else:
            self._make_way()
            model = Model(name, self._options, saved)
            cached.classes_ever = model.classes_ever
            cached.attach(model)
            self._loaded[cached] = None
        return cached

    def discard(self, cached: CachedModel) -> None:
        """The model must not be loaded after this."""
        self._evicted_bytes -= 0 if cached.loaded else cached.size
        self._loaded.pop(cached, None)
        self._large.pop(cached, None)

    def compressed(self, cached: CachedModel) -> bytes:
        """Returns a model in its evicted form, or nothing if it is large or no model was ever evicted."""
        if cached.loaded and self.layouts and cached.size <= LARGEST_EVICTED:
            return self._compress(cached.loaded)
        return cached.evicted

    def load(self, cached: CachedModel) -> Model:
        evicted = EvictedModel.from_bytes(cached.evicted)
        layout, memory = self.layouts[evicted.layout], self._make_way()
        if evicted.layout == (copier := self._copier()).layout_id:
            memory = memory or copier.memory_of(Model(cached.name, self._options))
            copier.copy_in(evicted, memory)
            model = memory.model
        else:
            model = Model(cached.name, self._options, exported(evicted, layout, self._options.settings))
            cached.classes_ever = model.classes_ever
        self._evicted_bytes -= evicted.size
        cached.attach(model)
        self._loaded[cached] = None
        return model

    def _make_way(self) -> Memory | None:
        """Evicts models until one more fits, and returns the memory that the last one left.

        The newest model usually goes, so that the others stay loaded when keys come in turn. Now and then the
        oldest goes, so that a busy key finds a lasting place.
        """
        most = min(MOST_LOADED, max(LEAST_LOADED, LOADED_IN_PROCESS // (len(_CACHES) or 1)))
        self._loads += 1
        vacated = None
        while len(self._loaded) >= most:
            cached, _ = self._loaded.popitem(last=self._loads % _OLDEST_EVERY > 0)
            if cached.size > LARGEST_EVICTED:
                self._large[cached] = None
            else:
                copier, model = self._copier(), cached.load()
                evicted = copier.copy_out(vacated := copier.memory_of(model))
                cached.detach(evicted, evicted.to_bytes())
                self._evicted_bytes += evicted.size
        return vacated

    def _compress(self, model: Model) -> bytes:
        copier = self._copier()
        return copier.copy_out(copier.memory_of(model)).to_bytes()

    def _copier(self) -> Copier:
        if not (copier := self._known_copier):
            copier = self._known_copier = Copier(Model(EVERY_MODEL, self._options))
            self.layouts[copier.layout_id] = copier.layout
        return copier

"""The model pool holds the models of one partition, and shares its memory among them.

Each model has an allowance, near which it stops growing. Together they get at most three quarters of the
partition's limit, and pending records get the rest. Allowances change only at fixed counts of records or when
a record needs room, so neither batch boundaries nor a restart can move them.
"""

from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote_from_bytes, unquote_to_bytes

import numpy as np
from msgspec import Struct, field

from awoe.core.config.limits import Refusal
from awoe.core.config.options import Options
from awoe.core.errors import UserError
from awoe.core.learners.workspace import Workspaces
from awoe.core.model.cache import CachedModel, ModelCache
from awoe.core.model.contents import Growth
from awoe.core.model.evicted import Layout
from awoe.core.model.model import Model
from awoe.core.model.saved import EVERY_MODEL, Arrays
from awoe.core.monitors.monitors import without_monitors
from awoe.core.records.values import Key
from awoe.core.stream.idle_models import IdleModels, pop_expired, tick_queue
from awoe.core.stream.queue import MARK, ClockState, Queue

_REVIEW_RECORDS = 8_192
# This much is set aside for each expected key, so that early and busy keys cannot lock later ones out.
_KEY_BYTES = 384 << 10


class PoolState(Struct):
    # Each model has a name, an allowance and a last use. The idlest comes first.
    models: list[tuple[str, int, tuple[int, int] | None]]
    share: int
    records_to_review: int
    timer: ClockState | None
    layouts: dict[str, Layout] = field(default={}, name="legends")  # They describe the evicted models.


class NoRoomForKey(Refusal):
    pass


class ModelPool:
    def __init__(self, name: str, options: Options, seed: Arrays | None) -> None:
        self._name, self._options, self._limits = name, options, options.limits
        self.is_keyed = options.model_per == "key"
        self.workspaces = Workspaces()
        # What is usual for a whole stream is not so for one key.
        self.seed = without_monitors(seed) if seed and self.is_keyed else seed
        self.by_key: dict[Key, CachedModel] = {}
        self.by_address: dict[int, CachedModel] = {}
        self.cache = ModelCache(options)
        self._spare: CachedModel | None = None  # It was built for a refused key, and serves the next.
        self.idle_models = IdleModels()
        self.idle_models.idle = self._idle = Queue(options.key_timeout)
        self.idle_models.is_keyed = self.is_keyed
        self._budget = self._limits.partition_bytes * 3 // 4
        if not self.is_keyed:
            self._budget = min(self._budget, self._limits.model_bytes)
        self.room_for_waiting = self._limits.partition_bytes - self._budget
        self._expected_keys = min(self._limits.models, self._budget // (2 * _KEY_BYTES))
        self._allowed = 0  # This is the sum of the allowances.
        self._share = 0  # Each model may grow by so much until the next review.
        self.idle_models.records_to_review = _REVIEW_RECORDS

    def populate(self, saved: Mapping[str, Arrays]) -> None:
        """Starts with the saved models that are named after this partition."""
        names = [name for name in saved if name == self._name or name.startswith(self._name + "/")]
        if not self.is_keyed:
            if set(names) - {self._name}:
                raise UserError("the saved models are one per key: run with --model-per key")
            cached = self._add(self._name, saved.get(self._name, self.seed))
            self._allow(cached, self._budget, was=0)
            self.seed = None
            cached.load().monitors.end_incidents()  # They were published elsewhere, and may fire anew here.
            return self._check_room_to_start(cached.load())
        if len(names) > self._limits.models:
            raise self._limits.refusal(f"{self._name} has {len(names):,} saved models", "models")
        self._check_room_to_start(Model(EVERY_MODEL, self._options, self.seed))
        for name in names:
            self._add(name, saved[name]).load().monitors.end_incidents()
        self._refill_idle_queue([(address, *self._idle.fresh_mark()) for address in self.by_address])
        return self.share_memory()

    def restore(self, state: PoolState, saved: Callable[[str], Arrays | bytes]) -> None:
        """`saved` gives a model's named arrays, or its bytes if it was stored evicted."""
        self.cache.add_layouts(state.layouts)
        marks = []
        for name, allowance, last_use in state.models:
            cached = self._add(name, saved(name))
            cached.note_stored()
            self._allow(cached, allowance, was=0)
            marks += [(cached.address, *last_use)] if last_use else []
        self._share, self.idle_models.records_to_review = state.share, state.records_to_review
        self._idle.set_clock(state.timer)
        self._refill_idle_queue(marks)

    def follow_limits(self) -> None:
        """Gives restored models their allowances under other limits, or refuses limits that they exceed."""
        sizes = [model.size for model in self.by_key.values()]
        if len(sizes) > self._limits.models:
            raise self._limits.refusal(f"{self._name} has {len(sizes):,} models", "models")
        if max(sizes, default=0) > self._limits.model_bytes:
            raise self._limits.refusal(f"a model has {max(sizes):,} bytes", "model_bytes")
        if sum(sizes) > self._budget:
            cause = f"the models have {sum(sizes):,} bytes, and get three quarters of the memory"
            raise self._limits.refusal(cause, "partition_bytes")
        if self.is_keyed:
            self.share_memory()
        else:
            self._allow(self.by_key[None], self._budget, was=self._allowed)

    def export(self) -> PoolState:
        uses = {address: (tick, time) for address, tick, time in self._marks()}
        ordered = ((self.by_address[address], uses.get(address)) for address in uses or self.by_address)
        models = [(model.name, model.allowance, last_use) for model, last_use in ordered]
        clock, layouts = self._idle.clock(), self.cache.layouts
        return PoolState(models, self._share, self.idle_models.records_to_review, clock, layouts)

    def take_last_uses(self, other: "ModelPool") -> None:
        """Takes the other's idle queue and clock. A key that the other lacks counts as the last used."""
        if self._idle.timeout:
            uses = {other.by_address[address].key: mark for address, *mark in other._marks()}
            latest = next(reversed(uses.values()), other._idle.fresh_mark())
            keys = [key for key in dict.fromkeys([*uses, *self.by_key]) if key in self.by_key]
            self._idle.set_clock(other._idle.clock())
            marks = ((self.by_key[key].address, uses.get(key, latest)) for key in keys)
            self._refill_idle_queue([(address, tick, time) for address, (tick, time) in marks])

    def some_model(self) -> Model:
        first = next(iter(self.by_key.values()), None)
        return first.load() if first else Model(EVERY_MODEL, self._options, self.seed)

    def pack(self) -> None:
        self._refill_idle_queue(self._marks())

    def name_for(self, key: Key) -> str:
        if key is not None and len(key) > self._limits.name_bytes:
            raise self._limits.refusal("the key is too long to name a model", "name_bytes")
        return self._name if key is None else f"{self._name}/{quote_from_bytes(key, safe='')}"

    def candidate(self, key: Key) -> Model:
        """Returns a model for a new key. It joins the pool when `make_room` first succeeds for it."""
        name = self.name_for(key)
        if len(self.by_key) >= self._limits.models:
            cause = "a new key would be one model too many; --key-timeout retires idle ones"
            raise NoRoomForKey(self._limits.refusal(cause, "models"))
        spare = self._spare = self._spare or self.cache.new(name, key, self.seed)
        spare.rename(name, key)
        spare.allow(min(self._limits.model_bytes, spare.size + self._share))
        return spare.load()

    def make_room(self, model: Model, growth: Growth) -> bool:
        """Gives a model the memory for some growth and returns True, or changes nothing."""
        member = self.by_address.get(model.address)
        if member and not any(growth):
            return True
        cached, was = member or self._spare, model.allowance if member else 0
        assert cached
        if self._allowed + model.allowance - was <= self._budget and model.fits(growth, model.allowance):
            self._allow(cached, model.allowance, was)
        elif not (self.is_keyed and self._take_from_others(cached, growth)):
            return False
        if not member:
            self._join(cached)
            self._spare = None
        return True

    def share_memory(self) -> None:
        """Shares half of the free memory among the models, and keeps the rest for later."""
        self.idle_models.records_to_review = max(_REVIEW_RECORDS, 8 * len(self.by_key))
        self._share_out(list(self.by_key.values()), 0)

    def tick_idle(self, time: int) -> None:
        tick_queue(self._idle, time)

    def retire_idle(self) -> Iterator[CachedModel]:
        """Removes the models that have outlasted --key-timeout, each once the caller has seen it."""
        while address := pop_expired(self._idle):
            yield (cached := self.by_address[address])
            self.remove(cached)

    def remove(self, cached: CachedModel) -> None:
        del self.by_key[cached.key], self.by_address[cached.address]
        self._allowed -= cached.allowance
        self.cache.discard(cached)

    def _add(self, name: str, saved: Arrays | bytes | None) -> CachedModel:
        key = None if name == self._name else unquote_to_bytes(name[len(self._name) + 1 :])
        return self._join(self.cache.add(name, key, saved))

    def _join(self, cached: CachedModel) -> CachedModel:
        self.by_key[cached.key] = self.by_address[cached.address] = cached
        return cached

    def _marks(self) -> list[tuple[int, int, int]]:
        return list(self._idle.marks[self._idle.places()].tolist())

    def _refill_idle_queue(self, marks: list[tuple[int, int, int]]) -> None:
        if self._idle.timeout:
            self._idle.refill(np.array(marks, MARK))
            for place, (address, _, _) in enumerate(marks):
                self.by_address[address].note_idle_place(place)

    def _check_room_to_start(self, model: Model) -> None:
        """Refuses limits at the start if they would refuse every record."""
        if model.size > min(self._budget, self._limits.model_bytes):
            raise UserError(
                f"a model starts at {model.size:,} bytes: raise --limit model_bytes or partition_bytes"
            )

    def _take_from_others(self, cached: CachedModel, growth: Growth) -> bool:
        model = cached.load()
        free = self._budget - self.cache.size + sum(one.size for one in {cached, self._spare} if one)
        # A category that does not fit costs no record, so it leaves new keys their room.
        if growth.categories:
            free -= self._set_aside()
        most = min(self._limits.model_bytes, free)
        if not model.fits(growth, most):
            return False
        others = [other for other in self.by_key.values() if other is not cached]
        allowance = min(most, model.size + (free - model.size) // (2 * len(others) + 2) + 1)
        while not model.fits(growth, allowance):
            allowance = min(most, 2 * allowance)
        cached.allow(allowance)
        self._share_out(others, allowance)
        return True

    def _share_out(self, models: list[CachedModel], taken: int) -> None:
        sizes = [model.size for model in models]
        raised = [max(size, _KEY_BYTES) for size in sizes]
        if len(self.by_key) <= self._expected_keys and taken + sum(raised) <= self._budget:
            sizes = raised
        free = self._budget - taken - sum(sizes) - self._set_aside()
        self._share, self._allowed = max(free, 0) // (2 * max(len(models), 1)), taken
        for model, size in zip(models, sizes, strict=True):
            self._allow(model, min(self._limits.model_bytes, size + self._share), was=0)

    def _set_aside(self) -> int:
        """Returns the bytes that are kept for keys that have not come yet."""
        return _KEY_BYTES * max(self._expected_keys - len(self.by_key), 0)

    def _allow(self, cached: CachedModel, allowance: int, was: int) -> None:
        self._allowed += allowance - was
        cached.allow(allowance)

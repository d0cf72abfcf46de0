"""The models of one partition, and how they share its memory.

Each model has an allowance, near which its trees stop growing. Allowances and waiting records never add up to
more than the partition's limit. They change only at fixed counts of records or when a record needs room, with
every earlier record already learnt, so neither batch boundaries nor a restart can move them.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from urllib.parse import quote_from_bytes, unquote_to_bytes

from msgspec import Struct

from core.errors import UserError
from core.limits import Refusal
from core.model import Growth, Model
from core.options import Options
from core.saved import EVERY_MODEL, Arrays
from core.timer import Stamp, Timer, TimerState

Key = bytes | None
_REVIEW_RECORDS = 8_192


class FleetState(Struct):
    models: list[tuple[str, int, Stamp | None]]  # name, allowance and last use, the longest idle first
    share: int
    records_to_review: int
    timer: TimerState | None


class NoRoomForKey(Refusal):
    pass


class Fleet:
    def __init__(
        self, name: str, options: Options, seed: Arrays | None, waiting_bytes: Callable[[], int]
    ) -> None:
        self._name, self._options, self._limits = name, options, options.limits
        self._waiting_bytes = waiting_bytes
        self.seed = seed
        self.is_keyed = options.model_per == "key"
        self.by_key: OrderedDict[Key, Model] = OrderedDict()
        self._last_use: dict[Key, Stamp] = {}
        self._timer = Timer(options.key_timeout) if options.key_timeout else None
        self._allowed = 0  # the sum of the allowances
        self._share = self._limits.partition_bytes // 2  # how far each model may grow until the next review
        self._records_to_review = _REVIEW_RECORDS

    def populate(self, saved: Mapping[str, Arrays]) -> None:
        """Starts with the saved models that are named after this partition."""
        names = [name for name in saved if name == self._name or name.startswith(self._name + "/")]
        if not self.is_keyed:
            if set(names) - {self._name}:
                raise UserError("the saved models are one per key: run with --model-per key")
            model = self.by_key[None] = Model(self._name, self._options, saved.get(self._name, self.seed))
            self._allow(model, min(self._limits.model_bytes, self._limits.partition_bytes // 2), was=0)
            self.seed = None
            if not model.engine.labels_seen and not model.fits(Growth(), model.allowance):
                raise UserError(f"an empty model takes {model.size:,} bytes: raise --limit model_bytes")
            return
        if len(names) > self._limits.models:
            raise self._limits.refusal(f"{self._name} has {len(names):,} saved models", "models")
        Model(EVERY_MODEL, self._options, self.seed)  # what would refuse every key is refused at the start
        for name in names:
            self.by_key[self._key_of(name)] = Model(name, self._options, saved[name])
            self.touch(self._key_of(name), -1)
        self.review()

    def restore(self, state: FleetState, saved: Mapping[str, Arrays]) -> None:
        for name, allowance, stamp in state.models:
            model = self.by_key[self._key_of(name)] = Model(name, self._options, saved[name])
            model.is_changed = False
            self._allow(model, allowance, was=0)
            if stamp:
                self._last_use[self._key_of(name)] = stamp
        self._share, self._records_to_review = state.share, state.records_to_review
        if self._timer:
            self._timer = Timer(self._timer.timeout, state.timer, self._last_use.values())

    def export(self) -> FleetState:
        models = [
            (model.name, model.allowance, self._last_use.get(key)) for key, model in self.by_key.items()
        ]
        return FleetState(
            models, self._share, self._records_to_review, self._timer.export() if self._timer else None
        )

    @property
    def room_for_waiting(self) -> int:
        limit = self._limits.partition_bytes
        return min(limit - self._allowed, limit // 2 if self.is_keyed else limit)

    def candidate(self, key: Key) -> Model:
        """A model for a new key. It joins the fleet when `make_room` first succeeds for it."""
        if key is not None and len(key) > self._limits.name_bytes:
            raise self._limits.refusal("the key is too long to name a model", "name_bytes")
        if len(self.by_key) >= self._limits.models:
            cause = "a new key would be one model too many; --key-timeout retires idle ones"
            raise NoRoomForKey(self._limits.refusal(cause, "models"))
        name = self._name if key is None else f"{self._name}/{quote_from_bytes(key, safe='')}"
        model = Model(name, self._options, self.seed)
        model.allow(min(self._limits.model_bytes, model.size + self._share))
        return model

    def make_room(self, model: Model, growth: Growth) -> bool:
        key = self._key_of(model.name)
        is_member = key in self.by_key
        if is_member and not any(growth):
            return True
        was = model.allowance if is_member else 0
        if model.allowance - was > self._unallotted() or not model.fits(growth, model.allowance):
            if not (self.is_keyed and self._take_from_others(model, growth)):
                return False
        else:
            self._allow(model, model.allowance, was)
        self.by_key[key] = model
        return True

    def review(self) -> None:
        """Shares half of the free memory among the models, and keeps half for new keys and waits."""
        self._records_to_review = max(_REVIEW_RECORDS, 8 * len(self.by_key))
        self._share_out(list(self.by_key.values()), 0)

    def count_record(self) -> bool:
        """Whether a review is due."""
        self._records_to_review -= 1
        return self._records_to_review <= 0

    def touch(self, key: Key, timestamp: int) -> None:
        if self._timer:
            self._last_use[key] = self._timer.stamp(timestamp)
            self.by_key.move_to_end(key)

    def retire_idle(self, timestamp: int, records: int) -> list[Model]:
        """Moves time on, and removes the models that have outlasted --key-timeout."""
        retired = []
        if self._timer:
            self._timer.tick(timestamp, records)
            while self.by_key and self._timer.has_expired(self._last_use[key := next(iter(self.by_key))]):
                del self._last_use[key]
                retired.append(self.by_key.pop(key))
                self._allowed -= retired[-1].allowance
        return retired

    def _take_from_others(self, model: Model, growth: Growth) -> bool:
        others = [other for other in self.by_key.values() if other is not model]
        free = self._limits.partition_bytes - self._waiting_bytes() - sum(other.size for other in others)
        most = min(self._limits.model_bytes, free)
        if not model.fits(growth, most):
            return False
        allowance = min(most, model.size + (free - model.size) // (2 * len(others) + 2) + 1)
        while not model.fits(growth, allowance):
            allowance = min(most, 2 * allowance)
        model.allow(allowance)
        self._share_out(others, allowance)
        return True

    def _share_out(self, models: list[Model], taken: int) -> None:
        sizes = [model.size for model in models]
        free = self._limits.partition_bytes - self._waiting_bytes() - taken - sum(sizes)
        self._share, self._allowed = max(free, 0) // (2 * max(len(models), 1)), taken
        for model, size in zip(models, sizes, strict=True):
            self._allow(model, min(self._limits.model_bytes, size + self._share), was=0)

    def _unallotted(self) -> int:
        return max(0, self._limits.partition_bytes - self._allowed - self._waiting_bytes())

    def _allow(self, model: Model, allowance: int, was: int) -> None:
        self._allowed += allowance - was
        model.allow(allowance)

    def _key_of(self, name: str) -> Key:
        return None if name == self._name else unquote_to_bytes(name[len(self._name) + 1 :])

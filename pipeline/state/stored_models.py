"""Finds the models among a snapshot's parts, and unpacks each only when it is asked for."""

from collections.abc import Iterator, Mapping

from awoe.core.config.settings import Settings
from awoe.core.model.copier import exported
from awoe.core.model.evicted import MAGIC, EvictedModel, Layout
from awoe.core.model.migrations import migrate_model, migrate_part
from awoe.core.model.saved import Arrays
from awoe.pipeline.state.arrays import unpack

MODEL = "model/"  # The part with just this name seeds new keys.


class StoredModels(Mapping[str, Arrays]):
    def __init__(
        self, parts: Mapping[str, bytes], layouts: Mapping[str, Layout], settings: Settings, owner: str
    ) -> None:
        self._parts = {
            name.removeprefix(MODEL): data for name, data in parts.items() if name.startswith(MODEL)
        }
        self._layouts, self._settings, self._owner = layouts, settings, owner

    def as_stored(self, name: str) -> Arrays | bytes:
        """Returns the model's named arrays, or its bytes if it was stored evicted."""
        data = migrate_part(self._parts[name], self._layouts)
        if data.startswith(MAGIC):
            return data
        arrays = unpack(data, f"part {MODEL + name!r} of the state of {self._owner}")
        return migrate_model(arrays, self._settings)

    def __getitem__(self, name: str) -> Arrays:
        if not isinstance(stored := self.as_stored(name), bytes):
            return stored
        evicted = EvictedModel.from_bytes(stored)
        return exported(evicted, self._layouts[evicted.layout], self._settings)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

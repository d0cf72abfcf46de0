"""The models among a snapshot's parts. Each is unpacked when it is asked for, so that few are at a time."""

from collections.abc import Iterator, Mapping

from awoe.core.config.settings import Settings
from awoe.core.model.image import MAGIC, Image, Legend
from awoe.core.model.migrations import migrate_model
from awoe.core.model.saved import Arrays
from awoe.core.model.sleeper import arrays_in
from awoe.pipeline.state.arrays import unpack

MODEL = "model/"  # the seed of new keys is this alone


class StoredModels(Mapping[str, Arrays]):
    def __init__(
        self, parts: Mapping[str, bytes], legends: Mapping[str, Legend], settings: Settings, owner: str
    ) -> None:
        self._parts = {
            name.removeprefix(MODEL): data for name, data in parts.items() if name.startswith(MODEL)
        }
        self._legends, self._settings, self._owner = legends, settings, owner

    def as_stored(self, name: str) -> Arrays | bytes:
        """Its arrays, or its image."""
        data = self._parts[name]
        if data.startswith(MAGIC):
            return data
        arrays = unpack(data, f"part {MODEL + name!r} of the state of {self._owner}")
        return migrate_model(arrays, self._settings)

    def __getitem__(self, name: str) -> Arrays:
        if not isinstance(stored := self.as_stored(name), bytes):
            return stored
        image = Image.of(stored)
        return arrays_in(image, self._legends[image.legend], self._settings)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    def __len__(self) -> int:
        return len(self._parts)

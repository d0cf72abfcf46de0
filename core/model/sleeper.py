"""A model that can sleep: it is then an image, and the objects that held it, its *body*, serve another.

Asleep, it knows its name, address, size, allowance, labels seen and firing alarms. Asking for anything else
wakes it, and may put another model of its fleet to sleep: so hold nothing that belongs to one model while
asking a second.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from awoe.core.config.settings import Settings
from awoe.core.engine.engine import Engine
from awoe.core.model.census import Census
from awoe.core.model.codebook import Codebook
from awoe.core.model.contents import CLASSES, ENGINE, FIELDS, HABITS, Contents, classes_in, under
from awoe.core.model.image import Image, Legend
from awoe.core.model.layout import Layout
from awoe.core.model.migrations import with_trials
from awoe.core.model.saved import Arrays
from awoe.core.monitors.incidents import Finding
from awoe.core.monitors.monitors import RULES, Monitors

_OWN = ("name", "key", "allowance", "address", "table", "classes", "classes_ever")
_READ_ON_DEMAND = ("features", "fields", "monitors", "_unseen", "_plain_codes")

Body = dict[str, Any]  # a model's attributes


class Sleeper(Contents):
    image: bytes | None = None  # while it is asleep
    _unread: Image | None = None  # that it woke from: most records need neither its names nor its rules
    _idle_monitors: Monitors
    _size: int
    _labels_seen: int
    _firing: list[Finding] | None
    _has_changed: bool
    _wake: Callable[[Self], None]

    @classmethod
    def asleep(cls, name: str, data: bytes, image: Image, wake: Callable[[Self], None]) -> Self:
        """`image` is `data`, decoded. Its allowance must be set next."""
        model, table = cls.__new__(cls), Codebook.vacant_table()
        model.name, model.key, model.table, model.address = name, None, table, table.ctypes.data
        model._rest_as(data, image, wake, has_changed=True)
        return model

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if self.image and not name.startswith("__"):
                self._wake(self)
            elif self._unread and name in _READ_ON_DEMAND:
                self._read(self._unread)
            else:
                raise AttributeError(name)
            return getattr(self, name)

    @property
    def size(self) -> int:
        return self._size if self.image else super().size

    @property
    def labels_seen(self) -> int:
        return self._labels_seen if self.image else self.engine.labels_seen

    @property
    def firing(self) -> list[Finding]:
        return self._firing or [] if self.image else self.monitors.firing()

    @property
    def is_changed(self) -> bool:
        return self._has_changed if self.image else super().is_changed

    def note_stored(self) -> None:
        if self.image:
            self._has_changed = False
        else:
            super().note_stored()

    def allow(self, allowance: int) -> None:
        if self.image:
            self.allowance = allowance
        else:
            super().allow(allowance)

    def picture(self, layout: Layout) -> Image:
        """Of one that is awake. Its runs last until the layout's next."""
        engine, image = self.engine, self._unread
        runs = layout.pack(engine, self.codebook)
        if image:
            image.size, image.max_bytes, image.runs = self.size, engine.prepared_for, runs
            image.labels_seen = engine.labels_seen
            return image
        return Image(
            layout.id,
            self.size,
            self._name_bytes,
            engine.labels_seen,
            self.monitors.firing(),
            self._encoded_names(),
            self.monitors.encoded_rules(),
            list(self.classes_ever),
            engine.prepared_for,
            runs,
        )

    def fall_asleep(self, layout: Layout, wake: Callable[[Self], None]) -> Body:
        image, has_changed, body = self.picture(layout), self._exported_at != self._changes(), vars(self)
        self.codebook.needs_seat = True
        self.__dict__ = {name: body[name] for name in _OWN}
        self._rest_as(image.to_bytes(), image, wake, has_changed)
        return body

    def wake_in(self, body: Body, image: Image, layout: Layout) -> None:
        own, engine, codebook = vars(self), body["engine"], body["codebook"]
        codebook.move_to(self.table, self.address)
        is_reshaped = layout.unpack(image.runs, engine, codebook)
        if "monitors" in body:
            body["_idle_monitors"] = body["monitors"]
            for name in _READ_ON_DEMAND:
                del body[name]
        if "classes" not in own:  # it has not been awake in this process
            own["classes"] = classes_in(self.name, image.names)
            own["classes_ever"] = {text: serial for serial, text in enumerate(image.classes_ever)}
        for name in _OWN:
            body[name] = own[name]
        self.__dict__ = body
        self._unread, self._name_bytes = image, image.name_bytes
        engine.take_over(image.max_bytes, self.allowance - image.name_bytes, is_reshaped)
        self._measured = engine.slate.changes, image.size - image.name_bytes
        self._exported_at = -1 if own["_has_changed"] else self._changes()

    def _rest_as(self, data: bytes, image: Image, wake: Callable[[Self], None], has_changed: bool) -> None:
        self.image, self._size, self._firing = data, image.size, image.firing or None
        self._labels_seen, self._wake, self._has_changed = image.labels_seen, wake, has_changed

    def _read(self, image: Image) -> None:
        self._unread, classes = None, self.classes
        self._take_names(image.names)
        self.classes, self.monitors = classes, self._idle_monitors
        self.monitors.take_over(image.rules)


def arrays_in(image: Image, legend: Legend, settings: Settings) -> Arrays:
    """What the model would have exported, from an image that any version made."""
    texts = {"names": image.names, RULES: image.rules, ENGINE + "experts": " ".join(legend.experts).encode()}
    arrays = legend.read(image) | {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
    parts = {
        ENGINE: Engine.restore(
            settings, image.size, under(ENGINE, with_trials(arrays)), has_spare=True
        ).export(),
        FIELDS: Census.exported(under(FIELDS, arrays)),
        CLASSES: Census.exported(under(CLASSES, arrays)),
        HABITS: under(HABITS + "columns.", arrays),
    }
    return arrays | {prefix + key: one for prefix, part in parts.items() for key, one in part.items()}

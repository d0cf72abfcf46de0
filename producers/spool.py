"""A spool keeps objects in a temporary file, so that a long stream need not fit in memory."""

import os
import pickle
import tempfile
import weakref
from typing import Generic, TypeVar

from awoe.core.errors import UserError

T = TypeVar("T")


class Spool(Generic[T]):
    """The file has no name, so what is unpickled is only ever what this process wrote."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, thing: T) -> int:
        """Returns the place that `get` takes."""
        place, rest = self._file.seek(0, os.SEEK_END), memoryview(pickle.dumps(thing, protocol=5))
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            folder = tempfile.gettempdir()
            raise UserError(f"cannot write in {folder}: {error.strerror}; TMPDIR names another") from None
        return place

    def get(self, place: int) -> T:
        self._file.seek(place)
        with open(self._file.fileno(), "rb", closefd=False) as buffered:
            thing: T = pickle.load(buffered)
        return thing

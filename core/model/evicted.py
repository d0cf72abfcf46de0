"""An evicted model is a compressed copy of its numbers and arrays, with a layout that names them.

Exporting and restoring named arrays takes milliseconds, which is too long to spend on every record when keys
come in turn. The code that evicted a model copies it back as it is. Any other version reads it by name.
"""

import functools
import hashlib
import io
import math
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import Struct

from awoe.core.errors import UserError
from awoe.core.model.saved import Arrays
from awoe.core.monitors.incidents import Finding

MAGIC = b"AWOZ"


class DamagedModel(UserError):
    def __init__(self) -> None:
        super().__init__("a saved model is damaged: it does not fit its layout")


class EvictedModel(Struct, array_like=True, gc=False):
    layout: str  # This is the layout's id.
    size: int  # The limits count the model as this many bytes.
    labels_seen: int
    firing: list[Finding]
    names: bytes
    monitor_rules: bytes
    classes_ever: list[str]
    memory_bytes: int
    compressed_memory: bytes

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(memoryview(data)[len(MAGIC) :], type=cls)

    def to_bytes(self) -> bytes:
        return MAGIC + msgspec.msgpack.encode(self)

    def memory(self) -> io.BytesIO:
        try:
            return io.BytesIO(_codec().decompress(self.compressed_memory, self.memory_bytes))
        except OSError:
            raise DamagedModel from None


class StoredField(Struct, array_like=True):
    """This is a scalar, a plain array, or one member of a record array's items."""

    name: str
    dtype: str
    offset: int


class ArrayLayout(Struct, array_like=True):
    axes: int
    item_bytes: int
    columns: list[StoredField]  # An array that has no stored name has no columns.


class Layout(Struct):
    """A model's memory is a word for each scalar, a word for each axis of each array, and then the arrays."""

    code: str  # This is the digest of the code that wrote the memory.
    scalars: list[StoredField | None]
    arrays: list[ArrayLayout]

    def id(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:12]

    @property
    def words(self) -> int:
        return len(self.scalars) + sum(one.axes for one in self.arrays)

    def named_arrays(self, memory: io.BytesIO) -> Arrays:
        """Returns all that has a stored name. The arrays still have their spare capacity."""
        words = np.frombuffer(memory.read(8 * self.words), np.int64)
        found = {one.name: words[at : at + 1].view(one.dtype) for at, one in enumerate(self.scalars) if one}
        lengths = iter(words[len(self.scalars) :].tolist())
        for array in self.arrays:
            shape = [next(lengths) for _ in range(array.axes)]
            data = memory.read(math.prod(shape) * array.item_bytes)
            for one in array.columns:
                item: Any = {"names": ["x"], "formats": [one.dtype], "offsets": [one.offset]}
                items = np.frombuffer(data, item | {"itemsize": array.item_bytes})
                found[one.name] = items["x"].reshape(shape)
        return found


def compress(memory: bytes) -> bytes:
    return bytes(_codec().compress(memory))


@functools.cache
def _codec() -> Any:
    import pyarrow  # It is slow to import, and most workers never evict a model.

    # Every load and eviction runs the codec. zstd saves a fifth of the bytes, and takes twice as long.
    return pyarrow.Codec("lz4_raw")


@functools.cache
def code_digest() -> str:
    """Any change to the source may change what the unnamed numbers in a model's memory mean."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]

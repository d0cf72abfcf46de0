"""Packs named arrays as bytes, with a format and a checksum. Nothing in them can run when they are read."""

import struct
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

from awoe.core.errors import UserError

FORMAT_VERSION = 3  # Every format has the same layout, and only the names differ.
_MAGIC = b"AWOE"
_HEADER = struct.Struct("<4sHI")


class UnreadableState(UserError):
    """Saved state is damaged, or was written by a newer version."""


def checksum_of(body: Any, version: int) -> int:
    """From format 3 on it covers the format's number too, which decides how the body is read."""
    return zlib.crc32(body, version if version >= 3 else 0)


def require_readable(body: Any, version: int, checksum: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise UnreadableState(
            f"{what} has format {version}, from a newer version of awoe: upgrade to read it"
        )
    if version < 1 or checksum_of(body, version) != checksum:
        raise UnreadableState(f"{what} is damaged: its checksum does not match")


def pack(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    described = {
        name: (
            dtype_to_descr(array.dtype) if array.dtype.names else array.dtype.str,
            array.shape,
            np.ascontiguousarray(array).data,
        )
        for name, array in arrays.items()
    }
    body = msgspec.msgpack.encode(described)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, checksum_of(body, FORMAT_VERSION)) + body


def version_of(data: bytes) -> int:
    """Returns the format of data that `unpack` has accepted."""
    return int(_HEADER.unpack_from(data)[1])


def unpack(data: bytes, what: str) -> dict[str, NDArray[Any]]:
    """`what` names the data in an error."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise UnreadableState(f"{what} was not written by awoe")
    _, version, checksum = _HEADER.unpack_from(data)
    require_readable(body := memoryview(data)[_HEADER.size :], version, checksum, what)
    try:
        described = msgspec.msgpack.decode(body, type=dict[str, tuple[Any, tuple[int, ...], bytearray]])
        return {
            name: np.frombuffer(content, descr_to_dtype(_with_tuples(descr))).reshape(shape)
            for name, (descr, shape, content) in described.items()
        }
    except (ValueError, TypeError) as error:
        raise UnreadableState(f"{what} is damaged: {error}") from error


def _with_tuples(descr: Any) -> Any:
    """MessagePack turned the tuples of a record array's description into lists."""
    if isinstance(descr, str):
        return descr
    return [(name, _with_tuples(kind), *map(tuple, shape)) for name, kind, *shape in descr]

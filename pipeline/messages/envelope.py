"""Input messages as a partition takes them, and the headers that they carry through a merged topic."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec

Headers = list[tuple[str, Any]]
_ORIGIN = "awoe.origin"


class Inputs(NamedTuple):
    """Consecutive messages of one partition, as columns."""

    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    offsets: Sequence[int]
    timestamps: Sequence[int]  # in milliseconds; -1 for none
    headers: Sequence[Headers | None] | None = None  # only from a merged topic


class Role(IntEnum):
    RECORD = 0
    LABEL = 1
    # A label that was sent to every partition is a copy in all but one. A copy says nothing if it is
    # malformed or matches no record, so that each such label is reported once.
    LABEL_COPY = 2


class Origin(msgspec.Struct, array_like=True, gc=False):
    """Where a message of a merged topic came from. Its value and timestamp are passed on unchanged."""

    topic: str
    partition: int
    offset: int
    role: Role
    key: bytes | None

    def headers(self) -> Headers:
        return [(_ORIGIN, msgspec.msgpack.encode(self))]


_decode_origin = msgspec.msgpack.Decoder(Origin).decode


def origin_of(headers: Headers | None) -> Origin | None:
    """None for a message that something other than the worker wrote to the merged topic."""
    try:
        return _decode_origin(dict(headers or ())[_ORIGIN])
    except (KeyError, TypeError, ValueError):
        return None

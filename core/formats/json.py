"""This module decodes many JSON documents. Objects that are alike become structs, which are twice as fast."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from awoe.core.config.limits import Refusal
from awoe.core.formats.columns import ABSENT
from awoe.core.formats.envelopes import may_be_envelope

_MOST_FIELDS = 128  # A struct has room for all its fields, however few a document fills.
_MOST_LEVELS = 8
_MOST_SHAPES = 8  # This is for one batch. Defining a struct takes as long as decoding a thousand documents.
# A shape gives each key with the shape of its value. It is empty for anything but an object.
_Shape = tuple[tuple[str, "_Shape"], ...]
_TEXT_OR_CONSTANT = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)


def without_nan(value: bytes) -> bytes:
    """`NaN` and `Infinity`, which Python writes and JSON lacks, become null."""
    if b"NaN" in value or b"Infinity" in value:
        return _TEXT_OR_CONSTANT.sub(lambda found: found[1] or b"null", value)
    return value


def parse_json(value: bytes) -> Any:
    """This may raise RecursionError."""
    try:
        return msgspec.json.decode(without_nan(value))
    except ValueError as error:
        raise Refusal(f"the record is not JSON: {error}") from None


class JsonDecoder:
    """The decoder remembers the shape of the last documents, only for speed."""

    def __init__(self) -> None:
        self._shape: _Shape = ()

    def decode(self, values: Iterable[bytes], decode_one: Callable[[int], Any]) -> list[Any]:
        """`decode_one` takes the position of a value that does not fit, and gives a document or ABSENT."""
        documents: list[Any] = []
        rest, shape, shapes = iter(values), self._shape, 0
        if not shape and next(rest, None) is not None:
            documents.append(decode_one(0))
            shape = _widened((), documents[0])
        while True:
            decode, blank = _decoder(shape)
            with suppress(ValueError, RecursionError):
                documents.extend(map(decode, rest))  # What it decodes before a failure stays.
                self._shape = shape
                return documents
            document = decode_one(len(documents))
            documents.append(blank if document is ABSENT else document)
            if shape and type(document) is dict:
                shapes += 1
                shape = _widened(shape, document) if shapes < _MOST_SHAPES else ()


def _widened(shape: _Shape, document: object) -> _Shape:
    """Documents that could be envelopes stay dicts, so that a struct never needs to be unwrapped."""
    wider = _union(shape, document, _MOST_LEVELS)
    return wider if _count_fields(wider) <= _MOST_FIELDS and not may_be_envelope(dict(wider)) else ()


def _union(shape: _Shape, value: object, levels: int) -> _Shape:
    if type(value) is not dict or len(value) > _MOST_FIELDS or not levels:
        return shape if value is None else ()
    known = dict(shape)
    return tuple(
        (known | {key: _union(known.get(key, ()), one, levels - 1) for key, one in value.items()}).items()
    )


def _count_fields(shape: _Shape) -> int:
    return sum(1 + _count_fields(inner) for _, inner in shape)


@lru_cache(maxsize=32)
def _decoder(shape: _Shape) -> tuple[Callable[[bytes], Any], Any]:
    """Returns a function that decodes this shape, and an empty document of the type that it gives."""
    with suppress(ValueError):  # Some keys cannot name a struct's field.
        if shape:
            return msgspec.json.Decoder(kind := _struct(shape)).decode, kind()
    return msgspec.json.Decoder().decode, {}


def _struct(shape: _Shape) -> Any:
    fields = [
        (f"field_{at}", _struct(inner) | None if inner else Any, msgspec.field(default=ABSENT, name=key))
        for at, (key, inner) in enumerate(shape)
    ]
    return msgspec.defstruct("Document", fields, forbid_unknown_fields=True, gc=False)

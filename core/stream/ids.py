"""Compiled code knows ids by a hash of their text, so that 12, "12" and "12.0" are the same."""

import json
import re
import secrets
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import entry, inlined, kernel
from awoe.core.compiled.state import Longs
from awoe.core.records.values import Id, plain_text

_Bytes = NDArray[np.uint8]
_NEWLINE, _QUOTE, _BACKSLASH, _NULL, _UNICODE = b'\n"\\nu'
# This is SipHash's first state. It has no key, so that a hash can be stored.
_state = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").astype(np.uint64)
# Without it, someone could choose ids that crowd one place of a table. In capitals it would count as a
# constant of the kernels below, and each process would compile them anew.
_salt = secrets.randbits(62) << 1
_json = msgspec.json.Encoder()
# The JSON of an id that `plain_text` would change has one of these bytes, and matches this pattern.
_ODD_BYTES = b" .+E\\"
_ODD_ID = re.compile(rb'"(?:[ +\\]|-?\d+[.eE][-+\d.eE]*"|(?<= ")|(?<=\\[trn]"))')


def measure_ids(ids: Sequence[Id | None]) -> tuple[Longs, Longs]:
    """Returns each one's hash and its length in characters. Both are 0 for no id."""
    hashes, lengths = _measured(lines := _lines_of(ids), len(ids))
    if any(map(lines.__contains__, _ODD_BYTES)) and _ODD_ID.search(lines):
        plain = [plain_text(one) if isinstance(one, str) else one for one in ids]
        hashes = _measured(_lines_of(plain), len(ids))[0]
    return salted(hashes), lengths


def salted(hashes: Longs) -> Longs:
    """Turns stored hashes into this process's, and back. 0, which is no id, stays."""
    return np.where(hashes, hashes ^ _salt, 0)


def id_hashes(ids: Sequence[Id | None]) -> Longs:
    return measure_ids(ids)[0]


def _measured(lines: bytes, count: int) -> tuple[Longs, Longs]:
    hashes, lengths = np.zeros(count, np.int64), np.zeros(count, np.int64)
    _measure(np.frombuffer(lines, np.uint8), _state, hashes, lengths)
    return hashes, lengths


def _lines_of(ids: Sequence[Id | None]) -> bytes:
    try:
        return _json.encode_lines(ids)
    except UnicodeEncodeError:  # Python's own strings can hold half of a surrogate pair.
        return b"".join(map(_line_of, ids))


def _line_of(id_: Id | None) -> bytes:
    try:
        return _json.encode_lines([id_])
    except UnicodeEncodeError:
        return json.dumps(id_, ensure_ascii=False).encode(errors="surrogatepass") + b"\n"


@inlined
def _rotated(word: np.uint64, bits: int) -> np.uint64:
    return word << np.uint64(bits) | word >> np.uint64(64 - bits)


@kernel
def _sip_hash(text: _Bytes, start: int, end: int, state: NDArray[np.uint64]) -> int:
    """This is SipHash-1-3: a round for each word, of which the last has the length, and three more."""
    a, b, c, d = state[0], state[1], state[2], state[3]
    words = (end - start) // 8 + 1
    for step in range(words + 3):
        word, first = np.uint64((end - start) << 56 if step == words - 1 else 0), start + 8 * step
        for at in range(first, min(first + 8, end)):
            word |= np.uint64(text[at]) << np.uint64(8 * (at - first))
        c, d = c ^ np.uint64(0xFF * (step == words)), d ^ word
        a, c = a + b, c + d
        b, d = _rotated(b, 13) ^ a, _rotated(d, 16) ^ c
        a, c = _rotated(a, 32) + d, c + b
        b, d = _rotated(b, 17) ^ c, _rotated(d, 21) ^ a
        a, c = a ^ word, _rotated(c, 32)
    return int(np.int64(a ^ b ^ c ^ d))


@entry
def _measure(lines: _Bytes, state: NDArray[np.uint64], hashes: Longs, lengths: Longs) -> None:
    """Takes lines of JSON, which spells each text in one way."""
    start = 0
    for row in range(len(hashes)):
        end, length = start, 0
        while lines[end] != _NEWLINE:
            length += lines[end] & 0xC0 != 0x80  # A byte that continues a character is not one.
            end += 1 if lines[end] != _BACKSLASH else 6 if lines[end + 1] == _UNICODE else 2
        if lines[start] != _NULL:
            quotes = int(lines[start] == _QUOTE)
            hashes[row] = _sip_hash(lines, start + quotes, end - quotes, state) | 1
            lengths[row] = length - 2 * quotes
        start = end + 1

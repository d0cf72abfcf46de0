"""A splicer writes many JSON messages of one layout, with no Python object for any part of one.

msgspec spells each value once, as a line of a shared text, so escapes and floats are as it writes them. A
kernel copies the lines into the messages.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from awoe.core.compiled.jit import entry, inlined, kernel, long_entry
from awoe.core.records.batch import Rows

_Bytes = NDArray[np.uint8]
_LINE, _NUMBER, _PAIRS = range(3)
_NEWLINE, _MINUS, _ZERO, _COLON, _COMMA = b"\n-0:,"
_LONGEST_NUMBER = 20
# The messages are handed over as a MessagePack array, whose decoder is the quickest way to a list of bytes.
_ARRAY, _BINARY, _HEADER_BYTES = 0xDD, 0xC6, 5
_json = msgspec.json.Encoder()


class Splicer:
    """Each `put` adds to every message a constant `lead`, and then that message's own part."""

    def __init__(self) -> None:
        self._texts, self._lines = [b"\n"], 0
        self._layout: list[tuple[int, int]] = []  # Each slot has a kind, and the line that comes before it.
        self._columns: list[NDArray[np.integer]] = []

    def spell(self, values: Sequence[Any]) -> int:
        """Returns the line of the first value. The others follow it."""
        self._texts.append(_json.encode_lines(values))
        self._lines += len(values)
        return self._lines - len(values)

    def put_values(self, lead: bytes, values: Sequence[Any]) -> None:
        self.put_lines(lead, np.arange(self.spell(values), self._lines))

    def put_lines(self, lead: bytes, lines: NDArray[np.integer]) -> None:
        self._put(_LINE, lead, lines)

    def put_numbers(self, lead: bytes, numbers: Rows) -> None:
        self._put(_NUMBER, lead, numbers)

    def put_pairs(self, lead: bytes, keys: Rows, values: Rows, counts: Rows) -> None:
        """Adds an object's members, which are `counts` lines from `keys` on, and as many from `values` on."""
        self._put(_PAIRS, lead, keys, values, counts)

    def finish(self) -> list[bytes]:
        text = np.frombuffer(b"".join(self._texts), np.uint8)
        starts = (text == _NEWLINE).nonzero()[0] + 1
        layout, cells = np.array(self._layout, np.int64), np.array(self._columns, np.int64)
        written = np.empty(_most_bytes(starts, layout, cells), np.uint8)
        size = _splice(text, starts, layout, cells, written)
        messages: list[bytes] = msgspec.msgpack.decode(written[:size].data)
        return messages

    def _put(self, kind: int, lead: bytes, *columns: NDArray[np.integer]) -> None:
        self._layout.append((kind, self._lines))
        self._texts.append(lead + b"\n")
        self._lines += 1
        self._columns += columns


def warm_up() -> None:
    """Loads or compiles the kernels."""
    splicer = Splicer()
    splicer.put_values(b"", [None])
    splicer.finish()


@kernel
def _write_header(written: _Bytes, at: int, mark: int, length: int) -> None:
    written[at] = mark
    for place in range(1, _HEADER_BYTES):
        written[at + place] = length >> 8 * (_HEADER_BYTES - 1 - place) & 0xFF


@inlined
def _write_line(written: _Bytes, at: int, text: _Bytes, starts: Rows, line: int) -> int:
    start = starts[line]
    length = int(starts[line + 1] - 1 - start)
    for place in range(length):  # An unsigned index cannot count from the end, so this is vectorised.
        written[np.uint64(at + place)] = text[np.uint64(start + place)]
    return at + length


@inlined
def _write_number(written: _Bytes, at: int, number: int) -> int:
    written[at] = _MINUS
    at += number < 0
    rest, ten = np.uint64(abs(number)), np.uint64(10)  # Signed division takes longer.
    end, power = at + 1, ten
    while power <= rest:
        end, power = end + 1, power * ten
    for place in range(end - 1, at - 1, -1):
        written[np.uint64(place)] = np.uint64(_ZERO) + rest % ten
        rest //= ten
    return end


@entry
def _most_bytes(starts: Rows, layout: Rows, cells: Rows) -> int:
    """A line is counted with its newline, which leaves room for a colon or a comma."""
    size, column = _HEADER_BYTES * (1 + cells.shape[1]), 0
    for slot in range(len(layout)):
        kind, lead = layout[slot, 0], layout[slot, 1]
        size += cells.shape[1] * (starts[lead + 1] - starts[lead] + _LONGEST_NUMBER * (kind == _NUMBER))
        for part in range(column, column + (kind != _NUMBER) + (kind == _PAIRS)):
            for row in range(cells.shape[1]):
                first, count = cells[part, row], cells[column + 2, row] if kind == _PAIRS else 1
                size += starts[first + count] - starts[first]
        column += 3 if kind == _PAIRS else 1
    return int(size)


@long_entry
def _splice(text: _Bytes, starts: Rows, layout: Rows, cells: Rows, written: _Bytes) -> int:
    _write_header(written, 0, _ARRAY, cells.shape[1])
    at = _HEADER_BYTES
    for row in range(cells.shape[1]):
        header, column = at, 0
        at += _HEADER_BYTES
        for slot in range(len(layout)):
            kind, at = layout[slot, 0], _write_line(written, at, text, starts, layout[slot, 1])
            if kind == _LINE:
                at = _write_line(written, at, text, starts, cells[column, row])
            elif kind == _NUMBER:
                at = _write_number(written, at, cells[column, row])
            else:
                for pair in range(cells[column + 2, row]):
                    written[at] = _COMMA
                    at = _write_line(written, at + (pair > 0), text, starts, cells[column, row] + pair)
                    written[at] = _COLON
                    at = _write_line(written, at + 1, text, starts, cells[column + 1, row] + pair)
            column += 3 if kind == _PAIRS else 1
        _write_header(written, header, _BINARY, at - header - _HEADER_BYTES)
    return at

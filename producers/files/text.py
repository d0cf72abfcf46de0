"""This module reads the lines of a text file, gzipped or not."""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from awoe.core.errors import UserError

MAX_LINE_CHARACTERS = 1 << 24
BLOCK_CHARACTERS = 1 << 18


def read_lines(path: Path) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, _read(path, io.DEFAULT_BUFFER_SIZE, is_by_line=True)))


def read_blocks(path: Path) -> Iterator[str]:
    """This is for text whose line ends mean nothing, and which may have none."""
    return _read(path, BLOCK_CHARACTERS, is_by_line=False)


def _read(path: Path, size: int, is_by_line: bool) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    number = 1
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            while text := file.read(size):
                text += file.readline(MAX_LINE_CHARACTERS + 1) if is_by_line else ""
                ends = text.encode().count(b"\n")  # A byte that is not UTF-8 shows here, at a known place.
                if len(text) - text.rfind("\n", 0, -1) - 1 > MAX_LINE_CHARACTERS:
                    number += text.count("\n", 0, -1)
                    raise UserError(f"line {number} is longer than {MAX_LINE_CHARACTERS:,} characters")
                yield text
                number += ends
    except UnicodeEncodeError as error:
        number += error.object.count("\n", 0, error.start)
        raise UserError(f"line {number} is not UTF-8: save the file in that encoding") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"the gzip data is damaged at or after line {number} ({error})") from None

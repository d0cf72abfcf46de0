"""This module reads the lines of a text file, gzipped or not."""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from awoe.core.config.limits import Limits
from awoe.core.errors import UserError
from awoe.producers.files.sizes import most_characters, too_long

BLOCK_CHARACTERS = 1 << 18


def read_lines(path: Path, limits: Limits) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, _read(path, io.DEFAULT_BUFFER_SIZE, limits)))


def read_blocks(path: Path) -> Iterator[str]:
    """This is for text whose line ends mean nothing, and which may have none."""
    return _read(path, BLOCK_CHARACTERS, None)


def _read(path: Path, size: int, limits: Limits | None) -> Iterator[str]:
    """With `limits`, each text ends with a whole line."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    number, most = 1, most_characters(limits) if limits else 0
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            while text := file.read(size):
                text += file.readline(most + 2) if limits else ""
                ends = text.encode().count(b"\n")  # A byte that is not UTF-8 shows here, at a known place.
                if limits and len(text) - text.rfind("\n", 0, -1) - 1 > most + 1:
                    number += text.count("\n", 0, -1)
                    raise too_long(f"line {number}", limits)
                yield text
                number += ends
    except UnicodeEncodeError as error:
        number += error.object.count("\n", 0, error.start)
        raise UserError(f"line {number} is not UTF-8: save the file in that encoding") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"the gzip data is damaged at or after line {number} ({error})") from None

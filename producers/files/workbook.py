"""This module opens a workbook so that no part of it can unpack to more than a reader can hold."""

import io
import re
import warnings
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

from openpyxl.reader.excel import ExcelReader

from awoe.core.config.limits import MIB, Limits, quoted
from awoe.core.errors import UserError
from awoe.producers.files import sizes

MOST_GROWTH = 100  # Real sheets unpack to about ten times their size.
SMALL_PART_BYTES = 16 * MIB  # A part that is no larger may grow by any factor.
_MARKUP = 2  # A row's XML may be so many times as long as a row may.
# openpyxl holds all of a row, or of a shared text, until its end. The last of these tags says if one is open.
_TAG = re.compile(rb"<(/?)(?:\w+:)?(?:row|si|sst|sheetData)[\s>]")


def open_workbook(path: Path, has_formulas: bool, limits: Limits) -> Any:
    with warnings.catch_warnings(action="ignore"):  # They are about styles and other unread things.
        reader = ExcelReader(path, read_only=True, data_only=not has_formulas, keep_links=False)
        reader.archive.close()
        reader.archive = _Archive(path, limits)
        try:
            reader.read()
        except Exception as error:
            reader.archive.close()
            # openpyxl words each ValueError anew, and a refusal is one.
            raise error.__cause__ if isinstance(error.__cause__, UserError) else error from None
        return reader.wb


class _Archive(ZipFile):
    def __init__(self, path: Path, limits: Limits) -> None:
        super().__init__(path)
        self._limits = limits

    def open(self, name: str | ZipInfo, *arguments: Any, **keywords: Any) -> Any:
        """`zipfile` reads no more of a part than the size that it declares."""
        part = name if isinstance(name, ZipInfo) else self.getinfo(name)
        if part.file_size > max(SMALL_PART_BYTES, MOST_GROWTH * part.compress_size):
            raise UserError(
                f"its part {quoted(part.filename)} unpacks to {part.file_size:,} bytes, and the limit is"
                f" {MOST_GROWTH} times its size in the file: save the sheet as CSV"
            )
        return _Part(super().open(part, *arguments, **keywords), self._limits)


class _Part(io.RawIOBase):
    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        self._file, self._limits = file, limits
        self._open_bytes: int | None = None  # The row or text that is open has had so many.

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        if slashes := _TAG.findall(data):
            self._open_bytes = None if slashes[-1] else 0
        elif self._open_bytes is not None:
            self._open_bytes += len(data)
            if self._open_bytes > _MARKUP * sizes.most_characters(self._limits):
                raise sizes.too_long("a row or a cell", self._limits)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()

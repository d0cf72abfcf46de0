"""This module reads .xlsx. Cells pass through text, so that a sheet gives the result of its export."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from awoe.core.config.limits import Limits, quoted
from awoe.core.errors import UserError
from awoe.producers.files import sizes
from awoe.producers.files.cells import MARK_IN_DOUBT, NO_NUMBER, is_number, shown_mark
from awoe.producers.files.chunks import Chunk
from awoe.producers.files.grid import SAMPLE_ROWS, find_grid
from awoe.producers.files.workbook import open_workbook

LAST_ROW = 1 << 20  # No spreadsheet has more, and each row that a sheet leaves out takes time.
_Values = tuple[int, list[Any]]  # This is a row's number, and its cells as the sheet types them.

log = logging.getLogger(__name__)


def read_excel(path: Path, mark: str | None, limits: Limits) -> tuple[str, Iterator[Chunk]]:
    """Returns the decimal mark and the table. Real numbers are spelt as those stored as text are."""
    rows = _rows(path, limits)
    sample = sizes.some_of(rows, SAMPLE_ROWS, lambda some: sum(_characters_in(cells) for _, cells in some))
    mark = mark or _decimal_mark(sample)
    width = max((len(values) for _, values in sample), default=0)
    # A sheet does not store a row's last cells if they are empty.
    padded = (
        (number, [_as_text(one, mark) for one in values] + [""] * (width - len(values)))
        for number, values in chain(sample, rows)
    )
    grid, records = find_grid(padded, "row")
    return mark, grid.chunks(records)


def _decimal_mark(sample: Sequence[_Values]) -> str:
    """Only columns of numbers show the mark, since among words 1,2 is a list."""
    rows: dict[str, int] = {}  # This has the row of each number that is stored as text.
    for column in zip_longest(*(values for _, values in sample)):
        texts = [text for one in column if (text := _as_text(one).strip()) not in NO_NUMBER]
        if 2 * sum(map(is_number, texts)) >= len(texts):
            for (row, _), one in zip(sample, column, strict=True):
                if type(one) is str and is_number(one):
                    rows.setdefault(one.strip(), row)
    if mark := shown_mark(rows):
        return mark
    for text in (text for text in rows if "," in text):
        raise UserError(f"row {rows[text]}: {text!r} {MARK_IN_DOUBT}")
    return "."


def _rows(path: Path, limits: Limits) -> Iterator[_Values]:
    with _as_user_error(), closing(open_workbook(path, False, limits)) as book:
        sheets = [one for one in book.worksheets if one.sheet_state == "visible" and any(_cells(one, limits))]
        if not sheets:
            return
        sheet = max(sheets, key=lambda one: (_holds_a_table(one, limits), one is book.active))
        if sheets[1:]:
            log.warning(
                "of %d sheets only %s is read; for another, save the file with that one open",
                len(sheets),
                quoted(sheet.title),
            )
        _check_formulas(path, sheet, limits)
        yield from _cells(sheet, limits)


def _holds_a_table(sheet: Any, limits: Limits) -> bool:
    """Notes fill one column, or one row."""
    rows = (values for _, values in islice(_cells(sheet, limits), SAMPLE_ROWS))
    return sum(len(values) - values.count(None) > 1 for values in rows) > 1


def _cells(sheet: Any, limits: Limits) -> Iterator[_Values]:
    sheet.reset_dimensions()  # Some programs declare the wrong ones, and rows past them would be lost.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > LAST_ROW:
            raise UserError(f"it has a row past {LAST_ROW:,}, which is the limit of a sheet")
        cells = list(values)
        while cells and (cells[-1] is None or not _as_text(cells[-1]).strip()):
            cells.pop()
        if not cells:
            continue
        if len(cells) > sizes.most_columns(limits):
            raise sizes.too_wide(f"row {number}", limits)
        if _characters_in(cells) > sizes.most_characters(limits):
            raise sizes.too_long(f"row {number}", limits)
        yield number, cells


def _characters_in(cells: Sequence[Any]) -> int:
    return sum(len(one) for one in cells if type(one) is str)


def _check_formulas(path: Path, sheet: Any, limits: Limits) -> None:
    """A program that is no spreadsheet saves formulas without their results."""
    with closing(open_workbook(path, True, limits)) as book:
        (written := book[sheet.title]).reset_dimensions()
        rows = zip(written.iter_rows(), sheet.iter_rows(), strict=False)
        for formulas, results in islice(rows, SAMPLE_ROWS):
            for formula, result in zip(formulas, results, strict=False):
                if formula.data_type == "f" and result.value is None and result.data_type == "n":
                    raise UserError(
                        f"the formula in {formula.coordinate} has no saved result: "
                        "open the file in a spreadsheet and save it"
                    )


def _as_text(value: object, mark: str = ".") -> str:
    if type(value) is float:
        return str(value).replace(".", mark)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else str(value)


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except (UserError, PermissionError):
        raise
    except Exception as error:  # openpyxl raises whatever damaged bytes run into.
        raise UserError(
            f"cannot read it as .xlsx; it may be damaged, or locked with a password ({quoted(str(error))})"
        ) from None

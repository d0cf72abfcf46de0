"""This module reads Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from awoe.core.config.limits import Limits
from awoe.core.errors import UserError
from awoe.producers.files.cells import clean
from awoe.producers.files.chunks import Chunk, Row, in_chunks
from awoe.producers.files.sizes import most_columns, too_wide

# A quote opens only where a value starts, so that a line is not searched to its end from every stray one.
_QUOTED = r"""(?<![^\s,{])(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*+")
_VALUE = re.compile(rf"((?:{_QUOTED}|[^,])*+),")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC_TYPES = ("numeric", "real", "integer")

Lines = Iterator[tuple[int, str]]


class Attribute(NamedTuple):
    name: str
    is_numeric: bool
    values: tuple[str, ...] = ()  # A nominal attribute declares these.


def read_arff(lines: Iterator[str], limits: Limits) -> Iterator[Chunk]:
    texts = (_without_comment(line).strip() for line in lines)
    numbered = ((number, text) for number, text in enumerate(texts, 1) if text)
    attributes = _header(numbered, limits)
    is_numeric = {attribute.name: attribute.is_numeric for attribute in attributes}
    for chunk in in_chunks(list(is_numeric), _rows(numbered, attributes), is_numeric):
        for attribute in attributes:
            _check_declared(chunk, attribute)
        yield chunk


def _header(lines: Lines, limits: Limits) -> list[Attribute]:
    attributes: dict[str, Attribute] = {}
    for number, text in lines:
        if text.lower() == "@data" and attributes:
            return list(attributes.values())
        if match := _ATTRIBUTE.fullmatch(text):
            attribute = _attribute(_unquote(match[1]), match[2], number)
            if attributes.setdefault(attribute.name, attribute) is not attribute:
                raise UserError(f"line {number}: attribute {attribute.name!r} is declared twice")
            if len(attributes) > most_columns(limits):
                raise too_wide("it", limits)
        elif not text.lower().startswith("@relation"):
            raise UserError(f"line {number}: expected @relation, @attribute or @data, not {text[:40]!r}")
    raise UserError("it has no @data line")


def _attribute(name: str, kind: str, number: int) -> Attribute:
    if kind.startswith("{") and kind.endswith("}"):
        return Attribute(name, False, tuple(map(_unquote, _split(kind[1:-1]))))
    word = kind.split()[0].lower()
    if word not in (*_NUMERIC_TYPES, "string", "date"):
        raise UserError(f"line {number}: attribute {name!r} has type {kind[:40]!r}, which cannot be read")
    return Attribute(name, word in _NUMERIC_TYPES)


def _rows(lines: Lines, attributes: list[Attribute]) -> Iterator[Row]:
    zeros = [attribute.values[0] if attribute.values else "0" for attribute in attributes]
    for number, text in lines:
        if text.startswith("{") and text.endswith("}"):
            cells = _sparse(text[1:-1], zeros, number)
        elif "'" in text or '"' in text:
            cells = [_unquote(value) for value in _split(text)]
        else:
            cells = text.split(",")
        if len(cells) != len(attributes):
            raise UserError(f"line {number} has {len(cells)} values, for {len(attributes)} attributes")
        yield number, cells


def _sparse(text: str, zeros: list[str], number: int) -> list[str]:
    cells = zeros.copy()
    for entry in filter(str.strip, _split(text)):
        match = re.fullmatch(r"([0-9]{1,9})\s+(.+)", entry.strip())
        if not match or int(match[1]) >= len(cells):
            raise UserError(f"line {number}: {entry[:40]!r} is not an attribute's number and a value")
        cells[int(match[1])] = _unquote(match[2])
    return cells


def _check_declared(chunk: Chunk, attribute: Attribute) -> None:
    if attribute.values:
        cells, allowed = chunk.texts(attribute.name), {"?", *attribute.values}
        for cell in dict.fromkeys(cells):
            if clean(cell) not in allowed:
                raise UserError(
                    f"line {chunk.lines[cells.index(cell)]}: {cell.strip()[:40]!r} "
                    f"is not among the values declared for {attribute.name!r}"
                )


def _without_comment(line: str) -> str:
    return _BEFORE_COMMENT.findall(line)[0] if "%" in line else line


def _split(text: str) -> list[str]:
    return _VALUE.findall(text + ",")


def _unquote(value: str) -> str:
    value = value.strip()
    if re.fullmatch(_QUOTED, value):
        value = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), value[1:-1])
    return clean(value)

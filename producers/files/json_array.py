"""This module splits a long JSON array. Unlike ijson, it takes NaN and limits an element's size."""

import json
import re
from collections.abc import Iterator

from awoe.core.config.limits import Limits
from awoe.core.errors import UserError

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_decode = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode  # It only finds where an element ends.


def array_elements(blocks: Iterator[str], limits: Limits) -> Iterator[str]:
    """Yields the text of each element. The first thing in `blocks` is the opening bracket."""
    text, count = _Text(blocks), 0
    text.take_mark()
    mark = text.take_mark() if text.next_mark() == "]" else ","
    while mark == ",":
        count += 1
        if text.next_mark() != "{":
            raise UserError(f"record {count} of the array is missing, or is not a JSON object")
        yield text.take_object(count, limits)
        mark = text.take_mark()
    if mark != "]":
        raise UserError(f"record {count} of the array is followed by neither ',' nor ']'")
    if text.next_mark():
        raise UserError(f"something follows the array's end, after record {count}")


class _Text:
    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks, self._text, self._at = blocks, "", 0

    def next_mark(self) -> str:
        """Returns the next character that is no space, or an empty text at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_on():
                return ""
        self._at = found.start()
        return found[0]

    def take_mark(self) -> str:
        mark = self.next_mark()
        self._at += len(mark)
        return mark

    def take_object(self, number: int, limits: Limits) -> str:
        while True:
            try:
                start, self._at = self._at, _decode(self._text, self._at)[1]
                return self._text[start : self._at]
            except RecursionError:
                raise limits.refusal(f"record {number} is nested too deeply", "nesting") from None
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > limits.record_bytes:
                    cause = f"record {number} is not JSON ({error.msg}), or is too long"
                    raise limits.refusal(cause, "record_bytes") from None
                if not self._read_on():
                    raise UserError(f"record {number} is not JSON ({error.msg})") from None

    def _read_on(self) -> bool:
        block = next(self._blocks, "")
        self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)

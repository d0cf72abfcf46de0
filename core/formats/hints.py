"""This module warns of options and connectors that do not fit the records."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from awoe.core.config.fields import Fields
from awoe.core.config.limits import quoted
from awoe.core.formats.warnings import Warnings
from awoe.core.records.batch import are_all_none
from awoe.core.records.numerals import unit_of
from awoe.core.records.time_numbers import doubt_about, numbers_among

LEAST_RECORDS = 20  # A field that fewer records lack may only be sparse.
_SAMPLE = 32  # So many of a batch's values are looked at in each field.
# Only padding tells base64 from a short word. Most columns of amounts soon have a value with some.
_BASE64 = re.compile(r"(?:[\w+/]{4}){0,2}[\w+/](?:[AQgw]=|[\w+/][AEIMQUYcgkosw048])=", re.ASCII)
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def warn_of_texts(texts: Mapping[str, Sequence[object]], warnings: Warnings) -> None:
    for name, values in texts.items():
        sample = [one for one in values[:: len(values) // _SAMPLE + 1] if type(one) is str]
        letters = "".join(sample)
        if "=" in letters and any(map(_BASE64.fullmatch, sample)):
            warnings.add(
                f"the field {quoted(name)} looks like base64 decimals, which without Connect's schema are"
                " only categories: set the converter's decimal.format=NUMERIC, or Debezium's"
                " decimal.handling.mode=double"
            )
        if "," in letters and any(map(_THOUSANDS_OR_DECIMAL.fullmatch, sample)):
            warnings.add(
                f"the field {quoted(name)} has numbers such as 1,234, which are read as thousands: if the"
                " comma is a decimal mark, send a point"
            )
        if warnings.is_new(subject := ("units", name)) and sample:
            for text in mixed_units(name, sample):
                warnings.add(text)
            warnings.dismiss(subject)


def mixed_units(name: str, texts: Iterable[str]) -> Iterator[str]:
    if len(set(map(unit_of, texts)) - {""}) > 1:
        yield (
            f"the field {quoted(name)} has amounts in several currencies, and only their numbers are read:"
            " convert them, or give the currency a field of its own"
        )


def warn_of_times(fields: Fields, values: Sequence[Any], warnings: Warnings) -> None:
    """Only the first times are judged, since seconds from some start pass through every doubtful number."""
    if fields.time_format or not warnings.is_new("times") or are_all_none(values):
        return
    if doubt := doubt_about(numbers_among(values)):
        warnings.add(f"the times may be misread, since {quoted(str(fields.time_field))} {doubt}")
    warnings.dismiss("times")


def warn_of_unmatched(
    fields: Fields, records: int, has_any: Callable[[str], bool], warnings: Warnings
) -> None:
    """Warns once of each option that has matched no field so far. `has_any` looks among these records.

    The label and its time are left out, since they may be weeks away.
    """
    warnings.records += records
    # These are set without being asked for, by default or by the file that a model was trained on.
    unused = ("label_time", fields.label_field, fields.id_field)
    implied = [("id_field", "id"), *(("ignore_field", name) for name in unused)]
    for option, name in fields.named():
        subject = option, name
        if option.startswith("label_") or subject in implied or not warnings.is_new(subject):
            continue
        if has_any(name) or (option == "id_field" and has_any("id")):
            warnings.dismiss(subject)
        elif warnings.records >= LEAST_RECORDS:
            flag = f"--{option.replace('_', '-')} {quoted(name)}"
            warnings.add(f"{flag} matches no field of the records so far: check its spelling", subject)


def unmatched_keywords(
    fields: Fields, record: Mapping[Any, Any], count: int, warnings: Warnings
) -> list[str]:
    """Returns the same warnings for a record in Python, or for the columns of a table with `count` rows."""
    warn_of_unmatched(fields, count, lambda name: name == fields.id_field or _holds(record, name), warnings)
    return [re.sub(r"^--(\w+)-field", r"\1_field", text) for text in warnings.take()]


def _holds(record: Mapping[Any, Any], option: str) -> bool:
    option = option.casefold() + "."
    for key, value in record.items():
        if (name := f"{key}.".casefold()).startswith(option):
            return True
        rest = option[len(name) : -1]
        if option.startswith(name) and (not isinstance(value, Mapping) or _holds(value, rest)):
            return True
    return False

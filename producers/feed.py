"""A feed is a source that has been opened, and a reading says how its fields are read."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from awoe.core.config.fields import Fields, spelt_as
from awoe.core.config.options import Given, Options
from awoe.core.errors import UserError
from awoe.core.records.batch import Batch

LABEL_TIME_FIELD = "label_time"
LINES_PER_FILE = 1 << 40  # Among several files, an offset tells the file too.


class NoRecords(UserError):
    """This is a fault in a file that is read alone, but not in one of several."""


@dataclass(frozen=True)
class Reading:
    options: Options = field(default_factory=Options)
    given: Given = field(default_factory=dict)  # The user typed these options.
    key_field: str | None = None
    decimal_mark: str | None = None
    label_time_field: str | None = None  # It is None unless the options' field dates this source's labels.
    baseline_field: str | None = None
    keeps_order: bool = False  # Otherwise a file's rows of one time are shuffled.

    def side_fields(self) -> dict[str, str]:
        """Returns the fields that are neither features, labels nor ids, by their options."""
        named = {"time_field": self.options.fields.time_field}
        named |= {"label_time_field": self.label_time_field, "baseline_field": self.baseline_field}
        return {option: name for option, name in named.items() if name is not None}

    def for_file(self, names: Collection[str]) -> "Reading":
        """Spells the options as a file with these fields does, and ignores what is only known later."""
        fields = self.options.fields.spelt_as(names)
        key, baseline = (name and spelt_as(name, names) for name in (self.key_field, self.baseline_field))
        is_dated = "label_time_field" in self.given or fields.label_time_field in names
        hidden = [baseline] if baseline else []
        late = spelt_as(LABEL_TIME_FIELD, names)
        if (fields.time_field or late in names) and not fields.spells(late):
            hidden.append(late)
        fields = replace(fields, ignore_field=tuple(dict.fromkeys([*fields.ignore_field, *hidden])))
        label_time = fields.label_time_field if is_dated and self.label_time_field else None
        options = replace(self.options, fields=fields)
        return replace(
            self, options=options, key_field=key, label_time_field=label_time, baseline_field=baseline
        )


@dataclass(frozen=True)
class Feed:
    name: str
    batches: Iterator[Batch]  # Each has `offsets`, and under --key-field `keys`.
    records: int | None = None  # It is None if the stream is endless, or its length is not known yet.
    unit: str = "record"  # The offsets count these.
    fields: Fields | None = None  # A file gives the names of its own label, id and times.
    columns: tuple[str, ...] = ()  # Only a table has columns.
    paths: tuple[Path, ...] = ()  # This is empty for a single file.
    has_label_times: bool = False

    @property
    def label_field(self) -> str | None:
        return self.fields.label_field if self.fields else None

    def place(self, offset: int) -> str:
        file, line = divmod(int(offset), LINES_PER_FILE)
        return f"{self.paths[file]}: {self.unit} {line}" if self.paths else f"{self.unit} {line}"

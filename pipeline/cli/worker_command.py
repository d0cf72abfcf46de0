"""This module spells the command that runs a backtest's model as a worker."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from awoe.core.config.options import Options, flag_of
from awoe.pipeline.cli.kafka_options import DEFAULT_SERVERS
from awoe.producers.feed import LABEL_TIME_FIELD


def worker_command(
    topic: str, options: Options, model_file: Path | None, saved: Options, columns: Sequence[str]
) -> list[str]:
    """Returns a line for each option, quoted for a shell. The model file brings the `saved` options."""
    # Every file's options ignore this column, whether it is there or not.
    absent = [LABEL_TIME_FIELD] if columns and LABEL_TIME_FIELD not in columns else []
    flags = [("--topic ", topic), ("--group ", topic[:200]), *_differences(options, saved, absent)]
    if model_file:  # It would learn the topic's past twice.
        flags += [("--initial-model ", str(model_file)), ("--start-from ", "latest")]
    flags.append(("--bootstrap-servers ", DEFAULT_SERVERS))
    # A value that begins with a hyphen would pass for an option, unless `=` joins it to its own.
    lines = [
        (flag.replace(" ", "=") if value[:1] == "-" else flag) + shlex.quote(value) for flag, value in flags
    ]
    return ["awoe worker", *lines]


def _differences(options: Options, saved: Options, absent: Sequence[str]) -> Iterator[tuple[str, str]]:
    fields, before = options.fields, saved.flat()
    given = options.flat() | {"fallback_field": before["fallback_field"]}  # No option sets this one.
    if given["ignore_field"] != before["ignore_field"]:
        no_features = (fields.label_field, fields.id_field, *fields.time_fields, *absent)
        given["ignore_field"] = tuple(name for name in fields.ignore_field if name not in no_features)
    for name, value in given.items():
        if value != before[name]:
            values = value if isinstance(value, tuple) else ["none" if value is None else value]
            yield from ((flag_of(name), str(one)) for one in values)

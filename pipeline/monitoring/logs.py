"""Writes logs to standard error, one line each, as text or as JSON."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

from awoe.pipeline.terminal import printable

LogFormat = Literal["text", "json"]


class LineHandler(logging.Handler):
    def __init__(self, log_format: LogFormat) -> None:
        super().__init__()
        self.as_line = as_json if log_format == "json" else as_text

    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time, because a live display swaps it to print above itself.
        sys.stderr.write(self.as_line(record) + "\n")
        sys.stderr.flush()


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yields a list that gets each of our warnings. They are still logged."""
    logger, collector = logging.getLogger("awoe"), _Collector()
    logger.addHandler(collector)
    try:
        yield collector.messages
    finally:
        logger.removeHandler(collector)


def as_text(record: logging.LogRecord) -> str:
    time = datetime.fromtimestamp(record.created).strftime("%H:%M:%S")
    line = f"{time} {record.levelname.lower()}: {printable(record.getMessage())}"
    return f"{line}\n{traceback_of(record)}" if record.exc_info else line


def as_json(record: logging.LogRecord) -> str:
    fields = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": record.getMessage(),
    }
    return json.dumps(fields | {"traceback": traceback_of(record)} if record.exc_info else fields)


def traceback_of(record: logging.LogRecord) -> str:
    return logging.Formatter().formatException(record.exc_info or (None, None, None))


def configure_logs(log_format: LogFormat) -> None:
    """Shows our logs from `info` up, and those of libraries from `warning` up."""
    logging.basicConfig(level=logging.WARNING, handlers=[LineHandler(log_format)], force=True)
    logging.captureWarnings(True)
    logging.getLogger("awoe").setLevel(logging.INFO)

"""A backtest has more memory than a worker for records that wait, and says so if it needed that."""

from collections.abc import Iterator

from awoe.core.config.limits import MIB, Limits
from awoe.core.stream.stream import Stream

MOST_BYTES = 4096 * MIB


class WaitingRoom:
    """Only a run by event time has the larger limit, and only if the user has set none."""

    def __init__(self, stream: Stream) -> None:
        self._stream, options = stream, stream.options
        self._peak_bytes = self._usual_bytes = stream.waiting.pending.most_bytes
        if options.fields.time_field and options.limits.partition_bytes == Limits.partition_bytes:
            stream.waiting.pending.most_bytes = MOST_BYTES

    def measure(self) -> None:
        self._peak_bytes = max(self._peak_bytes, self._stream.waiting.size)

    def warnings(self) -> Iterator[str]:
        if self._peak_bytes > self._usual_bytes:
            options = self._stream.options
            needed = 1.25 * options.limits.partition_bytes * self._peak_bytes / self._usual_bytes
            yield (
                "more records waited for labels at once than a worker keeps: to do as well, "
                f"{options.settings.learner} needs --limit partition_bytes={needed / MIB:.0f}MiB"
            )

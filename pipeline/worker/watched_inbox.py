"""The merge must know when an inbox has all that its partition holds, or it would wait for more."""

from awoe.pipeline.kafka.reading import Inbox, Place, Reader


class WatchedInbox(Inbox):
    """A busy partition seldom reports its end, and an idle one's new messages may still be queued."""

    def __init__(self, place: Place, offset: int) -> None:
        super().__init__(place, offset)
        self.is_current = False  # It has all that the partition held just before the last fetch.
        self._first_offset = self.last_end = offset  # It was last current at that offset.
        self._end_before: int | None = None

    def before_fetch(self, reader: Reader) -> None:
        # Until the broker has answered, the client may remember an end from an earlier reading.
        has_heard = self.is_at_end or self.next_offset > self._first_offset
        self._end_before = reader.known_end(self.place) if has_heard else None

    def after_fetch(self, reader: Reader) -> None:
        has_reached = self._end_before is not None and 0 <= self._end_before <= self.next_offset
        self.is_current = has_reached or (self.is_at_end and reader.is_drained)
        if self.is_current:
            self.last_end = self.next_offset

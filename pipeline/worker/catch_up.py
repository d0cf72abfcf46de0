"""A challenger's models take the messages by which they are behind a group, and publish nothing."""

import logging
from bisect import bisect_left
from contextlib import closing
from threading import Event

from awoe.core.errors import UserError
from awoe.core.records.batch import interleaved
from awoe.pipeline.kafka.cluster import Cluster, Unavailable
from awoe.pipeline.kafka.offsets import EARLIEST, offsets_at
from awoe.pipeline.kafka.reading import Inbox, Place, Reader, offset_of
from awoe.pipeline.partition.partition import Partition
from awoe.pipeline.recovery.messages import labels_of, records_of
from awoe.pipeline.worker.lookahead import LOOKAHEAD, Lookahead
from awoe.pipeline.worker.merge import Merger

log = logging.getLogger(__name__)

_IN_SIGHT = 4 * LOOKAHEAD  # So many messages of each partition are merged at once.
_RETRY_SECONDS = 1.0


def catch_up(
    cluster: Cluster, group: str, models: Partition, spans: dict[Place, range], cancel: Event
) -> None:
    """Takes these offsets of the input's partitions and the label topic's, which come in that order."""
    inboxes = {Inbox(place, span.start): span.stop for place, span in spans.items()}
    while not cancel.is_set():
        try:
            _require_kept(cluster, inboxes)
            with closing(Reader(cluster, group)) as reader:
                _take_all(reader, models, inboxes, cancel)
            return
        except Unavailable as error:
            log.warning("%s/%d: a promotion waits: %s", *models.place, error)
            cancel.wait(_RETRY_SECONDS)


def _require_kept(cluster: Cluster, inboxes: dict[Inbox, int]) -> None:
    unread = {inbox.place: inbox.next_offset for inbox, end in inboxes.items() if inbox.next_offset < end}
    for topic in {topic for topic, _ in unread}:
        numbers = [number for name, number in unread if name == topic]
        firsts = offsets_at(cluster, topic, numbers, EARLIEST)
        if any(unread[topic, number] < first for number, first in zip(numbers, firsts, strict=True)):
            raise UserError(
                f"the challenger is so far behind that topic {topic} has deleted messages that it lacks:"
                " reset it with --keep-model and --start-from, and promote it once it has caught up"
            )


def _take_all(reader: Reader, models: Partition, inboxes: dict[Inbox, int], cancel: Event) -> None:
    merger, topic = Merger(), models.place[0]
    label_topic = next((inbox.place[0] for inbox in inboxes if inbox.place[0] != topic), None)
    inputs = sum(inbox.place[0] == topic for inbox in inboxes)
    while any(inbox.offset < end for inbox, end in inboxes.items()) and not cancel.is_set():
        unread = {inbox for inbox, end in inboxes.items() if inbox.next_offset < end}
        for inbox in inboxes:
            if inbox in unread:
                reader.fill_up_to(inbox, 4 * _IN_SIGHT)
            else:
                reader.stop(inbox)
        if any(len(inbox.messages) < _IN_SIGHT for inbox in unread):
            reader.fetch(_IN_SIGHT, 0.02)
            continue
        views = [_lookahead(models, inbox, end) for inbox, end in inboxes.items()]
        waiting = models.stream.waiting.pending
        sources = merger.order(views[:inputs], views[inputs:], inputs * _IN_SIGHT, waiting).sources
        models.take(interleaved([view.batches for view in views], sources), label_topic)
        for number, inbox in enumerate(inboxes):
            inbox.take(int((sources == number).sum()))


def _lookahead(models: Partition, inbox: Inbox, end: int) -> Lookahead:
    """The group has taken all these labels, so none of them waits for a later record."""
    count = bisect_left(inbox.messages, end, key=offset_of)
    messages, decoder = inbox.messages[: min(count, _IN_SIGHT)], models.decoder
    is_input = inbox.place[0] == models.place[0]
    batches = records_of(messages, decoder) if is_input else [labels_of(messages, decoder)]
    is_at_end = inbox.next_offset >= end and count == len(messages)
    return Lookahead.of(list(filter(len, batches)), is_at_end, released=len(messages))

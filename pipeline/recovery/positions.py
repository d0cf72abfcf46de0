"""A task has a position in each partition that it reads, its label topic's included.

A backlog may have had gaps when the group began or was reset, and those are no loss. They can be millions, so
only their count is kept. The task counts it down, and a count below zero proves that more have appeared.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from awoe.core.records.batch import Batch, Rows
from awoe.pipeline.kafka.compaction import CompactionCheck
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.state.records import KnownGaps, Progress


def positions(place: Place, progress: Progress) -> dict[Place, int]:
    found = {(place[0], number): offset for number, offset in enumerate(progress.offsets, place[1])}
    if labels := progress.labels:
        found |= {(labels.topic, number): offset for number, offset in enumerate(labels.offsets)}
    return found


def find_gaps(check: CompactionCheck, starts: Mapping[Place, int]) -> tuple[KnownGaps, ...]:
    """Returns the gaps that the partitions have now, from these offsets on."""
    found = check.count_gaps(check.backlogs(starts))
    return tuple(KnownGaps(*place, end, count) for place, (end, count) in found.items() if count)


def joined(topic: str, first: Progress, partitions: Iterable[Progress]) -> Progress:
    """Gives partition 0's progress the known gaps of all the input's partitions."""
    gaps = [one for progress in partitions for one in progress.known_gaps if one.topic == topic]
    return replace(first, known_gaps=(*gaps, *(one for one in first.known_gaps if one.topic != topic)))


def unchecked(
    known: Collection[KnownGaps], starts: Mapping[Place, int], stops: Mapping[Place, int]
) -> dict[Place, range]:
    """Returns the offsets that lie beyond the known gaps."""
    ends = {gaps.place: gaps.end for gaps in known}
    spans = {one: range(max(ends.get(one, 0), starts.get(one, 0)), stop) for one, stop in stops.items()}
    return {place: span for place, span in spans.items() if span}


def gaps_left(
    place: Place, was: Progress, now: Progress, batches: Sequence[Batch], sources: Rows
) -> tuple[KnownGaps, ...]:
    """Counts down the gaps that lie between two positions, given the messages that were found there.

    `sources` names each message's partition, counting the input's and then the label topic's.
    """
    if not was.known_gaps:
        return ()
    starts, stops, left = positions(place, was), positions(place, now), []
    offsets = np.concatenate([sources[:0], *(np.asarray(batch.offsets) for batch in batches)])
    for gaps in was.known_gaps:
        stop, source = min(stops[gaps.place], gaps.end), list(stops).index(gaps.place)
        messages = int(np.count_nonzero(offsets[sources == source] < stop))
        count = gaps.count - (stop - starts[gaps.place] - messages)
        if count < 0 or stop < gaps.end:
            left.append(replace(gaps, count=count))
    return tuple(left)

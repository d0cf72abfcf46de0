"""A task has a position in each partition that it reads, its label topic's included."""

from collections.abc import Mapping

from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.state.records import Progress


def positions(place: Place, progress: Progress) -> dict[Place, int]:
    found = {(place[0], number): offset for number, offset in enumerate(progress.offsets, place[1])}
    if labels := progress.labels:
        found |= {(labels.topic, number): offset for number, offset in enumerate(labels.offsets)}
    return found


def unchecked(
    progress: Progress, starts: Mapping[Place, int], stops: Mapping[Place, int]
) -> dict[Place, range]:
    """Returns the offsets in which a gap may be a loss: those since the group began or was last reset."""
    spans = {}
    for (topic, number), stop in stops.items():
        first = dict(enumerate(progress.checked_from.get(topic, ()))).get(number, 0)
        if span := range(max(first, starts.get((topic, number), 0)), stop):
            spans[topic, number] = span
    return spans

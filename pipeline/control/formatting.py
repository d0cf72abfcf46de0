"""The commands print times, offsets and options in these forms."""

import time
from datetime import UTC, datetime, timedelta

from awoe.core.config.options import Given
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.topic import StateTopic


def now() -> int:
    return time.time_ns() // 1_000_000


def time_of(milliseconds: int) -> str:
    """The text is exact, so that `restore --to` takes it as it stands."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def name_of(place: Place) -> str:
    return f"{place[0]}/{place[1]}"


def point_of(progress: Progress) -> str:
    labels = progress.labels
    also = f" ({labels.topic}: {', '.join(map(str, labels.offsets))})" if labels else ""
    return f"offset {', '.join(map(str, progress.offsets))}{also}"


def option_changes(old: Given, new: Given, verb: str) -> list[str]:
    """Describes each of the `new` options that differs, as in "learner awoe becomes awoe-plus"."""

    def shown(value: object) -> str:
        return "none" if value in (None, ()) else ", ".join(value) if isinstance(value, tuple) else str(value)

    return [f"{name} {shown(old[name])} {verb} {shown(one)}" for name, one in new.items() if one != old[name]]


def pauses_of(state: StateTopic) -> list[str]:
    receipts = ((place, stored.control_state().learning) for place, stored in sorted(state.served().items()))
    return [
        f"{name_of(place)}: learning is paused since {time_of(one.time)}, from {point_of(one.progress)}"
        for place, one in receipts
        if one and one.is_paused
    ]

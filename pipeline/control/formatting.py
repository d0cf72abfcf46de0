"""The commands print times, offsets and options in these forms."""

import time
from datetime import UTC, datetime, timedelta

from awoe.core.config.options import Given
from awoe.core.config.timeout import in_largest_unit
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.state.control import OptionChanges, Receipt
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


def changes_between(old: Given, new: Given) -> OptionChanges:
    return {name: (old[name], value) for name, value in new.items() if value != old[name]}


def in_words(changes: OptionChanges, verb: str = "becomes") -> list[str]:
    """Describes each change, as in "learner awoe becomes awoe-plus"."""
    return [f"{name} {_shown(name, old)} {verb} {_shown(name, new)}" for name, (old, new) in changes.items()]


def option_changes(old: Given, new: Given, verb: str = "becomes") -> list[str]:
    return in_words(changes_between(old, new), verb)


def description_of(receipt: Receipt) -> str:
    told = "; ".join(filter(None, [receipt.source, *in_words(receipt.changes)]))
    return told or ("no option differed" if receipt.command == "set" else "")


def _shown(name: str, value: object) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(value) or "none"
    if value is None:
        return "none"
    return in_largest_unit(str(value)) if name.endswith("_timeout") else str(value)


def pauses_of(state: StateTopic) -> list[str]:
    receipts = ((place, stored.control_state().learning) for place, stored in sorted(state.served().items()))
    return [
        f"{name_of(place)}: learning is paused since {time_of(one.time)}, from {point_of(one.progress)}"
        for place, one in receipts
        if one and one.is_paused
    ]

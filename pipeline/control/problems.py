"""These rules say when a group needs someone, and what that person should do."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from awoe.pipeline.control.formatting import name_of, now
from awoe.pipeline.kafka.reading import Place
from awoe.pipeline.recovery.job import Job
from awoe.pipeline.state.control import ControlState
from awoe.pipeline.state.records import Progress
from awoe.pipeline.state.report import FiringAlarm, Report

STALLED_MS = 15_000  # Even an idle worker reports three times in so long.
_MOST_NAMES = 5
_LOG = "Read the worker's log."
# Each way to stall has a cause and a remedy.
_NOT_BEGUN = (
    "its worker has not begun to report",
    f"{_LOG} It may still be recovering or compiling. One of an older release never reports.",
)
_SILENT = (
    f"its worker has committed nothing for over {STALLED_MS // 1000} s",
    f"{_LOG} It may be recovering, or unable to reach Kafka. If the log is silent, restart the worker.",
)
_HELD = (
    "its worker waits for the Schema Registry",
    "Check the registry, and that the worker has --schema-registry-url.",
)
_STILL = (
    f"messages wait, and its worker has taken none for over {STALLED_MS // 1000} s",
    f"{_LOG} Check that the input's partitions have leaders, and that the worker may read them.",
)
_LABEL_REMEDIES = {
    "unmatched": "If the ids are spelt differently, mend the producer. If they look alike, raise"
    " --label-timeout with {set}. Labels of records from before the group began pass by themselves.",
    "forgotten": "Give that limit to {set}, or end the waits that no label will end with --label-timeout.",
    "refused": "Read the header awoe.error of the dead letters, and mend the labels or --task.",
}


class Problem(Struct, frozen=True):
    kind: str  # This is `no_worker`, `stalled` or an alarm's kind.
    summary: str
    remedy: str


class Standing(NamedTuple):
    """This is how one task stands: a partition, or a topic that has one model."""

    place: Place
    progress: Progress
    control_state: ControlState
    report: Report | None  # There is none after a reset, nor from a worker of an older release.
    lag: int
    label_lag: int | None

    @property
    def name(self) -> str:
        return self.place[0] if self.progress.spans_topic else name_of(self.place)


def problems_of(
    job: Job, workers: int, standings: Sequence[Standing], starting: Sequence[Place]
) -> Iterator[Problem]:
    """`starting` are the partitions that a worker has been given, and has stored nothing for."""
    if workers:
        yield from _stalls(standings, starting)
    else:
        remedy = "Start `awoe worker`. If one has stopped by itself, its log's last line says why."
        yield Problem("no_worker", "No worker is running, so nothing is predicted.", remedy)
    for report in (one.report for one in standings if one.report):
        for alarm in report.alarms:
            yield Problem(alarm.kind, f"{alarm.model}: {alarm.summary}.", _remedy_for(alarm, job))
        if report.unlisted_alarms:
            summary = f"{report.unlisted_alarms:,} more alarms are firing."
            yield Problem("alarms", summary, "The drift topic has them all.")


def _stalls(standings: Sequence[Standing], starting: Sequence[Place]) -> Iterator[Problem]:
    """Partitions that have the same trouble share a problem."""
    names: dict[tuple[str, str], list[str]] = {}
    for one in standings:
        if trouble := _trouble_of(one):
            names.setdefault(trouble, []).append(one.name)
    for place in starting:
        names.setdefault(_NOT_BEGUN, []).append(name_of(place))
    for (cause, remedy), some in names.items():
        more = f" and {len(some) - _MOST_NAMES:,} more" if len(some) > _MOST_NAMES else ""
        yield Problem("stalled", f"{', '.join(some[:_MOST_NAMES])}{more}: {cause}.", remedy)


def _trouble_of(standing: Standing) -> tuple[str, str] | None:
    if not (report := standing.report):
        return _NOT_BEGUN
    if now() - report.time > STALLED_MS:
        return _SILENT
    if report.is_held:
        return _HELD
    return _STILL if standing.lag and now() - report.moved_at > STALLED_MS else None


def _remedy_for(alarm: FiringAlarm, job: Job) -> str:
    pause, restore = job.command("pause"), job.command("restore", "--list")
    if alarm.field is not None:
        ignore = job.command("set", shlex.quote(f"--ignore-field={alarm.field}"))
        return (
            f"Mend the producer, and meanwhile stop the learning with {pause}. Then undo what was learnt:"
            f" see {restore}. To go on without the field, run {ignore}."
        )
    if alarm.kind == "labels":
        return _LABEL_REMEDIES[alarm.problem or ""].format(set=job.command("set"))
    suspect = "records" if alarm.kind == "prediction" else "labels"
    return (
        f"Look for a fault in the {suspect}. If there is one, run {pause}, and once it is mended see"
        f" {restore}. If the world has changed, the model adapts by itself."
    )

"""A worker keeps a report of each partition in the state topic, so that `awoe status` needs no model."""

from msgspec import Struct


class FiringAlarm(Struct, frozen=True):
    model: str
    kind: str
    field: str | None  # Only an `input` alarm has one.
    problem: str | None
    summary: str


class Report(Struct, frozen=True):
    time: int
    moved_at: int  # The worker then took the partition on, or last got further in its input.
    is_held: bool  # It waits for the Schema Registry.
    learner: str
    labels_seen: int
    waiting_records: int
    scores: dict[str, float]  # These cover the recent labels, and undefined ones are left out.
    alarms: list[FiringAlarm]
    unlisted_alarms: int  # So many more are firing.

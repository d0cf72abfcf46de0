"""Says what an input can be, and names it in the user's terms."""

from enum import IntEnum
from typing import NamedTuple

from awoe.core.compiled.state import Longs


class Kind(IntEnum):
    """Saved models hold these numbers."""

    NUMBER = 0
    HOUR = 1
    WEEKDAY = 2
    RATE_8 = 3
    RATE_64 = 4
    RATE_512 = 5
    RATE_4096 = 6
    LATEST_LIFT = 7
    RECENT_LIFT = 8
    LASTING_LIFT = 9
    LABELS = 10
    HOURLY = 11
    DAILY = 12
    MONTHLY = 13
    IDLE = 14
    STREAK = 15
    STREAK_AGE = 16
    AGAINST_USUAL = 17
    LATELY_AGAINST_USUAL = 18
    LAST_LABEL = 19
    OWN_RATE = 20
    REPEATS = 21
    SCORE = 22
    LAST_NUMBER = 40  # Only the regressor has the kinds from here on.
    MEAN_8 = 41
    MEAN_64 = 42
    LABELS_SEEN = 43
    LASTING_MEAN = 44
    RECENT_MEAN = 45
    OWN_LAST_NUMBER = 46


TEMPLATES = {
    Kind.NUMBER: "{field}",
    Kind.HOUR: "hour of {field}",
    Kind.WEEKDAY: "weekday of {field}",
    Kind.RATE_8: "share of {label} in the last 8 labels",
    Kind.RATE_64: "share of {label} in the last 64 labels",
    Kind.RATE_512: "share of {label} in the last 512 labels",
    Kind.RATE_4096: "share of {label} in the last 4,096 labels",
    Kind.LATEST_LIFT: "{field}'s latest share of {label} vs all",
    Kind.RECENT_LIFT: "{field}'s recent share of {label} vs all",
    Kind.LASTING_LIFT: "{field}'s share of {label} vs all",
    Kind.LABELS: "{field}'s number of labels",
    Kind.HOURLY: "{field}'s records in the last hour",
    Kind.DAILY: "{field}'s records in the last day",
    Kind.MONTHLY: "{field}'s records in the last month",
    Kind.IDLE: "seconds since {field}'s last record",
    Kind.STREAK: "{field}'s equal labels in a row",
    Kind.STREAK_AGE: "seconds since {field}'s label changed",
    Kind.AGAINST_USUAL: "{other} vs {field}'s usual",
    Kind.LATELY_AGAINST_USUAL: "recent {other} vs {field}'s usual",
    Kind.LAST_LABEL: "{field}'s last label is {label}",
    Kind.OWN_RATE: "share of {label} in {field}'s last labels",
    Kind.REPEATS: "recent records just like this one",
    Kind.SCORE: "linear score for {label}",  # It weighs every other input, and the categories.
    Kind.LAST_NUMBER: "last label",
    Kind.MEAN_8: "mean of the last 8 labels",
    Kind.MEAN_64: "mean of the last 64 labels",
    Kind.LABELS_SEEN: "labels seen",
    Kind.LASTING_MEAN: "{field}'s mean label",
    Kind.RECENT_MEAN: "{field}'s recent labels",
    Kind.OWN_LAST_NUMBER: "{field}'s last label",
}
NONE = -1
# Over all classes these sum to 1. The other kinds that have a class sum to 0.
SHARES = (Kind.RATE_8, Kind.RATE_64, Kind.RATE_512, Kind.RATE_4096, Kind.LAST_LABEL, Kind.OWN_RATE)


class Recipe(NamedTuple):
    """An hour or a weekday without a column is that of the record's own time."""

    kind: Kind
    column: int = NONE
    other: int = NONE  # This is a second column.
    label: int = NONE

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(column for column in (self.column, self.other) if column != NONE)

    def translated(self, columns: Longs, classes: Longs) -> "Recipe | None":
        """Returns the same input under these new numbers, or None if its column or class is gone."""
        new = Recipe(self.kind, int(columns[self.column]), int(columns[self.other]), int(classes[self.label]))
        return new if new.count(NONE) == self.count(NONE) else None

    def name(self, features: list[str], classes: list[str], time_field: str = "time") -> str:
        field, other = (time_field if at == NONE else features[at] for at in (self.column, self.other))
        label = "" if self.label == NONE else classes[self.label]
        return TEMPLATES[self.kind].format(field=field, other=other, label=label)

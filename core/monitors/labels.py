"""The `labels` alarm says that labels are not teaching a stream's models.

The loop weighs each label as good or bad in two tallies. It asks for a verdict when one of them is full, and
only if that could change something.
"""

import sys
from typing import NamedTuple

from awoe.core.checks import Amounts, Count, Flag
from awoe.core.compiled.jit import inlined, kernel
from awoe.core.compiled.state import State, integer, part, real
from awoe.core.monitors.incidents import Finding, Incidents, Notice, Patience

UNMATCHED, FORGOTTEN, REFUSED = "unmatched", "forgotten", "refused"
FOUND, TAKEN = 1, 2  # These are bits that name the two tallies.
# A wrong set-up shows at once. Once labels have been good, a short burst of bad ones pages nobody.
_FEW_LABELS, _MANY_LABELS = 50, 500
_INLINE_WEIGHT = 1 / 32  # Labels that came with their records must not hide late ones that all fail.
_SHARED_WEIGHT, _LEAST_WAITING = 1 / 16, 100
_SAMPLED_WEIGHT = 1 / 4  # This is multiplied by the share of records that were kept.
_TWICE, _AT_ONCE = Patience(2, 2, sys.maxsize), Patience(1, 1, sys.maxsize)


class LabelTally(State):
    good: Amounts[float] = real()
    bad: Amounts[float] = real()
    good_before: Amounts[float] = real()
    is_open: Flag = integer()  # The last verdicts were not all calm.

    @inlined
    def is_full(self) -> bool:
        return self.good + self.bad >= (_MANY_LABELS if self.good_before >= _FEW_LABELS else _FEW_LABELS)

    @kernel
    def needs_verdict(self, is_suspect: bool) -> bool:
        if not self.is_full():
            return False
        if self.is_open or is_suspect or self.bad > self.good:
            return True
        self.good_before, self.good, self.bad = self.good_before + self.good, 0.0, 0.0
        return False

    def take_bad_share(self) -> float:
        share = self.bad / (self.good + self.bad)
        self.good_before, self.good, self.bad = self.good_before + self.good, 0.0, 0.0
        return share


class LabelCounts(State):
    found: LabelTally = part(LabelTally)  # Did late labels find their records?
    taken: LabelTally = part(LabelTally)  # Could the models learn the labels?
    records: Count = integer()
    matched: Count = integer()
    is_due: int = integer(saved=False)

    def __init__(self) -> None:
        super().__init__()
        self.found, self.taken = LabelTally(), LabelTally()

    @kernel
    def add_matched(self, was_early: bool) -> None:
        self.matched += 1
        self.found.good += 1
        self.found.bad = max(self.found.bad - was_early, 0.0)
        self.is_due |= FOUND * self.found.needs_verdict(False)

    @inlined
    def add_inline(self) -> None:
        self.found.good += _INLINE_WEIGHT
        self.is_due |= FOUND * self.found.needs_verdict(False)

    @kernel
    def add_unmatched(self, is_shared: bool, waiting: int, share: float) -> None:
        """A label is expected to find no record if it may be another partition's, or a dropped record's."""
        weight = 1.0 if share == 1 else _SAMPLED_WEIGHT * share
        if is_shared:
            weight *= _SHARED_WEIGHT * (self.matched == 0 and waiting >= _LEAST_WAITING)
        if self.records:  # A backlog's labels may all come first.
            self.found.bad += weight
            self.is_due |= FOUND * self.found.needs_verdict(False)

    @inlined
    def add_taken(self, is_taken: bool, may_be_quantities: bool) -> None:
        self.taken.good += is_taken
        self.taken.bad += not is_taken
        self.is_due |= TAKEN * self.taken.needs_verdict(may_be_quantities)


class Room(NamedTuple):
    """This is what a full queue of waiting records lacks."""

    kept_share: float
    advice: str


class LabelMonitor:
    def __init__(self) -> None:
        self.counts, self.incidents = LabelCounts(), Incidents()

    def judge_found(self, example: str) -> list[Notice]:
        share = self.counts.found.take_bad_share()
        summary = (
            f"{share:.0%} of late labels find no waiting record, and teach nothing:"
            " check --id-field and --label-field, that ids agree, and that --label-timeout is long enough"
        )
        finding = Finding("labels", None, UNMATCHED, 0.0, share, summary, example) if share > 0.5 else None
        notices = self._judge(UNMATCHED, finding, _TWICE)
        self.counts.found.is_open = UNMATCHED in self.incidents.open
        return notices

    def judge_taken(self, are_quantities: bool) -> list[Notice]:
        share, finding = self.counts.taken.take_bad_share(), None
        if are_quantities:
            summary = (
                "the labels look like a quantity, and each value is a class: give --task regress or classify"
            )
            finding = Finding("labels", None, REFUSED, 0.0, share, summary)
        elif share > 0.5:
            summary = f"{share:.0%} of labels are refused, and teach nothing: read the dead letters' causes"
            finding = Finding("labels", None, REFUSED, 0.0, share, summary)
        notices = self._judge(REFUSED, finding, _TWICE)
        self.counts.taken.is_open = REFUSED in self.incidents.open
        return notices

    def judge_room(self, room: Room | None) -> list[Notice]:
        if not room:
            return self._judge(FORGOTTEN, None, _AT_ONCE)
        summary = (
            f"records that wait for labels are dropped for want of room, and {room.kept_share:.1%} are kept"
        )
        finding = Finding("labels", None, FORGOTTEN, 1.0, room.kept_share, f"{summary}: {room.advice}")
        notices = self._judge(FORGOTTEN, finding, _AT_ONCE)
        self.incidents.open[FORGOTTEN].finding = finding  # The share goes on falling until labels come.
        return notices

    def _judge(self, problem: str, finding: Finding | None, patience: Patience) -> list[Notice]:
        """Lost labels never become usual, however long or regularly they are lost."""
        notices: list[Notice] = []
        self.incidents.judge(problem, finding, 0, patience, notices)
        self.incidents.fired_at.clear()
        return notices

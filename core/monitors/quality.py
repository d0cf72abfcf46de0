"""A `quality` alarm compares a model's lead over the class rate or the mean with the lead that it had."""

import math

from msgspec import Struct, field

from awoe.core.monitors.incidents import Advice, Finding, Incidents, Notice, Patience

# Each names a loss, and the plain prediction that a model is compared with.
LOG_LOSS, ABSOLUTE_ERROR = ("log loss", "the class rate"), ("the absolute error", "the recent mean")
_PATIENCE = Patience(to_fire=2, to_resolve=2, to_accept=12)
_RECENT = 3  # The median of so many blocks of labels is judged.
_LEAST_PAST, _MOST_PAST = 4, 30  # The mean of so many blocks before those is usual.
_LEAST_DROP, _LEAST_SHARE_LOST = 0.06, 1 / 3
_DEVIATIONS, _WORST_FACTOR = 2.0, 1.4
_LEAST_SKILL, _LEAST_DROP_WITHOUT = 0.05, 0.3  # A model that was hardly better must get much worse.


def base_rate_loss(*counts: float) -> float:
    """Returns the summed log loss of always predicting the rates of classes with these counts."""
    whole = sum(counts)
    return -sum(count * math.log(count / whole) for count in counts if count)


def skill_of(loss: float, base_loss: float) -> float:
    """1 is perfect, 0 is as good as the plain prediction, and -1 is infinitely worse."""
    return (base_loss - loss) / max(base_loss, loss, 1e-9)


class QualityRules(Struct):
    incidents: Incidents = field(default_factory=Incidents)
    recent: list[float] = []  # These are skills, as are the past ones.
    past: list[float] = []
    worst: float = 0.0  # This is the greatest drop that was no incident.
    newer_worst: float = 0.0

    def judge(self, skill: float, measure: tuple[str, str], now: int, notices: list[Notice]) -> None:
        self.recent.append(skill)
        if len(self.recent) <= _RECENT:
            return
        oldest, finding, drop = self.recent.pop(0), None, 0.0
        if not self.incidents.open:
            self.past = [*self.past[1 - _MOST_PAST :], oldest]
        if len(self.past) > _LEAST_PAST:
            past = self.past[1:]  # A model's first block is its worst.
            usual, latest = math.fsum(past) / len(past), sorted(self.recent)[_RECENT // 2]
            drop, deviation = usual - latest, math.fsum([abs(one - usual) for one in past]) / len(past)
            least = max(_LEAST_DROP, _LEAST_SHARE_LOST * usual, _DEVIATIONS * deviation)
            if usual < _LEAST_SKILL:
                least = max(least, _LEAST_DROP_WITHOUT)
            if drop > max(least, _WORST_FACTOR * self.worst):
                summary = f"{measure[0]} is {_words(latest)} {measure[1]}'s, and was {_words(usual)} it"
                finding = Finding("quality", None, None, usual, latest, summary)
        was_firing = self.incidents.is_firing("")
        advice = self.incidents.judge("", finding, now, _PATIENCE, notices)
        if advice in (Advice.ACCEPT, Advice.WIDEN):
            self.incidents.open.clear()
        if advice == Advice.ACCEPT:
            self.past = []
        elif advice == Advice.WIDEN or not (was_firing or finding):
            self.worst, self.newer_worst = max(self.worst, drop), max(self.newer_worst, drop)

    def forget_older(self) -> None:
        self.worst, self.newer_worst = self.newer_worst, 0.0


def _words(skill: float) -> str:
    return f"{skill:.0%} below" if skill >= 0 else f"{1 / max(1 + skill, 1e-3) - 1:.0%} above"

"""A `prediction` alarm compares each band's share of a round's predictions with its past range."""

from collections.abc import Sequence

from msgspec import Struct, field

from awoe.core.monitors.incidents import Advice, Finding, Incidents, Notice, Patience, spread

_WARM_UP = 15  # The first so many rounds are not judged.
_PATIENCE = Patience(to_fire=3, to_resolve=2, to_accept=12)
_MARGIN, _MARGIN_PER_WIDTH = 0.1, 0.25  # These are on the scale of `spread`.
_LEAST_PREDICTIONS = 500


class _Share(Struct, array_like=True):
    usual: float = 0.0
    low: float = 1.0
    high: float = 0.0
    newer_low: float = 1.0
    newer_high: float = 0.0

    def is_odd(self, share: float) -> bool:
        if self.low <= share <= self.high:
            return False
        low, high, now = spread(self.low), spread(self.high), spread(share)
        return max(now - high, low - now) - _MARGIN - _MARGIN_PER_WIDTH * (high - low) > 0

    def keep(self, share: float) -> None:
        self.usual += (share - self.usual) / 4
        if not self.newer_low <= share <= self.newer_high:  # These lie within the older pair.
            self.low, self.newer_low = min(self.low, share), min(self.newer_low, share)
            self.high, self.newer_high = max(self.high, share), max(self.newer_high, share)


class PredictionRules(Struct):
    incidents: Incidents = field(default_factory=Incidents)
    rounds: int = 0
    shares: list[_Share] = []  # There is one for each band.
    latest: list[int] = []  # These are the last round's counts.

    def judge(self, counts: list[int], classes: Sequence[str], now: int, notices: list[Notice]) -> None:
        self.latest, total = counts, sum(counts)
        if total < _LEAST_PREDICTIONS:
            return
        self.rounds += 1
        # A class that comes later has had a share of 0 so far.
        self.shares += [_Share(low=float(self.rounds == 1)) for _ in counts[len(self.shares) :]]
        pairs = [(past, count / total) for past, count in zip(self.shares, counts, strict=True)]
        finding = None
        if self.rounds > _WARM_UP and any(past.is_odd(share) for past, share in pairs):
            code = max(range(len(pairs)), key=lambda at: spread(pairs[at][1]) - spread(pairs[at][0].usual))
            name, before, after = classes[code], pairs[code][0].usual, pairs[code][1]
            summary = f"{name} is predicted for {after:.1%} of records, against {before:.1%} before"
            finding = Finding("prediction", name, None, before, after, summary)
        if self.incidents.judge("", finding, now, _PATIENCE, notices) != Advice.HOLD:
            self.incidents.open.clear()
            for past, share in pairs:
                past.keep(share)

    def forget_older(self) -> None:
        for past in self.shares:
            if past.newer_low <= past.newer_high:
                past.low, past.high = past.newer_low, past.newer_high
                past.newer_low, past.newer_high = 1.0, 0.0

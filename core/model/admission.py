"""The admission filter counts how often each field or class was seen, and which are on trial.

A new name is admitted at once until a burst of them meets a settled model. From then on `is_strict` is set,
and a name must recur first. Those that go long unseen are retired, once there are enough to matter.
"""

from typing import NamedTuple

import numpy as np

from awoe.core.checks import Count, Counts, Flag
from awoe.core.compiled.jit import inlined
from awoe.core.compiled.state import Longs, Records, State, array, integer, part
from awoe.core.model.int_map import IntMap
from awoe.core.model.saved import Arrays

QUIET_TICKS, SETTLED_TICKS = 100, 1_000  # It is settled after so many without a new name, or in all.
PROVEN = 3  # A name is proven after this many sightings.
# A name may go unseen for so many ticks per sighting, and at most.
PATIENCE, MOST_PATIENCE = 5_000, 1_000_000
FEW_CANDIDATES, MOST_CANDIDATES = 64, 4_096
USE = np.dtype([("seen", np.int64), ("last", np.int64)])
_SAVED = ("ticks", "newest_at", "is_settled", "is_strict")


class AdmissionRules(NamedTuple):
    sightings: int  # This many admit a name on trial.
    least_burst: int  # This many unproven names are never a burst.
    burst_share: float  # Nor is this share of the proven ones.
    least_retired: int


FIELD_RULES = AdmissionRules(sightings=20, least_burst=16, burst_share=1, least_retired=4)
CLASS_RULES = AdmissionRules(sightings=5, least_burst=2, burst_share=0.25, least_retired=2)


class AdmissionFilter(State):
    """A *tick* is a record for fields, and a label for classes."""

    ticks: Count = integer("ticks")
    newest_at: Count = integer("newest_at")
    is_settled: Flag = integer("is_settled")
    is_strict: Flag = integer("is_wary")
    sightings: int = integer(saved=False)
    uses: Counts[Records] = array(USE, "names", saved="uses")  # There is one for each column or class.
    candidates: IntMap = part(IntMap, "candidates")  # It counts the sightings of each token on trial.

    def __init__(self, rules: AdmissionRules) -> None:
        super().__init__()
        self.rules, self.sightings, self.candidates = rules, rules.sightings, IntMap()

    def export(self, count: int) -> Arrays:
        state = np.array([getattr(self, name) for name in _SAVED], np.int64)
        uses = self.uses[:count]
        return {"state": state, "candidates": self.candidates.items()} | {
            name: uses[name].copy() for name in ("seen", "last")
        }

    @classmethod
    def exported(cls, stored: Arrays) -> Arrays:
        """Returns what `export` would, given its fields by their stored names."""
        places = stored["candidates.places"]
        return {
            "state": np.concatenate([stored[cls.fields[name].saved] for name in _SAVED]),
            "candidates": places[places[:, 0] != 0],
        } | {name: stored[f"uses.{name}"] for name in ("seen", "last")}

    def restore(self, arrays: Arrays) -> None:
        for name, value in zip(_SAVED, arrays["state"].tolist(), strict=True):
            setattr(self, name, value)
        self.uses = np.zeros(len(arrays["seen"]), USE)
        self.uses["seen"], self.uses["last"] = arrays["seen"], arrays["last"]
        self.candidates.update(*arrays["candidates"].reshape(-1, 2).T)

    def is_burst(self, new: int, known: list[int], has_long_tail: bool = False) -> bool:
        """Says whether so many new names would put all later ones on trial.

        Real classes have a long tail of rare ones, the longer the more of them there are.
        """
        if self.is_strict or not (new and self._has_settled()):
            return False
        proven = int(np.count_nonzero(self.uses["seen"][known] >= PROVEN))
        tail = min(2 * (proven - 1), 8 + proven / 2) if has_long_tail else 0
        return len(known) - proven + new > max(self.rules.least_burst, self.rules.burst_share * proven, tail)

    def admits(self, tokens: list[int]) -> list[bool]:
        """Says of each token on trial whether the current sighting admits it."""
        return list(self.candidates.values_of(tokens) >= self.sightings - 1)

    def admit(self, at: int) -> None:
        if at >= len(self.uses):
            self.uses = np.concatenate([self.uses, np.zeros(at + 1, USE)])
        self.uses[at] = 0, self.ticks
        self.is_settled, self.newest_at = self._has_settled(), self.ticks

    def stale(self, known: list[int], is_full: bool) -> list[int]:
        """Returns those that are due to retire. A full model gives up unproven ones sooner."""
        uses, ticks = self.uses.tolist(), self.ticks

        def is_stale(seen: int, last: int) -> bool:
            idle, patience = ticks - last, min(PATIENCE * max(seen, 1), MOST_PATIENCE)
            return idle > patience or (is_full and seen < PROVEN and idle >= QUIET_TICKS)

        return [at for at in known if ticks - uses[at][1] >= QUIET_TICKS and is_stale(*uses[at])]

    def is_worth_retiring(self, stale: int, known: int) -> bool:
        return stale >= self.rules.least_retired and 3 * stale >= known

    def keep(self, kept: Longs, forgotten: list[int]) -> None:
        """Drops the other names, which must then pass a trial to come back."""
        items, self.candidates = self.candidates.items(), IntMap()
        self.candidates.update(*items[~np.isin(items[:, 0], forgotten)].T)
        self.uses, self.is_strict = self.uses[kept], True

    def thin(self) -> None:
        """Takes a sighting from every candidate, so that junk makes way for what recurs."""
        if self.candidates.count > FEW_CANDIDATES:
            tokens, counts = self.candidates.items().T
            # So at most half of the most stay.
            taken = np.sort(counts)[: -MOST_CANDIDATES // 2].max(initial=1)
            self.candidates = IntMap()
            self.candidates.update(tokens[counts > taken], counts[counts > taken] - taken)

    def _has_settled(self) -> bool:
        is_quiet = self.ticks - self.newest_at >= QUIET_TICKS
        return bool(self.is_settled) or is_quiet or self.ticks >= SETTLED_TICKS

    @inlined
    def holds_back(self, token: int) -> bool:
        return bool(self.is_strict) and self.candidates.get(token) < self.sightings - 1

    @inlined
    def sight(self, token: int) -> None:
        self.candidates.put(token, max(self.candidates.get(token), 0) + 1)

    @inlined
    def use(self, at: int) -> None:
        self.uses[at]["seen"] += 1
        self.uses[at]["last"] = self.ticks

    @inlined
    def is_crowded(self) -> bool:
        return self.candidates.count > MOST_CANDIDATES

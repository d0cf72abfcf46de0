"""What an expert is. To add one, subclass `Expert` in a file of its own and name it in `lineup.EXPERTS`."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.lanes import padded
from awoe.core.compiled.state import Floats, Sizes, State, integer, link, real, scratch
from awoe.core.learners.row import Row
from awoe.core.learners.summaries import Summaries
from awoe.core.learners.translation import NoteReader, Notes, Translation
from awoe.core.learners.workspace import Workspaces


class Opinion(NamedTuple):
    name: str
    weight: float = 0.0  # before any label
    is_logged: bool = True  # whether the stack takes its logarithm, as suits a probability that is not coarse
    is_finished: bool = False  # whether it may be right as it stands, and be published unblended


class Opinions(State):
    """What the experts say of the current record."""

    said: Floats = scratch(np.float64, "classes", "opinions")
    stack_share: float = real(saved=False)  # of the last word, when a label is learnt

    def __init__(self) -> None:
        super().__init__()
        self.all: list[Opinion] = []

    def add(self, opinions: tuple[Opinion, ...]) -> int:
        """Returns the place of the first."""
        self.all += opinions
        self.grow({"opinions": padded(len(self.all))})
        return len(self.all) - len(opinions)


class Expert(State):
    """Each step calls, in this order and for the experts in theirs, those of these kernels that they define:

    `has_room`  Whether the arrays can take one more record. If not, `make_room` is called.
    `read`      In every mode: derive what `predict` and `learn` share. With a late label, take back what
                `arrive` noted, by `row.next_note`. Change nothing that is saved.
    `predict`   `say` each opinion. The stack comes after those that it weighs, and fills `row.support`.
    `recall`    In place of `predict`, before learning. Returns whether all should `predict` after all.
    `arrive`    Once for each record, labelled or not: count it, and `row.note` what must wait with it.
    `learn`     From `row.label`.

    They take no arguments and are called by address, so an expert is compiled once, whatever stands by it.
    """

    row: Row = link(Row)
    summaries: Summaries = link(Summaries)
    opinions: Opinions = link(Opinions)
    place: int = integer(saved=False)  # of its first opinion

    def __init__(self, learner: Any, /, *said: Opinion, **sizes: int) -> None:
        """`learner` is the `AwoePlus` being built. Its `by_name` has the earlier experts, to `link` to."""
        super().__init__(**sizes)
        self.row, self.summaries, self.opinions = learner.row, learner.summaries, learner.opinions
        self.place = self.opinions.add(said)

    def shares(self) -> dict[str, float]:
        """Of a stack: the weight of each opinion."""
        return {}

    def equip(self, workspaces: Workspaces) -> None:
        """As a learner's."""

    def price(self, bytes_with: Callable[[Sizes], int]) -> None:
        """As a learner's, for an expert that grows in `make_room`."""

    def allow(self, max_bytes: int) -> None:
        """As a learner's."""

    def take_over(self, old: Self, translation: Translation, spare_bytes: int) -> None:
        """As a learner's. `old` is its counterpart in the learner that is replaced."""

    def translate_notes(self, old: Self, reader: NoteReader, translation: Translation) -> Notes | None:
        """An expert that takes notes reads all of its counterpart's here, and returns them as its own."""
        return None

    @inlined
    def say(self, opinion: int, label: int, value: float) -> None:
        self.opinions.said[label, self.place + opinion] = value

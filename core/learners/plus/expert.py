"""An expert predicts. To add one, subclass `Expert` in a file of its own, and list it in `registry.py`."""

from typing import Any, NamedTuple

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.lanes import padded
from awoe.core.compiled.state import Floats, State, integer, link, real, scratch
from awoe.core.features.stage import Stage
from awoe.core.learners.summaries import Summaries
from awoe.core.learners.workspace import Workspaces


class Opinion(NamedTuple):
    name: str
    weight: float = 0.0  # The stack or the blend starts with this.
    is_logged: bool = True  # The stack takes its logarithm, as suits a probability that is not coarse.
    is_finished: bool = False  # It may be right as it stands, and be published unblended.


class Opinions(State):
    """Holds what the experts say of the current record."""

    said: Floats = scratch(np.float64, "classes", "opinions")
    stack_share: float = real(saved=False)  # This is the stack's weight in the blend.

    def __init__(self) -> None:
        super().__init__()
        self.all: list[Opinion] = []

    def add(self, opinions: tuple[Opinion, ...]) -> int:
        """Returns the place of the first."""
        self.all += opinions
        self.grow({"opinions": padded(len(self.all))})
        return len(self.all) - len(opinions)


class Expert(Stage):
    """In `predict` it must `say` each of its opinions. The last to weigh the others fills `row.support`."""

    summaries: Summaries = link(Summaries)
    opinions: Opinions = link(Opinions)
    place: int = integer(saved=False)  # Its first opinion stands here.

    def __init__(self, learner: Any, /, *said: Opinion, **sizes: int) -> None:
        """`learner` is the `AwoePlus` being built. Its `by_name` has the earlier experts, to `link` to."""
        super().__init__(learner.row, **sizes)
        self.summaries, self.opinions = learner.summaries, learner.opinions
        self.place = self.opinions.add(said)

    def shares(self) -> dict[str, float]:
        """Returns the weight of each opinion, if it weighs any."""
        return {}

    def equip(self, workspaces: Workspaces) -> None:
        """Links to the workspaces that it needs, before it runs."""

    @inlined
    def say(self, opinion: int, label: int, value: float) -> None:
        self.opinions.said[label, self.place + opinion] = value

"""An expert predicts. To add one, subclass `Expert` in a file of its own, and list it in `registry.py`."""

from typing import Any, NamedTuple

import numpy as np

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.lanes import padded
from awoe.core.compiled.state import Floats, Ints, State, integer, link, scratch
from awoe.core.features.stage import Stage
from awoe.core.learners.summaries import Summaries
from awoe.core.learners.workspace import Workspaces


class ExpertOutput(NamedTuple):
    name: str
    weight: float = 0.0  # The stack or the blend starts with this.
    is_logged: bool = True  # The stack takes its logarithm, as suits a probability that is not coarse.
    is_finished: bool = False  # It may be right as it stands, and be published unblended.
    is_costly: bool = False  # The blend measures what it gains, so that it can work less for less.


class ExpertOutputs(State):
    """Holds what the experts say of the current record."""

    output_values: Floats = scratch(np.float64, "classes", "expert_outputs")
    # The blend's `read` sets these. A costly output that it does not need may be left out for most records.
    is_needed: Ints = scratch(np.int32, "expert_outputs")

    def __init__(self) -> None:
        super().__init__()
        self.all: list[ExpertOutput] = []

    def add(self, expert_outputs: tuple[ExpertOutput, ...]) -> int:
        """Returns the place of the first."""
        self.all += expert_outputs
        self.grow({"expert_outputs": padded(len(self.all))})
        return len(self.all) - len(expert_outputs)


class Expert(Stage):
    """In `predict` it must set each of its outputs. The last to weigh the others fills `row.support`."""

    summaries: Summaries = link(Summaries)
    expert_outputs: ExpertOutputs = link(ExpertOutputs)
    place: int = integer(saved=False)  # Its first output stands here.

    def __init__(self, learner: Any, /, *output_values: ExpertOutput, **sizes: int) -> None:
        """`learner` is the `AwoePlus` being built. Its `by_name` has the earlier experts, to `link` to."""
        super().__init__(learner.row, **sizes)
        self.summaries, self.expert_outputs = learner.summaries, learner.expert_outputs
        self.place = self.expert_outputs.add(output_values)

    def shares(self) -> dict[str, float]:
        """Returns the weight of each output, if it weighs any."""
        return {}

    def equip(self, workspaces: Workspaces) -> None:
        """Links to the workspaces that it needs, before it runs."""

    @inlined
    def set_output(self, output: int, label: int, value: float) -> None:
        self.expert_outputs.output_values[label, self.place + output] = value

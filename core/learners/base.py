"""What every learner has, and what a step asks of it. It assumes no algorithm."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Sizes, State, part
from awoe.core.config.settings import Settings
from awoe.core.learners.row import Row
from awoe.core.learners.summaries import Summaries
from awoe.core.learners.translation import Notes, Translation
from awoe.core.learners.workspace import Workspaces


class Learner(State):
    """A step calls the compiled methods in the order in which they stand. Only two must be defined."""

    row: Row = part(Row, "row")
    summaries: Summaries = part(Summaries, "summaries")  # the stream's statistics
    lineup: tuple[str, ...] = ()  # the experts' names, if it has any: a saved model is built from its own

    def __init__(self, settings: Settings, **sizes: int) -> None:
        super().__init__(**sizes)
        self.row, self.summaries = Row(), Summaries()

    @inlined
    def has_room(self) -> bool:
        """Whether the arrays can take all that one record may add. If not, `make_room` is called."""
        return True

    @inlined
    def read(self) -> None:
        """`row` holds a record: work out what predicting and learning share. Change nothing that is saved."""

    def predict(self) -> None:
        """Fill `row.support`, and change nothing that is saved."""
        raise NotImplementedError

    @inlined
    def recall(self) -> None:
        """In place of `predict`, for a record that is to be learnt and not predicted."""

    @inlined
    def arrive(self) -> None:
        """Once for each record, labelled or not, and not again with a late label."""

    def learn(self, label: int, has_drifted: bool) -> None:
        raise NotImplementedError

    def equip(self, workspaces: Workspaces) -> None:
        """Before it runs: link to those that it needs."""

    def price(self, bytes_with: Callable[[Sizes], int]) -> None:
        """For a learner that grows in compiled code: the model's size, if some axes had these lengths."""

    def allow(self, max_bytes: int) -> None:
        """After `price`, and whenever the model's allowance changes."""

    def compacted(self, saved: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Arrays to save in place of these, if these have gaps."""
        return {}

    def experts(self) -> dict[str, float]:
        """The weight of each opinion."""
        return {}

    def forget(self, kept: Kept) -> None:
        """Has every part free the columns and classes that go. A part sees the earlier parts as they were."""
        parts = [part for _, part in self.walk()]
        for each in parts:
            kept.update(each.kept_axes(kept))
        for each in reversed(parts):
            each.free(kept)

    def take_over(self, translation: Translation, spare_bytes: int) -> None:
        """Takes what does not depend on labels from the learner, of the same class, that it replaces."""

    def translate_notes(self, notes: Notes, translation: Translation) -> Notes:
        """A learner whose notes depend on the numbers of columns or classes must renumber them here."""
        return notes

    def costly(self) -> tuple[set[int], set[int]]:
        """Returns the columns and the classes that take scarce places, and so should retire even alone."""
        return set(), set()

    def has_forgotten_entities(self) -> bool:
        return False

    def do_sizes_matter(self, numeric: int) -> bool | None:
        """Says whether the classes differ in their means of this numeric, or None if it is too early."""
        return True

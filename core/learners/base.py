"""Says what every learner has, and what a step asks of it. It assumes no algorithm."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from awoe.core.compiled.jit import inlined
from awoe.core.compiled.kept import Kept
from awoe.core.compiled.state import Sizes, State, part
from awoe.core.config.settings import Settings
from awoe.core.features.row import Row
from awoe.core.features.translation import CachedFeatures, Translation
from awoe.core.learners.summaries import Summaries
from awoe.core.learners.workspace import Workspaces

if TYPE_CHECKING:  # Otherwise an edit to a feature would recompile every learner.
    from awoe.core.features.entity_store import EntityStore
    from awoe.core.features.inputs import InputVector
    from awoe.core.features.text import TextTerms


class Learner(State):
    """A step calls the compiled methods in the order in which they stand. Only two must be defined."""

    row: Row = part(Row, "row")
    summaries: Summaries = part(Summaries, "summaries")  # These are the stream's statistics.
    # A learner that derives features has these.
    inputs: "InputVector | None" = None
    entity_store: "EntityStore | None" = None
    text_terms: "TextTerms | None" = None

    def __init__(self, settings: Settings, **sizes: int) -> None:
        super().__init__(**sizes)
        self.row, self.summaries = Row(), Summaries()

    @inlined
    def has_room(self) -> bool:
        """Says whether the arrays can take all that one record may add. If not, `make_room` is called."""
        return True

    @inlined
    def read(self) -> None:
        """Works out from `row` what predicting and learning share. It changes nothing that is saved."""

    def predict(self) -> None:
        """Fills `row.support`, and changes nothing that is saved."""
        raise NotImplementedError

    @inlined
    def recall(self) -> None:
        """Runs in place of `predict`, for a record that is to be learnt and not predicted."""

    @inlined
    def arrive(self) -> None:
        """Runs once for each record, labelled or not, and not again with a late label."""

    def learn(self, label: int, has_drifted: bool) -> None:
        raise NotImplementedError

    def equip(self, workspaces: Workspaces) -> None:
        """Links to the workspaces that it needs, before it runs."""

    def price(self, bytes_with: Callable[[Sizes], int]) -> None:
        """Lets a learner that grows in compiled code ask for the model's size with other lengths of axes."""

    def allow(self, max_bytes: int) -> None:
        """Runs after `price`, and whenever the model's allowance changes."""

    def compacted(self, saved: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Returns arrays to save in place of these, if these have gaps."""
        return {}

    def experts(self) -> dict[str, float]:
        """Returns the weight of each output."""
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

    def translate_cached(self, cached_features: CachedFeatures, translation: Translation) -> CachedFeatures:
        """A learner whose cached features depend on columns' or classes' numbers must renumber them here."""
        return cached_features

    def do_sizes_matter(self, numeric: int) -> bool | None:
        """Says whether the classes differ in their means of this numeric, or None if it is too early."""
        return True

"""A stage is a part of a learner that sees every record. Features and experts are both stages."""

from collections.abc import Callable
from typing import Self

from awoe.core.compiled.state import Sizes, State, link
from awoe.core.features.row import Row
from awoe.core.features.translation import CachedFeatures, CachedReader, Translation


class Stage(State):
    """Each step calls these kernels in this order, on each stage that defines them.

    `has_room`  says whether the arrays can take one more record. If not, `make_room` is called.
    `read`      derives what predicting and learning share, and changes nothing that is saved. With a late
                label it takes back what `arrive` cached, by `row.next_cached`.
    `predict`   gives an expert's outputs.
    `recall`    replaces `predict` before learning, and returns whether all should `predict` after all.
    `arrive`    counts each record once, labelled or not. What must wait with it goes to `row.cache_feature`.
    `learn`     learns `row.label`.

    They take no arguments and are called by address, so a stage is compiled once, whatever stands beside it.
    The learner passes on the Python methods below, which `Learner` describes.
    """

    row: Row = link(Row)

    def __init__(self, row: Row, **sizes: int) -> None:
        super().__init__(**sizes)
        self.row = row

    def price(self, bytes_with: Callable[[Sizes], int]) -> None:
        pass

    def allow(self, max_bytes: int) -> None:
        pass

    def take_over(self, old: Self, translation: Translation, spare_bytes: int) -> None:
        """`old` is this stage's counterpart in the learner that is replaced."""

    def check_cached(self, reader: CachedReader) -> None:
        """A stage that caches features reads them all here, and refuses a wrong count or index."""

    def translate_cached(
        self, old: Self, reader: CachedReader, translation: Translation
    ) -> CachedFeatures | None:
        """A stage that caches features reads all of its counterpart's here, and returns them as its own."""
        return None

"""Says what stays of a model's axes when some columns or classes are dropped."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


class Kept(dict[str, Mask]):
    """It has a mask for each axis that may lose places."""

    def __init__(self, usual_class: int, **masks: Mask) -> None:
        """`usual_class`, by its new code, stands in for dropped classes among remembered labels."""
        super().__init__(masks)
        self.usual_class = usual_class

    def codes(self, axis: str) -> NDArray[np.int64]:
        """Returns the new number for each old one. A dropped one gets -1, and so does the index -1."""
        return np.append(np.where(self[axis], np.cumsum(self[axis]) - 1, -1), -1)

    def renumbered(self, axis: str, numbers: Any) -> Any:
        """Negative numbers, which mean none, stay as they are."""
        new = self.codes(axis).take(numbers, mode="clip")
        if axis == "classes":
            new = np.where(new < 0, self.usual_class, new)
        return np.where(numbers < 0, numbers, new)

"""awoe predicts drifting streams while it learns from them. See docs/python.md."""

from pathlib import Path
from typing import TYPE_CHECKING

__all__ = ["AWOE"]

# Without symbolic links, as on Windows, git writes a small file in place of each link to a subpackage.
if Path(__file__).with_name("core").is_file():
    __path__.append(str(Path(__file__).parents[1]))

if TYPE_CHECKING:
    from awoe.model import AWOE
else:

    def __getattr__(name: str) -> object:
        """Every command imports this package, and most need neither the model nor Numba."""
        if name != "AWOE":
            raise AttributeError(f"module 'awoe' has no attribute {name!r}")
        from awoe.model import AWOE

        return AWOE

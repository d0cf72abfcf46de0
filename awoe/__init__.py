"""awoe predicts drifting streams while it learns from them. See docs/python.md."""

from typing import TYPE_CHECKING

__all__ = ["AWOE"]

if TYPE_CHECKING:
    from awoe.model import AWOE
else:

    def __getattr__(name: str) -> object:
        """Every command imports this package, and most need neither the model nor Numba."""
        if name != "AWOE":
            raise AttributeError(f"module 'awoe' has no attribute {name!r}")
        from awoe.model import AWOE

        return AWOE

"""Calls one method on each of several states, whose classes need not be known when the caller is compiled."""

from collections.abc import Iterable

import numpy as np

from awoe.core.compiled.jit import address_of, inlined, is_cached
from awoe.core.compiled.state import Longs, State, scratch
from awoe.core.compiled.state_type import call_at


class Calls(State):
    addresses: Longs = scratch(np.int64, "calls", 2)  # A row has a method's address and its state's.

    def __init__(self, states: Iterable[State], method: str) -> None:
        """States that lack the method are left out. It takes no argument, and returns a bool or nothing."""
        self.methods = [(getattr(type(each), method), each) for each in states if hasattr(each, method)]
        super().__init__(calls=len(self.methods))

    def is_compiled(self) -> bool:
        return all(is_cached(*call) for call in self.methods)

    def load(self) -> None:
        for at, (method, state) in enumerate(self.methods):
            self.addresses[at] = address_of(method, state), state.address

    @inlined
    def run(self) -> int:
        """Returns how many said True."""
        count = 0
        for at in range(len(self.addresses)):
            count += call_at(self.addresses[at, 0], self.addresses[at, 1]) != 0
        return count

"""A workspace is scratch space that is too large for each of many models to have its own."""

from typing import TypeVar, cast

from awoe.core.compiled.state import State


class Workspace(State):
    """Nothing in it outlasts a step, so it is no part of a model."""


Kind = TypeVar("Kind", bound=Workspace)


class Workspaces:
    """Kernels run without the GIL, so only models that never run at the same time may share these."""

    def __init__(self) -> None:
        self._by_kind: dict[type[Workspace], Workspace] = {}

    def get(self, kind: type[Kind]) -> Kind:
        if kind not in self._by_kind:
            self._by_kind[kind] = kind()
        return cast(Kind, self._by_kind[kind])

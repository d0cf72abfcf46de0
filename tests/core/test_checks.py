"""The ranges that states declare."""

import importlib
import pkgutil

import awoe.core
from awoe.core.checks import ranges_of
from awoe.core.compiled.state import State


def kinds_of(base):
    return {kind for own in base.__subclasses__() for kind in (own, *kinds_of(own))}


def test_every_saved_integer_declares_its_range():
    """`core/checks.py` says how to declare one."""
    for module in pkgutil.walk_packages(awoe.core.__path__, "awoe.core."):
        importlib.import_module(module.name)
    integers = {
        f"{kind.__name__}.{field.name} {member}": allowed
        for kind in kinds_of(State)
        for field, member, allowed in ranges_of(kind)
        if kind.__module__.startswith("awoe.")
        and (field.dtype[member] if member else field.dtype).kind in "iu"
    }
    assert "Nodes.tests column" in integers
    assert [name for name, allowed in integers.items() if not allowed] == []

"""Processes that compile at once share the kernels out, and later ones find them all on disk."""

import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from awoe.core.config.options import Options
from awoe.pipeline import compiling
from awoe.pipeline.partition.partition import Partition


@pytest.fixture
def uncompiled(monkeypatch, tmp_path):
    """A stream with two kernels to compile, and the list of those that were."""
    done = []
    monkeypatch.setattr(compiling, "cache_folder", lambda: tmp_path / "kernels")
    monkeypatch.setattr(compiling, "compiled_loop", lambda: None)
    monkeypatch.setattr(compiling, "_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(compiling.os, "cpu_count", lambda: 1)

    def compilers():
        return ((name, lambda name=name: done.append(name)) for name in "ab" if name not in done)

    model = SimpleNamespace(engine=SimpleNamespace(compilers=compilers))
    pool = SimpleNamespace(some_model=lambda: model)
    return SimpleNamespace(is_compiled=lambda: False, pool=pool, options=Options.of({})), done


def test_a_kernel_that_another_process_has_claimed_is_left_to_it(uncompiled):
    stream, done = uncompiled
    with compiling._lock("a", 0):
        compiling.compile_on_two_cores(stream)
    assert done == ["b"]
    compiling.compile_on_two_cores(stream)
    assert done == ["b", "a"]


def test_a_cache_that_cannot_be_written_leaves_the_compiling_to_the_warm_up(uncompiled, tmp_path):
    stream, done = uncompiled
    (tmp_path / "kernels").touch()
    compiling.compile_on_two_cores(stream)
    assert not done


@pytest.mark.parametrize(("cores", "partners", "helpers"), [(1, 0, 0), (2, 0, 1), (2, 1, 0), (4, 1, 1)])
def test_a_helper_is_started_only_for_a_free_core(uncompiled, monkeypatch, cores, partners, helpers):
    started = []
    monkeypatch.setattr(compiling.os, "cpu_count", lambda: cores)
    monkeypatch.setattr(compiling, "_helper", lambda options: nullcontext(started.append(options)))
    compiling.compile_on_two_cores(uncompiled[0], partners)
    assert len(started) == helpers


def test_a_second_process_compiles_nothing():
    Partition("topic", 0, {}).warm_up()
    program = """
from awoe.core.compiled.jit import watching_compiles
from awoe.pipeline.partition.partition import Partition
with watching_compiles(lambda: print("compiled")):
    Partition("topic", 0, {}).warm_up()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == ""

"""A model file that was changed, with its checksum redone, is refused with a message or runs safely."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support import damage
from tests.support.processes import ROOT


def test_some_of_the_default_learners_arrays(tmp_path):
    endings = damage.try_all(damage.sweep(["awoe-plus"], step=7), tmp_path)
    assert endings.keys() == {"refused", "ran"}


@pytest.mark.slow
@pytest.mark.parametrize("command", [["sweep"], ["fuzz", "20", "0"]], ids=["each array", "at random"])
def test_every_learner_with_bounds_checks(tmp_path, command):
    run = subprocess.run(
        [sys.executable, "-m", "tests.support.damage", tmp_path, *command],
        cwd=ROOT,
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    print(run.stdout, run.stderr, *(last.read_text() for last in tmp_path.glob("*.txt")))
    assert run.returncode == 0 and "'refused'" in run.stdout and "'ran'" in run.stdout


@pytest.mark.parametrize("command", ["restore --yes --from", "reset --yes --from", "worker --initial-model"])
def test_a_group_never_gets_a_damaged_file(awoe, rig, tmp_path, command):
    arrays, name = damage.arrays_in(damage.whole_file("awoe-plus")), "models/engine/experts.neighbours.labels"
    (file := tmp_path / "model").write_bytes(damage.file_of(arrays | {name: np.full_like(arrays[name], 99)}))
    output = awoe(*command.split(), file, "--group", rig.group, "--topic", rig.topic, *rig.broker, status=1)
    assert "is damaged: engine/experts.neighbours.labels is out of range" in output.err

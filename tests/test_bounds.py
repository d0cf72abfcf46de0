"""Kernels check no index, so the tests that drive them are run again with the checks on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["core", "pipeline/partition", "pipeline/evaluate", "python"])
def test_no_kernel_reads_or_writes_out_of_bounds(folder):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", Path(__file__).parent / folder]
    # This file starts late, when the others have freed the cores.
    command += ["--numprocesses=2", "--dist=loadfile"]
    run = subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

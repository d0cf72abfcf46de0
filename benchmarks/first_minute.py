"""`make demo` on a clean checkout, until its table shows a prediction."""

import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from awoe.core.errors import UserError
from benchmarks.report import rounds_at, span, table

ROOT = Path(__file__).parent.parent
RELEASE = "1df8da6"
ROUNDS = 3
_PREDICTED = re.compile(rb"(sea|led|covertype) +[1-9]")
_ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]")


def seconds_to_predict(commit: str) -> float:
    """With no environment and no compiled kernel. pip keeps its own cache."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, folder], check=True)
        subprocess.run(["git", "checkout", "-q", commit], cwd=folder, check=True)
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        environment |= {"NUMBA_CACHE_DIR": f"{folder}/build", "TERM": "xterm", "MAKEFLAGS": ""}
        (screen, terminal), began = pty.openpty(), time.perf_counter()
        command = ["make", "demo", f"PYTHON={sys.executable}", "ARGS="]
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdout=terminal, stderr=terminal, start_new_session=True
        ) as make:
            os.close(terminal)
            try:
                _await_prediction(screen)
                return time.perf_counter() - began
            finally:
                os.killpg(make.pid, signal.SIGKILL)
                os.close(screen)


def _await_prediction(screen: int) -> None:
    shown = b""
    while not _PREDICTED.search(plain := _ESCAPES.sub(b"", shown[-4_096:])):
        try:
            more = os.read(screen, 4_096)
        except OSError:  # Linux's way to say that the terminal has closed
            more = b""
        if not more:
            raise UserError(f"make demo ended without a prediction: {plain.decode(errors='replace')}")
        shown += more


def first_minute(scale: float) -> None:
    head = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()
    rounds = [list(map(seconds_to_predict, (RELEASE, head))) for _ in range(rounds_at(ROUNDS, scale))]
    rows = []
    for at, commit in enumerate((RELEASE, head)):
        seconds, shares = [each[at] for each in rounds], [each[at] / each[0] for each in rounds]
        rows.append([f"`{commit}`", f"{median(seconds):.1f}", f"{median(shares):.2f}", span(shares, 2)])
    header = ["", "Seconds", "Of the release's", "Over the rounds"]
    table("From `make demo` on a clean checkout to its first prediction", header, rows)

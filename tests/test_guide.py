"""A shell runs the commands of docs/guide.md against a real Kafka. Only the address and names are changed."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import groupby

from awoe.pipeline.kafka.cluster import connect
from tests.support.processes import AWOE, ROOT, awoe_environment, unique_name
from tests.support.topics import read_topic

# A reader does this by eye: "once the worker has caught up".
CATCH_UP = """
caught_up='Lag +0 .*Checkpoint +2'
until [[ $(awoe status --group delays $kafka 2>&1) =~ $caught_up ]]; do kill -0 $worker; sleep 1; done
"""


def script(servers, prefix):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)
    text = "".join(f"echo '=== block'\n{block}" for block in blocks)
    text = re.sub(r"\nsend \S+", lambda sent: sent[0] + CATCH_UP, text)
    text = re.sub(r"(--topic|--group|--from-group) ", rf"\1 {prefix}-", text)
    return text.replace("localhost:9092", servers)


def run_shell(text, folder):
    """With `awoe` and `python` on the path, as in an active virtual environment."""
    (programs := folder / "bin").mkdir()
    for name, command in {"awoe": AWOE, "python": [sys.executable]}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (programs / name).chmod(0o755)
    environment = awoe_environment(PATH=f"{programs}{os.pathsep}{os.environ['PATH']}", AWOE_METRICS_PORT="0")
    command = ["bash", "-e", "-o", "pipefail", "-c", text]
    with (folder / "printed").open("w") as printed:
        shell = subprocess.Popen(command, cwd=folder, env=environment, stdout=printed, start_new_session=True)
    try:
        assert shell.wait(900) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return (folder / "printed").read_text()


def test_the_guide_needs_no_option_to_mend_a_default():
    options = set(re.findall(r"--[a-z-]+", script("", "")))
    assert "--topic" in options
    assert not options & {
        "--learner",
        "--model-per",
        "--envelope",
        "--limit",
        "--checkpoint-every",
        "--label-field",
    }


def test_the_guide_does_what_it_says(bootstrap_servers, tmp_path):
    printed = run_shell(script(bootstrap_servers, prefix := unique_name("guide")), tmp_path)
    print(printed)
    blocks = [" ".join(one.replace(f"{prefix}-", "").split()) for one in printed.split("=== block\n")]
    _, _, backtest, _, well, broken, rolled_back, resumed, _, promoted, last = blocks

    assert "awoe-plus beats guessing." in backtest and "Warnings" not in backtest
    assert "--initial-model flights.awoe" in (tmp_path / "report.html").read_text()
    assert "Group delays is well" in well and "10,000 matched" in well
    assert "distance is about 100 times" in broken and "What to do" in broken and "exits with 1" in broken
    assert "paused from offset 30000" in rolled_back and "restored from offset 30000" in rolled_back
    assert "learning from offset 30000" in resumed
    assert "the latest 5,000 labels" in promoted and "restored from offset 40000" in promoted
    assert "Group delays is well" in last and "the models of group rival" in last

    cluster = connect({"bootstrap.servers": bootstrap_servers})
    predictions, alarms = (
        [json.loads(one.value()) for one in read_topic(cluster, f"{prefix}-delays.{kind}")]
        for kind in ("predictions", "drift")
    )
    assert sorted(one["id"] for one in predictions) == [f"f{n}" for n in range(20_000, 41_000)]
    runs = [list(run) for _, run in groupby(predictions, lambda one: one["model_version"])]
    starts = [(len(run), run[0]["labels_seen"]) for run in runs]
    assert starts == [(15_000, 20_000), (5_000, 20_000), (1_000, 35_000)]
    assert all(run[0]["model_version"] in last for run in runs)
    assert [one["state"] for one in alarms if one.get("field") == "distance"] == ["firing", "resolved"]

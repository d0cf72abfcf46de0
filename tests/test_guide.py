"""The commands of docs/guide.md, run by a shell against a real Kafka. Only addresses are changed."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

from awoe.pipeline.kafka.cluster import connect
from tests.support.needs import need_program
from tests.support.processes import AWOE, ROOT, awoe_environment, free_port
from tests.support.topics import read_topic

# The one thing that a reader does by eye: "once the worker has caught up".
CATCH_UP = """
until curl -s 127.0.0.1:8000/metrics | grep '^awoe_scored_total.* {records}.0$' > /dev/null &&
  grep -q 'kept a checkpoint' worker.log; do
  kill -0 $worker; sleep 0.2
done
"""
SENT = {"live.csv": 10_000, "broken.csv": 15_000, "last.csv": 20_000}


def script(servers):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)
    text = "".join(f"echo '=== block'\n{block}" for block in blocks)
    text = re.sub(r"\nsend (\S+)", lambda sent: sent[0] + CATCH_UP.format(records=SENT[sent[1]]), text)
    text = re.sub(r"\b8000\b", str(free_port()), text)
    return text.replace("localhost:9092", servers).replace("localhost", "127.0.0.1")


def run_shell(text, folder):
    """With `awoe` and `python` on the path, as in an active virtual environment."""
    (programs := folder / "bin").mkdir()
    for name, command in {"awoe": AWOE, "python": [sys.executable]}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (programs / name).chmod(0o755)
    environment = awoe_environment(PATH=f"{programs}{os.pathsep}{os.environ['PATH']}", no_proxy="127.0.0.1")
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
    options = set(re.findall(r"--[a-z-]+", script("")))
    assert "--topic" in options
    assert not options & {
        "--learner",
        "--model-per",
        "--envelope",
        "--limit",
        "--checkpoint-every",
        "--label-field",
    }


def test_the_guide_does_what_it_says(start_broker, tmp_path):
    need_program("curl")
    servers = start_broker().bootstrap_servers  # of its own, so that the guide's names can stay
    printed = run_shell(script(servers), tmp_path)
    print(printed)
    _, _, compared, trained, _, metrics, _, fired, rolled_back, resumed, resolved = printed.split(
        "=== block\n"
    )

    aucs = dict(re.findall(r"^ (awoe\S*) +(0\.\d{4}) ", compared, re.MULTILINE))
    assert 0.55 < float(aucs["awoe"]) < float(aucs["awoe-plus"]) and "threshold (late)" in compared
    assert "Rules of" in trained and "label_time" not in trained
    assert re.search(r"^awoe_records_total.* 10000\.0$", metrics, re.MULTILINE) and "awoe_roc_auc" in metrics
    assert "paused from offset 30000" in rolled_back and "restored from offset 30000" in rolled_back
    assert "learning from offset 30000" in resumed and "distance" in fired and "distance" in resolved

    cluster = connect({"bootstrap.servers": servers})
    predictions, alarms = (
        [json.loads(one.value()) for one in read_topic(cluster, f"delays.{kind}")]
        for kind in ("predictions", "drift")
    )
    assert [one["id"] for one in predictions] == [f"f{n}" for n in range(20_000, 40_000)]
    learnt = [one["labels_seen"] for one in predictions]
    assert learnt[0] == learnt[15_000] == 20_000 < learnt[-1] < 25_000 < 30_000 < learnt[14_999]
    assert 30_000 < next(one for one in alarms if one.get("field") == "distance")["records_seen"] <= 31_000

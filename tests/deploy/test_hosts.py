"""What Kubernetes and Windows do differently is imitated here. Neither of them runs."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing

import pytest

from awoe.pipeline.cli.main import run
from tests.pipeline.worker.rig import Rig, stream
from tests.support.processes import ROOT


def variables_of_a_service(name):
    prefix, address = name.upper().replace("-", "_"), "127.0.0.1"
    own = {"SERVICE_HOST": address, "SERVICE_PORT": "80", "SERVICE_PORT_HTTP": "80"}
    own |= {"PORT": f"tcp://{address}:80", "PORT_80_TCP": f"tcp://{address}:80"}
    own |= {"PORT_80_TCP_PROTO": "tcp", "PORT_80_TCP_PORT": "80", "PORT_80_TCP_ADDR": address}
    return {f"{prefix}_{suffix}": value for suffix, value in own.items()}


@pytest.mark.parametrize("service", ["awoe", "awoe-metrics", "awoe-kafka", "awoe-group", "awoe-topic"])
def test_the_variables_of_a_kubernetes_service_are_no_options(service, monkeypatch, capfd):
    def start(*command):
        for name, value in variables_of_a_service(service).items():
            monkeypatch.setenv(name, value)
        return run(list(command)), capfd.readouterr()

    monkeypatch.setenv("AWOE_TOPIC", "payments")
    status, printed = start("topics", "--json")
    names = [one["name"] for one in json.loads(printed.out)["topics"]]
    assert (status, names[:2]) == (0, ["payments", "awoe.predictions"])
    status, printed = start("serve", "model.awoe", "--group", "g")
    assert status == 1 and "not both" in printed.err  # So its options were parsed.


def test_a_port_that_the_user_set_is_still_an_option(monkeypatch, capfd):
    monkeypatch.setenv("AWOE_METRICS_PORT", "eighty")
    assert run(["topics", "--topic", "t"]) == 2
    assert "eighty" in capfd.readouterr().err


@pytest.mark.slow
def test_a_worker_runs_on_a_clock_that_seldom_ticks(bootstrap_servers, tmp_path, monkeypatch):
    """Windows' ticks every 15.6 ms. With a slower one, surely some batch takes no time."""
    exact = time.monotonic
    with closing(Rig(bootstrap_servers, tmp_path).use(learner="awoe")) as rig:
        rig.send(stream(3_000))
        monkeypatch.setattr(time, "monotonic", lambda: exact() // 0.25 * 0.25)
        assert rig.work() == 0
        rig.assert_unbroken()


def test_a_checkout_without_symbolic_links_runs_from_its_root(tmp_path):
    for name in ("core", "pipeline", "producers"):
        shutil.copytree(ROOT / name, tmp_path / name)
    links = ("core", "pipeline", "producers")
    shutil.copytree(ROOT / "awoe", tmp_path / "awoe", ignore=lambda *_: links)
    for name in links:
        (tmp_path / "awoe" / name).write_text(f"../{name}")
    command = [sys.executable, "-m", "awoe", "evaluate", "sea", "--records=300", "--learner=awoe", "--json"]
    environment = os.environ | {"PYTHONPATH": ""}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert '"records":300' in result.stdout.replace(" ", "")

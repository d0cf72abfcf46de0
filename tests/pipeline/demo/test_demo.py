import json
import os
import pty
import re
import signal
import subprocess
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from awoe.core.compiled.cache import cache_folder
from awoe.pipeline.kafka.cluster import connect
from tests.support.processes import AWOE, ROOT, awoe_environment, free_port, run_awoe
from tests.support.topics import read_topic


def table(shown):
    """Records, accuracy, no-change accuracy and alarms, as text, by stream. A short one may show no rate."""
    rows = re.findall(r"^(\w+) +([\d,]+) +([\d.]+%) +([\d.]+%) +(\d+) ", shown, re.MULTILINE)
    return {name: figures for name, *figures in rows}


def evaluated(stream, records):
    result = json.loads(run_awoe("evaluate", stream, "--records", records, "--json").stdout)
    figures = (f"{result[name]:.1%}" for name in ("accuracy", "no_change_accuracy"))
    return [f"{records:,}", *figures, str(len(result["drifts"]))]


@pytest.fixture
def first_path(tmp_path):
    """A PYTHONPATH that hides the dependencies which `make demo` installs only after the demo."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = re.search(r"DEMO_NEEDS := (.*)", (ROOT / "Makefile").read_text())[1].split()
    later = {Requirement(one).name for one in declared} - {*needed, "numpy"}  # Numba brings NumPy.
    for module, owners in packages_distributions().items():
        if module.isidentifier() and later >= set(map(canonicalize_name, owners)):
            (tmp_path / f"{module}.py").write_text(f"raise ImportError('{module} is not in DEMO_NEEDS')")
    assert (tmp_path / "starlette.py").exists()
    return f"{ROOT}{os.pathsep}{tmp_path}"


def test_what_it_shows_is_what_evaluate_finds(data_dir, first_path):
    """The embedded broker cannot hold this much Covertype, and the worker must not see the stray variable."""
    variables = {"AWOE_LEARNER": "hoeffding-tree", "PYTHONPATH": first_path}
    result = run_awoe("demo", "--records", 15_000, env=variables)
    assert result.returncode == 0, result.stderr
    assert table(result.stdout) == {
        stream: evaluated(stream, 15_000) for stream in ("sea", "led", "covertype")
    }
    assert "drift in covertype at record" in result.stdout


def test_without_covertype_it_says_how_to_supply_it_and_runs_the_others(tmp_path):
    offline = {
        "AWOE_DATA_DIR": str(tmp_path),
        "https_proxy": f"http://127.0.0.1:{free_port()}",
        "no_proxy": "",
    }
    # The data folder of the cache is empty; the kernels stay where they are.
    caches = {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": str(cache_folder().parent)}
    result = run_awoe("demo", "--records", 500, env=offline | caches)
    assert result.returncode == 0, result.stderr
    assert table(result.stdout).keys() == {"sea", "led"}
    assert "without Covertype" in result.stderr and "AWOE_DATA_DIR" in result.stderr


@pytest.mark.slow
def test_on_a_real_kafka_each_run_has_topics_of_its_own(bootstrap_servers, data_dir):
    cluster = connect({"bootstrap.servers": bootstrap_servers})
    for _ in range(2):
        result = run_awoe("demo", "--records", 1_000, "--bootstrap-servers", bootstrap_servers)
        assert result.returncode == 0, result.stderr
        assert [figures[0] for figures in table(result.stdout).values()] == ["1,000"] * 3
        group = re.search(r"in topics (\S+)\.\*", result.stderr)[1]
        assert len(read_topic(cluster, f"{group}.predictions")) == 3_000


@pytest.fixture
def live_demo(data_dir):
    """A long demo in a terminal, once its table has changed there; and its worker's pid."""
    screen, terminal = pty.openpty()
    command, shown = [*AWOE, "demo", "--records", "500000"], bytearray()
    with subprocess.Popen(
        command, env=awoe_environment(TERM="xterm"), stdout=terminal, stderr=terminal
    ) as demo:
        os.close(terminal)

        def read_until(condition):
            while not condition(shown.decode(errors="replace")):
                shown.extend(os.read(screen, 65_536))  # raises once the demo has gone
            return shown.decode(errors="replace")

        try:
            read_until(lambda text: len(set(re.findall(r"sea +([\d,]+)", text))) > 2)
            yield demo, int(subprocess.check_output(["pgrep", "-P", str(demo.pid)])), read_until
        finally:
            demo.terminate()
            os.close(screen)  # or a demo that is writing to it would never end


def test_an_interrupted_demo_leaves_no_worker_behind(live_demo):
    demo, worker, _ = live_demo
    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 130
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_it_ends_with_the_cause_if_its_worker_dies(live_demo):
    demo, worker, read_until = live_demo
    os.kill(worker, signal.SIGKILL)
    assert "Traceback" not in read_until(lambda text: "the worker stopped with status -9" in text)
    assert demo.wait(30) == 1


def test_a_wrong_count_gets_one_line():
    result = run_awoe("demo", "--records", 0)
    (line,) = result.stderr.splitlines()
    assert "--records must be" in line

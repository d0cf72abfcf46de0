"""awoe installed outside the checkout: by the Dockerfile's steps, from a wheel, and from a git URL."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need_program
from tests.support.processes import ROOT

# With no PYTHONPATH, only the installed copy can be found.
OUTSIDE = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
OUTSIDE["PIP_COMPILE"] = "no"  # halves the time of an install


def run(*command, cwd, **variables):
    result = subprocess.run(command, cwd=cwd, env=OUTSIDE | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_demo_runs(venv, folder):
    """From a folder with a package named like one of ours, as a user's project may have."""
    (folder / "pipeline").mkdir()
    (folder / "pipeline/__init__.py").write_text("raise SystemExit('the user has a pipeline too')")
    shown = run(venv / "bin/awoe", "demo", "--records", "2000", cwd=folder)
    assert all(name in shown for name in ("sea", "led", "covertype"))
    assert shown.count("2,000") >= 3


def dockerfile_stages():
    stages = []
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "FROM":
            stages.append([])
        elif instruction.isupper():
            stages[-1].append((instruction, rest))
    return stages


def test_the_dockerfiles_steps_install_a_working_command(tmp_path, data_dir):
    build, final = dockerfile_stages()
    source, venv = tmp_path / "source", tmp_path / "venv"
    source.mkdir()
    in_context = (ROOT / ".dockerignore").read_text().split()
    for instruction, rest in build:
        if instruction == "COPY":
            *names, target = rest.split()
            for name in names:
                assert f"!{name}" in in_context
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / target)
        elif instruction == "RUN":
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            run("sh", "-c", rest.replace("/opt/awoe", str(venv)), cwd=source, PATH=path)
    shutil.rmtree(source)  # the final stage holds the environment alone
    final = dict(final)
    assert final["COPY"] == "--from=build /opt/awoe /opt/awoe"
    assert final["USER"] not in ("0", "root")
    assert json.loads(final["ENTRYPOINT"]) == ["awoe"]
    assert_demo_runs(venv, tmp_path)


@pytest.fixture
def repository(tmp_path):
    """The working tree as one commit, so that what is not committed yet is tested too."""
    git, folder = need_program("git"), tmp_path / "repository"
    run(git, "init", "-q", folder, cwd=tmp_path)
    run(git, "--work-tree", ROOT, "add", "--all", cwd=folder)
    run(git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "All", cwd=folder)
    run(git, "checkout", "-q", ".", cwd=folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git URL"])
def test_the_demo_runs_when_installed_from(origin, repository, tmp_path, data_dir):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    package = f"git+{repository.as_uri()}"
    if origin == "wheel":
        run(venv / "bin/pip", "wheel", "--no-deps", repository, cwd=tmp_path)
        (package,) = tmp_path.glob("awoe-*.whl")
    run(venv / "bin/pip", "install", package, cwd=tmp_path)
    shutil.rmtree(repository)
    assert_demo_runs(venv, tmp_path)

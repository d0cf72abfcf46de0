"""awoe installed outside the checkout: by the Dockerfile's steps, from a wheel, and from a git URL."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.release.test_models import assert_pickles_load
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
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "FROM":
            stages.append([])
        elif instruction.isupper():
            stages[-1].append((instruction, rest))
    return stages


@pytest.mark.slow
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
                if (ROOT / name).is_dir():  # as Docker does, it copies a link and not its target
                    shutil.copytree(ROOT / name, source / target, symlinks=True)
                else:
                    shutil.copy(ROOT / name, source / target)
        elif instruction == "RUN":
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            run("sh", "-c", rest.replace("/opt/awoe", str(venv)), cwd=source, PATH=path, NUMBA_CACHE_DIR="")
    shutil.rmtree(source)  # the final stage holds the environment alone
    assert ("COPY", "--from=build --chown=awoe /opt/awoe-cache /var/cache/awoe") in final
    final = dict(final)
    assert final["COPY"] == "--from=build /opt/awoe /opt/awoe"
    assert final["USER"] not in ("0", "root")
    assert json.loads(final["ENTRYPOINT"]) == ["awoe"]
    assert "XDG_CACHE_HOME=/var/cache/awoe" in final["ENV"]
    assert_demo_runs(venv, tmp_path)
    # The kernels that it brings are taken up, and give the same bits as those for this CPU.
    for learner in ("awoe", "awoe-plus"):
        command = [venv / "bin/awoe", "evaluate", "covertype", "--records=5000", f"--learner={learner}"]
        command.append("--explain=1")
        run(*command, "--predictions=own.csv", cwd=tmp_path)
        kernels = {"XDG_CACHE_HOME": f"{venv}-cache", "NUMBA_CACHE_DIR": ""}
        baked = set(Path(f"{venv}-cache").rglob("*"))
        run(*command, "--predictions=baked.csv", cwd=tmp_path, **kernels)
        assert set(Path(f"{venv}-cache").rglob("*")) == baked
        assert (tmp_path / "baked.csv").read_bytes() == (tmp_path / "own.csv").read_bytes()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, so that what is not committed yet is tested too."""
    git, folder = need_program("git"), tmp_path_factory.mktemp("repository")
    run(git, "init", "-q", cwd=folder)
    run(git, "--work-tree", ROOT, "add", "--all", "--", ":/", cwd=folder)
    run(git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "All", cwd=folder)
    run(git, "checkout", "-q", ".", cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", pytest.param("git URL", marks=pytest.mark.slow)])
def package(request, repository, tmp_path_factory):
    """What pip is given. The wheel is built from the source distribution, which is built first."""
    if request.param == "git URL":
        return f"git+{repository.as_uri()}"
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, repository, cwd=folder)
    (wheel,) = folder.glob("awoe-*.whl")
    return wheel


@pytest.fixture(scope="module")
def venv(package, tmp_path_factory):
    """It holds awoe alone, and borrows the dependencies of the tests' own environment."""
    venv = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=venv)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        venv / "bin/python",
        "install",
        "--no-deps",
        package,
        cwd=venv,
    )
    (site_packages(venv) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return venv


def site_packages(venv):
    return next(venv.glob("lib/*/site-packages"))


def test_installing_adds_awoe_and_nothing_else(venv):
    site = site_packages(venv)
    added = {path.name for path in site.iterdir() if path.suffix not in (".dist-info", ".pth")}
    assert added == {"awoe"}
    assert (site / "awoe/pipeline/http/openapi.json").exists()


USERS_PROGRAM = """
import pickle, sys
from importlib import import_module

def import_own():
    assert [import_module(name).OWNER for name in sys.argv[1:]] == ["user"] * len(sys.argv[1:])

import_own()
from awoe import AWOE
import awoe.pipeline.cli.worker, awoe.pipeline.cli.produce
import_own()
model = AWOE()
model.learn_one({"x": 1}, "yes")
print(pickle.loads(pickle.dumps(model)).predict_one({"x": 1}))
"""
LAYOUTS = {
    "module": ["{}.py"],
    "package": ["{}/__init__.py", "{}/settings.py"],
    "namespace package": ["{}/settings.py"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_project_keeps_its_own_core_pipeline_and_producers(venv, layout, tmp_path):
    files = [
        Path(file.format(name)) for name in ("core", "pipeline", "producers") for file in LAYOUTS[layout]
    ]
    for file in files:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text("OWNER = 'user'")
    modules = [".".join(file.with_suffix("").parts).removesuffix(".__init__") for file in files]
    assert run(venv / "bin/python", "-c", USERS_PROGRAM, *modules, cwd=tmp_path) == "yes\n"
    assert "in.state" in run(
        venv / "bin/python", "-m", "awoe", "topics", "--topic=t", "--group=in", cwd=tmp_path
    )


def test_an_old_pickle_loads_when_installed(venv, tmp_path):
    assert_pickles_load(venv / "bin/python", tmp_path, "defaults")


@pytest.mark.slow
def test_a_users_type_checker_sees_the_types(venv, tmp_path):
    (tmp_path / "core.py").write_text("from awoe import AWOE\n\nreveal_type(AWOE().predict_proba_one({}))\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", venv / "bin/python"]
    shown = run(*mypy, "core.py", cwd=tmp_path).replace("builtins.", "")
    assert 'Revealed type is "dict[str | int | bool, float]"' in shown


@pytest.mark.slow
def test_make_sets_a_clone_up_and_runs_the_demo_and_a_benchmark(repository, tmp_path, data_dir):
    run(need_program("git"), "clone", "--quiet", repository, "clone", cwd=tmp_path)
    make, clone = [need_program("make"), f"PYTHON={sys.executable}"], tmp_path / "clone"
    assert run(*make, "demo", "ARGS=--records 2000", cwd=clone).count("2,000") >= 3
    assert "--report" in run("sh", "-c", ". .venv/bin/activate && awoe evaluate --help", cwd=clone)
    assert "Times River" in run(*make, "bench", "ARGS=river --scale 0.1", cwd=clone)


@pytest.mark.slow
def test_the_demo_runs_with_the_declared_dependencies_alone(package, tmp_path, data_dir):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    run(venv / "bin/pip", "install", package, cwd=tmp_path)
    assert_demo_runs(venv, tmp_path)

"""Every example in the manual runs. The guide has a test of its own, which also checks what it says."""

import json
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from awoe.pipeline.cli.main import app, run
from tests.support.manual import PAGES, blocks_of, commands_of, send_records, write_files
from tests.support.needs import need_program
from tests.support.processes import AWOE, ROOT, awoe_environment, free_port, run_awoe, unique_name, wait_until

OTHER_PAGES = [page for page in PAGES if page.name != "guide.md"]
RUN_ELSEWHERE = {
    "make demo": "tests/deploy/test_install.py",
    "make test": ".ci/run",
    "make bench": "tests/deploy/test_install.py",
    ". .venv/bin/activate": "tests/deploy/test_install.py",
    "docker": "tests/deploy/test_compose.py",  # Only where a Docker engine answers.
    "kafka-transactions.sh": "tests/pipeline/worker/test_broker_commits.py",
}
NAMES = ("--topic", "--label-topic", "--group", "--from-group")
WITHOUT_KAFKA = ("evaluate", "reproduce", "topics")
# A reader would answer the question, or wait longer.
ADDED = {"restore": ["--yes"], "reset": ["--yes"], "reproduce": ["--records", "20000"]}


def is_run_here(words):
    return words[0] in ("awoe", "curl")


def value_of(option, words):
    return words[words.index(option) + 1] if option in words else None


class Reader:
    """Runs a page's commands in order. Names, addresses and times become those of the test's own."""

    def __init__(self, servers, folder):
        self.servers, self.folder, self.suffix = servers, folder, unique_name("")
        self.running, self.stack = {}, ExitStack()
        self.port, self.now = None, None

    def run(self, words):
        if words[0] == "curl":
            need_program("curl")
            words = [word.replace("localhost:8080", f"127.0.0.1:{self.port}") for word in words]
            answer = subprocess.run([*words, "--silent", "--fail", "--noproxy", "*"], capture_output=True)
            assert json.loads(answer.stdout)["explanation"]
            return
        command = words[1]
        if command not in ("worker", "topics") and "--group" in words and not self.running:
            self.run(["awoe", "worker", "--topic", "payments", "--group", "fraud"])
        arguments = self._own(words[1:])
        if command in ("worker", "serve"):
            self._start(arguments)
        elif "--forever" in arguments:
            with pytest.raises(subprocess.TimeoutExpired):
                run_awoe(*arguments, cwd=self.folder, timeout=10)
        else:
            done = run_awoe(*arguments, *ADDED.get(command, ()), cwd=self.folder, timeout=900)
            assert done.returncode == 0, (words, done.stderr)

    def _own(self, words):
        self.now = self.now or ("--at" in words and datetime.now(UTC).isoformat())
        own = [words[0]]
        for before, word in pairwise(words):
            if before in NAMES:
                word += self.suffix
            own.append(self.now if before in ("--at", "--start-from") and word[:2] == "20" else word)
        if words[0] == "produce" and "--topic" not in own:
            own += ["--topic", unique_name()]
        if words[0] == "worker" and "--group" not in own:
            own += ["--group", unique_name()]
        if words[0] not in WITHOUT_KAFKA and "--bootstrap-servers" not in own:
            own += ["--bootstrap-servers", "broker:9092"]
        return [self.servers if word == "broker:9092" else word for word in own]

    def _start(self, arguments):
        """It returns once a server is ready, or a worker has taken some records."""
        port, is_worker = free_port(), arguments[0] == "worker"
        with (self.folder / f"{port}.log").open("w") as log:
            command = [*AWOE, *arguments, "--metrics-port" if is_worker else "--port", str(port)]
            process = subprocess.Popen(command, cwd=self.folder, env=awoe_environment(), stderr=log)
        self.stack.callback(process.kill)
        self.running[port] = process
        wait_until(lambda: self._fetch(port, "readyz"), "the command to be ready", 300)
        if is_worker:
            send_records(self.servers, value_of("--topic", arguments))
            wait_until(lambda: "awoe_records_total{" in self._fetch(port, "metrics"), "records")
            wait_until(lambda: run(["status", *self._group_of(arguments)]) == 0, "a sound group")
        else:
            self.port = port

    def _group_of(self, arguments):
        return "--group", value_of("--group", arguments), "--bootstrap-servers", self.servers

    def _fetch(self, port, route):
        assert self.running[port].poll() is None, (self.folder / f"{port}.log").read_text()
        command = ["curl", "--silent", "--fail", "--noproxy", "*", f"127.0.0.1:{port}/{route}"]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def stop(self):
        for port, process in self.running.items():
            assert process.poll() is None, (self.folder / f"{port}.log").read_text()
            process.terminate()
            process.wait(60)


def test_every_command_is_one_that_a_test_runs():
    commands = [words for page in OTHER_PAGES for words in commands_of(page)]
    others = [" ".join(words) for words in commands if not is_run_here(words)]
    assert [line for line in others if not line.startswith(tuple(RUN_ELSEWHERE))] == []
    assert all((ROOT / path).exists() for path in RUN_ELSEWHERE.values())
    for words in commands:
        if words[0] == "awoe":
            app.parse_args(words[1:])


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in OTHER_PAGES if any(map(is_run_here, commands_of(page)))],
    ids=lambda page: page.name,
)
def test_a_pages_commands_run(page, bootstrap_servers, data_dir, tmp_path):
    need_program("curl")
    write_files(tmp_path)
    (tmp_path / "client.properties").write_text("client.id=manual\n")
    if "model.awoe" in page.read_text():
        assert (
            run(["evaluate", str(tmp_path / "last-year.parquet"), "--save", str(tmp_path / "model.awoe")])
            == 0
        )
    reader = Reader(bootstrap_servers, tmp_path)
    with reader.stack:
        for words in filter(is_run_here, commands_of(page)):
            reader.run(words)
        reader.stop()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks_of(page, "python")], ids=lambda page: page.name
)
def test_a_pages_python_runs(page, tmp_path):
    command = [sys.executable, "-c", "".join(blocks_of(page, "python"))]
    done = subprocess.run(command, cwd=tmp_path, env=awoe_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

import logging
from contextlib import ExitStack, closing

import pytest

from awoe.core.stream.stream import warm_up
from awoe.pipeline.cli.main import run
from tests.pipeline.worker.rig import Rig
from tests.pipeline.worker.scenarios import SCHEMA
from tests.support.registry import Registry


@pytest.fixture
def awoe(capsys, monkeypatch):
    """`awoe(*arguments, status=0)` gives `.out` and `.err`. It runs in this process, to load kernels once."""
    monkeypatch.setattr(logging.root, "handlers", [])

    def command(*arguments, status=0):
        actual, output = run(list(map(str, arguments))), capsys.readouterr()
        assert actual == status, output.err
        return output

    return command


@pytest.fixture
def make_rig(request, tmp_path):
    """`make_rig(partitions, servers)`; by default on the shared real Kafka."""
    warm_up("awoe-plus")  # so that no worker spends its test's time on compiling
    with ExitStack() as rigs:

        def make(partitions=1, servers=None):
            servers = servers or request.getfixturevalue("bootstrap_servers")
            return rigs.enter_context(closing(Rig(servers, tmp_path, partitions)))

        yield make


@pytest.fixture
def rig(bootstrap_servers, make_rig):
    return make_rig(1, bootstrap_servers)


@pytest.fixture
def registry():
    with Registry() as server:
        server.register(SCHEMA)
        yield server

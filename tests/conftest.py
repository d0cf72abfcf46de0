import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.broker import NO_BROKER, broker_class
from tests.support.needs import lacking

# No deadline: the first example may wait for a kernel to compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def bootstrap_servers(tmp_path_factory):
    """The address of a real Kafka that tests share: give topics and groups a `unique_name`."""
    if given := os.environ.get("AWOE_TEST_BOOTSTRAP_SERVERS"):
        yield given
        return
    with (broker_class() or lacking(NO_BROKER))(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker.bootstrap_servers


@pytest.fixture
def start_broker(tmp_path_factory):
    """`start_broker(settings)` gives the test a Kafka of its own, which it may `kill` and `start` again."""
    kind = broker_class() or lacking(NO_BROKER)
    with ExitStack() as brokers:
        yield lambda settings=None: brokers.enter_context(kind(tmp_path_factory.mktemp("kafka"), settings))


@pytest.fixture(scope="session")
def data_dir():
    """The folder of Covertype, Electricity and Poker."""
    folder = os.environ.get("AWOE_DATA_DIR")
    if not (folder and Path(folder).is_dir()):
        lacking("AWOE_DATA_DIR does not name a folder with the real data sets")
    return Path(folder)

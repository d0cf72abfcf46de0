"""A real, one-node Apache Kafka on loopback: in a container where Docker answers, else from Maven's jars.

`python -m tests.support.broker PORT` runs an empty one until it is interrupted.
"""

import functools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.maven import has_java_and_maven, maven_jars
from tests.support.processes import free_port, wait_until

VERSION = "4.2.2"  # not later: see "A lone broker on Kafka 4.3 or 4.4" in docs/operations.md
IMAGE = f"apache/kafka:{VERSION}"
POM = Path(__file__).with_name("pom.xml")
CLUSTER_ID = "YXdvZS10ZXN0LWJyb2tlcg"
QUICK_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")  # starts sooner, on less CPU
FAST_JVM = ("-Xmx1g",)
NO_BROKER = "a real Kafka needs a Docker engine, or Java 17 and Maven"
TOOLS = {"kafka-cluster.sh": "ClusterTool", "kafka-transactions.sh": "TransactionsCommand"}
ONE_NODE = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 2,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
}
# A request for the broker's API versions: it is answered once the broker serves, even before a SASL login.
API_VERSIONS_REQUEST = bytes.fromhex("0000000a 0012 0000 00000001 ffff")


class Broker:
    """`settings` add to the defaults or replace them. The data outlives `kill`, and `start` may follow it."""

    def __init__(self, folder, settings=None, port=None, jvm=QUICK_JVM):
        self.folder, self.jvm = folder, jvm
        self.port = port or free_port()
        self.bootstrap_servers = f"127.0.0.1:{self.port}"
        controller = f"127.0.0.1:{free_port()}"
        self.settings = ONE_NODE | {
            "listeners": f"PLAINTEXT://{self.listen_host}:{self.port},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.bootstrap_servers}",
            "controller.quorum.voters": f"1@{controller}",
            **(settings or {}),
        }

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *error):
        self.close()

    def start(self):
        self.launch()
        wait_until(self.answers, f"Kafka on {self.bootstrap_servers}", timeout=180)

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=2) as connection:
            connection.sendall(API_VERSIONS_REQUEST)
            return bool(connection.recv(4))
        return False


class JavaBroker(Broker):
    listen_host = "127.0.0.1"
    version = VERSION
    process = None
    plugins = ()  # These are folders of compiled classes.

    def launch(self):
        java = _java(self.version, self.jvm, *self.plugins)
        data, properties = self.folder / "data", self.folder / "server.properties"
        self.folder.mkdir(parents=True, exist_ok=True)
        properties.write_text("".join(f"{k}={v}\n" for k, v in (self.settings | {"log.dirs": data}).items()))
        with (self.folder / "broker.log").open("a") as log:
            if not data.exists():
                storage_tool = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties]
                subprocess.run([*java, *storage_tool], stdout=log, check=True)
            self.process = subprocess.Popen([*java, "kafka.Kafka", properties], stdout=log, stderr=log)

    def answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"Kafka stopped:\n{(self.folder / 'broker.log').read_text()[-3000:]}")
        return super().answers()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process:
            self.kill()
        shutil.rmtree(self.folder / "data", ignore_errors=True)


class DockerBroker(Broker):
    listen_host = "0.0.0.0"  # inside the container; the published port is on loopback
    container = None

    def launch(self):
        from testcontainers.core.container import DockerContainer

        if self.container:
            self.container.get_wrapped_container().start()
            return
        variables = {f"KAFKA_{k.upper().replace('.', '_')}": str(v) for k, v in self.settings.items()}
        self.container = DockerContainer(IMAGE, env=variables)
        # `with_bind_ports` takes no address, and would publish the port on every interface.
        self.container.ports[f"{self.port}/tcp"] = ("127.0.0.1", self.port)
        self.container.start()

    def kill(self):
        self.container.get_wrapped_container().kill()
        self.container.get_wrapped_container().wait()

    def close(self):
        if self.container:
            self.container.stop()


def class_path(version=VERSION):
    return f"{maven_jars(POM, f'-Dkafka.version={version}')}/*"


def _java(version, jvm, *plugins):
    classes = os.pathsep.join([class_path(version), *map(str, plugins)])
    return ["java", *jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classes]


def kafka_tool(script, *arguments, version=VERSION):
    """What one of the scripts in Kafka's `bin` prints."""
    command = [*_java(version, QUICK_JVM), f"org.apache.kafka.tools.{TOOLS[script]}", *map(str, arguments)]
    return subprocess.check_output(command, text=True, timeout=120)


@contextmanager
def java_cluster(folder, size):
    """Several nodes. Kafka's own topics are replicated; `default.replication.factor` stays at 1."""
    controllers = {node: f"127.0.0.1:{free_port()}" for node in range(1, size + 1)}
    shared = {
        "controller.quorum.voters": ",".join(f"{node}@{address}" for node, address in controllers.items()),
        "offsets.topic.replication.factor": size,
        "transaction.state.log.replication.factor": size,
        "transaction.state.log.min.isr": (size + 1) // 2,
    }
    with ExitStack() as running:
        brokers = []
        for node, controller in controllers.items():
            port = free_port()
            own = {"node.id": node, "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}"}
            brokers.append(broker := JavaBroker(folder / f"kafka-{node}", shared | own, port))
            running.callback(broker.close)
            broker.launch()  # none answers before most of them run
        wait_until(lambda: all(broker.answers() for broker in brokers), "the brokers", timeout=300)
        yield brokers


@functools.cache
def docker_answers() -> bool:
    return (
        bool(shutil.which("docker"))
        and subprocess.run(["docker", "info"], capture_output=True).returncode == 0
    )


def broker_class() -> type[Broker] | None:
    return DockerBroker if docker_answers() else JavaBroker if has_java_and_maven() else None


def serve(port: int) -> None:
    kind = broker_class() or sys.exit(NO_BROKER)
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        sys.exit(f"cannot listen on port {port} ({os.strerror(error.errno)}): choose another with PORT=")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="awoe-kafka-") as folder,
        kind(Path(folder), port=port, jvm=FAST_JVM) as broker,
    ):
        print(f"Apache Kafka is listening on {broker.bootstrap_servers}. Ctrl-C stops it.", flush=True)
        signal.pause()


if __name__ == "__main__":
    serve(int(sys.argv[1]))

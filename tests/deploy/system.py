"""The compose file's services as local processes. Only addresses and paths change."""

import json
import os
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml

from tests.support.broker import JavaBroker, kafka_tool
from tests.support.needs import lacking, need_program
from tests.support.processes import AWOE, ROOT, awoe_environment, free_port


def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        if (
            shutil.which(command[0])
            and not subprocess.run([*command, "version"], capture_output=True).returncode
        ):
            return [*command, "--file", ROOT / "docker-compose.yml"]
    return lacking("Docker Compose is not installed")


def compose_services(**variables):
    command = [*compose_command(), "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))["services"]


def get_json(port, path, **parameters):
    url = f"http://127.0.0.1:{port}/{path}?{urllib.parse.urlencode(parameters)}"
    with urllib.request.urlopen(url, timeout=30) as response:
        return json.load(response)


def query(port, expression):
    """Prometheus's answer now, as (labels, value) pairs; none while it is starting."""
    with suppress(ConnectionError, urllib.error.URLError):
        series = get_json(port, "api/v1/query", query=expression)["data"]["result"]
        return [(one["metric"], float(one["value"][1])) for one in series]
    return []


class LocalSystem(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes, self.metrics_ports = folder, {}, {}
        self.ports = {inside: free_port() for inside in (9092, 9093, 19092, 9090)}
        self.services = compose_services(KAFKA_PORT=str(self.ports[9092]))
        self.bootstrap_servers = f"127.0.0.1:{self.ports[9092]}"  # as from the host

    def local(self, text):
        for inside, outside in self.ports.items():
            text = text.replace(f"kafka:{inside}", f"127.0.0.1:{outside}")
            text = text.replace(f"//:{inside}", f"//127.0.0.1:{outside}")
        return text

    def start_kafka(self):
        broker = JavaBroker(self.folder / "kafka", port=self.ports[9092])
        broker.settings = {  # as the image turns its variables into settings
            name.removeprefix("KAFKA_").lower().replace("_", "."): self.local(value)
            for name, value in self.services["kafka"]["environment"].items()
        }
        self.enter_context(broker)

    def check_kafkas_health(self):
        _, script, *arguments = self.services["kafka"]["healthcheck"]["test"]
        return kafka_tool(Path(script).name, *map(self.local, arguments))

    def start_awoe(self, service, replica=""):
        variables = {name: self.local(value) for name, value in self.services[service]["environment"].items()}
        if "AWOE_DATA_DIR" in variables:
            mounts = {volume["target"]: volume["source"] for volume in self.services[service]["volumes"]}
            variables["AWOE_DATA_DIR"] = mounts[variables["AWOE_DATA_DIR"]]
        if "healthcheck" in self.services[service]:
            self.metrics_ports[service + replica] = port = free_port()
            variables["AWOE_METRICS_PORT"] = str(port)
            targets = [{"targets": [f"127.0.0.1:{port}" for port in self.metrics_ports.values()]}]
            (self.folder / "targets.json").write_text(json.dumps(targets))
        self._start(
            service + replica, [*AWOE, *self.services[service]["command"]], awoe_environment(**variables)
        )

    def start_prometheus(self):
        configuration = shutil.copytree(ROOT / "deploy/prometheus", self.folder / "prometheus")
        shipped = yaml.safe_load((configuration / "prometheus.yml").read_text())
        (job,) = shipped["scrape_configs"]
        del job["dns_sd_configs"]
        job["file_sd_configs"] = [{"files": [str(self.folder / "targets.json")]}]
        (configuration / "prometheus.yml").write_text(yaml.safe_dump(shipped))
        flags = [
            flag.replace("=/etc/prometheus", f"={configuration}").replace(
                "=/prometheus", f"={self.folder}/tsdb"
            )
            for flag in self.services["prometheus"]["command"]
        ]
        address = f"--web.listen-address=127.0.0.1:{self.ports[9090]}"
        self._start("prometheus", [need_program("prometheus"), *flags, address], None)

    def query(self, expression):
        for name, process in self.processes.items():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()
        return query(self.ports[9090], expression)

    def stop(self, name):
        """As `docker compose stop` does. Returns the exit status."""
        process = self.processes.pop(name)
        process.terminate()
        return process.wait(30)

    def _start(self, name, command, environment):
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = self.enter_context(subprocess.Popen(command, env=environment, stderr=log))
        self.callback(self.processes[name].kill)

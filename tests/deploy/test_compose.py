"""docker-compose.yml: read by Compose, run as local processes, and run whole where Docker answers."""

import json
import math
import os
import re
import subprocess
from itertools import pairwise

import pytest
import yaml

from awoe.pipeline.kafka.cluster import connect
from tests.deploy.dashboards import DASHBOARDS, DRIFT_MARKS, PANELS, filled, query_of
from tests.deploy.system import LocalSystem, compose_command, compose_services, get_json, query
from tests.support.broker import CLUSTER_ID, IMAGE, docker_answers
from tests.support.needs import need_java
from tests.support.processes import ROOT, free_port, unique_name, wait_until
from tests.support.topics import read_topic

PRODUCERS = ("sea", "led", "covertype", "friedman")
SEA_DRIFT_MARKS = f"max_over_time(({filled(DRIFT_MARKS, group='awoe', marked='records.sea')})[10m:5s])"


@pytest.fixture(scope="module")
def services():
    return compose_services()


def test_images_are_pinned_and_ports_stay_on_loopback(services):
    assert services["kafka"]["image"] == IMAGE
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert service["logging"]["options"]["max-size"]


def test_services_wait_only_for_what_has_a_health_check(services):
    awaited = {name for service in services.values() for name in service.get("depends_on", {})}
    assert awaited == {"kafka", "prometheus"}
    assert all("healthcheck" in services[name] for name in awaited)


def test_no_two_containers_fill_a_new_volume_at_once(services):
    mounts = [
        (volume["source"], name)
        for name, service in services.items()
        for volume in service.get("volumes", [])
        if volume["type"] == "volume"
    ]
    assert len(dict(mounts)) == len(mounts) > 0
    assert "volumes" not in services["worker"]  # Its replicas would share one.


def test_workers_can_be_scaled_and_prometheus_looks_them_up(services):
    assert not {"ports", "container_name", "hostname"} & services["worker"].keys()
    (job,) = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())["scrape_configs"]
    (discovery,) = job["dns_sd_configs"]
    assert discovery["names"] == ["worker"] == services["paper"]["networks"]["default"]["aliases"]
    assert f"EXPOSE {discovery['port']}" in (ROOT / "Dockerfile").read_text()


def test_the_papers_learner_runs_beside_the_defaults(services):
    assert services["worker"]["command"] == ["worker"]
    assert services["paper"]["command"] == ["worker", "--group", "paper", "--learner", "awoe"]
    own, others = (set(services[name]["environment"]["AWOE_TOPIC"].split()) for name in ("worker", "paper"))
    assert own == {f"records.{name}" for name in PRODUCERS} == others | {"records.friedman"}


def dashboard_queries():
    """Each panel's, with all values of its variables, and with one value each."""
    for panel in PANELS.values():
        for target in panel["targets"]:
            yield filled(target["expr"], group="(awoe|paper)", topic=".*")
            yield filled(target["expr"], group="awoe", topic=r"records\\.led")
    for dashboard in DASHBOARDS:
        for variable in dashboard["templating"]["list"]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            yield filled(f"count by ({label}) ({series}) unless count({series})")


def without_data(ask):
    """No field or label of these streams is broken, and LED has neither two classes nor numbers."""
    due = [
        text
        for text in dashboard_queries()
        if not re.search(r"(field|label)_alarms|_(loss|auc|average_precision)\{[^}]*\.led", text)
        and not re.search(r"_(mae|rmse|r2|coverage)\{[^}]*\.led", text)
    ]
    return [text for text in due if not any(math.isfinite(value) for _, value in ask(text))]


def accuracy(outputs):
    return sum(output["prediction"] == output["label"] for output in outputs) / len(outputs)


@pytest.mark.slow
def test_the_services_run_as_local_processes_and_fill_the_dashboards(tmp_path, data_dir):
    need_java("running the compose file's broker without Docker")
    with LocalSystem(tmp_path) as system:
        system.start_kafka()
        assert CLUSTER_ID in system.check_kafkas_health()
        for service, replica in (("worker", "1"), ("worker", "2"), ("paper", "")):
            system.start_awoe(service, replica)
        system.start_prometheus()
        # Scraped once before the first record, the counters' increase is that of the whole run.
        served = "count(count by (group, topic) (awoe_records_total)) == 7"
        wait_until(lambda: system.query(served), "both groups to hold their partitions", 600, 1)
        for producer in PRODUCERS:
            system.start_awoe(producer)
        wait_until(lambda: system.query('awoe_records_total{group="awoe"} > 10000'), "records", 120, 1)
        assert system.stop("worker1") == 0  # its partitions move, and the totals below must not notice
        wait_until(lambda: system.query(SEA_DRIFT_MARKS), "the first drift's mark", 120, 1)
        assert without_data(system.query) == []
        for producer in PRODUCERS:
            assert system.stop(producer) == 0
        assert_accuracy_agrees(system, "records.sea")
        assert_accuracy_agrees(system, "records.covertype")


def assert_accuracy_agrees(system, topic):
    def shown(panel, target=0):
        ((_, value),) = system.query(query_of(panel, target, group="awoe", topic=topic, __range="1h"))
        return value

    cluster = connect({"bootstrap.servers": system.bootstrap_servers})
    records = len(read_topic(cluster, topic))
    wait_until(lambda: shown("Lag") == 0 and shown("Throughput") == 0, "the worker to finish", 120, 1)
    outputs = [json.loads(message.value()) for message in read_topic(cluster, "awoe.predictions")]
    outputs = [output for output in outputs if output["source"]["topic"] == topic]
    assert len(outputs) == records
    labels = [output["label"] for output in outputs[-1001:]]
    assert shown("Accuracy on $topic") == pytest.approx(accuracy(outputs[-1000:]))
    assert shown("Accuracy on $topic", 1) == pytest.approx(sum(a == b for a, b in pairwise(labels)) / 1000)
    if topic == "records.sea":  # steady enough that the unscraped seconds around the move do not matter
        assert shown("Accuracy in this time range") == pytest.approx(accuracy(outputs), abs=0.005)


def test_the_whole_compose_file_comes_up_in_docker(data_dir):
    if not docker_answers():
        pytest.skip("no Docker engine answers")  # under CI too, which has none
    ports = {name: free_port() for name in ("KAFKA_PORT", "PROMETHEUS_PORT", "GRAFANA_PORT")}
    environment = os.environ | {name: str(port) for name, port in ports.items()}
    compose = [*compose_command(), "--project-name", unique_name("awoe-test")]

    def ask(expression):
        return query(ports["PROMETHEUS_PORT"], expression)

    try:
        subprocess.run(
            [*compose, "up", "--build", "--wait", "--scale", "worker=3"], env=environment, check=True
        )
        wait_until(lambda: ask('sum(up{job="awoe"}) == 4'), "Prometheus to find four workers", 60, 1)
        wait_until(lambda: ask(SEA_DRIFT_MARKS), "the first drift", 120, 1)
        wait_until(lambda: not without_data(ask), "data in every panel", 120, 5)
        found = get_json(ports["GRAFANA_PORT"], "api/search", type="dash-db")
        assert {one["uid"] for one in found} == {dashboard["uid"] for dashboard in DASHBOARDS}
    finally:
        subprocess.run([*compose, "down", "--volumes", "--rmi", "local"], env=environment)

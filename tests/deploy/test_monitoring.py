"""The alert rules and the dashboards' queries, evaluated by promtool on made-up series."""

import re
import subprocess

import pytest
import yaml

from tests.deploy.dashboards import DASHBOARDS, DRIFT_MARKS, PANELS, filled, query_of
from tests.support.needs import need_program
from tests.support.processes import ROOT

RULES = ROOT / "deploy/prometheus/alerts.yml"
# One sample a minute for 40 minutes, in promtool's notation: `a+bxn` is a, a + b, ... a + nb.
HEALTHY = {
    "up": "1x40",
    "awoe_records_total": "0+60000x40",
    "awoe_batch_seconds_count": "0+600x40",
    "awoe_consumer_lag": "50x40",
    "awoe_dead_letters_total": "0x40",
    "awoe_drift_alarms_total": "0x40",
    "awoe_snapshot_age_seconds": "20x40",
    "awoe_loop_age_seconds": "0.1x40",
    "awoe_accuracy": "0.89x40",
    "awoe_no_change_accuracy": "0.53x40",
}
IDLE = {"awoe_records_total": "9x40", "awoe_batch_seconds_count": "1x40"}
OTHER_LAG = {'awoe_consumer_lag{partition="1"}': "50x40"}
GONE = {name: values.replace("x40", "x19 stale") for name, values in HEALTHY.items()}
ARRIVED = {name: "_x20 " + values.replace("x40", "x20") for name, values in HEALTHY.items()}
JUST_STARTED = {name: "_x39 " + values.replace("x40", "x1") for name, values in HEALTHY.items()}
FIRING, FIRED = 'awoe_alarms_firing{kind="KIND"}', 'awoe_alarms_total{kind="KIND"}'
BROKEN_FIELD = {
    'awoe_alarms_firing{kind="input"}': "0x30 1x9",
    'awoe_field_alarms_firing{field="amount", problem="scale"}': "_x31 1x9",
}
UNMATCHED_LABELS = {
    'awoe_alarms_firing{kind="labels"}': "0x30 1x9",
    'awoe_label_alarms_firing{problem="unmatched"}': "_x31 1x9",
}

# What each worker reports, where it differs from HEALTHY, and every alert that fires after 40 minutes.
SITUATIONS = {
    "healthy": ([{}], []),
    "idle": ([IDLE | {"awoe_consumer_lag": "0x40", "awoe_snapshot_age_seconds": "0+60x40"}], []),
    "moved partition": ([GONE, ARRIVED], []),
    "one failed scrape": ([{"up": "1x39 0"}], []),
    "failing scrapes": ([{"up": "1x29 0x10"}], ["AwoeWorkerDown"]),
    "no worker left": ([GONE], ["AwoeWorkerDown", "AwoePartitionUnserved"]),
    "nobody takes over": ([GONE, dict.fromkeys(HEALTHY, "_") | {"up": "1x40"}], ["AwoePartitionUnserved"]),
    "stalled": ([IDLE], ["AwoeWorkerStalled"]),
    "hung": (
        [IDLE | {"awoe_consumer_lag": "0x40", "awoe_loop_age_seconds": "0+60x40"}],
        ["AwoeWorkerStalled"],
    ),
    "a topic's model at work": ([OTHER_LAG], []),
    "a topic's model stalled": ([IDLE | OTHER_LAG | {"awoe_consumer_lag": "0x40"}], ["AwoeWorkerStalled"]),
    "only late labels": ([{"awoe_records_total": "9x40"}], []),
    "falling behind": ([{"awoe_consumer_lag": "0+5000x40"}], ["AwoeLagGrowing"]),
    "catching up": ([{"awoe_consumer_lag": "9000000-5000x40"}], []),
    "one burst": ([{"awoe_consumer_lag": "0x32 900000-1000x7"}], []),
    "dead letter": ([{"awoe_dead_letters_total": "0x38 1x1"}], ["AwoeDeadLetters"]),
    "old dead letter": ([{"awoe_dead_letters_total": "0x10 1x29"}], []),
    "dead letter before the first scrape": (
        [JUST_STARTED | {"awoe_dead_letters_total": "_x39 1 1"}],
        ["AwoeDeadLetters"],
    ),
    "no snapshots": ([{"awoe_snapshot_age_seconds": "0+60x40"}], ["AwoeSnapshotStale"]),
    "worse than the baseline": ([{"awoe_no_change_accuracy": "0.95x40"}], ["AwoeAccuracyBelowBaseline"]),
    "a dip": ([{"awoe_accuracy": "0.89x34 0.2x5"}], []),
    "drift": ([{"awoe_drift_alarms_total": "3x38 4x1"}], ["AwoeDrift"]),
    **{
        f"{kind} {name}": ([{series.replace("KIND", kind): one for series, one in shown.items()}], alerts)
        for kind in ("input", "prediction", "quality", "labels")
        for name, shown, alerts in [
            ("alarm", {FIRING: "0x30 1x9", FIRED: "0x30 1x9"}, [f"Awoe{kind.title()}Alarm"]),
            ("alarm between two scrapes", {FIRING: "0x40", FIRED: "0x39 1"}, [f"Awoe{kind.title()}Alarm"]),
            ("alarm that resolved", {FIRING: "0x38 1 0", FIRED: "0x38 1 1"}, []),
        ]
    },
    "a short pause": ([{"awoe_learning_paused": "0x19 1x20"}], []),
    "a long pause": ([{"awoe_learning_paused": "1x40"}], ["AwoeLearningPaused"]),
    "a broken field": ([BROKEN_FIELD], ["AwoeInputAlarm"]),
    "restart": ([{"awoe_drift_alarms_total": "3x38 0x1", "awoe_dead_letters_total": "3x38 0x1"}], []),
}


def promtool(*arguments):
    result = subprocess.run([need_program("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def _series(name, labels):
    labels = labels.replace(', partition="0"', "") if "partition=" in name else labels
    return name.replace("{", f"{{{labels}, ") if "{" in name else f"{name}{{{labels}}}"


def assert_evaluates(folder, workers, query, minute, samples):
    partition = ', group="g", topic="t", partition="0"'
    series = [
        {
            "series": _series(name, f'job="awoe", instance="{number}"{"" if name == "up" else partition}'),
            "values": values,
        }
        for number, worker in enumerate(workers)
        for name, values in worker.items()
    ]
    expected = [{"labels": labels, "value": value} for labels, value in samples.items()]
    check = {"expr": query, "eval_time": f"{minute}m", "exp_samples": expected}
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (file := folder / "case.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [case]}))
    promtool("test", "rules", file)


def test_promtool_accepts_the_configuration_and_its_rules():
    promtool("check", "config", RULES.with_name("prometheus.yml"))


@pytest.mark.parametrize(("workers", "alerts"), SITUATIONS.values(), ids=SITUATIONS)
def test_these_alerts_fire_and_no_others(tmp_path, workers, alerts):
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    expected = {f'{{alertname="{alert}"}}': 1 for alert in alerts}
    assert_evaluates(tmp_path, [HEALTHY | worker for worker in workers], firing, 40, expected)


def test_every_alert_has_a_situation_in_which_it_fires():
    rules = {
        rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
    }
    assert rules == {alert for _, alerts in SITUATIONS.values() for alert in alerts}


def test_the_runbooks_link_to_headings_that_exist():
    links = set(re.findall(r"(docs/\S+\.md)#([a-z-]+)", RULES.read_text()))
    assert ("docs/alarms.md", "labels-alarms") in links
    for page, anchor in links:
        assert f"# {anchor.replace('-', ' ')}\n" in (ROOT / page).read_text().lower()


@pytest.mark.parametrize(
    ("panel", "metric"),
    [
        ("Lag", "awoe_consumer_lag"),
        ("Model memory", "awoe_model_bytes"),
        ("Records waiting for a label", "awoe_pending_records"),
    ],
)
def test_a_partition_that_two_workers_report_counts_once(tmp_path, panel, metric):
    workers = [{metric: "700x5 stale"}, {metric: "_x5 700x5"}]
    assert_evaluates(tmp_path, workers, query_of(panel), 5, {'{group="g", topic="t"}': 700})


def test_the_first_row_names_a_broken_field(tmp_path):
    shown = {'{group="g", topic="t", field="amount", problem="scale"}': 1}
    assert PANELS["Broken fields"]["gridPos"]["y"] == PANELS["Alarms firing"]["gridPos"]["y"] == 0
    assert_evaluates(tmp_path, [BROKEN_FIELD] * 2, query_of("Broken fields"), 40, shown)
    assert_evaluates(tmp_path, [BROKEN_FIELD] * 2, query_of("Alarms firing"), 40, {'{kind="input"}': 1})


def test_a_labels_alarm_pages_and_the_first_row_shows_its_problem(tmp_path):
    paging = 'sum by (alertname, problem) (ALERTS{alertstate="firing", severity="critical"})'
    paged = {'{alertname="AwoeLabelsAlarm", problem="unmatched"}': 1}
    assert_evaluates(tmp_path, [HEALTHY | UNMATCHED_LABELS], paging, 40, paged)
    assert PANELS["Label problems"]["gridPos"]["y"] == 0
    shown = {'{group="g", topic="t", problem="unmatched"}': 1}
    assert_evaluates(tmp_path, [UNMATCHED_LABELS] * 2, query_of("Label problems"), 40, shown)


def test_the_first_row_shows_a_pause(tmp_path):
    assert PANELS["Partitions paused"]["gridPos"]["y"] == 0
    workers = [{"awoe_learning_paused": "1x5"}] * 2
    assert_evaluates(tmp_path, workers, query_of("Partitions paused"), 5, {'{group="g"}': 1})


def test_totals_hold_both_workers_shares_of_a_partition_that_moved(tmp_path):
    workers = [
        {"awoe_scored_total": "0+100x5 500x5", "awoe_correct_total": "0+100x5 500x5"},
        {"awoe_scored_total": "0x5 300+300x5", "awoe_correct_total": "0x5 200+200x5"},
    ]
    accuracy = query_of("Accuracy in this time range", __range="11m")
    assert_evaluates(tmp_path, workers, f"round(100 * {accuracy})", 10, {'{group="g", topic="t"}': 75})


def test_a_model_of_numbers_shows_its_coverage_and_no_accuracy(tmp_path):
    worker = {"awoe_scored_total": "0+100x5", "awoe_correct_total": "0+90x5", "awoe_mae": "2x5"}
    assert_evaluates(tmp_path, [worker], query_of("Accuracy in this time range"), 5, {})
    workers = [{"awoe_interval_coverage": "0.5x5"}] * 2
    assert_evaluates(tmp_path, workers, query_of("Interval coverage"), 5, {'{group="g", topic="t"}': 0.5})


@pytest.mark.parametrize(("minute", "marks"), [(2, {}), (3, {'{group="g", topic="t"}': 1}), (4, {}), (6, {})])
def test_an_alarm_is_marked_once_and_a_restart_is_not(tmp_path, minute, marks):
    query = filled(DRIFT_MARKS, __interval="1m")
    assert_evaluates(tmp_path, [{"awoe_drift_alarms_total": "0 0 0 1 1 1 0 0"}], query, minute, marks)


def test_every_panel_has_a_unit_a_description_and_the_provisioned_data_source():
    provisioning = yaml.safe_load(
        (ROOT / "deploy/grafana/provisioning/datasources/prometheus.yml").read_text()
    )
    assert len(PANELS) == sum(len(dashboard["panels"]) for dashboard in DASHBOARDS)
    for panel in PANELS.values():
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == provisioning["datasources"][0]["uid"]

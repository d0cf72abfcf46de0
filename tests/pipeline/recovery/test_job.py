import json

import pytest

from awoe.core.errors import UserError
from awoe.pipeline.cli.main import run
from awoe.pipeline.kafka.offsets import LATEST, parse_start

NOON = 1_772_366_400_000  # 1 March 2026, UTC


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Latest", LATEST),
        ("2026-03-01T12:00:00Z", NOON),
        ("2026-03-01t14:00+02:00", NOON),
        ("2026-03-01 12:00", NOON),
        ("2026-03-01", NOON - 12 * 3_600_000),
        (str(NOON), NOON),
    ],
)
def test_start_times(text, expected):
    assert parse_start(text) == expected


@pytest.mark.parametrize("text", ["", "01/03/2026", "20260301", "1772366400", "500", "yesterday"])
def test_a_start_that_could_be_misread_is_refused(text):
    with pytest.raises(UserError, match="--start-from takes"):
        parse_start(text)


def test_topics_follows_a_workers_options_and_environment(capfd, monkeypatch):
    monkeypatch.setenv("AWOE_TOPIC", "a, b")
    options = ["topics", "--group=g", "--label-topic=claims", "--state-topic=models", "--learner=dwm"]
    assert run([*options, "--json"]) == 0
    needs = json.loads(capfd.readouterr().out)
    assert {acl["name"]: acl["operations"] for acl in needs["acls"]} == {
        **{name: ["Read"] for name in ("a", "b", "claims", "g")},
        **{name: ["Write"] for name in ("g.predictions", "g.drift", "g.dead-letters", "g.")},
        **{f"models{end}": ["Read", "Write", "DescribeConfigs"] for end in ("", ".control", ".checkpoints")},
    }
    assert run(options) == 0
    rows = [line.split()[:4] for line in capfd.readouterr().out.splitlines()]
    assert ["models", "state", "6", "cleanup.policy=compact"] in rows
    assert ["transactional-id", "g.", "prefixed", "Write"] in rows


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], {"replication.factor": 3, "min.insync.replicas": "2"}),
        (["--replication-factor", "2"], {"replication.factor": 2, "min.insync.replicas": "1"}),
        (["--replication-factor", "-1"], {"replication.factor": -1}),
    ],
)
def test_topics_prints_the_replication(capfd, options, expected):
    assert run(["topics", "--topic=a", "--json", *options]) == 0
    assert [topic["replication"] for topic in json.loads(capfd.readouterr().out)["topics"]] == [expected] * 7


@pytest.mark.parametrize("factor", [0, -2, 10**20])
def test_an_impossible_replication_factor_is_refused(capfd, factor):
    assert run(["topics", "--topic=a", f"--replication-factor={factor}"]) == 1
    assert "--replication-factor takes" in capfd.readouterr().err

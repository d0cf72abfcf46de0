"""The last release's options, variables and JSON fields. `test_worker.py` has its metrics and messages."""

import inspect
import json

import pytest

from awoe import AWOE
from tests.release import doors
from tests.release.frozen import INTERFACE as RELEASED

COMMANDS = RELEASED["commands"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_its_options(name):
    command = [name, *COMMANDS[name]["positional"]]
    without = doors.parsed(*command)
    for flag, values in COMMANDS[name]["options"].items():
        start = [name] if flag in COMMANDS[name]["for_positional"] else command
        for given in [[flag, value] for value in values] or [[flag]]:
            assert doors.parsed(*start, *given) != (without if start is command else {}), given


@pytest.mark.parametrize("name", [name for name in COMMANDS if COMMANDS[name]["variables"]])
def test_a_variable_does_what_its_option_does(name, monkeypatch):
    command = [name, *COMMANDS[name]["positional"]]
    for variable, flag in COMMANDS[name]["variables"].items():
        value = COMMANDS[name]["options"][flag][-1:]
        expected = doors.parsed(*command, flag, *value)
        with monkeypatch.context() as patch:
            patch.setenv(variable, value[0] if value else "true")
            assert doors.parsed(*command) == expected, variable


@pytest.mark.parametrize("option", [["--log-format", "json"], []], ids=["option", "variable"])
def test_logs_in_json_have_their_fields(option, monkeypatch, capsys):
    monkeypatch.setenv("AWOE_LOG_FORMAT", "text" if option else "json")
    assert doors.exit_status(*option, "evaluate", "no-such-file.csv") == 1
    assert json.loads(capsys.readouterr().err).keys() >= set(RELEASED["log_fields"])


def test_evaluate_takes_every_learner_detector_setting_and_limit(capsys):
    named = [
        f"{flag}={name}={value}" for flag in ("--set", "--limit") for name, value in RELEASED[flag].items()
    ]
    command = ["evaluate", "sea", "--records", 100, "--json", *named]
    assert doors.exit_status(*command, *(f"--learner={name}" for name in RELEASED["learners"])) == 0
    assert [json.loads(line)["learner"] for line in capsys.readouterr().out.splitlines()] == RELEASED[
        "learners"
    ]
    for name in RELEASED["detectors"]:
        assert doors.exit_status(*command, "--detector", name) == 0


def test_the_class_takes_its_keywords_and_arguments():
    model = AWOE(learner="awoe", detector="entropy", **RELEASED["--set"], **RELEASED["--limit"])
    assert doors.default_options().keys() >= set(RELEASED["keywords"])
    for name, (_, *parameters) in RELEASED["methods"].items():
        signature = inspect.signature(getattr(model, name))
        assert list(signature.parameters)[: len(parameters)] == parameters
        signature.bind(**dict.fromkeys(parameters))  # nothing more is required


def test_topics_prints_its_topics_and_rights(capsys):
    assert doors.exit_status(*RELEASED["topics"]["arguments"]) == 0
    printed, released = json.loads(capsys.readouterr().out), RELEASED["topics"]["printed"]
    topics = {one["name"]: one for one in printed["topics"]}
    acls = {(one["resource"], one["name"], one["pattern"]): one["operations"] for one in printed["acls"]}
    for topic in released["topics"]:
        assert topics[topic["name"]].keys() >= topic.keys()
        assert topics[topic["name"]]["purpose"] == topic["purpose"]
    for acl in released["acls"]:
        assert set(acls[acl["resource"], acl["name"], acl["pattern"]]) >= set(acl["operations"])

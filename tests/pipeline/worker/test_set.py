"""`awoe set` on a real group, and what outlasts a restart."""

import json
from itertools import groupby

import pytest

from tests.pipeline.worker.rig import stream

MESSAGES = stream(400)


def test_changes_wait_in_order_and_outlast_the_workers_own_options(rig, awoe):
    def steer(*arguments, status=0):
        return awoe(*arguments, "--group", rig.group, *rig.broker, status=status)

    def go_on(*options):
        rig.send(MESSAGES[len(rig.sent) :][:100])
        assert rig.work(*options) == 0
        return rig.predictions()[-100:]

    own = ["--threshold", "high=0.2", "--ignore-field", "note", "--explain", 1]
    go_on(*own)
    for wrong, told in {
        "--threshold=high=2": "--threshold takes",
        "--use-field=x": "'x' is not",
        "--limit=features=0": "whole number",
        "--yes": "give an option",
    }.items():
        assert told in steer("set", wrong, status=1).err
    first = steer("set", "--threshold", "high=0.9", "--ignore-field", "shop", "--explain", 2).out
    assert "threshold high=0.2 becomes high=0.9" in first and "note becomes note, shop" in first
    assert "Lost: what was learnt of the fields" in first and "is not running" in first
    steer("set", "--explain-class", "low", "--label-timeout", "2h")
    steer("set", "--coverage", 0.8)
    assert steer("status", status=1).out.count(f"waits for {rig.topic}") == 3

    made = go_on(*own) + go_on(*own)
    assert all((one["prediction"] == "high") == (one["probabilities"]["high"] >= 0.9) for one in made)
    explained = {(one["prediction"], len(one.get("explanation", ()))) for one in made}
    assert ("low", 2) in explained and {count for name, count in explained if name == "high"} == {0}
    assert not any(reason["feature"] == "shop" for one in made for reason in one.get("explanation", ()))
    _, second, refused = json.loads(steer("status", "--json", status=1).out)["commands"]
    assert (second["offsets"], second["model_version"]) == (
        {f"{rig.topic}/0": 100},
        made[-1]["model_version"],
    )
    assert "label_timeout none becomes 2h" in second["details"]
    assert "predict classes" in refused["refused"][f"{rig.topic}/0"]
    assert rig.work("--threshold", "high=0.4") == 1  # No worker has had this one, so it is no leftover.

    steer("set", "--threshold", "none")
    assert rig.reset("--keep-model") == 0
    last = go_on()
    assert rig.stored().manifest().options["threshold"] == "high=0.9" and any(
        "explanation" in one for one in last
    )
    assert "was reset" in rig.stored().control_state().history[-1].refusal
    runs = [version for version, _ in groupby(one["model_version"] for one in rig.predictions())]
    assert len(runs) == len(set(runs)) == 3


@pytest.mark.slow
def test_partitions_that_are_added_or_split_off_follow_the_group(make_rig):
    rig, messages = make_rig(2), stream(100, partitions=3)
    rig.send([one for one in messages if one.partition < 2])
    assert rig.work("--threshold", "high=0.2") == 0
    assert rig.steer("set", "--threshold", "high=0.9", "--explain", 1) == rig.work() == 0
    assert rig.reset("--keep-model", "--model-per", "partition") == rig.work() == 0
    rig.add_partitions(rig.topic, 3)
    rig.producer = rig.cluster.producer()
    rig.send(messages)
    assert rig.work("--threshold", "high=0.2") == 0
    states = [rig.stored(number).control_state() for number in range(3)]
    assert [[one.command for one in state.history] for state in states] == [["set", "reset"], ["reset"], []]
    assert {rig.stored(number).manifest().options["threshold"] for number in range(3)} == {"high=0.9"}
    made = [one for one in rig.predictions() if "/" in one["model"] and one["prediction"]]
    assert {(one["model_version"], "explanation" in one) for one in made} == {(states[0].version, True)}
